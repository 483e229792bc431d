#pragma once

#include <reel/core/dispatch/table.hpp>

namespace reel {

class Exporter;

/// Takes a thread's calls to run them later, while `watchers` points to it.
class Tracer {
 public:
  Tracer() = default;
  Tracer(const Tracer&) = delete;
  Tracer& operator=(const Tracer&) = delete;
  virtual ~Tracer() = default;

  /// A planned buffer, which has a size but no memory yet.
  virtual std::shared_ptr<Buffer> new_buffer(Device device, int64_t bytes) = 0;
#define REEL_TAKE(Name, label) virtual void take(call::Name& call, const char* who) = 0;
  REEL_CALLS(REEL_TAKE)
#undef REEL_TAKE
  /// For a weight that the calls use only through its 16-bit copy.
  virtual void depends_on(const Array& weight) = 0;
  /// That copy was stale, and has been written again outside the trace.
  virtual void refreshed_copy() = 0;
  virtual void declined(const char* who, const char* reason) = 0;
  /// Whether a call so far writes this buffer.
  virtual bool writes(const Buffer& buffer) const = 0;
  virtual Exporter* as_exporter() { return nullptr; }
};

}  // namespace reel
