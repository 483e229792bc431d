#include <algorithm>
#include <reel/core/compiled/recorder.hpp>
#include <reel/core/lowered.hpp>

namespace reel {

void refuse_host_read() {
  if (watchers.recorder == nullptr) return;
  fail(
      "compile: a step cannot read a tensor on the host, or wait for the device, since its code "
      "runs only once: return the tensor and read it after the call, and choose with where() in "
      "place of if. Selecting by a mask reads the size of its result");
}

namespace compiled {

Recorder::Recorder() { watchers.recorder = this; }

Recorder::~Recorder() { watchers.recorder = nullptr; }

std::shared_ptr<Buffer> Recorder::new_buffer(Device device, int64_t bytes) {
  auto buffer = std::make_shared<Buffer>(device, bytes, Buffer::Planned());
  made_[buffer->serial()].buffer = buffer;
  return buffer;
}

Array Recorder::stand_in(const Array& x) { return stand_in(x, false); }

Array Recorder::stand_in(const Array& x, bool fresh) {
  if (!x.buffer().is_planned()) return x;
  const auto found = made_.find(x.buffer().serial());
  if (found == made_.end()) fail("compile: a tensor of a step is used on another thread");
  std::shared_ptr<Buffer>& buffer = found->second.stand_in;
  if (fresh || !buffer)
    buffer = std::make_shared<Buffer>(x.device(), x.buffer().bytes(), Buffer::Planned());
  return x.in_buffer(buffer, x.dtype());
}

void Recorder::take(std::unique_ptr<Task> task) {
  const std::vector<Use> uses = task->uses();
  for (const Use& use : uses) {
    if (use.reads) *use.array = stand_in(*use.array);
  }
  for (const Use& use : uses) {
    if (!use.reads) *use.array = stand_in(*use.array, fills_buffer(*use.array));
    if (use.writes && !use.array->buffer().is_planned()) written_.insert(&use.array->buffer());
  }
  tasks.push_back(std::move(task));
}

Array Recorder::fault_flag(Device device) {
  const auto known = std::ranges::find(fault_flags_, device, &Array::device);
  if (known != fault_flags_.end()) return *known;
  return fault_flags_.emplace_back(
      Array::borrow(table(device).fault_flag(device), {}, DType::int32, device));
}

std::vector<Recorder::Survivor> Recorder::survivors() {
  std::vector<Survivor> result;
  for (const auto& [serial, made] : made_) {
    if (const std::shared_ptr<Buffer> buffer = made.buffer.lock())
      result.push_back({buffer, stand_in(Array::whole(buffer, DType::uint8))});
  }
  return result;
}

void Recorder::abandon() {
  for (const auto& [serial, made] : made_) {
    if (const std::shared_ptr<Buffer> buffer = made.buffer.lock()) retire_unwritten(*buffer);
  }
  for (const std::shared_ptr<Buffer>& weight : lowered_weights) weight->lowered->mark_stale();
}

void retire_unwritten(Buffer& buffer) {
  if (!buffer.is_planned()) return;
  buffer.set_version(buffer.version() + 1);
  buffer.role = Buffer::Role::abandoned;
  buffer.allocate();
}

}  // namespace compiled
}  // namespace reel
