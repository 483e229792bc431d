// Floats of up to 32 bits, moved 16 bytes at a time and computed in float32.
#pragma once

#include <initializer_list>
#include <reel/core/array.hpp>

namespace reel::cuda {

/// `Count` consecutive elements of type `Stored`. A kernel takes it as its template parameter.
template <class Stored, int Count>
struct Pack {
  static constexpr int size = Count;
  float at[Count];

  /// As they lie in memory. Pairs of 16 bits are words, or each half would take a register.
  static constexpr bool in_pairs = sizeof(Stored) == 2 && Count % 2 == 0;
  struct alignas(sizeof(Stored) * Count) Raw {
    std::conditional_t<in_pairs, unsigned, Stored> at[in_pairs ? Count / 2 : Count];
  };

  __device__ static Pack of(const Raw& raw) {
    Pack pack;
    for (int i = 0; i < Count; ++i) {
      if constexpr (!in_pairs) {
        pack.at[i] = raw.at[i];
      } else if constexpr (std::is_same_v<Stored, BFloat16>) {
        pack.at[i] = bits_as<float>(i % 2 == 0 ? raw.at[i / 2] << 16 : raw.at[i / 2] & 0xffff0000);
      } else {
        pack.at[i] = bits_as<Stored>(static_cast<unsigned short>(raw.at[i / 2] >> i % 2 * 16));
      }
    }
    return pack;
  }

  /// `index` counts packs.
  __device__ static Pack load(const void* data, int64_t index) {
    return of(Raw(static_cast<const Raw*>(data)[index]));
  }

  __device__ void store(void* data, int64_t index) const {
    struct alignas(Raw) Rounded {
      Stored at[Count];
    } rounded;
    for (int i = 0; i < Count; ++i) rounded.at[i] = static_cast<Stored>(at[i]);
    static_cast<Rounded*>(data)[index] = rounded;
  }

  using Single = Pack<Stored, 1>;
};

inline bool is_narrow_float(const Array& x) {
  return is_floating(x.dtype()) && x.dtype() != DType::float64;
}

/// Calls `f(pack)` with the widest pack that suits these contiguous arrays of one such type, whose
/// rows have `width` elements. Any but the first need not be defined.
template <class F>
void with_pack(int64_t width, std::initializer_list<const Array*> arrays, F f) {
  const DType type = (*arrays.begin())->dtype();
  bool wide = width * size_of(type) % 16 == 0;
  for (const Array* x : arrays) wide = wide && reinterpret_cast<uintptr_t>(x->data()) % 16 == 0;
  if (type == DType::float32) return wide ? f(Pack<float, 4>()) : f(Pack<float, 1>());
  if (type == DType::bfloat16) return wide ? f(Pack<BFloat16, 8>()) : f(Pack<BFloat16, 1>());
  return wide ? f(Pack<Float16, 8>()) : f(Pack<Float16, 1>());
}

}  // namespace reel::cuda
