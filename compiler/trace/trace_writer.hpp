#pragma once

#include <reel/compiler/trace/trace.hpp>
#include <reel/core/dispatch/tracer.hpp>

namespace reel::compiler {

/// Writes this thread's calls into a trace while it is in scope, and runs none. The buffers that
/// are made meanwhile are planned.
class TraceWriter final : public Tracer {
 public:
  explicit TraceWriter(Trace& trace);
  ~TraceWriter() override;

  std::shared_ptr<Buffer> new_buffer(Device device, int64_t bytes) override;
#define REEL_TAKE(Name, label) void take(call::Name& call, const char* who) override;
  REEL_CALLS(REEL_TAKE)
#undef REEL_TAKE
  void depends_on(const Array& weight) override { source_of(weight); }
  void refreshed_copy() override { trace_.has_refreshed = true; }
  void declined(const char* who, const char* reason) override {
    trace_.declined.push_back({who, reason});
  }
  bool writes(const Buffer& buffer) const override;

  /// What the step's code gets in its place.
  Array argument(const Array& given);
  /// Completes the trace. The step's code has returned, and holds only what it means to keep.
  void finish();

 private:
  class Fields;
  template <class Call>
  void add_call(Call& call, const char* who);
  int32_t source_of(const Array& x);
  int32_t add_source(Trace::Source source);
  size_t slot_of(uint64_t serial) const;

  Trace& trace_;
  /// The sources by serial, with open addressing, since each array of each call is looked up.
  std::vector<int32_t> slots_;
};

/// For a trace that will not run, or has failed: what it has made can no longer be used, and what
/// it would have written has no current 16-bit copy.
void abandon(const Trace& trace);

}  // namespace reel::compiler
