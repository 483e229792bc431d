// The LSTM's recursion in 16 bits, bound by latency: a frame cannot start before the last has
// ended.
//
// One kernel runs all frames. A team of blocks takes one direction of 8 samples, and each block
// keeps the weights of its own hidden units in registers throughout. For each frame it needs what
// the whole team made for the last: h, or in the gradient the gates' gradients. Those go through
// the very array that holds them afterwards. It is first filled with a NaN that no conversion
// gives, and a thread reads until none of that is left, so the blocks need no other signal.
//
// The warps split the inner axis of the product, and their parts meet in shared memory.
#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cuda {
namespace {

constexpr int team_samples = 8;
constexpr int warps = block_threads / warp_size;
constexpr int most_hidden = 1024;

template <class T>
struct Work {
  T *gates, *y, *previous, *dgates;
  const T *weight, *dy;
  const int32_t* lengths;
  const float *first_h, *first_c, *dlast_h, *dlast_c;
  float *cells, *last_h, *last_c, *dfirst_h, *dfirst_c;
  int batch, time, directions, hidden, first_team;
};

// One thread's cell, and where it lies.
template <int Units>
struct Cell {
  int direction, first_sample, first_unit, sample, unit, length;
  bool exists;
  int time, directions;
  int64_t state;  // in [directions, batch, hidden]

