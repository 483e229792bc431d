// The recursion of an LSTM or a GRU in 16 bits, bound by latency: a frame cannot start before the
// last has ended.
//
// One kernel runs all frames. A team of blocks takes one direction of 8 samples, and each block
// keeps the weights of its own hidden units in registers throughout. For each frame it needs what
// the whole team made for the last: h, or in the gradient the gates' gradients. Those go through
// the very array that holds them afterwards. It is first filled with a NaN that no conversion
// gives, and a thread reads until none of that is left, so the blocks need no other signal.
//
// The warps split the inner axis of the product, and their parts meet in shared memory.
#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/backends/shared/recurrent_cells.hpp>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cuda {
namespace {

constexpr int team_samples = 8;
constexpr int warps = block_threads / warp_size;
constexpr int most_hidden = 1024;

template <class T>
struct Work {
  T *gates, *y, *previous, *dgates, *dinputs;
  const T *weight, *dy;
  const int32_t* lengths;
  const float *bias, *first_h, *first_c, *dlast_h, *dlast_c;
  float *cells, *last_h, *last_c, *dfirst_h, *dfirst_c;
  int batch, time, directions, hidden, first_team;
};

// One thread's unit of one sample, and where it lies.
template <int Units>
struct Place {
  int direction, first_sample, first_unit, sample, unit, length;
  bool exists;
  int time, directions;
  int64_t state;  // in [directions, batch, hidden]

  template <class T>
  __device__ explicit Place(const Work<T>& work) : time(work.time), directions(work.directions) {
    const int members = (work.hidden + Units - 1) / Units;
    const int team = work.first_team + static_cast<int>(blockIdx.x) / members;
    direction = team % directions;
    first_sample = team / directions * team_samples;
    first_unit = static_cast<int>(blockIdx.x) % members * Units;
    sample = first_sample + static_cast<int>(threadIdx.x) / Units;
    unit = first_unit + static_cast<int>(threadIdx.x) % Units;
    exists = threadIdx.x < Units * team_samples && sample < work.batch && unit < work.hidden;
    length = exists && work.lengths != nullptr ? work.lengths[sample] : time;
    state = (int64_t{direction} * work.batch + sample) * work.hidden + unit;
  }

  __device__ int frame(int step) const { return direction == 0 ? step : time - 1 - step; }
  /// In [batch, time, directions].
  __device__ int64_t row(int step, int of_sample) const {
    return (int64_t{of_sample} * time + frame(step)) * directions + direction;
  }
  __device__ int64_t row(int step) const { return row(step, sample); }
};

template <class T>
__device__ void publish(T* place, float value) {
  asm volatile("st.relaxed.gpu.global.u16 [%0], %1;" ::"l"(place), "h"(T(value).bits));
}

__device__ uint4 peek(const void* place) {
  uint4 words;
  asm volatile("ld.relaxed.gpu.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "l"(place));
  return words;
}

__device__ bool is_published(uint4 words) {
  return __vcmpeq2(__vmaxu2(__vmaxu2(words.x, words.y), __vmaxu2(words.z, words.w)), ~0U) == 0;
}

__device__ void prefetch(const void* place) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(place));
}

template <class T>
__device__ void multiply_add(float (&c)[4], unsigned a0, unsigned a1, unsigned a2, unsigned a3,
                             unsigned b0, unsigned b1) {
#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 800
#define REEL_MMA(type)                                                       \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                       \
      : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1))
  if constexpr (std::is_same_v<T, BFloat16>) {  // NOLINT(bugprone-branch-clone): the texts differ
    REEL_MMA("bf16");
  } else {
    REEL_MMA("f16");
  }
#undef REEL_MMA
#endif
}

