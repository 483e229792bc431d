// What a generated `map` kernel is built from. NVRTC compiles this file, and the host compiler
// reads its arguments.
#pragma once

#include <reel/core/element.hpp>
#include <reel/core/scalar.hpp>

namespace reel::cuda {

/// A `Layout`, with the arrays and the program's constants. Axis 0 is the innermost.
struct MapArguments {
  static constexpr int max_rank = 10, max_operands = 20, max_constants = 24;

  long long items;  // threads that have work
  long long sizes[max_rank];
  long long strides[max_operands][max_rank];
  void* data[max_operands];
  unsigned long long constants[max_constants];
};

/// How a thread reaches its consecutive elements in one array.
enum class Access { packed, repeated, strided };

#ifdef __CUDACC_RTC__

template <class T, int Count>
struct alignas(sizeof(T) * Count) Pack {
  T at[Count];
};

template <class T, int Count, Access access>
__device__ Pack<T, Count> load(const MapArguments& map, int operand, const long long* offsets) {
  const T* first = static_cast<const T*>(map.data[operand]) + offsets[operand];
  if constexpr (access == Access::packed) return *reinterpret_cast<const Pack<T, Count>*>(first);
  Pack<T, Count> pack;
  for (int i = 0; i < Count; ++i) {
    pack.at[i] = first[access == Access::repeated ? 0 : i * map.strides[operand][0]];
  }
  return pack;
}

template <class T, int Count, Access access>
__device__ void store(const MapArguments& map, int operand, const long long* offsets,
                      const Pack<T, Count>& pack) {
  T* first = static_cast<T*>(map.data[operand]) + offsets[operand];
  if constexpr (access == Access::packed) {
    *reinterpret_cast<Pack<T, Count>*>(first) = pack;
  } else {
    for (int i = 0; i < Count; ++i) first[i * map.strides[operand][0]] = pack.at[i];
  }
}

template <class T>
__device__ T constant(const MapArguments& map, int index) {
  T value;
  memcpy(&value, &map.constants[index], sizeof(T));
  return value;
}

/// Gives each thread `Count` consecutive elements of a row, or singly what is left at its end.
template <class Body, class Index, int Rank, int Operands, int Count>
__device__ void run_map(const MapArguments& map) {
  const long long item = static_cast<long long>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (item >= map.items) return;
  const auto across = static_cast<Index>((map.sizes[0] + Count - 1) / Count);
  const Index row = Rank == 1 ? 0 : static_cast<Index>(item) / across;
  long long column = (item - static_cast<long long>(row) * across) * Count;
  long long offsets[Operands];
  for (int k = 0; k < Operands; ++k) offsets[k] = column * map.strides[k][0];
  Index rest = row;
  for (int axis = 1; axis < Rank; ++axis) {
    const auto size = static_cast<Index>(map.sizes[axis]);
    const Index place = axis + 1 == Rank ? rest : rest % size;
    rest /= size;
    for (int k = 0; k < Operands; ++k) offsets[k] += place * map.strides[k][axis];
  }
  const long long first = row * map.sizes[0];
  if (column + Count <= map.sizes[0])
    return Body::template run<Count>(map, offsets, first + column);
  for (; column < map.sizes[0]; ++column) {
    Body::template run<1>(map, offsets, first + column);
    for (int k = 0; k < Operands; ++k) offsets[k] += map.strides[k][0];
  }
}

#endif

}  // namespace reel::cuda
