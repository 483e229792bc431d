#pragma once

#include <reel/core/dispatch/table.hpp>
#include <utility>

#include "support/test.hpp"

namespace test {

/// Takes an entry out of the device's table, if `removed`, while it is in scope.
template <class Call>
class Without {
 public:
  explicit Without(bool removed = true) : saved_(entry()) {
    if (removed) entry() = {};
  }
  Without(const Without&) = delete;
  Without& operator=(const Without&) = delete;
  ~Without() { entry() = saved_; }

 private:
  static Entry<Call>& entry() { return table(device()).entry<Call>(); }
  Entry<Call> saved_;
};

/// Whether Reel's own 16-bit matmul runs here: on Hopper, without `REEL_PORTABLE_KERNELS`.
inline bool has_hopper_kernels() {
  if (on_cpu()) return false;
  const Array x = Array::borrow(nullptr, {1, 8, 8}, DType::float16, device());
  return refusal(device(), call::Joiner{.encoded = x, .predicted = x, .weight = x.select(0, 0)}) ==
         nullptr;
}

}  // namespace test
