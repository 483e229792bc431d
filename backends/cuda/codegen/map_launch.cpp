// Chooses how a program's elements are spread over threads.
#include <algorithm>
#include <bit>
#include <reel/backends/cuda/codegen/map.hpp>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cuda {
namespace {

constexpr unsigned usual_threads = 256, most_threads = 1024;

Access access_of(const Array& array, const int64_t* strides, int rank, int64_t count) {
  if (strides[0] == 0) return Access::repeated;
  const auto address = reinterpret_cast<uintptr_t>(array.data());
  const bool aligned =
      address % std::min<int64_t>(16, count * size_of(array.dtype())) == 0 &&
      std::all_of(strides + 1, strides + rank, [=](int64_t s) { return s % count == 0; });
  return strides[0] == 1 && aligned ? Access::packed : Access::strided;
}

// The most elements, up to `count`, into which a row divides.
int64_t dividing(int64_t width, int64_t count) { return std::min(count, width & -width); }

// If an operand is contiguous along another axis than the first, that axis becomes the second.
bool bring_transposed_axis_near(Layout& layout) {
  for (int k = 0; k < layout.operands && layout.sizes[0] >= 32; ++k) {
    for (int axis = 1; axis < layout.rank && std::abs(layout.strides[k][0]) >= 8; ++axis) {
      if (std::abs(layout.strides[k][axis]) != 1 || layout.sizes[axis] < 8) continue;
      std::swap(layout.sizes[1], layout.sizes[axis]);
      for (int i = 0; i < layout.operands; ++i)
        std::swap(layout.strides[i][1], layout.strides[i][axis]);
      return true;
    }
  }
  return false;
}

}  // namespace

MapLaunch::MapLaunch(const call::Map& call) : program(call.program) {
  plan(call.inputs, call.outputs, false);
}

MapLaunch::MapLaunch(const call::Fused& call) : program(call.program) {
  form.sums = static_cast<uint8_t>(call.sums.size());
  plan(call.inputs, call.outputs, call.has_rows(), call.groups());
}

MapLaunch::MapLaunch(const call::Fused& call, int product) : program(call.program) {
  form.sums = static_cast<uint8_t>(call.sums.size());
  form.product = static_cast<int8_t>(product);
  plan(call.inputs, call.outputs, true);
}

int64_t MapLaunch::widest_row(const call::Fused& call) {
  return most_threads * dividing(call.shape().back(), 8);
}

void MapLaunch::plan(std::span<const Array> inputs, std::span<const Array> outputs, bool has_rows,
                     int64_t groups) {
  const auto operands = static_cast<int>(inputs.size() + outputs.size());
  const auto operand = [&](size_t k) -> const Array& {
    return k < inputs.size() ? inputs[k] : outputs[k - inputs.size()];
  };
  const Shape& shape = operand(0).shape();
  Layout layout = layout_of(inputs, outputs, has_rows);
  form.is_tiled = !has_rows && !program.has(Scalar::position) && !program.has(Scalar::uniform) &&
                  bring_transposed_axis_near(layout);
  const int64_t width = layout.sizes[0];
  const int64_t rows = shape.product() / width;

  int64_t widest = 1;  // of the arrays that are streamed
  int64_t read = 0;    // bytes for each element
  bool has_fixed_row = false;
  bool has_unit_stride = false;
  for (int k = 0; k < operands; ++k) {
    const int64_t* own = layout.strides[k];
    const bool fixed = layout.is_fixed(k);
    form.operands[k].fixed = fixed;
    has_fixed_row = has_fixed_row || (fixed && own[0] != 0);
    if (fixed || own[0] == 0) continue;
    has_unit_stride = has_unit_stride || own[0] == 1;
    widest = std::max(widest, size_of(operand(k).dtype()));
    if (k < std::ssize(inputs)) read += size_of(operand(k).dtype());
  }
  int64_t count = 16 / widest;  // 16-byte accesses
  const bool by_rows =
      has_rows || (has_fixed_row && !form.is_tiled && width % 4 == 0 && rows >= 1024);
  if (form.product >= 0) {
    count = 8;
  } else if (by_rows) {
    // A row's total costs each thread the same however many elements it has.
    const bool takes_more =
        program.has(Scalar::row_total) && width >= (form.sums == 0 ? 256 : 2048);
    count = dividing(width, takes_more ? 8 : std::min<int64_t>(count, 8));
  } else if (layout.rank == 1 && !has_unit_stride && read > 0) {
    count = 1;  // so that neighbouring threads share sectors
  } else if (width < count || (program.has(Scalar::uniform) && layout.rank > 1)) {
    count = dividing(width, count);
  }

  form.rank = static_cast<uint8_t>(layout.rank);
  form.count = static_cast<uint8_t>(count);
  form.ahead = by_rows && read * count <= 16 && program.step_count <= 16 ? 4 : 1;
  if (form.product >= 0) form.ahead = read <= 12 ? 4 : 2;
  arguments.items = by_rows || form.is_tiled ? rows / groups : rows * ceil_div(width, count);
  form.wide_index = arguments.items * groups > INT32_MAX;
  std::copy_n(layout.sizes, layout.rank, arguments.sizes);
  std::transform(layout.sizes, layout.sizes + layout.rank, arguments.divisors, Divisor::of);
  arguments.divisors[0] = Divisor::of(ceil_div(width, count));
  std::copy_n(program.constants, program.constant_count, arguments.constants);
  for (int k = 0; k < operands; ++k) {
    const int64_t* own = layout.strides[k];
    arguments.data[k] = operand(k).data();
    std::copy_n(own, layout.rank, arguments.strides[k]);
    KernelForm::Operand& described = form.operands[k];
    described.access = access_of(operand(k), own, layout.rank, count);
    while (!std::equal(own, own + layout.rank, layout.strides[described.like])) ++described.like;
  }
  if (by_rows) return spread_rows(groups);
  block = usual_threads;
  grid = form.is_tiled ? ceil_div(rows, 32) * ceil_div(width, 8 * count)
                       : ceil_div(arguments.items, usual_threads);
}

// A row's sum needs the whole row in a block. Otherwise a block takes a strip, which for few rows
// is narrow, so that one block goes all the way down and its sums are final.
void MapLaunch::spread_rows(int64_t groups) {
  const int64_t packs = arguments.sizes[0] / form.count;
  const int64_t rows = arguments.items;
  auto across = static_cast<unsigned>(std::min<uint64_t>(32, std::bit_ceil<uint64_t>(packs)));
  if (program.has(Scalar::row_total)) {
    if (packs > 32) across = round_up(packs, 32);
    form.across = static_cast<uint16_t>(across);
  } else if (rows <= usual_threads) {
    while (across > 2 && 2 * usual_threads / across < rows) across /= 2;
  }
  block = {across, std::max(1U, usual_threads / across)};
  form.rows_warps = static_cast<uint8_t>(std::max(usual_threads, std::bit_ceil(across)) / 32);
  constexpr int64_t most_down = 2048;
  const int64_t least_each = form.sums > 0 ? 4 : 1;
  const int64_t strips = ceil_div(packs, across);
  grid = dim3(strips,
              std::min(ceil_div(most_down, strips * groups), ceil_div(rows, block.y * least_each)),
              groups);
}

}  // namespace reel::cuda
