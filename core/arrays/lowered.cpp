#include <mutex>
#include <reel/core/arrays/lowered.hpp>
#include <reel/core/arrays/shards.hpp>
#include <reel/core/dispatch/tracer.hpp>
#include <reel/core/map.hpp>

namespace reel {
namespace {

// Several threads may evaluate one model.
std::mutex mutex;

}  // namespace

Array lowered(const Array& x, DType type) {
  Buffer& weight = x.buffer();
  if (weight.role != Buffer::Role::weight || weight.is_planned() || x.dtype() != DType::float32 ||
      size_of(type) != 2)
    return x.to(type);
  const std::lock_guard lock(mutex);
  Tracer* tracer = watchers.tracer;
  if (!weight.lowered) {
    const Untraced now;
    const Shape shape{weight.bytes() / size_of(DType::float32)};
    const Array elements = weight.shard ? weight.shard->sharding.empty(shape, type, x.device())
                                        : Array::empty(shape, type, x.device());
    elements.buffer().role = Buffer::Role::weight;
    weight.lowered = std::make_shared<LoweredCopy>(elements);
  }
  if (weight.lowered->elements.dtype() != type) return x.to(type);  // a weight keeps one copy
  if (tracer != nullptr) tracer->depends_on(x);
  if (!weight.lowered->is_current(weight)) {
    // It stays out of a trace, unless the trace has changed the weight.
    std::optional<Untraced> now;
    if (tracer != nullptr && !tracer->writes(held_of(x).buffer())) {
      tracer->refreshed_copy();
      now.emplace();
    }
    copy_into(held_of(weight.lowered->elements), held_of(x));
    weight.lowered->mark_current(weight);
  }
  return x.in_buffer(weight.lowered->elements.shared_buffer(), type);
}

Array lowered_for_update(const Array& weight) {
  const std::shared_ptr<LoweredCopy>& copy = weight.buffer().lowered;
  if (!copy || !copy->is_current(weight.buffer())) return {};
  return copy->elements.reshape(weight.shape());
}

void finish_lowered_update(const Array& weight) {
  weight.buffer().lowered->mark_current(weight.buffer());
}

}  // namespace reel
