#include <algorithm>
#include <array>
#include <reel/core/dispatch/layout.hpp>

namespace reel {

Layout::Layout(const Shape& shape, const Dims* const* operand_strides, int count, int least_rank)
    : operands(count) {
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    bool continues = rank > 0;
    for (int i = 0; i < count && continues; ++i) {
      continues = (*operand_strides[i])[axis] == strides[i][rank - 1] * sizes[rank - 1];
    }
    if (continues) {
      sizes[rank - 1] *= shape[axis];
      continue;
    }
    for (int i = 0; i < count; ++i) strides[i][rank] = (*operand_strides[i])[axis];
    sizes[rank++] = shape[axis];
  }
  for (; rank < least_rank; ++rank) {
    sizes[rank] = 1;
    for (int i = 0; i < count; ++i) strides[i][rank] = 1;
  }
}

Layout layout_of(std::span<const Array> inputs, std::span<const Array> outputs, bool by_rows,
                 int least_rank, int apart) {
  std::array<const Dims*, Program::max_operands> strides{};
  int count = 0;
  for (const Array& input : inputs) strides[count++] = &input.strides();
  for (const Array& output : outputs) strides[count++] = &output.strides();
  const Shape& shape = (outputs.empty() ? inputs : outputs)[0].shape();
  if (!by_rows) return {shape, strides.data(), count, least_rank};
  Dims leading = contiguous_strides(shape);  // of one more operand, which only keeps them apart
  for (int axis = apart; axis < shape.size(); ++axis) leading[axis] = 0;
  if (apart > 0) strides[count] = &leading;
  Layout layout(shape.part(0, shape.size() - 1), strides.data(), count + (apart > 0 ? 1 : 0));
  layout.operands = count;
  const auto prepend = [rank = layout.rank](int64_t* values, int64_t first) {
    std::copy_backward(values, values + rank, values + rank + 1);
    values[0] = first;
  };
  prepend(layout.sizes, shape.back());
  for (int k = 0; k < count; ++k) prepend(layout.strides[k], strides[k]->back());
  ++layout.rank;
  return layout;
}

}  // namespace reel
