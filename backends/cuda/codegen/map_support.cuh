// What a generated kernel is built from, for NVRTC. The generated part is a `Body`: its `Inputs`,
// how to `fetch` them, and how to `run` the program on them.
#pragma once

#include <reel/backends/cuda/codegen/map_arguments.hpp>
#include <reel/backends/cuda/codegen/map_sums.cuh>
#include <reel/backends/cuda/codegen/narrow_math.hpp>
#include <reel/core/algorithms/philox.hpp>
#include <reel/core/detail/element.hpp>
#include <reel/core/detail/scalar.hpp>

namespace reel::cuda {

// One step of the program, for the thread's N elements.
#define REEL_STEP(Type, name, ...) \
  Type name[N];                    \
  _Pragma("unroll") for (int i = 0; i < N; ++i) name[i] = __VA_ARGS__
// One that has the same value for them all.
#define REEL_ROW_STEP(Type, name, ...) \
  REEL_STEP(Type, name, i == 0 ? static_cast<Type>(__VA_ARGS__) : name[0])

template <class T, int Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Stored {
  T at[Count];
};

// As in kernel.cuh.
__device__ __forceinline__ void await_turn() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

template <class T, class Other>
inline constexpr bool is_same = false;
template <class T>
inline constexpr bool is_same<T, T> = true;

/// A thread's N elements of an input. Small ones stay in the words that they came in, since the
/// compiler would give each a register of its own.
template <Access access, class T, int N>
struct Loaded {
  static constexpr int in_word =
      access == Access::packed && sizeof(T) < 4 && sizeof(T) * N >= 4 ? 4 / sizeof(T) : 1;
  union {
    Stored<T, access == Access::repeated ? 1 : N> elements;
    Stored<unsigned, in_word == 1 ? 1 : N / in_word> words;
  };

  __device__ void fetch(const MapArguments& map, int operand, long long offset) {
    const T* first = static_cast<const T*>(map.data[operand]) + offset;
    if constexpr (in_word > 1) {
      words = *reinterpret_cast<const decltype(words)*>(first);
    } else if constexpr (access == Access::strided) {
      for (int i = 0; i < N; ++i) elements.at[i] = first[i * map.strides[operand][0]];
    } else {
      elements = *reinterpret_cast<const decltype(elements)*>(first);
    }
  }

  /// Brings the `count` elements from there on into the cache.
  __device__ static void prefetch(const MapArguments& map, int operand, long long offset,
                                  int count) {
    const T* first = static_cast<const T*>(map.data[operand]) + offset;
    for (int i = 0; i < 256 && access == Access::packed; i += 128 / sizeof(T)) {
      if (i < count) asm volatile("prefetch.global.L2 [%0];" ::"l"(first + i));
    }
  }

  __device__ auto operator[](int i) const {
    if constexpr (in_word == 1) {
      return elements.at[access == Access::repeated ? 0 : i];
    } else if constexpr (is_same<T, BFloat16>) {
      return bits_as<float>(i % 2 == 0 ? words.at[i / 2] << 16 : words.at[i / 2] & 0xffff0000);
    } else if constexpr (in_word == 2) {
      return bits_as<T>(static_cast<unsigned short>(words.at[i / 2] >> i % 2 * 16));
    } else {
      return static_cast<T>(words.at[i / 4] >> i % 4 * 8);
    }
  }
};

/// A cast to T and back. The instruction that rounds two to bfloat16 is four times as quick as that
/// for one.
template <class T, class Lane>
__device__ Lane rounded(Lane x) {
#if __CUDA_ARCH__ >= 800
  if constexpr (is_same<T, BFloat16>) {
    unsigned both;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(both) : "f"(x), "f"(0.F));
    return bits_as<float>(both);
  }
#endif
  return static_cast<T>(x);
}

