// Attention in float32, bound by arithmetic. A thread takes one head of keys, and goes through its
// queries a block at a time, so that the scores stay in the cache and are never stored.
#include <cmath>
#include <reel/backends/cpu/neural/softmax_exp.hpp>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/attention_dropout.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/backends/shared/support.hpp>
#include <reel/core/algorithms/rounding.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/neural/attention.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/neural/panels-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t block = 32;  // queries

struct Span {
  int64_t first, end;
};

// Some queries of one head, and the keys that any of them sees.
struct Block {
  int64_t head, first, count;
  Span any;
};

HWY_INLINE void scale_row(float* HWY_RESTRICT to, const float* from, float factor, int64_t count) {
  for (int64_t j = 0; j < count; ++j) to[j] = from[j] * factor;
}

// One sample's head of keys, and the heads of queries that use it.
struct Head {
  const call::Attention& call;
  int64_t sample, number, keys, queries, size, sharers;

  Head(const call::Attention& of, int64_t index)
      : call(of),
        sample(index / of.k.size(1)),
        number(index % of.k.size(1)),
        keys(of.lengths.defined() ? of.lengths.data<int32_t>()[sample] : of.k.size(2)),
        queries(of.query_lengths.defined() ? of.query_lengths.data<int32_t>()[sample]
                                           : of.q.size(2)),
        size(of.q.size(3)),
        sharers(of.q.size(1) / of.k.size(1)) {}

  template <class T = float>
  T* row(const Array& x, int64_t head, int64_t position) const {
    const Dims& strides = x.strides();
    return reinterpret_cast<T*>(x.data()) + sample * strides[0] + head * strides[1] +
           position * strides[2];
  }
  Matrix rows(const Array& x, int64_t head, int64_t first = 0) const {
    return {row(x, head, first), x.stride(2), 1};
  }

  Span seen_by(int64_t query) const {
    if (!call.spans.defined()) return {0, keys};
    const int32_t* span = call.spans.data<int32_t>() + sample * call.spans.stride(0) + 2 * query;
    return {span[0], std::max<int64_t>(span[0], std::min<int64_t>(span[1], keys))};
  }

  /// Also writes zeros to `result` for the queries past the sample's length.
  template <class F>
  HWY_INLINE void for_blocks(const Array& result, F f) const {
    for (int64_t head = number * sharers; head < (number + 1) * sharers; ++head) {
      for (int64_t first = 0; first < queries; first += block) {
        Block b{head, first, std::min(block, queries - first), {keys, 0}};
        for (int64_t i = 0; i < b.count; ++i) {
          const Span own = seen_by(first + i);
          if (own.first < own.end)
            b.any = {std::min(b.any.first, own.first), std::max(b.any.end, own.end)};
        }
        b.any.first = std::min(b.any.first, b.any.end);
        f(b);
      }
      for (int64_t i = queries; i < call.q.size(2); ++i)
        std::fill_n(row(result, head, i), size, 0.F);
    }
  }

  /// Applies the bias, the mask and the span to a query's scores.
  HWY_INLINE void finish_scores(float* HWY_RESTRICT scores, const Block& b, int64_t i) const {
    const auto [first, end] = seen_by(b.first + i);
    if (call.bias.defined()) {
      const float* bias = row(call.bias, b.head, b.first + i);
      for (int64_t j = first, step = call.bias.stride(3); j < end; ++j) scores[j] += bias[j * step];
    }
    if (call.mask.defined()) {
      const Bit* seen = row<Bit>(call.mask, b.head, b.first + i);
      for (int64_t j = first, step = call.mask.stride(3); j < end; ++j)
        scores[j] = seen[j * step] != 0 ? scores[j] : -INFINITY;
    }
    for (int64_t j = b.any.first; j < std::min(first, b.any.end); ++j) scores[j] = -INFINITY;
    for (int64_t j = std::max(end, b.any.first); j < b.any.end; ++j) scores[j] = -INFINITY;
  }

  /// For each weight of the block, 0 if it is dropped and 1 / (1 - dropout) if not.
  HWY_INLINE void draw_dropout(const Rows& factors, const Block& b) const {
    const auto seed = *reinterpret_cast<const uint64_t*>(call.seed.data());
    const auto kept = static_cast<float>(1 / (1 - call.dropout));
    const unsigned least = least_kept(call.dropout);
    const int64_t head = sample * call.q.size(1) + b.head;
    for (int64_t i = 0; i < b.count; i += 16) {
      for (int64_t j = b.any.first / 16 * 16; j < b.any.end; j += 16) {
        float square[4][64];  // for each word: 8 queries by 8 keys
        for (size_t lane = 0; lane < 32; ++lane) {
          const PhiloxBlock bits = dropout_bits(seed, head, (b.first + i) / 16, j / 16, lane);
#pragma GCC unroll 4
          for (int w = 0; w < 4; ++w) {
            square[w][2 * lane] = bits.word[w] << 16 >= least ? kept : 0;
            square[w][2 * lane + 1] = bits.word[w] >= least ? kept : 0;
          }
        }
        for (int64_t r = 0; r < 32; ++r)
          std::copy_n(square[r / 8] + r % 8 * 8, 8, factors[i + r % 16] + j + r / 16 * 8);
      }
    }
  }
};

