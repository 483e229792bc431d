#include <mutex>
#include <reel/core/compiled/recorder.hpp>
#include <reel/core/lowered.hpp>
#include <reel/core/map.hpp>

namespace reel {
namespace {

// Several threads may evaluate one model.
std::recursive_mutex mutex;

}  // namespace

void refresh_lowered(const std::shared_ptr<Buffer>& weight) {
  const std::lock_guard lock(mutex);
  LoweredCopy& copy = *weight->lowered;
  if (copy.is_current(*weight)) return;
  copy_into(copy.elements, Array::whole(weight, DType::float32));
  copy.mark_current(*weight);
}

Array lowered(const Array& x, DType type) {
  Buffer& weight = x.buffer();
  if (weight.role != Buffer::Role::weight || weight.is_planned() || x.dtype() != DType::float32 ||
      size_of(type) != 2)
    return x.to(type);
  const std::lock_guard lock(mutex);
  compiled::Recorder* recorder = watchers.recorder;
  if (!weight.lowered) {
    const Unrecorded now;
    const Array elements =
        Array::empty({weight.bytes() / size_of(DType::float32)}, type, x.device());
    elements.buffer().role = Buffer::Role::weight;
    weight.lowered = std::make_shared<LoweredCopy>(elements);
  }
  if (weight.lowered->elements.dtype() != type) return x.to(type);  // a weight keeps one copy
  if (recorder != nullptr) recorder->lowered_weights.insert(x.shared_buffer());
  {
    // A recorded step finds the copy current, unless it has changed the weight itself.
    std::optional<Unrecorded> now;
    if (recorder != nullptr && !recorder->writes(weight)) now.emplace();
    refresh_lowered(x.shared_buffer());
  }
  return x.in_buffer(weight.lowered->elements.shared_buffer(), type);
}

Array lowered_for_update(const Array& weight) {
  const std::shared_ptr<LoweredCopy>& copy = weight.buffer().lowered;
  if (!copy || !copy->is_current(weight.buffer())) return {};
  if (watchers.recorder != nullptr)
    watchers.recorder->lowered_weights.insert(weight.shared_buffer());
  return copy->elements.reshape(weight.shape());
}

void finish_lowered_update(const Array& weight) {
  weight.buffer().lowered->mark_current(weight.buffer());
}

}  // namespace reel
