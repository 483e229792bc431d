#include <array>
#include <reel/core/calls.hpp>
#include <reel/core/layout.hpp>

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

Layout layout_of(const call::Map& call, int least_rank) {
  std::array<const Dims*, Program::max_operands> strides{};
  int count = 0;
  for (const Array& input : call.inputs) strides[count++] = &input.strides();
  for (const Array& output : call.outputs) strides[count++] = &output.strides();
  return {call.outputs[0].shape(), strides.data(), count, least_rank};
}

}  // namespace reel
