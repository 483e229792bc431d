#include <algorithm>
#include <reel/autograd/compile.hpp>
#include <reel/nn/inventory.hpp>

namespace reel::nn {
namespace {

std::string claimed(Inventory& inventory, std::string path) {
  if (!inventory.names.insert(path).second) fail("visit: two members are named ", path);
  return path;
}

}  // namespace

// A tied weight goes by its least name, which does not depend on the order of `visit`.
Inventory::Inventory(ModuleRef module) {
  Visitor visitor(*this);
  visitor("", module);
  for (const auto& [name, identity] : references) {
    const auto found = item_of_identity.find(identity);
    if (found != item_of_identity.end())
      settings[name] = std::ranges::min(items[found->second].names);
  }
}

void Visitor::operator()(const std::string& name, Parameter& parameter) {
  if (!parameter.defined()) return;
  std::string path = claimed(inventory_, prefix_ + name);
  const auto [place, fresh] =
      inventory_.item_of_identity.emplace(parameter.identity(), inventory_.items.size());
  if (fresh) inventory_.items.push_back({{}, parameter.share()});
  inventory_.items[place->second].names.push_back(std::move(path));
}

void Visitor::operator()(const std::string& name, ModuleRef module) {
  const size_t length = prefix_.size();
  const size_t part = inventory_.parts.size();
  inventory_.parts.push_back({name, &module.type(), depth_++, inventory_.items.size(), 0});
  if (!name.empty()) prefix_ += name + ".";
  module.visit(*this);
  prefix_.resize(length);
  --depth_;
  inventory_.parts[part].end = inventory_.items.size();
}

void Visitor::operator()(const std::string& name, int64_t& number) {
  inventory_.scalars.push_back({claimed(inventory_, prefix_ + name), &number});
}

void Visitor::operator()(const std::string& name, double& number) {
  inventory_.scalars.push_back({claimed(inventory_, prefix_ + name), &number});
}

void Visitor::mode(bool& training) { inventory_.modes.push_back(&training); }

void Visitor::setting(const std::string& name, const std::string& value) {
  inventory_.settings[claimed(inventory_, prefix_ + name)] = value;
}

void Visitor::refers_to(const std::string& name, const Parameter& weight) {
  inventory_.references[claimed(inventory_, prefix_ + name)] = weight.identity();
}

void Visitor::after_load(std::function<void()> action) {
  inventory_.after_load.push_back(std::move(action));
}

std::vector<NamedParameter> named_parameters(ModuleRef module) {
  std::vector<NamedParameter> result;
  for (Inventory::Item& item : Inventory(module).items) {
    if (!item.parameter.is_buffer()) result.push_back({item.names[0], std::move(item.parameter)});
  }
  return result;
}

std::vector<Parameter> parameters(ModuleRef module) {
  std::vector<Parameter> result;
  for (NamedParameter& item : named_parameters(module)) result.push_back(std::move(item.parameter));
  return result;
}

int64_t parameter_count(ConstModuleRef module) {
  int64_t count = 0;
  for (const Parameter& parameter : parameters(module)) count += parameter.numel();
  return count;
}

void move_to(ModuleRef module, Device device) {
  for (Inventory::Item& item : Inventory(module).items) item.parameter.move_to(device);
}

void cast_to(ModuleRef module, DType type) {
  for (Inventory::Item& item : Inventory(module).items) {
    if (is_floating(item.parameter.dtype())) item.parameter.cast_to(type);
  }
}

void set_training(ModuleRef module, bool training) {
  for (bool* mode : Inventory(module).modes) {
    if (std::exchange(*mode, training) != training) detail::flag_changed(mode);
  }
}

void freeze(ModuleRef module, bool frozen) {
  for (Parameter& parameter : parameters(module)) parameter.freeze(frozen);
}

}  // namespace reel::nn