/// Element i's FP8 byte. Four are made as one word, which a store takes as it is.
template <int fraction, class Lane, int N>
__device__ int fp8_byte(const Lane (&x)[N], int i) {
  const auto two = [&](int k) -> unsigned short {
    return scalar::math::fp8_codes<fraction>(x[k % N], x[(k + 1) % N]);
  };
  unsigned word;
  asm("mov.b32 %0, {%1, %2};" : "=r"(word) : "h"(two(i / 4 * 4)), "h"(two(i / 4 * 4 + 2)));
  return word >> i % 4 * 8 & 0xff;
}

template <class T>
__device__ T gathered(const MapArguments& map, int operand, long long offset, int i,
                      long long more) {
  return static_cast<const T*>(map.data[operand])[offset + i * map.strides[operand][0] + more];
}

/// Without a branch, which would keep the compiler from mixing the work of several rows.
template <int Count>
__device__ void store_if(bool wanted, void* to, const Stored<unsigned, Count>& words) {
#define REEL_STORE(form, ...)                                                                      \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %0, 0; @p st.global" form "; }" ::"r"(int{wanted}), \
               "l"(static_cast<unsigned*>(to) + i), "r"(words.at[i]), __VA_ARGS__)
#pragma unroll
  for (int i = 0; i < Count; i += 4) {
    if constexpr (Count == 2) {
      REEL_STORE(".v2.b32 [%1], {%2,%3}", "r"(words.at[i + 1]));
    } else {
      REEL_STORE(".v4.b32 [%1], {%2,%3,%4,%5}", "r"(words.at[i + 1]), "r"(words.at[i + 2]),
                 "r"(words.at[i + 3]));
    }
  }
}

template <Access access, class T, class Lane, int N, class Place>
__device__ void store(const Lane (&values)[N], const MapArguments& map, int operand,
                      long long offset, const Place& place) {
  Stored<T, N> pack;
  for (int i = 0; i < N; ++i) pack.at[i] = static_cast<T>(values[i]);
  T* first = static_cast<T*>(map.data[operand]) + offset;
  if constexpr (access == Access::packed && sizeof(pack) % 8 == 0)
    return store_if(place.live, first, bits_as<Stored<unsigned, sizeof(pack) / 4>>(pack));
  if (!place.live) return;
  if constexpr (access == Access::packed) {
    *reinterpret_cast<Stored<T, N>*>(first) = pack;
  } else if constexpr (access == Access::repeated) {
    if (place.column == 0) *first = pack.at[0];
  } else {
    for (int i = 0; i < N; ++i) first[i * map.strides[operand][0]] = pack.at[i];
  }
}

template <class T>
__device__ T constant(const MapArguments& map, int index) {
  T value;
  memcpy(&value, &map.constants[index], sizeof(T));
  return value;
}

/// Element i of N that begin at `position`, which is a multiple of N.
template <int N>
__device__ float uniform(unsigned long long seed, unsigned long long draw, long long position,
                         int i) {
  if constexpr (N % 4 == 0) return unit_float(philox(seed, draw, position / 4 + i / 4).word[i % 4]);
  const PhiloxBlock block = philox(seed, draw, (position + i) / 4);
  const int word = (position + i) % 4;
  return unit_float(word < 2 ? (word == 0 ? block.word[0] : block.word[1])
                             : (word == 2 ? block.word[2] : block.word[3]));
}

template <class Index>
__device__ Index quotient(const MapArguments& map, int axis, Index x, Index size) {
  return sizeof(Index) == 4 ? map.divisors[axis].quotient(x) : x / size;
}

/// Where a thread's elements are. Only the offsets that the body asks for are ever computed.
template <class Index, int Rank>
struct Place {
  const MapArguments& map;
  Index row;
  long long column;
  bool live = true;

  __device__ long long position() const { return row * map.sizes[0] + column; }

  template <Access access>
  __device__ long long offset(int operand) const {
    long long result = access == Access::strided ? column * map.strides[operand][0]
                                                 : (access == Access::packed ? column : 0);
    Index rest = row;
    for (int axis = 1; axis < Rank; ++axis) {
      const auto size = static_cast<Index>(map.sizes[axis]);
      const Index whole = axis + 1 == Rank ? 0 : quotient(map, axis, rest, size);
      result += (rest - whole * size) * map.strides[operand][axis];
      rest = whole;
    }
    return result;
  }
};

