// A 16-bit matmul for Hopper, bound by arithmetic, which runs a program on its result at no further
// cost. A block stays for many tiles of 128 by 256, and has four groups of warps. One thread has
// the copy engine fetch the operands, and shares b with the other block of its cluster. Two groups
// multiply, and leave the rounded tile in shared memory. The last runs the program on that, while
// they multiply the next.
#pragma once

#include <reel/backends/cuda/codegen/tiles.cuh>
#include <reel/backends/cuda/neural/matmul_arguments.hpp>

namespace reel::cuda::matmul {

using namespace tiles;
using Arguments = MatmulArguments;

/// It is in shared memory, and completes a phase each time that all its threads have arrived.
struct Barrier {
  unsigned address;

  __device__ void open(int count) const {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address), "r"(count));
  }
  __device__ void arrive() const {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address) : "memory");
  }
  __device__ void arrive_in_block(unsigned block) const {
    asm volatile(
        "{ .reg .b32 far; mapa.shared::cluster.u32 far, %0, %1;"
        "mbarrier.arrive.shared::cluster.b64 _, [far]; }" ::"r"(address),
        "r"(block)
        : "memory");
  }
  __device__ void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  /// For the end of a phase. That of phase -1 is there from the start.
  __device__ void await(unsigned phase) const {
    for (unsigned done = 0; done == 0;) {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
          : "=r"(done)
          : "r"(address), "r"(phase & 1)
          : "memory");
    }
  }
};

/// The block's shared memory, and a thread's place in the ring of slots.
struct Ring {
  unsigned base = first_tile(), slot = 0, round = 0;

  __device__ unsigned operands() const { return base + slot * Arguments::slot_bytes; }
  __device__ unsigned result() const { return base + Arguments::slots * Arguments::slot_bytes; }
  __device__ Barrier filled() const { return barrier(2 + slot); }
  __device__ Barrier emptied() const { return barrier(2 + Arguments::slots + slot); }
  __device__ Barrier result_filled() const { return barrier(0); }
  __device__ Barrier result_emptied() const { return barrier(1); }
  __device__ void advance() {
    if (++slot < Arguments::slots) return;
    slot = 0;
    ++round;
  }

 private:
  __device__ Barrier barrier(unsigned i) const {
    return {result() + Arguments::result_bytes + 8 * i};
  }
};

/// The block's tiles. Those that run at one time lie in a band, so that they share the cache.
struct Walk {
  static constexpr int band = 8, pair_rows = Arguments::cluster * Arguments::tile_rows;
  int down, across, all_steps;
  int index = blockIdx.x / Arguments::cluster, sample, row, column, first_step, steps;

  __device__ explicit Walk(const Arguments& a)
      : down(count(a.row_limit, a.rows, pair_rows)),
        across(count(nullptr, a.columns, Arguments::tile_columns)),
        all_steps(count(a.term_limit, a.terms, side)) {}

  __device__ bool next(const Arguments& a) {
    const int each = a.splits_terms ? (all_steps + a.batch - 1) / a.batch : max(all_steps, 1);
    sample = index / max(down * across, 1);
    first_step = a.splits_terms ? sample * each : 0;
    steps = a.splits_terms ? min(each, all_steps - first_step) : each;
    if (index >= a.batch * down * across || steps <= 0) return false;
    const int own = index - sample * down * across, top = own / (band * across) * band;
    const int height = min(band, down - top), within = own - top * across;
    row = (top + within % height) * pair_rows +
          blockIdx.x % Arguments::cluster * Arguments::tile_rows;
    column = within / height * Arguments::tile_columns;
    index += gridDim.x / Arguments::cluster;
    return true;
  }

 private:
  __device__ static int count(const long long* limit, long long size, int each) {
    return (static_cast<int>(limit != nullptr ? max(0LL, min(*limit, size)) : size) + each - 1) /
           each;
  }
};

/// A tile of the result, rounded, as the group that finishes it sees it.
struct Product {
  const Walk& at;
  unsigned turn;

  __device__ void await() const { Ring().result_filled().await(turn); }
  /// That of 8 columns.
  __device__ static unsigned address(int row, int chunk) {
    return chunk_of(Ring().result() + (row / side * 4 + chunk / 8) * tile_bytes, row % side,
                    chunk % 8);
  }
};

/// 64 terms for 64 rows of a, or for 64 columns of b, which go to both blocks.
template <bool by_terms, bool to_both>
__device__ void fetch(unsigned to, const Arguments::TensorMap& map, int sample, int first, int term,
                      Barrier filled) {
#define REEL_FETCH(form, more)                                                                     \
  asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes" form  \
               " [%0], [%1, {%2, %3, %4}], [%5]" more ";" ::"r"(to),                               \
               "l"(&map), "r"(by_terms ? first : term), "r"(by_terms ? term : first), "r"(sample), \
               "r"(filled.address), "h"(static_cast<unsigned short>(3))                            \
               : "memory")
  if constexpr (to_both) REEL_FETCH(".multicast::cluster", ", %6");
  if constexpr (!to_both) REEL_FETCH("", "");
}

