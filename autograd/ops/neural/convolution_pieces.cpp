#include <algorithm>
#include <reel/autograd/ops/neural/convolution_composed.hpp>
#include <reel/autograd/ops/neural/convolution_pieces.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/core/map.hpp>

namespace reel::detail {
namespace {

using Pass = call::Convolution::Pass;

void add_into(const Array& total, const Array& part) {
  Map map("convolution");
  map.write(total, map.read(total) + map.read(part));
  map.run();
}

// Runs the piece that has the positions from `first` up to `stop` of a spatial axis of y. Its x is
// a copy that holds the padding of that axis, since a call cannot pad one end alone.
void run_stretch(call::Convolution piece, int axis, int64_t first, int64_t stop, int64_t most) {
  const int i = axis - 1;
  const int64_t begin = first * piece.stride[i] - piece.padding[i];
  const int64_t length = (stop - first - 1) * piece.stride[i] +
                         (piece.weight.size(axis + 1) - 1) * piece.dilation[i] + 1;
  const Array source =
      piece.x.slice(axis, std::max<int64_t>(begin, 0), std::max<int64_t>(begin + length, 0));
  piece.x = filled(source.shape().with(axis, length), 0, source.dtype(), source.device());
  piece.y = piece.y.slice(axis, first, stop);
  piece.padding[i] = 0;
  const int64_t margin = std::max<int64_t>(-begin, 0);
  const Array copy = piece.x.slice(axis, margin, margin + source.size(axis));
  if (piece.pass != Pass::input_gradient) copy_into(copy, source);
  dispatch_in_pieces(piece, most);
  if (piece.pass == Pass::input_gradient) add_into(source, copy);
}

}  // namespace

void dispatch_in_pieces(const call::Convolution& call, int64_t most) {
  const Device device = call.x.device();
  const int64_t elements = std::max(call.x.numel(), call.y.numel());
  if (elements <= most || call.y.numel() == call.y.size(-1)) {
    const bool is_taken = refusal(device, call) == nullptr && has_plan(device, call);
    return is_taken ? dispatch(device, call::Convolution(call)) : run_composed(call);
  }
  // Slices of the first axis that has several positions are contiguous.
  int axis = 0;
  while (call.y.size(axis) == 1) ++axis;
  const int64_t size = call.y.size(axis);
  const int64_t step = std::max<int64_t>(1, size / ceil_div(2 * elements, most));

  call::Convolution piece = call;
  Array total;
  if (call.pass == Pass::weight_gradient) {
    piece.weight = Array::empty(call.weight.shape(), call.weight.dtype(), device);
    total = filled(call.weight.shape(), 0, lane_of(call.weight.dtype()), device);
  }
  if (call.pass == Pass::input_gradient && axis > 0) fill(call.x, 0);
  for (int64_t first = 0; first < size; first += step) {
    const int64_t stop = std::min(first + step, size);
    if (axis == 0) {
      piece.x = call.x.slice(0, first, stop);
      piece.y = call.y.slice(0, first, stop);
      dispatch_in_pieces(piece, most);
    } else {
      run_stretch(piece, axis, first, stop, most);
    }
    if (total.defined()) add_into(total, piece.weight);
  }
  if (total.defined()) copy_into(call.weight, total);
}

}  // namespace reel::detail
