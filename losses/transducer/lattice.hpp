// From the arcs of a transducer's cells to its loss, its posteriors and its best path.
#pragma once

#include <reel/autograd/record.hpp>
#include <reel/core/dispatch/calls/transducer.hpp>
#include <reel/losses/transducer.hpp>

namespace reel::losses {

inline constexpr const char* transducer_name = "transducer";

class Lattice {
 public:
  /// Checks all but the logits, which have that shape.
  Lattice(const Shape& logits, Device on, const Tensor& targets, const Tensor& input_lengths,
          const Tensor& target_lengths, const TransducerOptions& options);

  bool is_empty() const { return cells.product() == 0; }
  Array empty_cells(int64_t each, DType type) const;
  /// Boolean [batch, those frames, labels + 1].
  Tensor live(int64_t first, int64_t end) const;

  struct Sum {
    Array log_total, shares;
  };
  /// The shares are defined only `for_gradient`.
  Sum sum(const Array& arcs, bool for_gradient) const;
  /// By tensor operations alone, so that it has derivatives of any order.
  Tensor composed_log_total(const Tensor& logits) const;
  TransducerAlignment best_path(const Array& arcs) const;

  /// Each sample's loss, as the options ask for it.
  Tensor losses(const Tensor& log_total, DType type) const;
  Tensor reduced(const Tensor& losses) const;

  Shape cells;  // [batch, time, labels + 1]
  int64_t classes;
  Device device;
  call::TransducerBatch batch;

 private:
  double label_weight_;
  bool zero_infinity_;
  Reduction reduction_;
};

}  // namespace reel::losses
