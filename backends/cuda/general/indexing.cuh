// What the kernels that go through an index share.
#pragma once

#include <reel/backends/cuda/runtime/kernel.cuh>
#include <reel/core/dispatch/layout.hpp>

namespace reel::cuda {

/// `Layout`'s first three operands are those of `indexed_layout`.
struct IndexedWork {
  Layout layout;
  const int64_t* index;
  void *beside, *indexed;
  int64_t positions;     // of the layout
  int64_t size, stride;  // of the indexed axis
  const char* who;
  FaultSink faults;

  IndexedWork(const char* who, const Layout& layout, int64_t positions, const Array& index,
              const Array& beside, const Array& indexed, int axis)
      : layout(layout),
        index(index.data<int64_t>()),
        beside(beside.data()),
        indexed(indexed.data()),
        positions(positions),
        size(indexed.size(axis)),
        stride(indexed.stride(axis)),
        who(who),
        faults(fault_sink(context(index.device()))) {}

  /// If one index serves rows that lie in whole, aligned packs of 16 bytes, it counts packs from
  /// now on, and says so.
  bool count_packs(int64_t pack) {
    auto& strides = layout.strides;
    const auto is_aligned = [](void* data) { return reinterpret_cast<uintptr_t>(data) % 16 == 0; };
    bool fits = strides[0][0] == 0 && strides[1][0] == 1 && strides[2][0] == 1 &&
                layout.sizes[0] % pack == 0 && stride % pack == 0 && is_aligned(beside) &&
                is_aligned(indexed);
    for (int axis = 1; axis < layout.rank; ++axis)
      fits = fits && strides[1][axis] % pack == 0 && strides[2][axis] % pack == 0;
    if (!fits) return false;
    for (int axis = 1; axis < layout.rank; ++axis) {
      strides[1][axis] /= pack;
      strides[2][axis] /= pack;
    }
    for (int64_t* count : {&layout.sizes[0], &positions, &stride}) *count /= pack;
    return true;
  }

  template <int Count>
  __device__ void offsets(int64_t (&at)[Count], int64_t position) const {
    if (positions <= UINT32_MAX) return layout.offsets(at, static_cast<uint32_t>(position));
    layout.offsets(at, position);
  }

  __device__ bool in_range(int64_t at) const {
    if (at < 0 || at >= size) report(faults, Fault::of_index(who, at, size));
    return at >= 0 && at < size;
  }
};

/// The scattered axis.
struct Line {
  Scalar op;
  int64_t length, index_step, source_step;

  explicit Line(const call::Scatter& call)
      : op(call.op),
        length(call.index.size(call.axis)),
        index_step(call.index.stride(call.axis)),
        source_step(call.source.stride(call.axis)) {}
};

/// Whether a warp should take each line: they are contiguous, each has its own index, and they are
/// many for their length.
inline bool suits_warps(const call::Scatter& call) {
  const Array& index = call.index;
  const int64_t length = index.size(call.axis);
  return call.axis == index.rank() - 1 && index.is_contiguous() && length >= warp_size &&
         index.numel() / length >= length / 64;
}

}  // namespace reel::cuda
