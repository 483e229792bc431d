#pragma once

#include <reel/core/dispatch/tracer.hpp>

namespace reel {

/// A tracer whose graph must hold at other sizes too. So it takes whole the operations whose calls
/// depend on their sizes. Each writes `out`, which is contiguous.
class Exporter : public Tracer {
 public:
  Exporter* as_exporter() final { return this; }

  /// As `call::Reduce` and `call::Scan`, along whole axes.
  virtual void reduce(Scalar op, const Array& x, const Dims& axes, const Array& out) = 0;
  virtual void scan(Scalar op, const Array& x, int axis, const Array& out) = 0;
  virtual void softmax(const Array& x, int axis, bool logarithm, const Array& out) = 0;
  virtual void layer_norm(const Array& x, const Array& weight, const Array& bias, double eps,
                          const Array& out) = 0;

  /// The arrays of `recurrent`, each with its directions stacked. The lengths and the first state
  /// need not be defined.
  struct Recurrence {
    int64_t gates;
    bool is_relu;
    Array x, weight_ih, weight_hh, bias_ih, bias_hh, lengths, first_h, first_c;
    Array y, last_h, last_c;
  };
  virtual void recur(const Recurrence& layer) = 0;
};

/// The thread's, or null.
inline Exporter* exporter() {
  return watchers.tracer != nullptr ? watchers.tracer->as_exporter() : nullptr;
}

}  // namespace reel