struct NoSums {};

template <class Body, int N, class Where>
__device__ void run_once(const Where& place) {
  typename Body::template Inputs<N> inputs;
  Body::template fetch<true>(inputs, place);
  Body::template fetch<false>(inputs, place);
  NoSums none;
  Body::run(inputs, place, none);
}

/// N consecutive elements of a row, or singly what is left at its end.
template <class Body, int N, class Where>
__device__ void run_pack(Where place) {
  if (N == 1 || place.column + N <= place.map.sizes[0]) return run_once<Body, N>(place);
  if constexpr (N > 1) {
#pragma unroll 1
    for (; place.column < place.map.sizes[0]; ++place.column) run_once<Body, 1>(place);
  }
}

/// Gives each thread a pack, in order.
template <class Body, class Index, int Rank, int N>
__device__ void run_map(const MapArguments& map) {
  await_turn();
  const long long item = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (item >= map.items) return;
  const auto across = static_cast<Index>((map.sizes[0] + N - 1) / N);
  const Index row = Rank == 1 ? 0 : quotient<Index>(map, 0, item, across);
  run_pack<Body, N>(
      Place<Index, Rank>{map, row, (item - static_cast<long long>(row) * across) * N});
}

/// For arrays of which some are transposed. A block takes 32 rows of 8 packs, and a warp 16 rows of
/// 2, so that it uses whole sectors of memory both along the rows and down them.
template <class Body, class Index, int Rank, int N>
__device__ void run_tiles(const MapArguments& map) {
  await_turn();
  const auto across = static_cast<unsigned>((map.sizes[0] + 8 * N - 1) / (8 * N));
  const unsigned warp = threadIdx.x / 32;
  const Index row = static_cast<Index>(blockIdx.x / across) * 32 + warp % 2 * 16 + threadIdx.x % 16;
  const long long column = (blockIdx.x % across * 8LL + warp / 2 * 2 + threadIdx.x / 16 % 2) * N;
  if (row < map.items && column < map.sizes[0])
    run_pack<Body, N>(Place<Index, Rank>{map, row, column});
}

/// A thread keeps N columns and walks down the rows, fetching some ahead. What is the same for
/// every row it fetches once. A thread that is past an edge reads a valid element, and has no
/// effect.
template <class Body, class Index, int Rank, int N, int Threads, int Across, int Ahead,
          int SumCount>
__device__ void run_rows(const MapArguments& map, int first_sum) {
  await_turn();
  const long long column = (static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x) * N;
  const auto rows = static_cast<Index>(map.items);
  const auto at = [&](Index first) -> Place<Index, Rank> {
    const Index row = first + threadIdx.y;
    return {map, blockIdx.z * rows + (row < rows ? row : 0), column < map.sizes[0] ? column : 0,
            row < rows && column < map.sizes[0]};
  };
  const Index step = gridDim.y * blockDim.y;
  Index first = blockIdx.y * blockDim.y;
  typename Body::template Inputs<N> next[Ahead];
  Body::template fetch<true>(next[0], at(first));
#pragma unroll
  for (int k = Ahead - 1; k >= 0; --k) {
    next[k] = next[0];
    Body::template fetch<false>(next[k], at(first + k * step));
  }
  Sums<N, SumCount, Across> sums;
#pragma unroll 1
  while (first < rows) {
#pragma unroll
    for (int k = 0; k < Ahead; ++k, first += step) {
      const auto inputs = next[k];
      if (first + Ahead * step < rows)
        Body::template fetch<false>(next[k], at(first + Ahead * step));
      Body::run(inputs, at(first), sums);
    }
  }
  if constexpr (SumCount > 0) sums.template write<Threads>(map, first_sum);
}

}  // namespace reel::cuda