template <bool by_terms>
__device__ void prefetch(const Arguments::TensorMap& map, int sample, int first, int term) {
  asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(&map),
               "r"(by_terms ? first : term), "r"(by_terms ? term : first), "r"(sample));
}

// The slots cover the cache's latency, but not the memory's. So the operands are brought into the
// cache some steps earlier. The blocks that share one take turns to ask for it.
template <class F>
struct Prefetcher {
  static constexpr int steps_ahead = 8, turns = 4;
  Walk at;
  int step = 0;
  bool live;

  __device__ explicit Prefetcher(const Arguments& a) : at(a), live(at.next(a)) {}

  __device__ void advance(const Arguments& a) {
    if (!live) return;
    const int term = (at.first_step + step) * side, sample = a.splits_terms ? 0 : at.sample;
    REEL_EACH(i, 2) {
      const int panel = blockIdx.x % Arguments::cluster * 2 + i;
      if ((at.column / Arguments::tile_columns + step) % turns == 0)
        prefetch<F::a_by_terms>(a.a, sample, at.row + i * side, term);
      if ((at.row / Walk::pair_rows + step) % turns == 0)
        prefetch<F::b_by_terms>(a.b, sample, at.column + panel * side, term);
    }
    if (++step < at.steps) return;
    step = 0;
    live = at.next(a);
  }
};

template <class F>
__device__ void fetch_all(const Arguments& a) {
  Ring ring;
  Prefetcher<F> early(a);
  for (int i = 0; i < early.steps_ahead; ++i) early.advance(a);
  for (Walk at(a); at.next(a);) {
    for (int step = 0; step < at.steps; ++step, ring.advance()) {
      const int term = (at.first_step + step) * side, sample = a.splits_terms ? 0 : at.sample;
      ring.emptied().await(ring.round - 1);
      ring.filled().arrive_expecting(Arguments::slot_bytes);
      REEL_EACH(i, 2) {
        const int panel = blockIdx.x % Arguments::cluster * 2 + i;
        fetch<F::a_by_terms, false>(ring.operands() + i * tile_bytes, a.a, sample,
                                    at.row + i * side, term, ring.filled());
        fetch<F::b_by_terms, true>(ring.operands() + (2 + panel) * tile_bytes, a.b, sample,
                                   at.column + panel * side, term, ring.filled());
      }
      early.advance(a);
    }
  }
  // The block must stay for as long as the other arrives at its barriers.
  for (int i = 0; i < Arguments::slots; ++i, ring.advance()) ring.emptied().await(ring.round - 1);
}

template <class F, int Panels>
__device__ void multiply_step(Tile (&sums)[4], unsigned left, unsigned right, int step, bool adds) {
  constexpr unsigned long long between_panels = (tile_bytes - 1024ULL) / 16 << 16;
#define REEL_TEN(n) \
  "%" #n "0,%" #n "1,%" #n "2,%" #n "3,%" #n "4,%" #n "5,%" #n "6,%" #n "7,%" #n "8,%" #n "9,"
#define REEL_TILE(p) REEL_SUMS_16(sums[p].at, 0), REEL_SUMS_16(sums[p].at, 16)
#define REEL_WIDE_WGMMA(type) \
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, %66, 0;"                                        \
               "wgmma.mma_async.sync.aligned.m64n128k16.f32." type "." type " {" REEL_TEN() REEL_TEN(1) \
               REEL_TEN(2) REEL_TEN(3) REEL_TEN(4) REEL_TEN(5) "%60,%61,%62,%63},"       \
               "%64, %65, adds, 1, 1, %67, %68; }"                                                \
               : REEL_TILE(p), REEL_TILE(p + 1)                              \
               : "l"(describe(left) + step * (F::a_by_terms ? 128 : 2)),                              \
                 "l"(describe(right) + p * tile_bytes / 16 + between_panels + step * (F::b_by_terms ? 128 : 2)),            \
                 "r"(int{adds}), "n"(F::a_by_terms), "n"(F::b_by_terms))
  // An instruction for all four would need a block of fewer threads.
#pragma unroll
  for (int p = 0; p < Panels; p += 2) {
    if constexpr (is_half<typename F::Type>) REEL_WIDE_WGMMA("f16");
    if constexpr (!is_half<typename F::Type>) REEL_WIDE_WGMMA("bf16");
  }
}

