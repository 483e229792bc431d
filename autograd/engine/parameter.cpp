#include <atomic>
#include <mutex>
#include <reel/autograd/engine/tape_storage.hpp>
#include <reel/autograd/engine/usage.hpp>
#include <reel/autograd/parameter.hpp>
#include <reel/autograd/recompute.hpp>
#include <reel/core/dispatch/tracer.hpp>
#include <reel/core/map.hpp>
#include <unordered_set>

namespace reel {
namespace {

void check_floating(DType type) {
  if (!is_floating(type)) fail("Parameter: the type must be floating, not ", type);
}

// The handles that were given a weight before it was visited. The mutex guards their `state_` too.
struct Handles {
  std::mutex mutex;
  std::unordered_set<const Parameter*> unvisited;
};

Handles& handles() {
  static auto* const all = new Handles;  // it must outlive static modules
  return *all;
}

}  // namespace

std::map<uintptr_t, Parameter> detail::Usage::unvisited() {
  std::map<uintptr_t, std::shared_ptr<Parameter::State>> states;
  std::unique_lock lock(handles().mutex);
  for (const Parameter* handle : handles().unvisited) {
    if (!handle->is_frozen() && !of(*handle).visited)
      states[reinterpret_cast<uintptr_t>(handle)] = handle->state_;
  }
  lock.unlock();
  std::map<uintptr_t, Parameter> found;
  for (const auto& [address, state] : states) found[address].exchange(state);
  return found;
}

void detail::Usage::note_gradients(const std::map<int64_t, Tensor>& gradients) {
  const std::lock_guard lock(handles().mutex);
  std::erase_if(handles().unvisited,
                [](const Parameter* handle) { return of(*handle).visited.load(); });
  for (const Parameter* handle : handles().unvisited) {
    if (gradients.contains(handle->identity())) of(*handle).had_gradient = true;
  }
}

// The old state is returned, since its end may end other handles, which take the lock again.
std::shared_ptr<Parameter::State> Parameter::exchange(std::shared_ptr<State> state) {
  if (state == state_) return state;
  const std::lock_guard lock(handles().mutex);
  if (state != nullptr && !state->buffer && !state->usage->visited) {
    handles().unvisited.insert(this);
  } else {
    handles().unvisited.erase(this);
  }
  return std::exchange(state_, std::move(state));
}

Parameter::Parameter(const Tensor& initial) {
  const std::shared_ptr<State> state = buffer(initial).state_;
  check_floating(initial.dtype());
  state->frozen = state->buffer = false;
  exchange(state);
}

Parameter Parameter::buffer(const Tensor& initial) {
  static std::atomic<int64_t> count{0};
  Parameter result;
  result.state_ = std::make_shared<State>(initial.array().clone(), count++, true, true,
                                          std::make_shared<detail::Usage>());
  result.array().buffer().role = Buffer::Role::weight;
  return result;
}

Parameter::Parameter(const Parameter& other) { exchange(other.state_); }
Parameter::Parameter(Parameter&& other) noexcept { exchange(other.exchange(nullptr)); }

Parameter& Parameter::operator=(Parameter&& other) noexcept {
  exchange(other.exchange(nullptr));
  return *this;
}

Parameter::~Parameter() { exchange(nullptr); }

void Parameter::freeze(bool frozen) {
  if (defined() && !state_->buffer) state_->frozen = frozen;
}

const Array& Parameter::array() const {
  if (!defined()) fail("a Parameter is used that is not defined, or that has been moved from");
  if (state_->array.buffer().role == Buffer::Role::abandoned)
    fail("a Parameter is used that was made in a compiled step that failed; make it again");
  return state_->array;
}

Tensor Parameter::value() const {
  if (!defined()) return {};
  if (observers.evidence != nullptr)
    observers.evidence->parameters.emplace_back(share(), array().buffer().version());
  return Tensor(array(), {state_->frozen ? Link::frozen : Link::parameter, state_->identity});
}

void Parameter::assign(const Tensor& value) {
  if (value.shape() != shape()) {
    fail("Parameter::assign: cannot put ", value.shape(), " into ", shape());
  }
  if (is_recomputing() && is_buffer()) return;  // the first call has updated it
  Array source = value.array().to(device());
  if (&source.buffer() == &array().buffer()) source = source.clone();
  copy_into(begin_update(), source);
}

// It happens at once, even in a trace, whose calls find the weight in its new place.
void Parameter::replace(Device target, DType type) {
  if (target == device() && type == dtype()) return;
  const Buffer& old = held_of(array()).buffer();
  std::optional<Untraced> now;
  if (watchers.tracer != nullptr && !old.is_planned()) {
    if (watchers.tracer->writes(old))
      fail("compile: a step cannot move or cast a Parameter after updating it");
    now.emplace();
  }
  const Sharding sharding = is_sharded(array()) ? array().buffer().shard->sharding : Sharding();
  move_into(array().to(target).to(type));
  if (sharding) detail::Usage::shard(*this, sharding);
}

void detail::Usage::shard(Parameter& parameter, const Sharding& sharding) {
  if (is_sharded(parameter.array())) return;
  const Array moved = sharding.empty(parameter.shape(), parameter.dtype(), parameter.device());
  copy_into(sharding.part_of(moved), sharding.part_of(parameter.array()));
  parameter.move_into(moved);
}

void Parameter::move_into(Array moved) {
  Buffer& old = array().buffer();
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
