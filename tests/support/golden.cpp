#include "support/golden.hpp"

#include <algorithm>
#include <map>

namespace test {
namespace {

constexpr int steps = 20;

// Those whose names start with `prefix`, without it, in the order of their names.
std::vector<nn::NamedTensor> stored_under(const std::string& file, const std::string& prefix) {
  static std::map<std::string, std::vector<nn::NamedTensor>> files;
  if (!files.contains(file))
    files[file] = nn::load_safetensors(test_file("golden/" + file + ".safetensors"));
  std::vector<nn::NamedTensor> found;
  for (const auto& [name, tensor] : files[file]) {
    if (name.starts_with(prefix)) found.push_back({name.substr(prefix.size()), tensor});
  }
  std::ranges::sort(found, {}, &nn::NamedTensor::name);
  return found;
}

Tensor objective(const Tensor& output) {
  const Tensor probe =
      cos(arange(output.numel(), device()).to(DType::float64) + 1).to(output.dtype());
  return sum(output * probe) + 0.1 * sum(output * output);
}

// A module with its inputs, of which the floating ones are learnt too.
class Trial {
 public:
  Trial(const std::string& file, const std::string& name, nn::ModuleRef module,
        const Forward& forward, DType type)
      : module_(module), forward_(forward) {
    nn::move_to(module, device());
    nn::cast_to(module, type);
    nn::set_training(module, true);
    nn::load_state_dict(module, stored_under(file, name + "/weights/"));
    for (const auto& [key, x] : stored_under(file, name + "/inputs/")) {
      const bool floating = is_floating(x.dtype());
      inputs_.push_back(floating ? Parameter(x.to(device(), type))
                                 : Parameter::buffer(x.to(device())));
      if (floating) learnt.push_back(inputs_.back().share());
    }
    std::vector<nn::NamedParameter> weights = nn::named_parameters(module);
    std::ranges::sort(weights, {}, &nn::NamedParameter::name);
    for (const nn::NamedParameter& weight : weights) learnt.push_back(weight.parameter.share());
  }

  Tensors inputs() const { return {inputs_.begin(), inputs_.end()}; }
  Tensor output() const { return forward_(inputs()).flatten(); }

  // Returns the first output with its gradients; and the losses, the evaluation and the buffers.
  std::pair<Tensor, Tensor> train() const {
    optim::SGD sgd(learnt, {.lr = 0.002});
    Tensor first;
    Tensors last;
    for (int step = 0; step < steps; ++step) {
      Tape tape;
      Tensors parts{output()};
      last.push_back(objective(parts[0]));
      const Gradients gradients = tape.backward(last.back());
      for (const Parameter& parameter : learnt) parts.push_back(gradients[parameter]);
      if (step == 0) first = joined(parts);
      sgd.step(gradients);
    }
    nn::set_training(module_, false);
    last.push_back(output());
    std::vector<nn::NamedTensor> state = nn::state_dict(module_);
    std::ranges::sort(state, {}, &nn::NamedTensor::name);
    for (const auto& [name, value] : state) {
      if (name.find("running_") != std::string::npos || name.ends_with("tracked"))
        last.push_back(value);
    }
    return {first, joined(last)};
  }

  std::vector<Parameter> learnt;

 private:
  nn::ModuleRef module_;
  const Forward& forward_;
  std::vector<Parameter> inputs_;
};

}  // namespace

Tensor golden(const std::string& file, const std::string& name) {
  const std::vector<nn::NamedTensor> found = stored_under(file, name);
  if (found.empty() || !found[0].name.empty()) fail(file, " has no ", name);
  return found[0].tensor;
}

void check_golden(const std::string& file, const std::string& name, nn::ModuleRef module,
                  const Forward& forward) {
  INFO(name);
  for (const DType type : {DType::float64, DType::float32}) {
    INFO(to_string(type));
    const auto [first, last] = Trial(file, name, module, forward, type).train();
    CHECK(close(first, values_of(golden(file, name + "/first")),
                type == DType::float64 ? 1e-10 : 2e-5));
    CHECK(
        close(last, values_of(golden(file, name + "/last")), type == DType::float64 ? 1e-9 : 2e-4));
  }
  const Trial trial(file, name, module, forward, DType::float64);
  if (name == "Embedding") return;  // its padding row gets no gradient, on purpose
  CHECK(gradcheck_parameters([&] { return trial.output(); }, trial.learnt));
  CHECK(gradcheck(forward, trial.inputs(), {.order = 2}));
}

void check_golden(const std::string& file, const std::string& name, const Forward& forward) {
  nn::Sequential nothing;
  check_golden(file, name, nothing, forward);
}

Tensor joined(const Tensors& parts) {
  Tensors flat;
  for (const Tensor& part : parts) {
    if (part.defined()) flat.push_back(part.flatten());
  }
  return cat(flat);
}

Tensor without_padding(const Tensor& x, const Tensor& lengths) {
  return x[length_mask(lengths, x.size(1))];
}

}  // namespace test
