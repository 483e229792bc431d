#include <reel/core/compiled/recorder.hpp>
#include <reel/core/lowered.hpp>
#include <reel/core/map.hpp>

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

std::shared_ptr<Buffer> Recorder::new_buffer(Device where, int64_t bytes) {
  auto buffer = std::make_shared<Buffer>(where, bytes, Buffer::Planned());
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

void Recorder::take(Device where, std::unique_ptr<Task> task) {
  if (device.value_or(where) != where) {
    fail("compile: a step runs on one device, but this one uses ", *device, " and, for ",
         task->name, ", ", where);
  }
  device = where;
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

const Array& Recorder::fault_flag(Device where) {
  if (!fault_flag_.defined() || fault_flag_.device() != where)
    fault_flag_ = Array::borrow(table(where).fault_flag(where), {}, DType::int32, where);
  return fault_flag_;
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
  const Unrecorded now;
  buffer.set_version(buffer.version() + 1);
  buffer.allocate();
  fill(Array::borrow(buffer.data(), {buffer.bytes()}, DType::uint8, buffer.device()), 0);
}

}  // namespace compiled
}  // namespace reel
