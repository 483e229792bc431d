// What the three attention kernels share. `F` is a kernel's form, which attention.cpp writes.
#pragma once

#include <reel/backends/cuda/neural/attention_terms.cuh>
#include <reel/backends/shared/attention_dropout.hpp>

namespace reel::cuda::attention {

using Span = QueryNotes::Span;

inline constexpr int most_int = 0x7fffffff;
#define REEL_INFINITY __int_as_float(0x7f800000)

template <class T>
__device__ T* row_of(const Strided& x, int sample, int head, int row) {
  return static_cast<T*>(x.data) + sample * x.sample + head * x.head + row * x.row;
}

__device__ inline int length_of(const int* lengths, int sample, int most) {
  return lengths != nullptr ? max(0, min(lengths[sample], most)) : most;
}

/// The rows that a group of warps owns. A few heads at a time share the cache, and among those the
/// rows with most work under a causal mask come first.
template <class F>
struct Job {
  int sample, head, first;

  __device__ Job(const AttentionArguments& a, int heads, int rows, bool last_first) {
    const int blocks = (rows - 1) / (F::groups * side) + 1;
    const int before = blockIdx.x / blocks / a.together * a.together;
    const int count = min(a.together, a.samples * heads - before);
    const int within = blockIdx.x - before * blocks;
    sample = (before + within % count) / heads;
    head = (before + within % count) % heads;
    first =
        ((last_first ? blocks - 1 - within / count : within / count) * F::groups + group()) * side;
  }
  __device__ static int group() { return F::groups == 1 ? 0 : threadIdx.x / group_threads; }
};

/// The smallest span that holds those of all the block's threads.
__device__ inline Span joined_in_block(Span own) {
  __shared__ Span of_warps[8];
  of_warps[threadIdx.x / 32] = {__reduce_min_sync(all_lanes, own.first),
                                __reduce_max_sync(all_lanes, own.end)};
  __syncthreads();
  for (int warp = 0; warp < blockDim.x / 32; ++warp)
    own = {min(own.first, of_warps[warp].first), max(own.end, of_warps[warp].end)};
  __syncthreads();
  return own;
}

/// 64 rows of q, k, v or dout that a group keeps in shared memory. They must not be kept in
/// registers: ptxas 13.0 gives those of a wgmma operand that a loop never changes to the next
/// wgmma.
template <class F>
struct Own {
  using T = typename F::Type;
  unsigned tiles;

  __device__ Own(int which, const Strided& x, const Job<F>& job, int rows)
      : tiles(first_tile() + (which * F::groups + job.group()) * F::panels * tile_bytes) {
    begin_copy<F::size, group_threads>(tiles, row_of<T>(x, job.sample, job.head, job.first), x.row,
                                       rows - job.first);
  }

  /// Starts sums = this * other^T.
  __device__ void times(unsigned other, Tile& sums) {
    open_matmuls();
    REEL_EACH(s, (F::size + 15) / 16) {
      const unsigned panel = s / 4 * tile_bytes;
      multiply<T, Way::across>(sums, tiles + panel, other + panel, s % 4, s > 0);
    }
    close_matmuls();
  }
};

/// Some of the 64-column panels of 64 rows of a result.
template <class F>
struct Result {
  using T = typename F::Type;
  Tile panels[F::result_panels];

  __device__ static int first_panel() {
    return F::result_panels < F::panels ? blockIdx.y * F::result_panels : 0;
  }

  /// Starts to add left * right.
  __device__ void add(Packed& left, unsigned right) {
    pin(left);
    open_matmuls();
    REEL_EACH(p, F::result_panels) {
      REEL_EACH(s, 4) {
        multiply<T, Way::down>(panels[p], left.at + 4 * s, right + (first_panel() + p) * tile_bytes,
                               s, true);
      }
    }
    close_matmuls();
  }

  __device__ void pin_all() { REEL_EACH(p, F::result_panels) pin(panels[p]); }

