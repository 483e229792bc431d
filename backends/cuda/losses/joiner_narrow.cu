// A joiner of few outputs, such as characters, bound by its activation. The hidden values go from
// there into `mma`, and never leave the registers. A lane is 4 * `octet` + `quad`; the rows, terms
// and columns of each `mma` are numbered so that a lane's values are consecutive in memory.
#include <reel/backends/cuda/losses/joiner_rows.cuh>

namespace reel::cuda {
namespace {

using namespace joiner;

#define REEL_EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

__device__ int octet() { return Warp::rank() / 4; }
__device__ int quad() { return Warp::rank() % 4; }

// `mma` and the 16-bit pairs that it takes. Older GPUs never get here.
template <class T>
struct Mma {
  static constexpr bool is_half = std::is_same_v<T, Float16>;

  __device__ static unsigned pack([[maybe_unused]] float low, [[maybe_unused]] float high) {
    unsigned both = 0;
#if __CUDA_ARCH__ >= 800
#define REEL_PACK(form) asm("cvt.rn." form ".f32 %0, %1, %2;" : "=r"(both) : "f"(high), "f"(low))
    if constexpr (is_half) REEL_PACK("f16x2");
    if constexpr (!is_half) REEL_PACK("bf16x2");
#endif
    return both;
  }

  __device__ static void add([[maybe_unused]] float (&x)[4],
                             [[maybe_unused]] const unsigned (&a)[4], [[maybe_unused]] uint2 b) {
#if __CUDA_ARCH__ >= 800
#define REEL_MMA(type)                                             \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type       \
      ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
      : "+f"(x[0]), "+f"(x[1]), "+f"(x[2]), "+f"(x[3])             \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b.x), "r"(b.y))
    if constexpr (is_half) REEL_MMA("f16");
    if constexpr (!is_half) REEL_MMA("bf16");
#endif
  }
};

