#include <atomic>
#include <reel/autograd/parameter.hpp>
#include <reel/autograd/recording.hpp>
#include <reel/core/map.hpp>

namespace reel {
namespace {

void check_floating(DType type) {
  if (!is_floating(type)) fail("Parameter: the type must be floating, not ", type);
}

}  // namespace

Parameter::Parameter(const Tensor& initial) : Parameter(buffer(initial)) {
  check_floating(initial.dtype());
  state_->frozen = state_->buffer = false;
}

Parameter Parameter::buffer(const Tensor& initial) {
  static std::atomic<int64_t> count{0};
  Parameter result;
  result.state_ = std::make_shared<State>(State{initial.array().clone(), count++, true, true});
  return result;
}

Parameter::~Parameter() = default;

void Parameter::freeze(bool frozen) {
  if (defined()) state_->frozen = frozen || state_->buffer;
}

const Array& Parameter::array() const {
  if (!defined()) fail("a Parameter is used that is not defined, or that has been moved from");
  return state_->array;
}

Tensor Parameter::value() const {
  if (!defined()) return {};
  if (observers.trace != nullptr)
    observers.trace->parameters.emplace_back(share(), array().buffer().version());
  return Tensor(state_->array, {state_->frozen ? Link::frozen : Link::parameter, state_->identity});
}

void Parameter::assign(const Tensor& value) {
  if (value.shape() != shape()) {
    fail("Parameter::assign: cannot put ", value.shape(), " into ", shape());
  }
  Array source = value.array().to(device());
  if (&source.buffer() == &array().buffer()) source = source.clone();
  copy_into(begin_update(), source);
}

void Parameter::replace(Array array) {
  array.buffer().set_version(begin_update().buffer().version());
  state_->array = std::move(array);
}

void Parameter::move_to(Device target) {
  if (target != device()) replace(array().to(target));
}

void Parameter::cast_to(DType type) {
  check_floating(type);
  if (type != dtype()) replace(array().to(type));
}

const Array& Parameter::begin_update() {
  Buffer& buffer = array().buffer();
  buffer.set_version(buffer.version() + 1);
  return array();
}

}  // namespace reel
