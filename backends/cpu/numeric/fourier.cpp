// FFTs by pocketfft, with a signal in each lane of a vector. The threads take whole groups of
// signals, so that their number changes no bit.
#include <array>
#include <cmath>
#include <complex>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <mutex>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/numeric/fourier.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/runtime/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// In place of C's, for pocketfft. Debian 12's copy does not round the size, which would end any
// program that is built with AddressSanitizer.
[[maybe_unused]] void* aligned_alloc(size_t alignment, size_t bytes) {
  return std::aligned_alloc(alignment,
                            round_up(static_cast<int64_t>(bytes), static_cast<int64_t>(alignment)));
}

// Read once for each target, so that it is compiled with that target's instructions.
#undef POCKETFFT_HDRONLY_H
#define POCKETFFT_NO_MULTITHREADING
#include <pocketfft_hdronly.h>

using Kind = call::Fourier::Kind;

template <class T, int lanes>
struct VectorOf {
  using Type [[gnu::vector_size(lanes * sizeof(T))]] = T;
};
template <class T>
struct VectorOf<T, 1> {
  using Type = T;
};

// Moves up to `lanes` signals between an array and a line of vectors, a vector for each number.
template <class T, int lanes>
struct Group {
  using V = typename VectorOf<T, lanes>::Type;
  using Two = std::array<V, 2>;

  int64_t first, count;

  void read(const Array& x, V* line) const { move<true>(x, line); }
  void write(const Array& y, V* line) const { move<false>(y, line); }

 private:
  template <bool joins, int... i>
  static Two shuffled(V a, V b, std::integer_sequence<int, i...> /*lanes*/) {
    if constexpr (lanes == 1) {
      return {a, b};
    } else if constexpr (joins) {
      return {__builtin_shufflevector(a, b, (i / 2 + i % 2 * lanes)...),
              __builtin_shufflevector(a, b, (lanes / 2 + i / 2 + i % 2 * lanes)...)};
    } else {
      return {__builtin_shufflevector(a, b, (2 * i)...),
              __builtin_shufflevector(a, b, (2 * i + 1)...)};
    }
  }
  static Two zip(V a, V b) {
    return shuffled<true>(a, b, std::make_integer_sequence<int, lanes>());
  }
  static Two unzip(V a, V b) {
    return shuffled<false>(a, b, std::make_integer_sequence<int, lanes>());
  }

  static HWY_INLINE void transpose(std::array<V, lanes>& tile) {
#pragma GCC unroll 4
    for (int round = 1; round < lanes; round *= 2) {
      const std::array<V, lanes> old = tile;
#pragma GCC unroll 8
      for (int i = 0; i < lanes / 2; ++i) {
        const Two both = zip(old[i], old[i + lanes / 2]);
        tile[2 * i] = both[0];
        tile[2 * i + 1] = both[1];
      }
    }
  }

  template <bool reads>
  static HWY_INLINE void copy(void* own, T* array, int64_t numbers) {
    std::memcpy(reads ? own : array, reads ? array : own, numbers * sizeof(T));
  }

  template <bool reads>
  void move(const Array& x, V* line) const {
    x.rank() == 4 ? move_columns<reads>(x, line) : move_rows<reads>(x, line);
  }

  template <bool reads>
  void move_rows(const Array& x, V* line) const {
    const int64_t size = x.numel() / x.size(0);
    T* rows = x.data<T>() + first * size;
    int64_t at = 0;
    for (; count == lanes && at + lanes <= size; at += lanes) {
      std::array<V, lanes> tile;
      for (int i = 0; i < lanes; ++i) {
        reads ? copy<true>(&tile[i], rows + i * size + at, lanes) : void(tile[i] = line[at + i]);
      }
      transpose(tile);
      for (int i = 0; i < lanes; ++i) {
        reads ? void(line[at + i] = tile[i]) : copy<false>(&tile[i], rows + i * size + at, lanes);
      }
    }
    for (; at < size; ++at) {
      if (reads) line[at] = V{};
      for (int64_t i = 0; i < count; ++i)
        copy<reads>(reinterpret_cast<T*>(line + at) + i, rows + i * size + at, 1);
    }
  }

