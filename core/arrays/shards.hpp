// Arrays whose elements are spread over the ranks of a job. Such an array has its whole shape, and
// views like any other, but a rank holds only one run of its elements. A call that uses it is given
// a whole copy, so every rank must make that call.
#pragma once

#include <reel/core/dispatch/calls/collective.hpp>
#include <reel/core/dispatch/lister.hpp>

namespace reel {

/// How a weight, its gradient and its optimizer state are split: into runs of one length, of which
/// the last ones may reach past the end.
struct REEL_API Sharding {
  Transport* transport = nullptr;  // null if they are not
  int weight = 0;  // its number, by which ranks that gather different ones are found out

  explicit operator bool() const { return transport != nullptr; }
  int64_t run_length(int64_t elements) const;
  /// Where this rank's run begins.
  int64_t first(int64_t elements) const;

  /// A sharded array, of which this rank's run is `own`.
  Array around(const Array& own, const Shape& shape) const;
  /// A sharded array that can be a weight's, and is not initialised.
  Array empty(const Shape& shape, DType type, Device device) const;
  /// This rank's elements of x, along one axis: a view, if x is contiguous or sharded.
  Array part_of(const Array& x) const;

  /// Views that pair the elements of x with their places in `runs`, which is [ranks, run length].
  std::vector<Array> pieces_of(const Array& x) const;
  static std::vector<Array> places_in(const Array& runs, int64_t elements);
};

struct detail::Shard {
  ~Shard();

  Sharding sharding;
  Array own;
};

inline bool is_sharded(const Array& x) { return x.defined() && x.buffer().shard != nullptr; }

/// What this rank holds of x's buffer, along one axis.
REEL_API Array held_of(const Array& x);

/// The last few whole copies are kept, so that calls in a row can share one. This drops them. It is
/// called when shards have been written, and at both ends of a trace.
void forget_gathered();

/// Puts whole copies in the place of a call's sharded arrays.
class Gatherer : public Lister<Gatherer> {
 public:
  void on_fixed(const void* /*field*/, size_t /*bytes*/) {}
  void on_number(const void* /*field*/) {}
  void on_array(Array& x, bool reads, bool writes);

  void gather();
  /// After the call, for those that it has written.
  void keep_own_parts() const;

 private:
  struct Used {
    Array sharded, whole;
    std::vector<Array*> views{};
    bool needs_values = false, is_written = false;
  };
  std::vector<Used> used_;
};

}  // namespace reel