// A block's matrix of `Rows` by up to `Inner`, times a vector for each of its team's samples. The
// inner axis is cut into chunks of 32, of which a lane has 8 consecutive elements. The tensor cores
// expect another order, which does not matter, since both sides have the same.
template <class T, int Rows, int Inner>
class Product {
 public:
  template <class Element>
  __device__ Product(int inner, Element element) : inner_(inner) {
#pragma unroll
    for (int i = 0; i < 2 * tiles * chunks * 4; ++i) {
      const int row = i / (chunks * 4) * 8 + Warp::rank() / 4;
      const int k = first_of(i / 4 % chunks) + i % 4 * 2;
      weights_[i / (chunks * 4)][i / 4 % chunks][i % 4] =
          k < inner ? element(row, k) | element(row, k + 1) << 16 : 0;
    }
  }

  /// The sample whose vector this thread reads.
  __device__ static int sample() { return Warp::rank() / 4; }

  /// Waits for the vector, which is null for a sample past the batch. All threads call it.
  __device__ void apply(const T* vector) const {
    uint4 words[chunks];
#pragma unroll
    for (int j = 0; j < chunks; ++j)
      words[j] = vector != nullptr && first_of(j) < inner_ ? uint4{~0U} : uint4{};
    for (bool waits = true; waits;) {
#pragma unroll
      for (int j = 0; j < chunks; ++j) {
        if (!is_published(words[j])) words[j] = peek(vector + first_of(j));
      }
      waits = false;
#pragma unroll
      for (int j = 0; j < chunks; ++j) waits |= !is_published(words[j]);
    }
    __syncthreads();  // the last results have been read
    float sums[tiles][4] = {};
#pragma unroll
    for (int j = 0; j < chunks; ++j) {
#pragma unroll
      for (int tile = 0; tile < tiles; ++tile) {
        const unsigned (&top)[4] = weights_[2 * tile][j];
        const unsigned (&bottom)[4] = weights_[2 * tile + 1][j];
        multiply_add<T>(sums[tile], top[0], bottom[0], top[1], bottom[1], words[j].x, words[j].y);
        multiply_add<T>(sums[tile], top[2], bottom[2], top[3], bottom[3], words[j].z, words[j].w);
      }
    }
#pragma unroll
    for (int i = 0; i < 4 * tiles; ++i)
      part(Warp::slot(), Warp::rank() % 4 * 2 + i % 2, i / 2 * 8 + Warp::rank() / 4) =
          sums[i / 4][i % 4];
    __syncthreads();
  }

  __device__ float result(int of_sample, int row) const {
    float total = 0;
#pragma unroll
    for (int warp = 0; warp < warps; ++warp) total += part(warp, of_sample, row);
    return total;
  }

 private:
  static constexpr int tiles = Rows / 16, chunks = Inner / 32 / warps;

  __device__ static int first_of(int chunk) {
    return (chunk * warps + Warp::slot()) * 32 + Warp::rank() % 4 * 8;
  }
  __device__ static float& part(int warp, int of_sample, int row) {
    __shared__ float parts[warps][team_samples][Rows + 4];  // padded, against bank conflicts
    return parts[warp][of_sample][row];
  }

  unsigned weights_[2 * tiles][chunks][4];
  int inner_;
};