  // The group may run on from one matrix's columns into the next one's.
  template <bool reads>
  void move_columns(const Array& x, V* line) const {
    const int64_t length = x.size(1), columns = x.size(2);
    for (int64_t j = 0; !reads && j < length; ++j)
      std::ranges::copy(zip(line[2 * j], line[2 * j + 1]), line + 2 * j);
    if (reads && count < lanes) std::fill_n(line, 2 * length, V{});
    for (int64_t i = 0, run = 0; i < count; i += run) {
      const int64_t matrix = (first + i) / columns, column = (first + i) % columns;
      run = std::min(count - i, columns - column);
      T* array = x.data<T>() + 2 * (matrix * length * columns + column);
      for (int64_t j = 0; j < length; ++j, array += 2 * columns) {
        T* own = reinterpret_cast<T*>(line + 2 * j) + 2 * i;
        run == lanes ? copy<reads>(own, array, int64_t{2} * lanes)
                     : copy<reads>(own, array, 2 * run);
      }
    }
    for (int64_t j = 0; reads && j < length; ++j)
      std::ranges::copy(unzip(line[2 * j], line[2 * j + 1]), line + 2 * j);
  }
};

template <class T, int lanes>
void transform_groups(const call::Fourier& call, int64_t signals) {
  namespace pocket = pocketfft::detail;
  using V = typename Group<T, lanes>::V;
  const int64_t n = call.length();
  const auto each = [&](const auto& work) {
    parallel_for(ceil_div(signals, lanes), n * lanes * 4, [&](int64_t begin, int64_t end) {
      pocket::arr<V> line(2 * n + 2);
      for (int64_t first = begin * lanes; first < end * lanes; first += lanes)
        work(Group<T, lanes>{first, std::min<int64_t>(lanes, signals - first)}, line.data());
    });
  };
  if (call.kind == Kind::forward || call.kind == Kind::backward) {
    const pocket::pocketfft_c<T> plan(n);
    return each([&](const Group<T, lanes>& group, V* line) {
      group.read(call.x, line);
      plan.exec(reinterpret_cast<pocket::cmplx<V>*>(line), T(1), call.kind == Kind::forward);
      group.write(call.y, line);
    });
  }
  // pocketfft's spectrum of a real signal leaves out the imaginary parts that are always 0.
  const pocket::pocketfft_r<T> plan(n);
  each([&](const Group<T, lanes>& group, V* line) {
    const bool from_real = call.kind == Kind::from_real;
    group.read(call.x, from_real ? line + 1 : line);
    if (!from_real) line[1] = line[0];
    plan.exec(line + 1, T(1), from_real);
    if (from_real) {
      line[0] = line[1];
      line[1] = line[n + 1] = V{};
    }
    group.write(call.y, from_real ? line : line + 1);
  });
}

template <class T>
void transform_as(const call::Fourier& call) {
  constexpr int lanes = std::max<int>(width * sizeof(float), 16) / sizeof(T);
  const int64_t signals = call.x.size(0) * (call.x.rank() == 4 ? call.x.size(2) : 1);
  signals > lanes / 4 ? transform_groups<T, lanes>(call, signals)
                      : transform_groups<T, 1>(call, signals);
}

void transform(const call::Fourier& call) {
  call.x.dtype() == DType::float32 ? transform_as<float>(call) : transform_as<double>(call);
}

void install(Table& table) { table.entry<call::Fourier>().run = transform; }

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(install);
const Installer installer([](Table& table) { HWY_DYNAMIC_DISPATCH(install)(table); });
}  // namespace reel::cpu
#endif