// Whole vectors, which the rows have room for. A huge peak would swallow the other term.
HWY_INLINE void exponentiate(float* HWY_RESTRICT scores, Span keys, float peak, float log_total) {
  for (int64_t j = keys.first / width * width; j < round_up(keys.end, width); ++j)
    scores[j] = softmax_exp(scores[j] - peak - log_total);
}

HWY_INLINE void multiply_row(float* HWY_RESTRICT x, const float* factors, Span keys) {
  for (int64_t j = keys.first; j < keys.end; ++j) x[j] *= factors[j];
}

// For a few queries, as in decoding, the keys and values are not worth packing.
class Forward {
 public:
  explicit Forward(const call::Attention& call)
      : packs_(call.q.size(2) >= 4),
        keys_(call.k.size(3), packs_ ? call.k.size(2) : 1),
        values_(packs_ ? call.k.size(2) : 1, call.k.size(3)),
        queries_(block, call.k.size(3)),
        scores_(std::min(block, call.q.size(2)), call.k.size(2)),
        factors_(call.dropout > 0 ? block : 1, call.k.size(2)),
        mixed_(block, call.k.size(3)) {}

  void run(const Head& h) {
    const call::Attention& call = h.call;
    if (packs_) {
      keys_.pack(h.rows(call.k, h.number).transposed(), h.size, h.keys);
      values_.pack(h.rows(call.v, h.number), h.keys, h.size);
    }
    h.for_blocks(call.out, [&](const Block& b) HWY_ATTR {
      score(h, b);
      if (call.dropout > 0) h.draw_dropout(factors_, b);
      float shares[block];
      for (int64_t i = 0; i < b.count; ++i) {
        h.finish_scores(scores_[i], b, i);
        const float peak = max_of(scores_[i] + b.any.first, b.any.end - b.any.first);
        const bool blind = peak == -INFINITY;
        exponentiate(scores_[i], b.any, blind ? 0 : peak, 0);
        const float total =
            std::isfinite(peak) ? sum_of(scores_[i] + b.any.first, b.any.end - b.any.first) : NAN;
        shares[i] = blind ? 0 : 1 / total;
        float* moments = h.row(call.moments, b.head, b.first + i);
        moments[0] = blind ? 0 : peak;
        moments[1] = blind ? INFINITY : std::log(total);
        if (call.dropout > 0) multiply_row(scores_[i], factors_[i], b.any);
      }
      mix(h, b);
      for (int64_t i = 0; i < b.count; ++i)
        scale_row(h.row(call.out, b.head, b.first + i), mixed_[i], shares[i], h.size);
    });
  }

 private:
  void score(const Head& h, const Block& b) {
    for (int64_t i = 0; i < b.count; ++i) {
      scale_row(queries_[i], h.row(h.call.q, b.head, b.first + i), static_cast<float>(h.call.scale),
                h.size);
    }
    if (packs_)
      return keys_.multiply(scores_, queries_.matrix(), b.count, h.size, b.any.end, false,
                            {.column = b.any.first});
    const Matrix keys = h.rows(h.call.k, h.number);
    for (int64_t i = 0; i < b.count; ++i) {
      for (int64_t j = b.any.first; j < b.any.end; ++j)
        scores_[i][j] = dot(queries_[i], keys.from(j, 0).data, h.size);
    }
  }

  void mix(const Head& h, const Block& b) {
    if (packs_)
      return values_.multiply(mixed_, scores_.matrix(), b.count, b.any.end, h.size, false,
                              {.inner = b.any.first});
    const Matrix values = h.rows(h.call.v, h.number);
    for (int64_t i = 0; i < b.count; ++i) {
      float* HWY_RESTRICT total = mixed_[i];
      std::fill_n(total, h.size, 0.F);
      for (int64_t j = b.any.first; j < b.any.end; ++j) {
        const float weight = scores_[i][j];
        const float* value = values.from(j, 0).data;
        for (int64_t e = 0; e < h.size; ++e) total[e] += weight * value[e];
      }
    }
  }

  bool packs_;
  Panels keys_, values_;
  Rows queries_, scores_, factors_, mixed_;
};

