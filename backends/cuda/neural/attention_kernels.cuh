// Attention in 16 bits, bound about equally by matmuls and by exponentials. A group of four warps
// owns 64 queries and goes through the keys, or for their gradient owns 64 keys and goes through
// the queries. The gradient thus finds the weights twice, but no two blocks add into one place: it
// is deterministic, and needs 20 bytes for each query.
#pragma once

#include <reel/backends/cuda/neural/attention_parts.cuh>

namespace reel::cuda::attention {

inline constexpr auto plus = [](float a, float b) { return a + b; };

__device__ inline float2& moments_of(const AttentionArguments& a, int sample, int head, int query) {
  return reinterpret_cast<float2*>(
      a.moments)[(static_cast<long long>(sample) * a.heads + head) * a.queries + query];
}

__device__ inline QueryNotes* notes_of(const AttentionArguments& a, int sample, int head) {
  return a.notes + (static_cast<long long>(sample) * a.heads + head) * ((a.queries - 1) / side + 1);
}

// Weights are taken relative to a peak, which is raised only when one would pass 2^8.
template <class F>
__device__ void forward(const AttentionArguments& a) {
  const Job<F> job(a, a.heads, a.queries, true);
  const int live = length_of(a.query_lengths, job.sample, a.queries);
  Own<F> q(0, a.q, job, live);
  const Queries<F> queries(a, job, live);
  const unsigned long long seed = F::has_dropout ? *a.seed : 0;
  Scores<F, false> scores{{}, {job.sample, job.head, job.first, queries.first_key}};
  if (queries.count > 0) scores.fetch_bias_and_mask(a, scores);
  const float to_exponent = scores.to_exponent(a);
  Result<F> out;
  float peaks[2] = {-REEL_INFINITY, -REEL_INFINITY}, shifts[2] = {}, totals[2] = {};
  stream<F>(
      queries.count, queries.fetcher(a, job),
      [&] {
        out.pin_all();
        pin(scores);
      },
      [&](int t, unsigned slot, auto fetch_next) {
        q.times(slot, scores);
        fetch_next();
        await_matmuls<0>();
        pin(scores);
        out.pin_all();
        scores.key = queries.first_key + t * side;
        scores.add_bias_and_mask(a, scores.next_keys(), t + 1 < queries.count);
        queries.hide_unseen(scores);
        float tops[2] = {scores.at[0], scores.at[2]};
        REEL_EACH(e, 32) tops[Tile::half(e)] = fmaxf(tops[Tile::half(e)], scores.at[e]);
        if (__any_sync(all_lanes,
                       fmaxf(tops[0] - peaks[0], tops[1] - peaks[1]) * to_exponent > 8)) {
          float factors[2];
          REEL_EACH(h, 2) {
            const float top =
                across_row(fmaxf(tops[h], peaks[h]), [](float x, float y) { return fmaxf(x, y); });
            const float shift = top == -REEL_INFINITY ? 0 : (F::has_bias ? top : top * to_exponent);
            factors[h] = peaks[h] == -REEL_INFINITY
                             ? 0
                             : power_of_2((shifts[h] - shift) * (F::has_bias ? log2_e : 1));
            peaks[h] = top;
            shifts[h] = shift;
            totals[h] *= factors[h];
          }
          out.scale(factors);
        }
        REEL_EACH(e, 32) {
          const float shift = shifts[Tile::half(e)];
          scores.exponentiate(a, e, shift, F::has_bias ? 0 : shift);
          totals[Tile::half(e)] += scores.at[e];
        }
        scores.drop(a, seed);
        Packed weights = scores.kept();
        out.pin_all();
        out.add(weights, slot + F::panels * tile_bytes);
      });
  out.pin_all();
  REEL_EACH(h, 2) {
    const float total = across_row(totals[h], plus);
    const int query = job.first + Tile::row(h);
    if (threadIdx.x % 4 == 0 && query < a.queries)
      moments_of(a, job.sample, job.head, query) = {shifts[h],
                                                    total == 0 ? REEL_INFINITY : log2f(total)};
    totals[h] = total == 0 ? 0 : a.kept_scale / total;
  }
  out.scale(totals);
  out.write(a.out, job, a.queries, live, q.tiles);
}

// dout . out, which is the mean of the weights' gradients under the weights.
template <class F>
__device__ float expected_slope(const AttentionArguments& a, const Job<F>& job, int query,
                                int live) {
  using T = typename F::Type;
  struct alignas(16) Chunk {
    T at[8];
  };
  float total = 0;
  REEL_EACH(i, (F::size + 31) / 32) {
    const int chunk = 4 * i + threadIdx.x % 4;
    if (query >= live || chunk * 8 >= F::size) continue;
    const Chunk x = reinterpret_cast<Chunk*>(row_of<T>(a.out, job.sample, job.head, query))[chunk];
    const Chunk y = reinterpret_cast<Chunk*>(row_of<T>(a.dout, job.sample, job.head, query))[chunk];
    REEL_EACH(e, 8) total = fmaf(x.at[e], y.at[e], total);
  }
  return across_row(total, plus);
}

template <class F>
__device__ void query_gradient(const AttentionArguments& a) {
  using T = typename F::Type;
  const Job<F> job(a, a.heads, a.queries, true);
  const int live = length_of(a.query_lengths, job.sample, a.queries);
  Own<F> q(0, a.q, job, live), dout(1, a.dout, job, live);
  const Queries<F> queries(a, job, live);
  const unsigned long long seed = F::has_dropout ? *a.seed : 0;
  Scores<F, false> scores{{}, {job.sample, job.head, job.first, queries.first_key}};
  if (queries.count > 0) scores.fetch_bias_and_mask(a, scores);
  Tile slopes;
  Result<F> dq;
  float peaks[2], shifts[2], expected[2];
  const auto take_notes = [&] {
    QueryNotes& notes = notes_of(a, job.sample, job.head)[job.first / side];
    const bool writes = job.first < a.queries && threadIdx.x % 4 == 0;
    Span all{0, most_int};  // negated below, so that joining them intersects them
    REEL_EACH(h, 2) {
      const int row = Tile::row(h), query = job.first + row;
      const float2 moments =
          query < live ? moments_of(a, job.sample, job.head, query) : float2{0, REEL_INFINITY};
      peaks[h] = moments.x;
      shifts[h] = F::has_bias ? moments.y : moments.x + moments.y;
      expected[h] = expected_slope(a, job, query, live);
      if (query < a.queries)
        all = {max(all.first, queries.spans[h].first), min(all.end, max(queries.spans[h].end, 0))};
      if (!writes) continue;
      notes.terms[row] = {shifts[h], expected[h]};
      notes.peaks[row] = peaks[h];
      notes.spans[row] = queries.spans[h];
    }
    all = joined_in_block({-all.first, -all.end});
    if (!writes || Tile::row(0) > 0) return;
    notes.any = queries.any;
    notes.all = {-all.first, -all.end};
  };
  stream<F>(
      queries.count, queries.fetcher(a, job),
      [&] {
        take_notes();
        dq.pin_all();
        pin(scores);
        pin(slopes);
      },
      [&](int t, unsigned slot, auto fetch_next) {
        q.times(slot, scores);
        dout.times(slot + F::panels * tile_bytes, slopes);
        fetch_next();
        await_matmuls<1>();
        pin(scores);
        scores.key = queries.first_key + t * side;
        scores.add_bias_and_mask(a, scores.next_keys(), t + 1 < queries.count);
        queries.hide_unseen(scores);
        REEL_EACH(e, 32) scores.exponentiate(a, e, peaks[Tile::half(e)], shifts[Tile::half(e)]);
        scores.drop(a, seed);
        pin(scores);
        await_matmuls<0>();
        pin(slopes);
        REEL_EACH(e, 32) slopes.at[e] = scores.slope(a, e, slopes.at[e], expected[Tile::half(e)]);
        Packed packed = pack<T>(slopes);
        const Staged<unsigned short, 1, false> dbias(a, a.dbias, scores,
                                                     first_tile() + F::dbias_at);
        REEL_EACH(e, F::has_bias_gradient ? 32 : 0) dbias[e] = packed.at[e / 2] >> e % 2 * 16;
        dq.add(packed, slot);
        if constexpr (F::has_bias_gradient) dbias.write();
      });
  dq.pin_all();
  dq.scale({a.scale, a.scale});
  dq.write(a.dq, job, a.queries, live, q.tiles);
}

template <class F>
__device__ void key_gradient(const AttentionArguments& a) {
  using T = typename F::Type;
  constexpr int threads = F::groups * group_threads;
  constexpr unsigned rows_bytes = F::panels * tile_bytes;
  const Job<F> job(a, a.key_heads, a.keys, false);
  const int keys = length_of(a.lengths, job.sample, a.keys);
  const int live = length_of(a.query_lengths, job.sample, a.queries);
  Own<F> k(0, a.k, job, keys), v(1, a.v, job, keys);
  const int sharers = a.heads / a.key_heads, first_head = job.head * sharers;
  const int first_key = job.first - job.group() * side;
  Span seen_by{most_int, 0};  // in tiles of queries
  for (int t = threadIdx.x; t * side < live; t += threads) {
    const Span any = notes_of(a, job.sample, first_head)[t].any;
    if (any.first < first_key + F::groups * side && any.end > first_key)
      seen_by = {min(seen_by.first, t), t + 1};
  }
  seen_by = joined_in_block(seen_by);
  const auto advance = [&](int& head, int& query) {
    query += side;
    if (query < seen_by.end * side) return;
    query = seen_by.first * side;
    ++head;
  };
  const unsigned long long seed = F::has_dropout ? *a.seed : 0;
  const int first_query = seen_by.end > 0 ? seen_by.first * side : 0;
  const int count = max(seen_by.end - seen_by.first, 0) * sharers;
  Scores<F, true> scores{{}, {job.sample, first_head, first_query, job.first}};
  if (count > 0) scores.fetch_bias_and_mask(a, scores);
  Tile slopes;
  Result<F> dk, dv;
  stream<F>(
      count,
      [&, head = first_head, query = first_query](unsigned slot) mutable {
        begin_copy<F::size, threads>(slot, row_of<T>(a.q, job.sample, head, query), a.q.row,
                                     live - query);
        begin_copy<F::size, threads>(slot + rows_bytes, row_of<T>(a.dout, job.sample, head, query),
                                     a.dout.row, live - query);
        if (threadIdx.x * 16 < sizeof(QueryNotes)) {
          begin_copy(
              slot + 2 * rows_bytes + threadIdx.x * 16,
              reinterpret_cast<uint4*>(notes_of(a, job.sample, head) + query / side) + threadIdx.x);
        }
        advance(head, query);
      },
      [&] {
        dk.pin_all();
        dv.pin_all();
        pin(scores);
        pin(slopes);
      },
      [&](int t, unsigned slot, auto fetch_next) {
        k.times(slot, scores);
        v.times(slot + rows_bytes, slopes);
        fetch_next();
        const QueryNotes& notes = in_shared<QueryNotes>(slot + 2 * rows_bytes);
        const bool is_whole = notes.all.first <= job.first && job.first + side <= notes.all.end &&
                              (!F::has_bias || scores.query + side <= a.queries);
        await_matmuls<1>();
        pin(scores);
        Corner next = scores;
        advance(next.head, next.query);
        scores.add_bias_and_mask(a, next, t + 1 < count);
        if (!is_whole) {
          REEL_EACH(e, 32) {
            const Span span = notes.spans[Tile::column(e)];
            const int key = job.first + Tile::row(Tile::half(e));
            if (key < span.first || key >= span.end) scores.at[e] = -REEL_INFINITY;
          }
        }
        float expected[16];
        REEL_EACH(n, 8) {
          const auto two = reinterpret_cast<const float4&>(notes.terms[Tile::column(4 * n)]);
          REEL_EACH(i, 4) {
            scores.exponentiate(a, 4 * n + i,
                                F::has_bias ? notes.peaks[Tile::column(4 * n + i)] : 0,
                                i % 2 == 0 ? two.x : two.z);
          }
          expected[2 * n] = two.y;
          expected[2 * n + 1] = two.w;
        }
        scores.drop(a, seed);
        Packed weights = scores.kept();
        dv.add(weights, slot + rows_bytes);
        await_matmuls<1>();
        pin(slopes);
        REEL_EACH(e, 32)
        slopes.at[e] = scores.slope(a, e, slopes.at[e], expected[e / 4 * 2 + e % 2]);
        Packed packed = pack<T>(slopes);
        dk.add(packed, slot);
        static_cast<Corner&>(scores) = next;
      });
  dk.pin_all();
  dv.pin_all();
  dk.scale({a.scale, a.scale});
  dv.scale({a.kept_scale, a.kept_scale});
  dk.write(a.dk, job, a.keys, keys, k.tiles);
  dv.write(a.dv, job, a.keys, keys, v.tiles);
}

}  // namespace reel::cuda::attention
