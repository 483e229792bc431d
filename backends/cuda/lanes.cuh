// Element types that are known only at run time.
#pragma once

#include <reel/core/dtype.hpp>
#include <reel/core/scalar.hpp>

namespace reel::cuda {

/// Returns `f(T())`, where T is the C++ type of the lane type `lane`.
#pragma nv_exec_check_disable
template <class F>
__host__ __device__ __forceinline__ auto with_lane(DType lane, F f) {
  switch (lane) {
    case DType::float32:
      return f(0.F);
    case DType::boolean:
      return f(Bit{0});
    case DType::int32:
      return f(0);
    case DType::uint64:
      return f(0ULL);
    case DType::float64:
      return f(0.0);
    default:
      return f(0LL);
  }
}

/// An element of an array whose lane type is T.
template <class T>
__device__ __forceinline__ T load_lane(const void* data, int64_t at, DType type) {
#define REEL_LOAD(name, Stored, Lane)                                                     \
  if constexpr (std::is_same_v<T, Lane>) {                                                \
    if (type == DType::name) return static_cast<T>(static_cast<const Stored*>(data)[at]); \
  }
  REEL_DTYPES(REEL_LOAD)
#undef REEL_LOAD
  return T();
}

template <class T>
__device__ __forceinline__ void store_lane(void* data, int64_t at, DType type, T value) {
#define REEL_STORE(name, Stored, Lane)                                                    \
  if constexpr (std::is_same_v<T, Lane>) {                                                \
    if (type == DType::name) static_cast<Stored*>(data)[at] = static_cast<Stored>(value); \
  }
  REEL_DTYPES(REEL_STORE)
#undef REEL_STORE
}

}  // namespace reel::cuda
