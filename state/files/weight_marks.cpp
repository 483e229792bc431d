#include <algorithm>
#include <nlohmann/json.hpp>
#include <reel/autograd/engine/usage.hpp>
#include <reel/core/files.hpp>
#include <reel/core/log.hpp>
#include <reel/core/support/json.hpp>
#include <reel/state/files/weight_marks.hpp>

namespace reel::nn {
namespace {

// From the surest to the least sure.
struct Marks {
  std::string values;  // a hash, which serves once the weights have been loaded
  std::string name;    // from `nn::parameters`; empty for a weight that was listed by hand
  std::string order;   // how many of its shape were made before it
};

struct Reference {
  std::string key;
  const Parameter* weight;
  Marks now, saved;
};
using References = std::vector<Reference>;

std::string key_of(const Reference& reference, const char* mark) {
  return message("weight.", reference.key, ".", mark);
}

References references_of(const Inventory& inventory) {
  References all;
  for (const auto& [key, weight] : inventory.references) {
    std::set<int64_t> older;
    for (const auto& [other_key, other] : inventory.references) {
      if (other.identity() < weight.identity() && other.shape() == weight.shape())
        older.insert(other.identity());
    }
    // No rank has a sharded weight's values.
    const Array host = is_sharded(weight.array()) ? Array::empty({0}, weight.dtype(), Device::cpu())
                                                  : weight.array().to(Device::cpu());
    const std::string_view bytes(reinterpret_cast<const char*>(host.data()), host.bytes());
    all.push_back({key,
                   &weight,
                   {message(weight.shape(), " ", fnv1a(bytes)), detail::Usage::of(weight).name,
                    message(weight.shape(), " number ", older.size() + 1)}});
  }
  return all;
}

// Whether no other weight of its shape has the same mark.
bool tells_apart(const References& all, const Reference& one, std::string Marks::* mark) {
  return std::ranges::none_of(all, [&](const Reference& other) {
    return other.now.*mark == one.now.*mark && !other.weight->is_same(*one.weight) &&
           other.weight->shape() == one.weight->shape();
  });
}

// A module may have been listed on its own, or as a part of another.
bool names_agree(const std::string& a, const std::string& b) {
  return json_text(a) == json_text(b) || a.ends_with("." + b) || b.ends_with("." + a);
}

[[noreturn]] void refuse(const Reference& one, const std::string& was, const std::string& is) {
  fail(one.key, " was saved as the weight ", was.substr(0, 200), ", but is now ", is,
       "; give the weights in the same order, or if they are, load them first");
}

// Throws if it is sure to be another.
bool is_surely_same(const References& all, const Reference& one) {
  const auto& [key, weight, now, saved] = one;
  if (saved.order.empty()) return all.size() == 1;
  if (tells_apart(all, one, &Marks::values)) {
    if (now.values == saved.values) return true;
    if (!now.name.empty() && now.name == saved.name && tells_apart(all, one, &Marks::name))
      return true;
    for (const Reference& other : all) {
      if (other.saved.values == now.values && other.now.values != now.values)
        fail(key, " is now the weight that was saved as ", other.key,
             "; give the weights in the same order");
    }
  }
  if (!now.name.empty() && !saved.name.empty()) {
    if (!names_agree(now.name, saved.name)) refuse(one, saved.name, now.name);
    if (tells_apart(all, one, &Marks::name)) return true;
  }
  if (now.order != saved.order) refuse(one, saved.order, now.order + ", in the order of making");
  return now.values == saved.values;
}

}  // namespace

Metadata marks_of(const Inventory& inventory) {
  Metadata metadata;
  for (const Reference& one : references_of(inventory)) {
    metadata.emplace_back(key_of(one, "values"), one.now.values);
    metadata.emplace_back(key_of(one, "name"), one.now.name);
    metadata.emplace_back(key_of(one, "order"), one.now.order);
  }
  return metadata;
}

void check_marks(const Inventory& inventory, const std::string& who,
                 const std::function<std::string(const std::string& key)>& saved) {
  References all = references_of(inventory);
  for (Reference& one : all) {
    const auto stored = [&](const char* mark) { return saved(key_of(one, mark)); };
    one.saved = {stored("values"), stored("name"), stored("order")};
  }
  const auto unsure =
      std::ranges::count_if(all, [&](const Reference& one) { return !is_surely_same(all, one); });
  if (unsure == 0) return;
  logging::warn(who, ": the state of ", unsure,
                " weights is matched by position, since nothing tells which they are; save the "
                "model together with its optimizer");
}

}  // namespace reel::nn
