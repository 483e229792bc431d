#include <atomic>
#include <reel/autograd/compile.hpp>
#include <reel/autograd/parameter.hpp>
#include <reel/autograd/recording.hpp>
#include <reel/core/compiled/recorder.hpp>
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
  result.state_ = std::make_shared<State>(initial.array().clone(), count++, true, true);
  result.array().buffer().role = Buffer::Role::weight;
  return result;
}

Parameter::~Parameter() = default;

void Parameter::freeze(bool frozen) {
  if (!defined() || state_->buffer || state_->frozen == frozen) return;
  state_->frozen = frozen;
  detail::flag_changed(&state_->frozen);
}

const Array& Parameter::array() const {
  if (!defined()) fail("a Parameter is used that is not defined, or that has been moved from");
  if (state_->array.buffer().role == Buffer::Role::abandoned)
    fail("a Parameter is used that was made in a compiled step that failed; make it again");
  return state_->array;
}

Tensor Parameter::value() const {
  if (!defined()) return {};
  if (observers.trace != nullptr)
    observers.trace->parameters.emplace_back(share(), array().buffer().version());
  return Tensor(array(), {state_->frozen ? Link::frozen : Link::parameter, state_->identity});
}

void Parameter::assign(const Tensor& value) {
  if (value.shape() != shape()) {
    fail("Parameter::assign: cannot put ", value.shape(), " into ", shape());
  }
  Array source = value.array().to(device());
  if (&source.buffer() == &array().buffer()) source = source.clone();
  copy_into(begin_update(), source);
}

// It happens at once, even while a step is recorded: a replay finds the weight in its new place.
void Parameter::replace(Device target, DType type) {
  if (target == device() && type == dtype()) return;
  Buffer& old = array().buffer();
  std::optional<Unrecorded> now;
  if (watchers.recorder != nullptr && !old.is_planned()) {
    if (watchers.recorder->writes(old))
      fail("compile: a step cannot move or cast a Parameter after updating it");
    now.emplace();
  }
  Array moved = array().to(target).to(type);
  moved.buffer().set_version(begin_update().buffer().version());
  moved.buffer().role = Buffer::Role::weight;
  old.role = Buffer::Role::retired;
  state_->array = std::move(moved);
}

void Parameter::move_to(Device target) { replace(target, dtype()); }

void Parameter::cast_to(DType type) {
  check_floating(type);
  replace(device(), type);
}

const Array& Parameter::begin_update() {
  Buffer& buffer = array().buffer();
  buffer.set_version(buffer.version() + 1);
  return array();
}

}  // namespace reel
