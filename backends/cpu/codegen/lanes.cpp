// The loops are plain C++ over the shared scalar definitions, which the compiler vectorises for
// each of Highway's targets.
#include <hwy/cache_control.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <reel/backends/cpu/codegen/lanes.hpp>
#include <reel/core/detail/program.hpp>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/codegen/lanes.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/runtime/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

template <class T, auto f>
void apply(void* out, const void* a, const void* b, const void* /*c*/, int64_t count) {
  auto* results = static_cast<decltype(f(T(), T()))*>(out);
  REEL_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) {
    results[i] = f(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i]);
  }
}

template <class T>
void choose(void* out, const void* a, const void* b, const void* c, int64_t count) {
  REEL_INDEPENDENT
  for (int64_t i = 0; i < count; ++i) {
    const T yes = static_cast<const T*>(a)[i];
    const T no = static_cast<const T*>(b)[i];
    static_cast<T*>(out)[i] = static_cast<const Bit*>(c)[i] != 0 ? yes : no;
  }
}

template <class To, class From>
HWY_INLINE To converted(From x, From /*unused*/) {
  return scalar::convert<To>(x);
}

template <class Stored, class Lane>
HWY_INLINE Lane narrowed(Lane x, Lane /*unused*/) {
  return static_cast<Lane>(static_cast<Stored>(x));
}

// A single column is one long row, not many short ones.
HWY_INLINE Tile long_rows(const Tile& tile) {
  return tile.columns == 1 ? Tile{1, tile.rows, 0, tile.row_stride} : tile;
}

// NOLINTBEGIN(bugprone-signed-char-misuse): int8 holds numbers, not characters
template <class Stored, class Lane>
void load(void* to, const void* from, const Tile& given) {
  const Tile tile = long_rows(given);
  for (int64_t row = 0; row < tile.rows; ++row) {
    const Stored* source = static_cast<const Stored*>(from) + row * tile.row_stride;
    Lane* HWY_RESTRICT target = static_cast<Lane*>(to) + row * tile.columns;
    if (tile.column_stride == 1) {
      for (int64_t i = 0; i < tile.columns; ++i) target[i] = static_cast<Lane>(source[i]);
    } else if (tile.column_stride == -1) {
      for (int64_t i = 0; i < tile.columns; ++i) target[i] = static_cast<Lane>(source[-i]);
    } else if (tile.column_stride == 2) {  // a part of complex numbers
      for (int64_t i = 0; i < tile.columns; ++i) target[i] = static_cast<Lane>(source[2 * i]);
    } else if (tile.column_stride == 0) {
      const auto value = static_cast<Lane>(*source);
      for (int64_t i = 0; i < tile.columns; ++i) target[i] = value;
    } else {
      for (int64_t i = 0; i < tile.columns; ++i) {
        target[i] = static_cast<Lane>(source[i * tile.column_stride]);
      }
    }
  }
}

template <class Stored, class Lane>
void gather(void* to, const void* from, Tile tile, const int64_t* more) {
  auto* target = static_cast<Lane*>(to);
  for (int64_t row = 0; row < tile.rows; ++row) {
    const Stored* source = static_cast<const Stored*>(from) + row * tile.row_stride;
    for (int64_t i = 0; i < tile.columns; ++i)
      *target++ = static_cast<Lane>(source[i * tile.column_stride + *more++]);
  }
}

// NOLINTEND(bugprone-signed-char-misuse)

template <class Stored, class Lane>
void store(void* to, const void* from, const Tile& given) {
  const Tile tile = long_rows(given);
  for (int64_t row = 0; row < tile.rows; ++row) {
    const Lane* source = static_cast<const Lane*>(from) + row * tile.columns;
    Stored* target = static_cast<Stored*>(to) + row * tile.row_stride;
    if (tile.column_stride == 1) {
      REEL_INDEPENDENT
      for (int64_t i = 0; i < tile.columns; ++i) target[i] = static_cast<Stored>(source[i]);
    } else {
      for (int64_t i = 0; i < tile.columns; ++i) {
        target[i * tile.column_stride] = static_cast<Stored>(source[i]);
      }
    }
  }
}