  __device__ void scale(const float (&factors)[2]) {
    REEL_EACH(p, F::result_panels) REEL_EACH(e, 32) panels[p].at[e] *= factors[Tile::half(e)];
  }

  /// Rows from `live` on are zeros. `spare` is a tile of the group's own.
  __device__ void write(const Strided& x, const Job<F>& job, int rows, int live, unsigned spare) {
    REEL_EACH(p, F::result_panels) {
      REEL_EACH(e, 32) {
        if (job.first + Tile::row(Tile::half(e)) >= live) panels[p].at[e] = 0;
      }
      const int column = (first_panel() + p) * side;
      store(panels[p], spare, row_of<T>(x, job.sample, job.head, job.first) + column, x.row,
            rows - job.first, F::size - column);
    }
  }
};

/// Runs `work(t, slot)` for `count` tiles. `fetch(slot)` is called once for each, in order and some
/// turns before, and `ready` once when the copies that were begun earlier are there.
template <class F, class Fetch, class Ready, class Work>
__device__ void stream(int count, Fetch fetch, Ready ready, Work work) {
  const auto slot = [](int t) {
    return first_tile() + F::own_bytes + static_cast<unsigned>(t) % F::slots * F::slot_bytes;
  };
  close_copies();
  REEL_EACH(t, F::ahead) {
    if (t < count) fetch(slot(t));
    close_copies();
  }
  await_copies<F::ahead>();
  ready();
  // Each turn closes a batch for its bias and mask too.
  if constexpr (F::has_bias || F::has_mask) await_copies<0>();
  for (int t = 0; t < count; ++t) {
    await_copies<F::has_bias || F::has_mask ? 2 * F::ahead - 1 : F::ahead - 1>();
    work(t, slot(t), [&] {
      if (t + F::ahead < count) fetch(slot(t + F::ahead));
      close_copies();
    });
    // With a slot to spare, a turn's last matmuls run on into the next.
    if constexpr (F::slots < F::ahead + 2) await_matmuls<0>();
  }
  await_matmuls<0>();
}

/// A tile of scores, whose rows are keys if it is `transposed`. With a bias they are scaled.
template <class F, bool transposed>
struct Scores : Tile, Corner {
  __device__ static float to_exponent(const AttentionArguments& a) {
    return F::has_bias ? log2_e : a.scale * log2_e;
  }

  __device__ static auto bias(const AttentionArguments& a, Corner at) {
    return Staged<typename F::Bias, F::bias_step, transposed>(a, a.bias, at,
                                                              first_tile() + F::bias_at);
  }
  __device__ static auto mask(const AttentionArguments& a, Corner at) {
    return Staged<Bit, F::mask_step, transposed>(a, a.mask, at, first_tile() + F::mask_at);
  }

  __device__ static void fetch_bias_and_mask(const AttentionArguments& a, Corner at) {
    if constexpr (F::has_bias) bias(a, at).begin_fetch();
    if constexpr (F::has_mask) mask(a, at).begin_fetch();
  }

  /// After the turn's own fetch. It then fetches those of the `next` turn, if there is one.
  __device__ void add_bias_and_mask(const AttentionArguments& a, Corner next, bool has_next) {
    if constexpr (F::has_bias || F::has_mask) {
      asm volatile("cp.async.wait_group 1;" ::: "memory");
      __syncwarp();
      const auto biases = bias(a, *this);
      const auto seen = mask(a, *this);
      REEL_EACH(e, F::has_bias ? 32 : 0) at[e] = fmaf(at[e], a.scale, biases[e]);
      REEL_EACH(e, F::has_mask ? 32 : 0) at[e] = seen[e] ? at[e] : -REEL_INFINITY;
      if (has_next) fetch_bias_and_mask(a, next);
      close_copies();
    }
  }

  __device__ Corner next_keys() const { return {sample, head, query, key + side}; }

