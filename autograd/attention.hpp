#pragma once

#include <optional>
#include <reel/autograd/operand.hpp>

namespace reel {

/// How many keys a query sees on each side of its own position. By default, all.
struct Window {
  std::optional<int64_t> left{}, right{};
};

struct AttentionOptions {
  /// Broadcast to [batch, heads, queries, keys]. A boolean is true where a query may look, and a
  /// float is added to the scores.
  Tensor mask{};
  /// [batch]: the keys of each sample. What lies past them has no effect.
  Tensor lengths{};
  /// Query i sees only the keys up to i.
  bool causal = false;
  /// Of the attention weights.
  double dropout = 0;
  /// By default 1 / sqrt(the size of a query).
  std::optional<double> scale{};
  /// Added to the scores, as a floating `mask` is. It can go with a boolean one.
  Tensor bias{};
  /// Scores by distance, broadcast to [batch, heads, queries, queries + keys - 1]. Element
  /// j - i + queries - 1 of row i is added to the score of query i for key j.
  Tensor relative{};
  /// [batch]: the queries of each sample. Those past them give zeros, and have no effect.
  Tensor query_lengths{};
  /// Integers [batch, positions], for packed sequences. Each run of equal numbers is a sequence,
  /// whose queries see only its keys.
  Tensor segments{};
  Window window{};
  /// The position of the first query among the keys, for `causal` and `window`: a number, or an
  /// integer tensor, [] or [batch]. With keys - queries, the last query sees the last key.
  Operand offset = 0;
};

/// softmax(scale q k^T) v, for q [batch, heads, queries, size], k [batch, heads, keys, size] and v
/// [batch, heads, keys, value size]. Keys and values may have fewer heads, each serving a group of
/// the queries' heads. A query that may see no key gives zeros.
REEL_API Tensor scaled_dot_product_attention(const Tensor& q, const Tensor& k, const Tensor& v,
                                             const AttentionOptions& options = {});

struct SinusoidOptions {
  /// The first position: a number, or an integer tensor without axes.
  Operand offset = 0;
  double base = 10000;
  Device device{};
};

/// float32 [length, width]: at position t, column 2i has sin(t / base^(2i / width)), and the next
/// column has its cosine.
REEL_API Tensor sinusoidal_positions(int64_t length, int64_t width,
                                     const SinusoidOptions& options = {});

struct RotaryOptions {
  /// The first position: a number, or an integer tensor without axes.
  Operand offset = 0;
  double base = 10000;
  /// Whether a pair is two neighbours, and not one element from each half.
  bool interleaved = false;
  /// Slows the pairs whose wavelength is over `long_wave` positions by this factor, as Llama 3.1
  /// does. Those under `short_wave` keep their speed, and the others lie between.
  double stretch = 1, short_wave = 0, long_wave = 0;
};

/// Rotary positions for x [..., time, size]: at position t, pair i is turned by t / base^(2i /
/// size).
REEL_API Tensor rotary(const Tensor& x, const RotaryOptions& options = {});

}  // namespace reel
