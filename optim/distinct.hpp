// Not a public header.
#pragma once

#include <reel/autograd/parameter.hpp>
#include <unordered_set>
#include <vector>

namespace reel::optim {

/// The parameters that are defined, with a tied one only at its first place. Throws if none is.
inline std::vector<Parameter> distinct(const char* who, const std::vector<Parameter>& parameters) {
  std::vector<Parameter> kept;
  std::unordered_set<int64_t> seen;
  for (const Parameter& parameter : parameters) {
    if (parameter.defined() && seen.insert(parameter.identity()).second)
      kept.push_back(parameter.share());
  }
  if (kept.empty()) fail(who, ": there are no parameters");
  return kept;
}

}  // namespace reel::optim
