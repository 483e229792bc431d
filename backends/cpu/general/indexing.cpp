// `gather` and `scatter`, bound by the latency of scattered accesses, or by bytes where one index
// serves a whole row. A scatter is divided over the other axes only, so each target gets its terms
// in order, from one thread.
#include <algorithm>
#include <cstring>
#include <reel/backends/cpu/codegen/lanes.hpp>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/cpu/runtime/prefetch.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/backends/shared/lane_types.hpp>
#include <reel/backends/shared/support.hpp>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cpu {
namespace {

// Calls `body(offsets, count)` in parallel for strips of at most `width` elements of each row.
template <class Body>
void for_strips(const Layout& layout, int64_t elements, int64_t width, int64_t depth,
                const Body& body) {
  const int64_t columns = layout.sizes[0];
  const int64_t strips = ceil_div(columns, width);
  parallel_for(elements / columns * strips, std::min(columns, width) * depth,
               [&](int64_t begin, int64_t end) {
                 for (int64_t item = begin; item < end; ++item) {
                   int64_t at[3];
                   layout.offsets(at, item / strips, 1);
                   const int64_t first = item % strips * width;
                   for (int k = 0; k < 3; ++k) at[k] += first * layout.strides[k][0];
                   body(at, std::min(width, columns - first));
                 }
               });
}

// Whether one index serves a row that is contiguous on both sides.
bool moves_rows(const Layout& layout) {
  return layout.strides[0][0] == 0 && layout.strides[1][0] == 1 && layout.strides[2][0] == 1;
}

// The offset in the indexed array that an index stands for.
struct IndexedAxis {
  const char* who;
  int64_t size, stride;