// A block has `Units` of up to 16384 / `Units`, so that an LSTM's weights take half of the
// registers.
template <class T, class Cell, int Units>
__global__ void __launch_bounds__(block_threads, 1) forward(const __grid_constant__ Work<T> work) {
  constexpr int gates = Cell::gates;
  const Place<Units> own(work);
  const int64_t hidden = work.hidden;
  const T* weight = work.weight + own.direction * gates * hidden * hidden;
  const Product<T, gates * Units, 16384 / Units> product(
      work.hidden, [&](int row, int k) -> unsigned {
        const int unit = own.first_unit + row % Units;
        return unit < hidden ? weight[(row / Units * hidden + unit) * hidden + k].bits : 0;
      });
  const int source = own.first_sample + product.sample();
  UnitState state{};
  float bias[gates] = {};
  T ahead[gates] = {};
  const auto fetch = [&](int step) {
    for (int g = 0; g < gates; ++g)
      ahead[g] = work.gates[(own.row(step) * gates + g) * hidden + own.unit];
  };
  if (own.exists) {
    state = {work.first_h[own.state], Cell::has_c ? work.first_c[own.state] : 0};
    for (int g = 0; g < gates && !Cell::has_c; ++g)
      bias[g] = work.bias[(own.direction * gates + g) * hidden + own.unit];
    publish(work.previous + own.row(0) * hidden + own.unit, state.h);
    fetch(0);
  }
  for (int step = 0; step < work.time; ++step) {
    product.apply(source < work.batch ? work.previous + own.row(step, source) * hidden : nullptr);
    if (!own.exists) continue;
    float gate[gates];
    float from_state[gates];
    for (int g = 0; g < gates; ++g) {
      gate[g] = ahead[g];
      from_state[g] =
          product.result(own.sample - own.first_sample, g * Units + own.unit - own.first_unit);
      if constexpr (!Cell::has_c) from_state[g] += bias[g];
    }
    const bool live = own.frame(step) < own.length;
    const UnitState next = Cell::advance(gate, from_state, state);
    state = {live ? next.h : state.h, live ? next.c : state.c};
    if (step + 1 < work.time) {
      publish(work.previous + own.row(step + 1) * hidden + own.unit, state.h);
      fetch(step + 1);
    }
    if (step + 4 < work.time) prefetch(work.previous + own.row(step + 4) * hidden + own.unit);
    const int64_t row = own.row(step);
    for (int g = 0; g < gates; ++g) work.gates[(row * gates + g) * hidden + own.unit] = T(gate[g]);
    work.cells[row * hidden + own.unit] = state.c;
    work.y[row * hidden + own.unit] = T(live ? state.h : 0);
  }
  if (!own.exists) return;
  work.last_h[own.state] = state.h;
  if constexpr (Cell::has_c) work.last_c[own.state] = state.c;
}

template <class T, class Cell, int Units>
__global__ void __launch_bounds__(block_threads, 1) backward(const __grid_constant__ Work<T> work) {
  constexpr int gates = Cell::gates;
  const Place<Units> own(work);
  const int64_t hidden = work.hidden;
  const T* weight = work.weight + own.direction * gates * hidden * hidden;
  const Product<T, Units, gates * 16384 / Units> product(
      gates * work.hidden, [&](int row, int k) -> unsigned {
        return own.first_unit + row < hidden ? weight[k * hidden + own.first_unit + row].bits : 0;
      });
  const int source = own.first_sample + product.sample();
  const auto at = [&](int step) { return own.row(step) * hidden + own.unit; };
  const auto gate_at = [&](int step, int g) {
    return (own.row(step) * gates + g) * hidden + own.unit;
  };
  UnitState d{};
  // A frame's values are loaded a frame ahead, and converted only when they are used.
  T ahead[gates] = {};
  T dy{};
  float c = 0;
  std::conditional_t<Cell::has_c, float, T> before{};
  const auto fetch = [&](int step) {
    for (int g = 0; g < gates; ++g) ahead[g] = work.gates[gate_at(step, g)];
    dy = work.dy[at(step)];
    if constexpr (Cell::has_c) {
      c = before;
      before = step > 0 ? work.cells[at(step - 1)] : work.first_c[own.state];
    } else {
      c = work.cells[at(step)];
      before = work.previous[at(step)];
    }
  };
  if (own.exists) {
    d = {work.dlast_h[own.state], Cell::has_c ? work.dlast_c[own.state] : 0};
    if constexpr (Cell::has_c) before = work.cells[at(work.time - 1)];
    fetch(work.time - 1);
  }
  for (int step = work.time - 1; step >= 0; --step) {
    if (own.exists) {
      GateGradients<gates> dgate{};
      if (own.frame(step) < own.length) {
        float gate[gates];
        for (int g = 0; g < gates; ++g) gate[g] = ahead[g];
        d.h += dy;
        dgate = Cell::retreat(gate, c, before, d);
      }
      for (int g = 0; g < gates; ++g) publish(work.dgates + gate_at(step, g), dgate.of_state[g]);
      if (step > 0) fetch(step - 1);
      for (int g = 0; g < gates && step >= 4; ++g) prefetch(work.dgates + gate_at(step - 4, g));
      for (int g = 0; g < gates && !Cell::has_c; ++g)
        work.dinputs[gate_at(step, g)] = T(dgate.of_input[g]);
    }
    product.apply(source < work.batch ? work.dgates + own.row(step, source) * gates * hidden
                                      : nullptr);
    if (own.exists) d.h += product.result(own.sample - own.first_sample, own.unit - own.first_unit);
  }
  if (!own.exists) return;
  work.dfirst_h[own.state] = d.h;
  if constexpr (Cell::has_c) work.dfirst_c[own.state] = d.c;
}