__device__ unsigned transposed(unsigned pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

template <class T, int Count>
__device__ typename Pack<T, Count>::Raw load(const T* from) {
  return *reinterpret_cast<const typename Pack<T, Count>::Raw*>(from);
}

// A lane has 8 of each 32 outputs.
__device__ int output_of(int i) { return i / 8 * 32 + 8 * quad() + i % 8; }

template <class T>
struct Inputs {
  const T *encoded, *predicted, *weight, *bias;
  int outputs;

  explicit Inputs(const call::Joiner& call)
      : encoded(call.encoded.data<T>()),
        predicted(call.predicted.data<T>()),
        weight(call.weight.data<T>()),
        bias(call.bias.data<T>()),
        outputs(static_cast<int>(call.weight.size(0))) {}
};

// The logits of the lane's four cells.
template <class T, int Groups>
__device__ void find_logits(float (&logits)[4][8 * Groups], const Work& work, const Inputs<T>& in,
                            const Cell (&cells)[4]) {
  using Eight = Pack<T, 8>;
  float sums[2][4 * Groups][4] = {};
  int positions[4];
  Draw draws[4];
  REEL_EACH(r, 4) {
    positions[r] = work.position(cells[r]);
    draws[r] = work.draw_of(cells[r]);
  }
  for (int first = 0; first < work.width; first += 32) {
    const int column = min(first + 8 * quad(), work.width - 8);
    const auto eight = [&](const T* rows, int64_t row) {
      return load<T, 8>(rows + row * work.width + column);
    };
    Eight x[4];
    REEL_EACH(r, 4) {
      x[r] = Eight::of(eight(in.encoded, cells[r].frame));
      const Eight other = Eight::of(eight(in.predicted, positions[r]));
      REEL_EACH(k, 8) x[r].at[k] += other.at[k];
    }
    unsigned hidden[4][4];
    REEL_EACH(r, 4) {
      work.activate(x[r].at, draws[r], column);
      REEL_EACH(k, 4) hidden[r][k] = Mma<T>::pack(x[r].at[2 * k], x[r].at[2 * k + 1]);
    }
    REEL_EACH(j, 4 * Groups) {
      const int output = j / 4 * 32 + octet() / 2 * 8 + j % 4 * 2 + octet() % 2;
      typename Eight::Raw w{};
      if (output < in.outputs && column == first + 8 * quad()) w = eight(in.weight, output);
      REEL_EACH(m, 2) REEL_EACH(s, 2) {
        const int r = 2 * m, k = 2 * s;
        Mma<T>::add(sums[m][j],
                    {hidden[r][k], hidden[r + 1][k], hidden[r][k + 1], hidden[r + 1][k + 1]},
                    {w.at[k], w.at[k + 1]});
      }
    }
  }
  REEL_EACH(i, 8 * Groups) {
    const bool has_bias = in.bias != nullptr && output_of(i) < in.outputs;
    const float bias = has_bias ? static_cast<float>(in.bias[output_of(i)]) : 0;
    REEL_EACH(r, 4) logits[r][i] = sums[r / 2][i / 2][r % 2 * 2 + i % 2] + bias;
  }
}

template <int Count>
__device__ void write_arcs(const Work& work, double* all_arcs, const float (&logits)[Count], Cell c,
                           bool live) {
  const auto norm_of = [&](int first, int end) {
    const auto counts = [&](int i) { return output_of(i) >= first && output_of(i) < end; };
    float peak = -INFINITY, total = 0;
    REEL_EACH(i, Count) peak = counts(i) ? fmaxf(peak, logits[i]) : peak;
    peak = Group<4>::max(peak);
    REEL_EACH(i, Count) total += counts(i) ? power_of_2((logits[i] - peak) * log2_e) : 0;
    return double{peak} + logf(Group<4>::sum(total));
  };
  const int outputs = work.classes + work.arcs - 2;
  const double of_classes = norm_of(0, work.classes);
  const double of_durations = work.arcs > 2 ? norm_of(work.classes, outputs) : 0;
  if (!live) return;
  const int64_t label = work.labels[work.position(c)];
  double* arcs = all_arcs + work.index(c) * work.arcs;
  REEL_EACH(i, Count) {
    const int output = output_of(i);
    if (output == work.blank) arcs[0] = logits[i] - of_classes;
    if (output == label) arcs[1] = logits[i] - of_classes;
    if (output >= work.classes && output < outputs)
      arcs[2 + output - work.classes] = logits[i] - of_durations;
  }
  if (quad() < 2)
    work.norms[2 * work.index(c) + quad()] =
        static_cast<float>(quad() == 0 ? of_classes : of_durations);
}

template <class T, int Count>
__device__ void write_slopes(const Work& work, const float (&logits)[Count], Cell c, int64_t row) {
  const float *shares = work.shares + work.index(c) * work.arcs,
              *norms = work.norms + 2 * work.index(c);
  const float upstream = work.upstream[c.frame / work.time] / *work.unit;
  const float of_blank = shares[0], of_label = shares[1];
  const int64_t label = work.labels[work.position(c)];
  Pack<T, 8> slopes[Count / 8];
  REEL_EACH(i, Count) {
    const int output = output_of(i), arc = 2 + output - work.classes;
    const float expected =
        (of_blank + of_label) * power_of_2((logits[i] - norms[arc < 2 ? 0 : 1]) * log2_e);
    const float taken = (output == work.blank ? of_blank : 0) + (output == label ? of_label : 0) +
                        (arc >= 2 && arc < work.arcs ? shares[arc] : 0);
    slopes[i / 8].at[i % 8] = arc < work.arcs ? upstream * (expected - taken) : 0;
  }
  REEL_EACH(i, Count / 8) slopes[i].store(work.slopes, (row * (Count / 8) + i) * 4 + quad());
}

// A warp takes 32 rows.
template <class T, int Groups>
__global__ void __launch_bounds__(block_threads, 2)
    score(const __grid_constant__ Work work, const Inputs<T> in, double* arcs) {
  await_turn();
  const auto first = static_cast<int>(Warp::index() * warp_size);
  if (first >= work.count()) return;
  const Cell own = work.cell_of(min(first + Warp::rank(), work.count() - 1));
  Cell cells[4];
  REEL_EACH(r, 4)
  cells[r] = {__shfl_sync(all_lanes, own.frame, 8 * r + octet()),
              __shfl_sync(all_lanes, own.u, 8 * r + octet())};
  float logits[4][8 * Groups];
  find_logits<T, Groups>(logits, work, in, cells);
  REEL_EACH(r, 4) {
    const int row = first + 8 * r + octet();
    if (work.shares == nullptr) {
      write_arcs(work, arcs, logits[r], cells[r], row < work.count());
    } else if (row < work.count()) {
      write_slopes<T>(work, logits[r], cells[r], row);
    }
  }
}

// A warp's sums over tiles of 16 cells of a frame by 32 columns. A lane has 4 columns of 4 cells.
template <class T, int Groups>
struct Strip {
  using Four = Pack<T, 4>;

  const Work& work;
  const Inputs<T>& in;
  int first_column, column = min(first_column + 4 * octet(), work.width - 4);
  unsigned weight[2][2 * Groups][4];
  typename Four::Raw predicted[4];
  float d_predicted[4][4], d_weight[2][4 * Groups][4] = {}, d_bias[4] = {};

  __device__ static int label_of(int cell) { return cell / 2 * 8 + 2 * quad() + cell % 2; }

  __device__ Strip(const Work& given, const Inputs<T>& inputs, int first)
      : work(given), in(inputs), first_column(first) {
    REEL_EACH(m, 2) REEL_EACH(s, 2 * Groups) REEL_EACH(i, 4) {
      const auto at = [&](int output) -> float {
        return output < in.outputs ? in.weight[output * work.width + column + 2 * m + i % 2] : T();
      };
      const int output = output_of(4 * s + i / 2 * 2);
      weight[m][s][i] = Mma<T>::pack(at(output), at(output + 1));
    }
  }

  // `end` is past the sample's last live row of the predictor.
  __device__ void begin(int64_t first_position, int64_t end) {
    REEL_EACH(c, 4) {
      predicted[c] = load<T, 4>(in.predicted + column +
                                min(first_position + label_of(c), end - 1) * work.width);
      REEL_EACH(k, 4) d_predicted[c][k] = 0;
    }
  }

  // The tile's cell i is row `row + i`, and counts from `low` to before `high`. Returns the
  // encoder's gradient at the lane's own column.
  __device__ float add(Cell first, int64_t row, int low, int high) {
    typename Pack<T, 8>::Raw slopes[2][Groups] = {};
    REEL_EACH(n, 2) REEL_EACH(g, Groups) {
      if (const int i = 8 * n + octet(); i >= low && i < high)
        slopes[n][g] = load<T, 8>(static_cast<const T*>(work.slopes) + (row + i) * 32 * Groups +
                                  output_of(8 * g));
    }
    const Four encoded =
        Four::of(load<T, 4>(in.encoded + int64_t{first.frame} * work.width + column));
    const Draw draw = work.draw_of(first);
    Four hidden[4];
    REEL_EACH(c, 4) {
      hidden[c] = Four::of(predicted[c]);
      REEL_EACH(k, 4) hidden[c].at[k] += encoded.at[k];
      work.activate(hidden[c].at, draw, label_of(c) * work.width + column);
    }

    const float scale = 1 / work.kept, curve = work.is_relu ? 0 : -work.kept;
    float d_encoded[4] = {};
    REEL_EACH(m, 2) REEL_EACH(n, 2) {
      float g[4] = {};
      REEL_EACH(s, 2 * Groups) {
        const unsigned* words = slopes[n][s / 2].at + s % 2 * 2;
        Mma<T>::add(g, weight[m][s], {words[0], words[1]});
      }
      REEL_EACH(e, 4) {
        const int c = 2 * n + e % 2, k = 2 * m + e / 2;
        const float y = hidden[c].at[k];
        const float slope = bits_as<unsigned>(y) == 0x80000000 ? 0 : fmaf(y * curve, y, scale);
        d_predicted[c][k] = fmaf(g[e], slope, d_predicted[c][k]);
        d_encoded[k] = fmaf(g[e], slope, d_encoded[k]);
      }
    }

    unsigned turned[2][4];
    REEL_EACH(m, 2) REEL_EACH(i, 4) {
      const int c = i / 2 * 2, k = 2 * m + i % 2;
      turned[m][i] = Mma<T>::pack(hidden[c].at[k], hidden[c + 1].at[k]);
    }
    REEL_EACH(j, 4 * Groups) {
      const uint2 b{transposed(slopes[0][j / 4].at[j % 4]), transposed(slopes[1][j / 4].at[j % 4])};
      REEL_EACH(m, 2) Mma<T>::add(d_weight[m][j], turned[m], b);
      const unsigned ones = octet() == j ? Mma<T>::pack(1, 1) : 0;  // row j sums these outputs
      Mma<T>::add(d_bias, {ones, 0, ones, 0}, b);
    }

    const auto fold = [](float even, float odd, int bit) {
      const bool is_odd = (quad() & bit) != 0;
      return (is_odd ? odd : even) + __shfl_xor_sync(all_lanes, is_odd ? even : odd, bit);
    };
    return fold(fold(d_encoded[0], d_encoded[1], 1), fold(d_encoded[2], d_encoded[3], 1), 2);
  }
};

// Calls `f(i, the sum of value(i) over the block's warps)` in one of them, for each lane.
template <int Count, class Value, class F>
__device__ void sum_over_warps(float (&room)[Warp::per_block][16][warp_size], Value value, F f) {
  __syncthreads();
  REEL_EACH(i, Count) room[Warp::slot()][i][Warp::rank()] = value(i);
  __syncthreads();
  for (int i = Warp::slot(); i < Count; i += Warp::per_block) {
    float total = 0;
    for (const auto& warp : room) total += warp[i][Warp::rank()];
    f(i, total);
  }
}

// A block owns 32 columns of a sample, and its warps deal out the frames. Only one thread ever adds
// to an element of the encoder's gradient, so its atomic sum has a fixed order.
template <class T, int Groups>
__global__ void __launch_bounds__(block_threads, 3 - Groups)
    spread(const __grid_constant__ Work work, const Inputs<T> in, float* d_encoded,
           float* d_predicted, float* weight_sums) {
  await_turn();
  __shared__ float room[Warp::per_block][16][warp_size];
  const int strips = (work.width - 1) / 32 + 1;
  const auto n = static_cast<int>(blockIdx.x / strips), first_frame = n * work.time;
  const int64_t start = work.start(), end = start + work.count();
  if (max(work.starts[first_frame], start) >= min(work.starts[first_frame + work.time], end))
    return;
  Strip<T, Groups> strip(work, in, static_cast<int>(blockIdx.x % strips * 32));
  const bool has_columns = strip.column == strip.first_column + 4 * octet();
  const auto live = static_cast<int>(work.target_lengths[n] + 1);
  const int64_t first_position = int64_t{n} * work.positions;
  for (int u = 0; u < live; u += 16) {
    strip.begin(first_position + u, first_position + live);
    for (int t = Warp::slot(); t < work.time; t += block_threads) {
      const int own_frame = first_frame + t + Warp::rank() * Warp::per_block;
      int64_t row = 0;
      int low = 0, high = 0;
      if (own_frame < first_frame + work.time) {
        row = work.starts[own_frame] + u - work.first_label[own_frame];
        const auto within = [&](int64_t at) {
          return static_cast<int>(std::clamp<int64_t>(std::clamp(at, start, end) - row, 0, 16));
        };
        low = within(work.starts[own_frame]);
        high = within(work.starts[own_frame + 1]);
      }
      for (unsigned rest = __ballot_sync(all_lanes, low < high); rest != 0; rest &= rest - 1) {
        const int lane = __ffs(static_cast<int>(rest)) - 1;
        const auto of_lane = [&](int x) { return __shfl_sync(all_lanes, x, lane); };
        const int frame = first_frame + t + lane * Warp::per_block;
        const float total = strip.add({frame, u}, of_lane(static_cast<int>(row - start)),
                                      of_lane(low), of_lane(high));
        if (has_columns)
          atomicAdd(d_encoded + int64_t{frame} * work.width + strip.column + quad(),
                    total * *work.unit);
      }
    }
    sum_over_warps<16>(
        room, [&](int i) { return strip.d_predicted[i / 4][i % 4]; },
        [&](int i, float total) {
          if (const int own = u + strip.label_of(i / 4); own < live && has_columns)
            d_predicted[(first_position + own) * work.width + strip.column + i % 4] +=
                total * *work.unit;
        });
  }
  REEL_EACH(m, 2) REEL_EACH(g, Groups) {
    sum_over_warps<16>(
        room, [&](int i) { return strip.d_weight[m][4 * g + i / 4][i % 4]; },
        [&](int i, float total) {
          const int64_t output = output_of(8 * g + i / 4 * 2 + i % 2);
          if (output < in.outputs && has_columns)
            weight_sums[(int64_t{n} * in.outputs + output) * work.width + strip.column + 2 * m +
                        i % 4 / 2] += total;
        });
  }
  sum_over_warps<2>(
      room, [&](int i) { return strip.d_bias[i]; },
      [&](int i, float total) {
        if (strip.first_column == 0 && octet() < 4 * Groups)
          work.bias_sums[n * work.pitch + output_of(2 * octet() + i)] += total;
      });
}

// Calls `f(a value of the type, the groups of 32 outputs)`.
template <class F>
void with_form(const call::Joiner& call, const JoinerArguments& j, F f) {
  const auto with_type = [&](auto groups) {
    call.weight.dtype() == DType::float16 ? f(Float16(), groups) : f(BFloat16(), groups);
  };
  j.pitch == 32 ? with_type(std::integral_constant<int, 1>())
                : with_type(std::integral_constant<int, 2>());
}

}  // namespace

void score_narrow(const call::Joiner& call, const JoinerArguments& j, const Packing& packing,
                  int64_t chunk) {
  with_form(call, j, [&]<class T, class Groups>(T /*type*/, Groups /*groups*/) {
    launch_each(context(call.weight.device()), score<T, Groups::value>, j.rows,
                Work(call, j, packing, chunk), Inputs<T>(call), call.arcs.data<double>());
  });
}

void spread_narrow(const call::Joiner& call, const JoinerArguments& j, const Packing& packing,
                   int64_t chunk, float* weight_sums) {
  with_form(call, j, [&]<class T, class Groups>(T /*type*/, Groups /*groups*/) {
    launch(context(call.weight.device()), spread<T, Groups::value>,
           call.encoded.size(0) * ceil_div(j.width, 32), block_threads,
           Work(call, j, packing, chunk), Inputs<T>(call), call.d_encoded.data<float>(),
           call.d_predicted.data<float>(), weight_sums);
  });
}

}  // namespace reel::cuda
