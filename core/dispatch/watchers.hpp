// What may stand between a thread's calls and the dispatch table.
#pragma once

#include <atomic>
#include <reel/export.hpp>
#include <utility>

namespace reel {

class Lineage;
class ProfileLog;
class Tracer;

struct Watchers {
  Tracer* tracer = nullptr;           // takes the calls, which do not run
  ProfileLog* profile = nullptr;      // times them
  Lineage* lineage = nullptr;         // notes how their results came about
  const char* backward_of = nullptr;  // the operation whose backward is running
  void* held_fault = nullptr;         // where a GPU's kernels put a fault: see `Task`
};
extern REEL_API thread_local constinit Watchers watchers;
/// Whether the process has made a sharded buffer, which any call might then use.
extern REEL_API std::atomic<bool> has_shards;

/// While it is in scope, calls run at once, even in a step that is being traced. It is for state
/// that is set up on first use, and must not touch what the step has made.
class Untraced {
 public:
  Untraced() : outer_(std::exchange(watchers.tracer, nullptr)) {}
  Untraced(const Untraced&) = delete;
  Untraced& operator=(const Untraced&) = delete;
  ~Untraced() { watchers.tracer = outer_; }

 private:
  Tracer* outer_;
};

/// Throws in a step that is being traced.
REEL_API void refuse_host_read();

/// Whether the thread's tracer is an `Exporter`.
REEL_API bool is_exporting();

/// For `stays_fused`, in a step that is being traced.
REEL_API void note_declined(const char* who, const char* reason);

}  // namespace reel
