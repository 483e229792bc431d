#pragma once

#include "support/golden.hpp"

namespace test {

/// Checks a compiled function against the plain one, and returns the calls that are left of it.
template <class Function, class... Arguments>
int64_t check_compiled(const Function& function, double tolerance, const Arguments&... arguments) {
  auto compiled = compile(function);
  for (int round = 0; round < 2; ++round) {  // the second is a graph on a GPU
    manual_seed(round);
    const Values expected = values_of(function(arguments...));
    manual_seed(round);
    CHECK(close(compiled(arguments...), expected, tolerance));
  }
  return compiled.statistics().calls;
}

}  // namespace test
