// How views of one buffer relate.
#pragma once

#include <reel/core/dispatch/calls/general.hpp>
#include <variant>

namespace reel::compiler {

/// The bytes of its different elements.
int64_t distinct_bytes(const Array& x);
/// Whether each of its elements is a different one, as far as can be told.
bool is_one_to_one(const Array& x);
bool may_overlap(const Array& a, const Array& b);

/// Where the elements of a host program's view lie, among those of a guest program's.
namespace fit {

struct Unknown {};
struct Apart {};
/// All are among them. Both programs are given in one shape, in which the two views are the same.
struct Inside {
  call::Fused host, guest;
};
/// Some are. These two programs do what the host does, and have fewer such edges.
struct Across {
  call::Fused before, after;
};

}  // namespace fit

using Fit = std::variant<fit::Unknown, fit::Apart, fit::Inside, fit::Across>;

/// Each view is one of its program's inputs or outputs. The guest has no rows, and does not count
/// its elements.
Fit fit_of(const call::Fused& host, const Array& hosts, const call::Fused& guest,
           const Array& guests);

}  // namespace reel::compiler