  /// A huge bias would leave a rounding error larger than the exponent, unless it cancels first.
  __device__ void exponentiate(const AttentionArguments& a, int e, float peak, float shift) {
    at[e] = power_of_2(fmaf(F::has_bias ? at[e] - peak : at[e], to_exponent(a), -shift));
  }

  /// Negates the weights that are dropped.
  __device__ void drop(const AttentionArguments& a, unsigned long long seed) {
    if constexpr (F::has_dropout) {
      const int warp = threadIdx.x % group_threads / 32;
      REEL_EACH(s, 4) {
        const PhiloxBlock bits =
            dropout_bits(seed, sample * a.heads + head, query / 16 + (transposed ? s : warp),
                         key / 16 + (transposed ? warp : s), threadIdx.x % 32);
        REEL_EACH(w, 4) {
          unsigned word = bits.word[transposed ? w / 2 + w % 2 * 2 : w];
          if constexpr (transposed)
            asm("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(word));
          float* pair = at + 8 * s + 2 * w;
          if (word << 16 < a.least_kept) pair[0] = -pair[0];
          if (word < a.least_kept) pair[1] = -pair[1];
        }
      }
    }
  }

  __device__ Packed kept() const { return pack<typename F::Type, F::has_dropout>(*this); }

  /// A score's gradient, from that of its weight.
  __device__ float slope(const AttentionArguments& a, int e, float upstream, float expected) const {
    if constexpr (!F::has_dropout) return at[e] * (upstream - expected);
    return at[e] * (at[e] < 0 ? expected : fmaf(upstream, a.kept_scale, -expected));
  }
};

/// A thread's two queries, and the tiles of keys and values that its block goes through.
template <class F>
struct Queries {
  using T = typename F::Type;
  Span spans[2];
  Span any{most_int, 0};  // of the block
  int keys, first_key, count;

  __device__ Queries(const AttentionArguments& a, const Job<F>& job, int live)
      : keys(length_of(a.lengths, job.sample, a.keys)) {
    REEL_EACH(h, 2) {
      const int query = job.first + Tile::row(h);
      spans[h] = {0, query < live ? keys : 0};
      if (a.spans != nullptr && query < live) {
        const int* given = a.spans + job.sample * a.span_stride + 2LL * query;
        spans[h] = {max(given[0], 0), min(given[1], keys)};
      }
      if (spans[h].first < spans[h].end)
        any = {min(any.first, spans[h].first), max(any.end, spans[h].end)};
    }
    any = joined_in_block(any);
    first_key = any.first / side * side;
    count = any.end > 0 ? (any.end - first_key - 1) / side + 1 : 0;
  }

  __device__ auto fetcher(const AttentionArguments& a, const Job<F>& job) const {
    const int head = job.head / (a.heads / a.key_heads);
    return [&a, rows = keys - first_key, k = row_of<T>(a.k, job.sample, head, first_key),
            v = row_of<T>(a.v, job.sample, head, first_key)](unsigned slot) mutable {
      constexpr int threads = F::groups * group_threads;
      begin_copy<F::size, threads>(slot, k, a.k.row, rows);
      begin_copy<F::size, threads>(slot + F::panels * tile_bytes, v, a.v.row, rows);
      rows -= side;
      k += side * a.k.row;
      v += side * a.v.row;
    };
  }

  __device__ void hide_unseen(Scores<F, false>& scores) const {
    const int key = scores.key;
    if (!__any_sync(all_lanes, key < max(spans[0].first, spans[1].first) ||
                                   key + side > min(spans[0].end, spans[1].end)))
      return;
    REEL_EACH(e, 32) {
      const Span span = spans[Tile::half(e)];
      const int own = key + Tile::column(0), place = e / 4 * 8 + e % 2;
      if (place < span.first - own || place >= span.end - own) scores.at[e] = -REEL_INFINITY;
    }
  }
};

}  // namespace reel::cuda::attention