void stream(void* to, const void* from, int64_t bytes) {
  constexpr int64_t line = 64;
  constexpr auto vector = static_cast<int64_t>(sizeof(float)) * width;
  auto* target = static_cast<std::byte*>(to);
  const auto* source = static_cast<const std::byte*>(from);
  const int64_t head = std::min<int64_t>(bytes, -reinterpret_cast<intptr_t>(to) & (line - 1));
  const int64_t end = head + (bytes - head) / line * line;
  std::memcpy(target, source, head);
  for (int64_t i = head; i < end; i += vector) {
    hn::Stream(hn::LoadU(Floats(), reinterpret_cast<const float*>(source + i)), Floats(),
               reinterpret_cast<float*>(target + i));
  }
  std::memcpy(target + end, source + end, bytes - end);
}

void add_rows(float* HWY_RESTRICT sums, const float* block, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < columns; ++i) sums[i] += block[row * columns + i];
  }
}

void total_rows(Scalar op, float* totals, const float* block, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row, block += columns) {
    if (op == Scalar::add) {
      constexpr int64_t part = 64 * width;  // so that a lane adds few terms in float32
      double total = 0;
      for (int64_t i = 0; i < columns; i += part)
        total += sum_of(block + i, std::min(part, columns - i));
      totals[row] = static_cast<float>(total);
    } else if (op == Scalar::maximum) {
      totals[row] = max_of(block, columns);
    } else {
      totals[row] = block[0];
      for (int64_t i = 1; i < columns; ++i)
        totals[row] =
            op == Scalar::mul ? totals[row] * block[i] : scalar::minimum(totals[row], block[i]);
    }
  }
}

template <class T>
void fill_lane_type(Lanes::ForType& kernels) {
#define REEL_KERNEL(name, arguments, domain, value)                             \
  if constexpr (scalar::defined_for<scalar::Domain::domain, T>) {               \
    kernels.scalar[static_cast<int>(Scalar::name)] = apply<T, scalar::name<T>>; \
  }
  REEL_SCALARS(REEL_KERNEL)
#undef REEL_KERNEL
#define REEL_KERNEL(name, Stored, Lane) \
  kernels.convert_to[static_cast<int>(DType::name)] = apply<T, converted<Lane, T>>;
  REEL_DTYPES(REEL_KERNEL)
#undef REEL_KERNEL
  kernels.where = choose<T>;
}

template <class Declared, class Lane>
void fill_type(Lanes::ForType& kernels) {
  using Stored = std::conditional_t<std::is_same_v<Declared, bool>, Bit, Declared>;
  kernels.load = load<Stored, Lane>;
  kernels.gather = gather<Stored, Lane>;
  kernels.store = store<Stored, Lane>;
  if constexpr (std::is_same_v<Stored, Lane>) {
    fill_lane_type<Lane>(kernels);
  } else {
    kernels.narrow = apply<Lane, narrowed<Stored, Lane>>;
  }
}

Lanes make_lanes() {
  Lanes result{.stream = stream,
               .finish_streams = hwy::FlushStream,
               .add_rows = add_rows,
               .total_rows = total_rows};
#define REEL_FILL(name, Stored, Lane) \
  fill_type<Stored, Lane>(result.by_type[static_cast<int>(DType::name)]);
  REEL_DTYPES(REEL_FILL)
#undef REEL_FILL
  return result;
}

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {

HWY_EXPORT(make_lanes);

const Lanes& lanes() {
  static const Lanes chosen = HWY_DYNAMIC_DISPATCH(make_lanes)();
  return chosen;
}

std::byte* scratch_block(int index) {
  struct alignas(64) Block {
    std::byte bytes[block_spacing];
  };
  thread_local const auto blocks = std::make_unique_for_overwrite<Block[]>(3);
  return blocks[index].bytes;
}

std::byte* scratch_memory(int64_t bytes) {
  struct alignas(64) Line {
    std::byte bytes[64];
  };
  thread_local std::vector<Line> lines;
  if (64 * std::ssize(lines) < bytes) lines.resize(bytes / 64 + 1);
  return lines[0].bytes;
}

}  // namespace reel::cpu
#endif