int units_for(int64_t hidden) { return hidden <= 512 ? 32 : 16; }

template <class T, class Cell>
void run_as(const call::Recurrent& call) {
  const Context& gpu = context(call.gates.device());
  const auto size = [&](int axis) { return static_cast<int>(call.gates.size(axis)); };
  Work<T> work{call.gates.data<T>(),
               call.y.data<T>(),
               call.previous.data<T>(),
               call.dgates.data<T>(),
               call.dinputs.data<T>(),
               call.weight.data<T>(),
               call.dy.data<T>(),
               call.lengths.data<int32_t>(),
               call.bias.data<float>(),
               call.first_h.data<float>(),
               call.first_c.data<float>(),
               call.dlast_h.data<float>(),
               call.dlast_c.data<float>(),
               call.cells.data<float>(),
               call.last_h.data<float>(),
               call.last_c.data<float>(),
               call.dfirst_h.data<float>(),
               call.dfirst_c.data<float>(),
               size(0),
               size(1),
               size(2),
               size(3) / Cell::gates,
               0};
  const bool gradient = call.dgates.defined();
  const Array& exchanged = gradient ? call.dgates : call.previous;
  check(cudaMemsetAsync(exchanged.data(), 0xff, exchanged.bytes(), gpu.stream), "clear memory");
  const int units = units_for(work.hidden);
  const auto kernel = units == 32 ? (gradient ? backward<T, Cell, 32> : forward<T, Cell, 32>)
                                  : (gradient ? backward<T, Cell, 16> : forward<T, Cell, 16>);
  const int64_t members = ceil_div(work.hidden, units);
  const int64_t teams = ceil_div(work.batch, team_samples) * work.directions;
  const int64_t at_once = gpu.multiprocessors / members;
  // A cooperative launch runs all of its blocks together, which they need, as they wait for each
  // other.
  cudaLaunchAttribute together{cudaLaunchAttributeCooperative};
  together.val.cooperative = 1;
  for (; work.first_team < teams; work.first_team += at_once) {
    const cudaLaunchConfig_t config{dim3(std::min(at_once, teams - work.first_team) * members),
                                    dim3(block_threads),
                                    0,
                                    gpu.stream,
                                    &together,
                                    1};
    check(cudaLaunchKernelEx(&config, kernel, work), "launch a kernel");
  }
}

const char* declines(const call::Recurrent& call) {
  const Context& gpu = context(call.weight.device());
  const int64_t hidden = call.weight.size(2);
  if (oldest_architecture < 800) return "Reel was built for GPUs before Ampere";
  if (size_of(call.weight.dtype()) != 2) return "it is not in 16 bits";
  return unless(hidden % 8 == 0 && hidden <= most_hidden &&
                    ceil_div(hidden, units_for(hidden)) <= gpu.multiprocessors,
                "its hidden size is too large, or no multiple of 8");
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Recurrent>() = {[](const call::Recurrent& call) {
                                      with_cell(call, [&](auto cell) {
                                        using Cell = decltype(cell);
                                        (call.weight.dtype() == DType::bfloat16
                                             ? run_as<BFloat16, Cell>
                                             : run_as<Float16, Cell>)(call);
                                      });
                                    },
                                    declines};
});

}  // namespace reel::cuda
