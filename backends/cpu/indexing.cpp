// `gather` and `scatter_add`, bound by the latency of scattered accesses. A scatter is divided over
// the other axes only, so each target gets its terms in order, from one thread.
#include <reel/backends/cpu/backend.hpp>
#include <reel/backends/cpu/parallel.hpp>
#include <reel/backends/shared/support.hpp>
#include <utility>

namespace reel::cpu {
namespace {

int64_t checked(int64_t index, int64_t size, Fault::Kind kind) {
  if (index < 0 || index >= size) throw_fault({kind, index, size});
  return index;
}

template <class Word>
void gather_words(const call::Gather& call) {
  const Layout layout = indexed_layout(call.out.shape(), call.index, call.out, call.x, call.axis);
  const int64_t columns = layout.sizes[0];
  const int64_t size = call.x.size(call.axis);
  const int64_t stride = call.x.stride(call.axis);
  parallel_for(call.out.numel() / columns, columns, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t* index = call.index.data<int64_t>() + layout.offset(0, row, 1);
      Word* out = call.out.data<Word>() + layout.offset(1, row, 1);
      const Word* x = call.x.data<Word>() + layout.offset(2, row, 1);
      for (int64_t i = 0; i < columns; ++i) {
        const int64_t at =
            checked(index[i * layout.strides[0][0]], size, Fault::Kind::gather_index);
        out[i * layout.strides[1][0]] = x[i * layout.strides[2][0] + at * stride];
      }
    }
  });
}

void gather(const call::Gather& call) {
  switch (size_of(call.x.dtype())) {
    case 1:
      return gather_words<uint8_t>(call);
    case 2:
      return gather_words<uint16_t>(call);
    case 4:
      return gather_words<uint32_t>(call);
    default:
      return gather_words<uint64_t>(call);
  }
}

template <class T>
void scatter_add_lanes(const call::ScatterAdd& call) {
  Shape others = call.index.shape();
  const int64_t length = std::exchange(others[call.axis], 1);
  const Layout layout = indexed_layout(others, call.index, call.source, call.out, call.axis);
  const int64_t size = call.out.size(call.axis);
  const int64_t index_step = call.index.stride(call.axis);
  const int64_t source_step = call.source.stride(call.axis);
  const int64_t out_step = call.out.stride(call.axis);
  parallel_for(others.product(), length, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const int64_t* index = call.index.data<int64_t>() + layout.offset(0, line);
      const T* source = call.source.data<T>() + layout.offset(1, line);
      T* out = call.out.data<T>() + layout.offset(2, line);
      for (int64_t i = 0; i < length; ++i) {
        T& target =
            out[checked(index[i * index_step], size, Fault::Kind::scatter_index) * out_step];
        target = scalar::add(target, source[i * source_step]);
      }
    }
  });
}

void scatter_add(const call::ScatterAdd& call) {
  switch (call.out.dtype()) {
    case DType::boolean:
      return scatter_add_lanes<Bit>(call);
    case DType::int32:
      return scatter_add_lanes<uint32_t>(call);
    case DType::float32:
      return scatter_add_lanes<float>(call);
    case DType::float64:
      return scatter_add_lanes<double>(call);
    default:
      return scatter_add_lanes<uint64_t>(call);
  }
}

}  // namespace

void install_indexing(Table& table) {
  table.entry<call::Gather>().run = gather;
  table.entry<call::ScatterAdd>().run = scatter_add;
}

}  // namespace reel::cpu