// Each thread holds two of each panel's 64 elements of the bias, and asks its warp for the others.
template <class F>
__device__ void leave_rounded(Tile (&sums)[4], const unsigned (&bias)[4], unsigned tiles) {
  using T = typename F::Type;
  const int lane = threadIdx.x % 32;
  REEL_EACH(p, 4) REEL_EACH(n, 4) {
    unsigned four[4];
    REEL_EACH(i, 4) {
      const float* pair = sums[p].at + 8 * n + 2 * i;
      if constexpr (F::has_bias) {
        const auto more =
            bits_as<Stored<T, 2>>(__shfl_sync(all_lanes, bias[p], (2 * n + i / 2) * 4 + lane % 4));
        four[i] = pack<T>(pair[0] + more.at[0], pair[1] + more.at[1]);
      } else {
        four[i] = pack<T>(pair[0], pair[1]);
      }
    }
    asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(chunk_of(
                     tiles + p * tile_bytes, threadIdx.x % group_threads / 32 * 16 + lane % 16,
                     2 * n + lane / 16)),
                 "r"(four[0]), "r"(four[1]), "r"(four[2]), "r"(four[3])
                 : "memory");
  }
}

__device__ inline void write_wide(const Arguments& a, const Tile (&sums)[4], const Walk& at,
                                  int first_row) {
  REEL_EACH(h, 2) {
    const int row = first_row + Tile::row(h), column = at.column + Tile::column(0);
    const long long first = (static_cast<long long>(at.sample) * a.rows + row) * a.columns + column;
    REEL_EACH(p, 4) {
      const auto is_live = [&](int n) {
        return row < a.rows && column + p * side + 8 * n < a.columns;
      };
      float2 old[8] = {};
      REEL_EACH(n, 8) {
        if (a.addend != nullptr && is_live(n))
          old[n] = reinterpret_cast<const float2*>(a.addend + first)[p * 32 + 4 * n];
      }
      REEL_EACH(n, 8) {
        const float* pair = sums[p].at + 4 * n + 2 * h;
        if (is_live(n))
          reinterpret_cast<float2*>(a.out + first)[p * 32 + 4 * n] = {old[n].x + pair[0],
                                                                      old[n].y + pair[1]};
      }
    }
  }
}

template <class F>
__device__ void multiply_all(const Arguments& a, int half) {
  const unsigned lane = threadIdx.x % 32;
  Ring ring;
  Tile sums[4];
  unsigned turn = 0;
  for (Walk at(a); at.next(a); ++turn) {
    unsigned bias[4] = {};
    REEL_EACH(i, F::has_bias ? 8 : 0) {
      const int column = at.column + i / 2 * side + 2 * lane + i % 2;
      if (column < a.columns)
        bias[i / 2] |= static_cast<const unsigned short*>(a.bias)[column] << i % 2 * 16;
    }
    Barrier last{};
    const auto multiply_tile = [&]<int Panels>() {
      REEL_EACH(p, 4) pin(sums[p]);
      for (int step = 0; step < at.steps; ++step, ring.advance()) {
        ring.filled().await(ring.round);
        open_matmuls();
        REEL_EACH(s, 4)
        multiply_step<F, Panels>(sums, ring.operands() + half * tile_bytes,
                                 ring.operands() + 2 * tile_bytes, s, step > 0 || s > 0);
        close_matmuls();
        await_matmuls<1>();
        if (step > 0 && lane < Arguments::cluster) last.arrive_in_block(lane);
        last = ring.emptied();
      }
      await_matmuls<0>();
      REEL_EACH(p, 4) pin(sums[p]);
    };
    if (at.column + 2 * side < a.columns) {
      multiply_tile.template operator()<4>();
    } else {
      multiply_tile.template operator()<2>();
    }
    if (lane < Arguments::cluster) last.arrive_in_block(lane);
    if constexpr (F::is_wide) {
      write_wide(a, sums, at, at.row + half * side);
    } else {
      ring.result_emptied().await(turn - 1);
      leave_rounded<F>(sums, bias, ring.result() + half * 4 * tile_bytes);
      __syncwarp();
      if (lane == 0) ring.result_filled().arrive();
    }
  }
}

template <class Finish>
__device__ void finish_all(const Arguments& a, Finish finish) {
  unsigned turn = 0;
  for (Walk at(a); at.next(a); ++turn) {
    finish(Product{at, turn});
    __syncwarp();
    if (threadIdx.x % 32 == 0) Ring().result_emptied().arrive();
  }
}

/// The last group calls `finish(product)` for each tile, unless the result is float32.
template <class F, class Finish>
__device__ void run(const Arguments& a, Finish finish) {
  if (threadIdx.x == 0) {
    Ring ring;
    ring.result_filled().open(8);
    ring.result_emptied().open(4);
    for (int i = 0; i < Arguments::slots; ++i, ring.advance()) {
      ring.filled().open(1);
      ring.emptied().open(8 * Arguments::cluster);
    }
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  }
  __syncwarp();
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  await_turn();
  const int group = __shfl_sync(all_lanes, threadIdx.x / group_threads, 0);
  if (group == 0) {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 32;");
    if (threadIdx.x == 0) fetch_all<F>(a);
  } else if (group < 3) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 176;");
    multiply_all<F>(a, group - 1);
  } else {
    if constexpr (!F::is_wide) finish_all(a, finish);
  }
}

}  // namespace reel::cuda::matmul