  int64_t operator()(int64_t index) const {
    if (index < 0 || index >= size) throw_fault(Fault::of_index(who, index, size));
    return index * stride;
  }
  // For a prefetch. A bad index is reported in its turn.
  int64_t nearest(int64_t index) const {
    return std::max<int64_t>(std::min(index, size - 1), 0) * stride;
  }
};

// The rows of a large table are each a miss in the cache, so those of several are awaited at once.
constexpr int64_t rows_ahead = 8;

template <class T>
void gather_rows(const call::Gather& call, const Layout& layout, IndexedAxis offset) {
  const int64_t bytes = layout.sizes[0] * int64_t{sizeof(T)};
  parallel_for(layout.sizes[1], layout.sizes[0], [&](int64_t begin, int64_t end) {
    const auto index = [&](int64_t i) {
      return call.index.data<int64_t>()[i * layout.strides[0][1]];
    };
    const auto table = [&](int64_t i) { return call.x.data<T>() + i * layout.strides[2][1]; };
    for (int64_t i = begin; i < end; ++i) {
      if (const int64_t next = i + rows_ahead; next < end)
        prefetch_row(table(next) + offset.nearest(index(next)), bytes);
      std::memcpy(call.out.data<T>() + i * layout.strides[1][1], table(i) + offset(index(i)),
                  bytes);
    }
  });
}

template <class T>
void gather(const call::Gather& call) {
  const Layout layout = indexed_layout(call.out.shape(), call.index, call.out, call.x, call.axis);
  const IndexedAxis offset{call.who, call.x.size(call.axis), call.x.stride(call.axis)};
  constexpr int64_t strip = 4096;
  if (layout.rank == 2 && layout.sizes[0] <= strip && moves_rows(layout))
    return gather_rows<T>(call, layout, offset);
  for_strips(layout, call.out.numel(), strip, 1, [&, offset](const int64_t* at, int64_t count) {
    const int64_t* index = call.index.data<int64_t>() + at[0];
    T* out = call.out.data<T>() + at[1];
    const T* x = call.x.data<T>() + at[2];
    if (moves_rows(layout)) {
      std::memcpy(out, x + offset(*index), count * sizeof(T));
      return;
    }
    const int64_t steps[] = {layout.strides[0][0], layout.strides[1][0], layout.strides[2][0]};
    for (int64_t i = 0; i < count; ++i) {
      out[i * steps[1]] = x[i * steps[2] + offset(index[i * steps[0]])];
    }
  });
}

template <class T>
struct Steps {
  const T* data;
  int64_t step;
};

template <class T>
void add_line(T* out, IndexedAxis offset, Steps<int64_t> index, Steps<T> source, int64_t length) {
  for (int64_t i = 0; i < length; ++i) {
    T& target = out[offset(index.data[i * index.step])];
    target = scalar::add(target, source.data[i * source.step]);
  }
}

template <class T>
void scatter(const call::Scatter& call) {
  const Shape others = call.index.shape().with(call.axis, 1);
  const Layout layout = indexed_layout(others, call.index, call.source, call.out, call.axis);
  const IndexedAxis offset{call.who, call.out.size(call.axis), call.out.stride(call.axis)};
  const int64_t length = call.index.size(call.axis);
  const int64_t index_step = call.index.stride(call.axis);
  const int64_t source_step = call.source.stride(call.axis);
  const Scalar op = call.op;
  const Lanes::Apply combine_rows =
      op == Scalar::load ? nullptr : lanes()[call.out.dtype()].scalar[static_cast<int>(op)];
  // Neighbouring lines go together only if their targets are neighbours.
  const int64_t width = std::abs(layout.strides[2][0]) < std::abs(offset.stride) ? 256 : 1;
  for_strips(layout, others.product(), width, length, [&, op](const int64_t* at, int64_t count) {
    const int64_t steps[] = {layout.strides[0][0], layout.strides[1][0], layout.strides[2][0]};
    const bool whole =
        (op == Scalar::load || combine_rows != nullptr) && count > 1 && moves_rows(layout);
    const int64_t* index = call.index.data<int64_t>() + at[0];
    const T* source = call.source.data<T>() + at[1];
    T* out = call.out.data<T>() + at[2];
    if (count == 1 && op == Scalar::add)
      return add_line(out, offset, {index, index_step}, Steps<T>{source, source_step}, length);
    for (int64_t i = 0; i < length; ++i, index += index_step, source += source_step) {
      if (whole) {
        T* row = out + offset(*index);
        if (i + rows_ahead < length)
          prefetch_row(out + offset.nearest(index[rows_ahead * index_step]),
                       count * int64_t{sizeof(T)});
        if (op == Scalar::load) {
          std::memmove(row, source, count * sizeof(T));
        } else {
          combine_rows(row, row, source, nullptr, count);
        }
        continue;
      }
      for (int64_t k = 0; k < count; ++k) {
        T& target = out[k * steps[2] + offset(index[k * steps[0]])];
        target = combine(op, target, source[k * steps[1]]);
      }
    }
  });
}

void compact(const call::Compact& call) {
  const int64_t length = call.mask.numel();
  const auto* ends = call.ends.data<int64_t>();
  parallel_for(call.ends.numel(), call.chunk, [&](int64_t begin, int64_t end) {
    const Bit* mask = call.mask.data<Bit>();
    int64_t* next = call.out.data<int64_t>() + (begin > 0 ? ends[begin - 1] : 0);
    for (int64_t chunk = begin; chunk < end; ++chunk) {
      // Every position is written and a true one is kept, which needs no branch on the mask.
      const int64_t* stop = call.out.data<int64_t>() + ends[chunk];
      for (int64_t i = chunk * call.chunk; next < stop && i < length; next += mask[i++]) *next = i;
    }
  });
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Gather>().run = [](const call::Gather& call) {
    with_element(call.x.dtype(), [&](auto zero) { gather<decltype(zero)>(call); });
  };
  table.entry<call::Scatter>().run = [](const call::Scatter& call) {
    with_element(call.out.dtype(), [&](auto zero) { scatter<decltype(zero)>(call); });
  };
  table.entry<call::Compact>().run = compact;
});

}  // namespace reel::cpu
