#pragma once

#include <algorithm>
#include <reel/core/detail/scalar.hpp>
#include <reel/core/dispatch/calls/neural.hpp>
#include <reel/core/dispatch/fault.hpp>

namespace reel {

/// A `call::CrossEntropy` as plain data, with what both backends compute for a row.
///
/// With smoothing e, class weights w and surprises s = -log softmax(x), a row's loss is
/// (1 - e) w[y] s[y] + e / C sum(w s). Its gradient is mass * softmax(x) - (1 - e) w[y] one_hot(y)
/// - e / C w, where mass = (1 - e) w[y] + e / C sum(w).
struct CrossEntropyRows {
  struct Saved {
    float peak;   // the largest logit
    float scale;  // mass / sum(exp(x - peak))
  };

  const int64_t* targets;
  const float* class_weights;
  float *losses, *weights;
  Saved* saved;
  int64_t rows, classes, step, ignored;  // a step is from one row to the next
  float sharp, spread;                   // 1 - e and e / C
  const char* who = "cross_entropy";     // set on the host, which must be able to read it

  explicit CrossEntropyRows(const call::CrossEntropy& call)
      : targets(call.targets.data<int64_t>()),
        class_weights(call.class_weights.data<float>()),
        losses(call.losses.data<float>()),
        weights(call.weights.data<float>()),
        saved(call.saved.data<Saved>()),
        rows(call.logits.size(0)),
        classes(call.logits.size(1)),
        step(std::max(call.logits.stride(0), classes)),
        ignored(call.ignore_index),
        sharp(static_cast<float>(1 - call.smoothing)),
        spread(static_cast<float>(call.smoothing / static_cast<double>(classes))) {}

  REEL_SHARED float weight(int64_t c) const {
    return class_weights != nullptr ? class_weights[c] : 1;
  }
  REEL_SHARED bool counts(int64_t row) const {
    return targets[row] != ignored && targets[row] >= 0 && targets[row] < classes;
  }

  /// For a row that does not count. Returns its fault, if it has one.
  REEL_SHARED Fault skip(int64_t row) const {
    losses[row] = weights[row] = 0;
    return targets[row] == ignored ? Fault() : Fault::of_index(who, targets[row], classes);
  }

  /// `total` is sum(exp(x - peak)). With smoothing, `gaps` is sum(w (peak - x)) and `all` is
  /// sum(w).
  REEL_SHARED void finish(int64_t row, float chosen, float peak, float total, float gaps,
                          float all) const {
    const float own = weight(targets[row]);
    const float mass = sharp * own + spread * all;
    losses[row] = mass * scalar::math::log(total) + sharp * own * (peak - chosen) + spread * gaps;
    weights[row] = own;
    saved[row] = {peak, mass / total};
  }
};

}  // namespace reel
