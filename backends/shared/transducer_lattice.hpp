// A `call::TransducerLattice` as plain data, with what both backends compute for a cell. Alpha and
// beta are float64 logarithms. That costs little beside the joiner, and loses no digit of a float32
// gradient however long the sample is.
#pragma once

#include <reel/core/detail/scalar.hpp>
#include <reel/core/dispatch/calls/ctc.hpp>
#include <reel/core/dispatch/calls/transducer.hpp>

namespace reel {

struct TransducerCells {
  static constexpr double never = -__builtin_huge_val();

  const double* arcs;
  const int64_t *input_lengths, *target_lengths;
  double *beta, *log_total;
  float* shares;  // a cell's first two hold its alpha, until its shares are found
  int64_t* path;
  int64_t samples, time, width;  // the width is labels + 1
  int64_t durations[max_rank] = {};
  int duration_count;
  double sigma, label_weight;

  explicit TransducerCells(const call::TransducerLattice& call)
      : arcs(call.arcs.data<double>()),
        input_lengths(call.batch.input_lengths.data<int64_t>()),
        target_lengths(call.batch.target_lengths.data<int64_t>()),
        beta(call.workspace.data<double>()),
        log_total(call.log_total.data<double>()),
        shares(call.shares.data<float>()),
        path(call.path.data<int64_t>()),
        samples(call.arcs.size(0)),
        time(call.arcs.size(1)),
        width(call.arcs.size(2)),
        duration_count(call.batch.durations.size()),
        sigma(call.batch.sigma),
        label_weight(call.label_weight) {
    for (int k = 0; k < duration_count; ++k) durations[k] = call.batch.durations[k];
  }

  static int64_t workspace_bytes(const call::TransducerLattice& call) {
    return call.arcs.bytes() / call.arcs.size(3);
  }

  struct Cell {
    int64_t n, t, u;
  };

  REEL_SHARED int64_t index(Cell c) const { return (c.n * time + c.t) * width + c.u; }
  REEL_SHARED bool is_live(Cell c) const {
    return c.t < input_lengths[c.n] && c.u <= target_lengths[c.n];
  }

  struct Halves {
    float low, high;
  };
  REEL_SHARED float* shares_of(Cell c) const { return shares + index(c) * (2 + duration_count); }
  REEL_SHARED double alpha(Cell c) const {
    return bits_as<double>(Halves{shares_of(c)[0], shares_of(c)[1]});
  }

  /// Calls `f(emits a label, which duration, frames)` for each kind of step.
  template <class F>
  REEL_SHARED void for_steps(F f) const {
    if (duration_count == 0) {
      f(0, -1, int64_t{1});
      f(1, -1, int64_t{0});
    }
    for (int k = 0; k < duration_count; ++k) {
      if (durations[k] > 0) f(0, k, durations[k]);
      f(1, k, durations[k]);
    }
  }

  REEL_SHARED double log_probability(Cell c, int emits, int k) const {
    const double* own = arcs + index(c) * (2 + duration_count);
    return own[emits] + (k >= 0 ? own[2 + k] : 0) - sigma;
  }

  /// Of all the ways to the end that begin with that step. The last is a blank, which lands just
  /// past the last frame.
  REEL_SHARED double onwards(Cell c, int emits, int k, int64_t frames) const {
    const Cell next{c.n, c.t + frames, c.u + emits};
    if (is_live(next)) return log_probability(c, emits, k) + beta[index(next)];
    const bool ends = emits == 0 && next.t == input_lengths[c.n] && c.u == target_lengths[c.n];
    return ends ? log_probability(c, emits, k) : never;
  }

  REEL_SHARED double either(double a, double b) const {
    if (a == never || b == never) return a == never ? b : a;
    return path != nullptr ? scalar::maximum(a, b) : scalar::logaddexp(a, b);
  }

  /// For a live cell, after those that it depends on.
  REEL_SHARED void find_alpha(Cell c) const {
    double total = c.t == 0 && c.u == 0 ? 0 : never;
    for_steps([&](int emits, int k, int64_t frames) {
      const Cell before{c.n, c.t - frames, c.u - emits};
      if (before.t >= 0 && before.u >= 0)
        total = either(total, alpha(before) + log_probability(before, emits, k));
    });
    shares_of(c)[0] = bits_as<Halves>(total).low;
    shares_of(c)[1] = bits_as<Halves>(total).high;
  }

  REEL_SHARED void find_beta(Cell c) const {
    double total = never;
    for_steps([&](int emits, int k, int64_t frames) {
      total = either(total, onwards(c, emits, k, frames));
    });
    beta[index(c)] = total;
  }

  /// After a sample's beta.
  REEL_SHARED void finish(int64_t n) const {
    const double total =
        input_lengths[n] > 0 ? beta[index({n, 0, 0})] : (target_lengths[n] == 0 ? 0 : never);
    log_total[n] = total < -call::ctc_reach ? never : total;
    if (path == nullptr) return;
    for (int64_t i = 0; i < 2 * width; ++i) path[2 * n * width + i] = -1;
    for (Cell c{n, 0, 0}; log_total[n] > never && is_live(c);) c = follow_best(c);
  }

  /// For any cell, after all else.
  REEL_SHARED void find_shares(Cell c) const {
    const bool has_share = is_live(c) && log_total[c.n] != never;
    const double before = has_share ? alpha(c) - log_total[c.n] : 0;
    float* own = shares_of(c);
    for (int i = 0; i < 2 + duration_count; ++i) own[i] = 0;
    if (!has_share) return;
    for_steps([&](int emits, int k, int64_t frames) {
      const double power = before + onwards(c, emits, k, frames);
      const auto share =
          static_cast<float>(power < -64 ? 0 : ::exp(power) * (emits == 1 ? label_weight : 1));
      own[emits] += share;
      if (k >= 0) own[2 + k] += share;
    });
  }

 private:
  REEL_SHARED Cell follow_best(Cell c) const {
    double best = never;
    Cell next{c.n, time, c.u};
    for_steps([&](int emits, int k, int64_t frames) {
      const double score = onwards(c, emits, k, frames);
      if (score > best) next = {c.n, c.t + frames, c.u + emits};
      best = score > best ? score : best;
    });
    if (next.u > c.u) {
      path[2 * (c.n * width + c.u)] = c.t;
      path[2 * (c.n * width + c.u) + 1] = next.t - c.t;
    }
    return next;
  }
};

}  // namespace reel
