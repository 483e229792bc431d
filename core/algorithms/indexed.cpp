#include <reel/core/algorithms/indexed.hpp>
#include <reel/core/dispatch/table.hpp>

namespace reel {
namespace {

// One position of each axis along which x only repeats itself, apart from `kept`.
Array without_repeats(Array x, int kept) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis != kept && x.stride(axis) == 0) x = x.slice(axis, 0, 1);
  }
  return x;
}

}  // namespace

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
  call.order = sorted_order(without_repeats(index, axis), axis, false, index.size(axis))
                   .expand(index.shape());
  dispatch(out.device(), call);
}

Array sorted_order(const Array& x, int axis, bool descending, int64_t count) {
  const Array rows = x.transpose(axis, -1).to(lane_of(x.dtype())).contiguous();
  const Array order =
      Array::empty(rows.shape().with(x.rank() - 1, count), DType::int64, x.device());
  if (order.numel() > 0) {
    dispatch(x.device(),
             call::Sort{rows.reshape({-1, rows.size(-1)}), order.reshape({-1, count}), descending});
  }
  return order.transpose(axis, -1);
}

}  // namespace reel
