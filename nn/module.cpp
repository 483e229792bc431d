#include <reel/nn/module.hpp>

namespace reel::nn {

void Visitor::operator()(const std::string& name, Parameter& parameter) {
  if (!parameter.defined()) return;
  std::string path = prefix_ + name;
  for (const NamedParameter& seen : parameters_) {
    if (seen.parameter.is_same(parameter)) return;
    if (seen.name == path) fail("visit: two parameters are named ", path);
  }
  parameters_.push_back({std::move(path), parameter.share()});
}

}  // namespace reel::nn
