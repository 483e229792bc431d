// One call of the C interface. Its code runs twice: to measure the workspace, and then to work.
#pragma once

#include <reel/python/native/reel_losses.h>

#include <algorithm>
#include <reel/core/dispatch/table.hpp>

namespace reel::python {

class Job {
 public:
  Job(const char* who, Device device, const ReelPlace& place, const ReelOptions& options,
      const ReelArray* arrays)
      : who(who), device(device), options(options), place_(place), arrays_(arrays) {}

  bool is_measuring() const { return place_.workspace == nullptr; }
  int64_t bytes_needed() const { return most_; }

  // Each of these takes the caller's next array.
  /// Floating, with any strides.
  Array scores(const char* name, int rank);
  /// int32 or int64, with any strides. A size of -1 stands for any.
  Array indices(const char* name, const Shape& shape);
  /// Contiguous.
  Array dense(const char* name, const Shape& shape, DType type, bool is_optional = false);
  /// With any strides.
  Array strided(const char* name, const Shape& shape, DType type);

  /// A part of the workspace.
  Array take(const Shape& shape, DType type);

  template <class Call>
  void run(Call call) {
    if (const char* reason = refusal(device, call))
      fail(who, ": there is no kernel for it on ", device, ": ", reason);
    const Entry<Call>& entry = table(device).entry<Call>();
    const int64_t before = used_;
    if constexpr (requires { call.workspace; }) {
      if (entry.workspace != nullptr)
        call.workspace = take(Shape::filled(1, entry.workspace(call)), DType::uint8);
    }
    if (!is_measuring()) entry.run(call);
    used_ = before;
  }

  const char* const who;
  const Device device;
  const ReelOptions& options;

 private:
  Array next();

  const ReelPlace& place_;
  const ReelArray* arrays_;
  int64_t used_ = 0, most_ = 0;
};

using Work = void (*)(Job&);

/// Does the work as a `ReelFunction` must.
int64_t serve(const char* who, Work work, const ReelPlace* place, const ReelOptions* options,
              const ReelArray* arrays) noexcept;

/// Calls `body` with the place's device, while that device's kernels go to the place's stream. It
/// first throws any fault that they have reported. Each library defines it.
void enter(const ReelPlace& place, const std::function<void(Device)>& body);

}  // namespace reel::python

#define REEL_DEFINE_FUNCTION(name, who, work)                                                 \
  int64_t name(const ReelPlace* place, const ReelOptions* options, const ReelArray* arrays) { \
    return reel::python::serve(who, reel::python::work, place, options, arrays);              \
  }
