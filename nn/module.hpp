// A module is any struct with a `visit(nn::Visitor&)` that names its parameters and its modules:
//
//     struct Net {
//       nn::Linear hidden{784, 256}, out{256, 10};
//       void visit(nn::Visitor& v) { v("hidden", hidden); v("out", out); }
//     };
#pragma once

#include <reel/autograd/parameter.hpp>
#include <string>
#include <vector>

namespace reel::nn {

class Visitor;

template <class T>
concept Module = requires(T& module, Visitor& visitor) { module.visit(visitor); };

/// A parameter with its path from the top module, as in PyTorch: "blocks.0.linear.weight".
struct NamedParameter {
  std::string name;
  Parameter parameter;
};

/// Gathers what a module has. It is called as `v("name", member)` for each parameter, module or
/// vector of them.
class Visitor {
 public:
  template <Module M>
  static Visitor of(M& module) {
    Visitor visitor;
    module.visit(visitor);
    return visitor;
  }

  /// A parameter that is not defined, or that has been seen under another name, is passed over.
  void operator()(const std::string& name, Parameter& parameter);

  template <Module M>
  void operator()(const std::string& name, M& module) {
    const size_t length = prefix_.size();
    prefix_ += name + ".";
    module.visit(*this);
    prefix_.resize(length);
  }

  template <class T>
  void operator()(const std::string& name, std::vector<T>& items) {
    for (size_t i = 0; i < items.size(); ++i) (*this)(message(name, ".", i), items[i]);
  }

  /// For a module that behaves differently in training: its flag, which `set_training` sets.
  void mode(bool& training) { modes_.push_back(&training); }

  std::vector<NamedParameter> parameters() && { return std::move(parameters_); }
  const std::vector<bool*>& modes() const { return modes_; }

 private:
  std::string prefix_;
  std::vector<NamedParameter> parameters_;
  std::vector<bool*> modes_;
};

/// Each parameter once, in the order of `visit`.
std::vector<NamedParameter> named_parameters(Module auto& module) {
  return Visitor::of(module).parameters();
}

std::vector<Parameter> parameters(Module auto& module) {
  std::vector<Parameter> result;
  for (NamedParameter& item : named_parameters(module)) result.push_back(std::move(item.parameter));
  return result;
}

/// The number of weights.
int64_t parameter_count(Module auto& module) {
  int64_t count = 0;
  for (const Parameter& parameter : parameters(module)) count += parameter.shape().product();
  return count;
}

void move_to(Module auto& module, Device device) {
  for (Parameter& parameter : parameters(module)) parameter.move_to(device);
}

void cast_to(Module auto& module, DType type) {
  for (Parameter& parameter : parameters(module)) parameter.cast_to(type);
}

/// Modules start in training mode. With `false` they evaluate: dropout does nothing.
void set_training(Module auto& module, bool training) {
  const Visitor visitor = Visitor::of(module);
  for (bool* mode : visitor.modes()) *mode = training;
}

}  // namespace reel::nn
