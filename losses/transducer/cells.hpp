#pragma once

#include <reel/losses/transducer/lattice.hpp>

namespace reel::losses {

/// The logits of some frames, from `first` on: [batch, those frames, labels + 1, classes and
/// durations]. The other arrays are those of `call::Joiner`, for all frames. The norms
/// are the classes' largest logit, and 1 / sum(exp(logit - that)).
struct Cells {
  const Lattice& lattice;
  Array logits;
  int64_t first = 0;

  /// Writes its frames of both.
  void score(const Array& arcs, const Array& norms) const;
  Array gradient(const Array& norms, const Array& shares, const Array& upstream) const;

 private:
  Array own(const Array& all) const { return all.slice(1, first, first + logits.size(1)); }
};

}  // namespace reel::losses