  template <class T>
  __device__ explicit Cell(const Work<T>& work) : time(work.time), directions(work.directions) {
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

// A block has `Units` of up to 16384 / `Units`, so that its weights take half of the registers.
template <class T, int Units>
__global__ void __launch_bounds__(block_threads, 1) forward(const __grid_constant__ Work<T> work) {
  const Cell<Units> cell(work);
  const int64_t hidden = work.hidden;
  const T* weight = work.weight + cell.direction * 4 * hidden * hidden;
  const Product<T, 4 * Units, 16384 / Units> product(work.hidden, [&](int row, int k) -> unsigned {
    const int unit = cell.first_unit + row % Units;
    return unit < hidden ? weight[(row / Units * hidden + unit) * hidden + k].bits : 0;
  });
  const int source = cell.first_sample + product.sample();
  float h = 0;
  float c = 0;
  T ahead[4] = {};
  const auto fetch = [&](int step) {
    for (int g = 0; g < 4; ++g)
      ahead[g] = work.gates[(cell.row(step) * 4 + g) * hidden + cell.unit];
  };
  if (cell.exists) {
    h = work.first_h[cell.state];
    c = work.first_c[cell.state];
    publish(work.previous + cell.row(0) * hidden + cell.unit, h);
    fetch(0);
  }
  for (int step = 0; step < work.time; ++step) {
    product.apply(source < work.batch ? work.previous + cell.row(step, source) * hidden : nullptr);
    if (!cell.exists) continue;
    float gate[4];
    for (int g = 0; g < 4; ++g) {
      const float sum = ahead[g] + product.result(cell.sample - cell.first_sample,
                                                  g * Units + cell.unit - cell.first_unit);
      gate[g] = g == 2 ? tanhf(sum) : scalar::narrow_sigmoid(sum);
    }
    const bool live = cell.frame(step) < cell.length;
    c = live ? gate[1] * c + gate[0] * gate[2] : c;
    h = live ? gate[3] * tanhf(c) : h;
    if (step + 1 < work.time) {
      publish(work.previous + cell.row(step + 1) * hidden + cell.unit, h);
      fetch(step + 1);
    }
    if (step + 4 < work.time) prefetch(work.previous + cell.row(step + 4) * hidden + cell.unit);
    const int64_t row = cell.row(step);
    for (int g = 0; g < 4; ++g) work.gates[(row * 4 + g) * hidden + cell.unit] = T(gate[g]);
    work.cells[row * hidden + cell.unit] = c;
    work.y[row * hidden + cell.unit] = T(live ? h : 0);
  }
  if (!cell.exists) return;
  work.last_h[cell.state] = h;
  work.last_c[cell.state] = c;
}

template <class T, int Units>
__global__ void __launch_bounds__(block_threads, 1) backward(const __grid_constant__ Work<T> work) {
  const Cell<Units> cell(work);
  const int64_t hidden = work.hidden;
  const T* weight = work.weight + cell.direction * 4 * hidden * hidden;
  const Product<T, Units, 4 * 16384 / Units> product(
      4 * work.hidden, [&](int row, int k) -> unsigned {
        return cell.first_unit + row < hidden ? weight[k * hidden + cell.first_unit + row].bits : 0;
      });
  const int source = cell.first_sample + product.sample();
  float dh = 0;
  float dc = 0;
  T gate[4] = {};
  T dy{};
  float c = 0;
  float c_before = 0;
  const auto fetch = [&](int step) {
    for (int g = 0; g < 4; ++g) gate[g] = work.gates[(cell.row(step) * 4 + g) * hidden + cell.unit];
    dy = work.dy[cell.row(step) * hidden + cell.unit];
    c = c_before;
    c_before =
        step > 0 ? work.cells[cell.row(step - 1) * hidden + cell.unit] : work.first_c[cell.state];
  };
  if (cell.exists) {
    dh = work.dlast_h[cell.state];
    dc = work.dlast_c[cell.state];
    c_before = work.cells[cell.row(work.time - 1) * hidden + cell.unit];
    fetch(work.time - 1);
  }
  for (int step = work.time - 1; step >= 0; --step) {
    if (cell.exists) {
      float dgate[4] = {};
      if (cell.frame(step) < cell.length) {
        const float squashed = tanhf(c);
        dh += dy;
        dc += dh * gate[3] * (1 - squashed * squashed);
        dgate[0] = dc * gate[2] * gate[0] * (1 - gate[0]);
        dgate[1] = dc * c_before * gate[1] * (1 - gate[1]);
        dgate[2] = dc * gate[0] * (1 - gate[2] * gate[2]);
        dgate[3] = dh * squashed * gate[3] * (1 - gate[3]);
        dc *= gate[1];
        dh = 0;
      }
      for (int g = 0; g < 4; ++g)
        publish(work.dgates + (cell.row(step) * 4 + g) * hidden + cell.unit, dgate[g]);
      if (step > 0) fetch(step - 1);
      for (int g = 0; g < 4 && step >= 4; ++g)
        prefetch(work.dgates + (cell.row(step - 4) * 4 + g) * hidden + cell.unit);
    }
    product.apply(source < work.batch ? work.dgates + cell.row(step, source) * 4 * hidden
                                      : nullptr);
    if (cell.exists)
      dh += product.result(cell.sample - cell.first_sample, cell.unit - cell.first_unit);
  }
  if (!cell.exists) return;
  work.dfirst_h[cell.state] = dh;
  work.dfirst_c[cell.state] = dc;
}

int units_for(int64_t hidden) { return hidden <= 512 ? 32 : 16; }

template <class T>
void run_as(const call::Lstm& call) {
  const Context& gpu = context(call.gates.device());
  const auto size = [&](int axis) { return static_cast<int>(call.gates.size(axis)); };
  Work<T> work{call.gates.data<T>(),
               call.y.data<T>(),
               call.previous.data<T>(),
               call.dgates.data<T>(),
               call.weight.data<T>(),
               call.dy.data<T>(),
               call.lengths.data<int32_t>(),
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
               size(3) / 4,
               0};
  const bool gradient = call.dgates.defined();
  const Array& exchanged = gradient ? call.dgates : call.previous;
  check(cudaMemsetAsync(exchanged.data(), 0xff, exchanged.bytes(), gpu.stream), "clear memory");
  const int units = units_for(work.hidden);
  const auto kernel = units == 32 ? (gradient ? backward<T, 32> : forward<T, 32>)
                                  : (gradient ? backward<T, 16> : forward<T, 16>);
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

const char* declines(const call::Lstm& call) {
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
  table.entry<call::Lstm>() = {
      [](const call::Lstm& call) {
        (call.weight.dtype() == DType::bfloat16 ? run_as<BFloat16> : run_as<Float16>)(call);
      },
      declines};
});

}  // namespace reel::cuda
