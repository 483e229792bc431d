#include <reel/nn/sequential.hpp>

namespace reel::nn {

Sequential::Sequential() = default;
Sequential::Sequential(Sequential&&) noexcept = default;
Sequential& Sequential::operator=(Sequential&&) noexcept = default;
Sequential::~Sequential() = default;

Sequential& Sequential::append(Any* owned) {
  std::unique_ptr<Any> layer(owned);
  layers_.push_back(std::move(layer));
  return *this;
}

Sequential::Any& Sequential::checked(size_t position, const std::type_info& type) {
  if (position >= size()) fail("Sequential: there is no layer ", position, " among ", size());
  Any& layer = *layers_[position];
  if (typeid(layer) != type) fail("Sequential: layer ", position, " is of another type");
  return layer;
}

Tensor Sequential::operator()(Tensor x) const {
  for (const auto& layer : layers_) x = layer->apply(std::move(x));
  return x;
}

void Sequential::visit(Visitor& v) {
  for (size_t i = 0; i < size(); ++i) layers_[i]->visit(std::to_string(i), v);
}

}  // namespace reel::nn
