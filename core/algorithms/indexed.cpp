#include <algorithm>
#include <bit>
#include <reel/core/algorithms/indexed.hpp>
#include <reel/core/dispatch/table.hpp>

namespace reel {

Array without_repeats(Array x, int kept) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != kept && x.stride(axis) == 0) x = x.slice(axis, 0, 1);
  }
  return x;
}

Array gather(const char* who, const Array& x, int axis, const Array& index) {
  check_same_device(who, x, index);
  Array out = Array::empty(index.shape(), x.dtype(), x.device());
  if (out.numel() > 0) dispatch(x.device(), call::Gather{who, x, index, out, axis});
  return out;
}

void scatter_into(const char* who, Scalar op, const Array& out, int axis, const Array& index,
                  const Array& source) {
  check_same_device(who, out, index);
  check_same_device(who, out, source);
  if (index.numel() == 0) return;
  call::SortedScatter call{
      {who, op, source.to(out.dtype()).expand(index.shape()), index, out, axis}};
  if (refusal(out.device(), call) != nullptr) return dispatch(out.device(), call.scatter);
  const auto bits = static_cast<int>(std::bit_width(std::max<uint64_t>(out.size(axis), 2) - 1));
  call.order = sorted_order(without_repeats(index, axis), axis, false, index.size(axis), bits)
                   .expand(index.shape());
  dispatch(out.device(), call);
}

DType scatter_type(Scalar op, DType type, int axis, const Array& index) {
  const bool sorts =
      index.numel() > 0 &&
      accepts(index.device(), call::SortedScatter{{.op = op, .index = index, .axis = axis}});
  return op == Scalar::load || (sorts && is_floating(type)) ? type : lane_of(type);
}

Array sorted_order(const Array& x, int axis, bool descending, int64_t count, int bits) {
  const Array rows = x.transpose(axis, -1).to(lane_of(x.dtype())).contiguous();
  const Array order =
      Array::empty(rows.shape().with(x.rank() - 1, count), DType::int64, x.device());
  if (order.numel() > 0) {
    dispatch(x.device(), call::Sort{rows.reshape({-1, rows.size(-1)}), order.reshape({-1, count}),
                                    descending, bits});
  }
  return order.transpose(axis, -1);
}

Array arg_extreme(const char* who, const Array& x, int axis, bool largest) {
  constexpr int64_t most_copied = 1 << 26;
  if (x.numel() == 0 || (!x.is_contiguous() && x.numel() > most_copied)) return {};
  const Shape shape{x.shape().part(0, axis).product(), x.size(axis),
                    x.shape().part(axis + 1, x.rank()).product()};
  call::ArgExtreme call{largest, Array::borrow(nullptr, shape, x.dtype(), x.device())};
  if (refusal(x.device(), call) != nullptr) return {};
  call.x = x.contiguous().reshape(shape);
  call.out = Array::empty({shape[0], shape[2]}, DType::int64, x.device());
  dispatch(x.device(), call, who);
  return call.out.reshape(x.shape().with(axis, 1));
}

}  // namespace reel