// With weights p and dp = dout v^T, the scores' gradient is p (dp - dout . out).
class Gradient {
 public:
  explicit Gradient(const call::Attention& call)
      : Gradient(call.k.size(2), call.k.size(3), call.dropout > 0) {}

  void run(const Head& h) {
    const call::Attention& call = h.call;
    const auto scale = static_cast<float>(call.scale);
    keys_across_.pack(h.rows(call.k, h.number).transposed(), h.size, h.keys);
    values_across_.pack(h.rows(call.v, h.number).transposed(), h.size, h.keys);
    keys_.pack(h.rows(call.k, h.number), h.keys, h.size);
    dk_.clear();
    dv_.clear();
    h.for_blocks(call.dq, [&](const Block& b) HWY_ATTR {
      const auto [first, end] = b.any;
      const Matrix dout = h.rows(call.dout, b.head, b.first);
      for (int64_t i = 0; i < b.count; ++i)
        scale_row(queries_[i], h.row(call.q, b.head, b.first + i), scale, h.size);
      keys_across_.multiply(weights_, queries_.matrix(), b.count, h.size, end, false,
                            {.column = first});
      values_across_.multiply(dscores_, dout, b.count, h.size, end, false, {.column = first});
      if (call.dropout > 0) h.draw_dropout(factors_, b);
      for (int64_t i = 0; i < b.count; ++i) differentiate_row(h, b, i);
      keys_.multiply(dq_, dscores_.matrix(), b.count, end, h.size, false, {.inner = first});
      for (int64_t i = 0; i < b.count; ++i)
        scale_row(h.row(call.dq, b.head, b.first + i), dq_[i], scale, h.size);
      of_block_.pack(queries_.matrix(), b.count, h.size);
      of_block_.multiply(dk_, dscores_.matrix().transposed(), end, b.count, h.size, true,
                         {.row = first});
      of_block_.pack(dout, b.count, h.size);
      of_block_.multiply(dv_, weights_.matrix().transposed(), end, b.count, h.size, true,
                         {.row = first});
    });
    for (int64_t j = 0; j < call.k.size(2); ++j) {
      std::copy_n(dk_[j], h.size, h.row(call.dk, h.number, j));
      std::copy_n(dv_[j], h.size, h.row(call.dv, h.number, j));
    }
  }

 private:
  Gradient(int64_t keys, int64_t size, bool drops)
      : keys_across_(size, keys),
        values_across_(size, keys),
        keys_(keys, size),
        of_block_(block, size),
        queries_(block, size),
        weights_(block, keys),
        dscores_(block, keys),
        factors_(drops ? block : 1, keys),
        dq_(block, size),
        dk_(keys, size),
        dv_(keys, size) {}

  // Leaves the weights as they are after dropout.
  HWY_INLINE void differentiate_row(const Head& h, const Block& b, int64_t i) {
    const call::Attention& call = h.call;
    const auto at = [&](const Array& x) HWY_ATTR { return h.row(x, b.head, b.first + i); };
    float* weights = weights_[i];
    float* HWY_RESTRICT dscores = dscores_[i];
    h.finish_scores(weights, b, i);
    exponentiate(weights, b.any, at(call.moments)[0], at(call.moments)[1]);
    const float expected = dot(at(call.dout), at(call.out), h.size);
    if (call.dropout > 0) multiply_row(dscores, factors_[i], b.any);
    for (int64_t j = b.any.first; j < b.any.end; ++j)
      dscores[j] = weights[j] * (dscores[j] - expected);
    if (call.dropout > 0) multiply_row(weights, factors_[i], b.any);
    if (call.dbias.defined())
      std::copy(dscores + b.any.first, dscores + b.any.end, at(call.dbias) + b.any.first);
  }

  Panels keys_across_, values_across_, keys_, of_block_;
  Rows queries_, weights_, dscores_, factors_, dq_, dk_, dv_;
};

template <class Pass>
void run_heads(const call::Attention& call) {
  parallel_for(call.k.size(0) * call.k.size(1), (call.q.size(2) + 8) * call.k.size(2),
               [&](int64_t begin, int64_t end) HWY_ATTR {
                 Pass pass(call);
                 for (int64_t i = begin; i < end; ++i) pass.run(Head(call, i));
               });
}

void attend(const call::Attention& call) {
  (call.dout.defined() ? run_heads<Gradient> : run_heads<Forward>)(call);
}

const char* declines(const call::Attention& call) { return unless_float32(call.q); }

void install(Table& table) { table.entry<call::Attention>() = {attend, declines}; }

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(install);
const Installer installer([](Table& table) { HWY_DYNAMIC_DISPATCH(install)(table); });
}  // namespace reel::cpu
#endif
