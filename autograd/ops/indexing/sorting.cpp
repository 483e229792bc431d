#include <bit>
#include <cmath>
#include <reel/autograd/operations.hpp>
#include <reel/core/algorithms/indexed.hpp>
#include <reel/core/algorithms/reduce.hpp>
#include <reel/core/dispatch/fault.hpp>
#include <reel/core/map.hpp>

namespace reel {
namespace {

ValuesAndIndices first_in_order(const Tensor& x, int axis, bool descending, int64_t count) {
  const Tensor indices(sorted_order(x.array(), axis, descending, count));
  return {gather(x, axis, indices), indices};
}

ValuesAndIndices taken(const Tensor& x, int axis, const Tensor& indices, bool keepdim) {
  const Tensor values = gather(x, axis, indices);
  if (keepdim) return {values, indices};
  return {values.squeeze(axis), indices.squeeze(axis)};
}

int filled_axis(const char* who, const Tensor& x, int axis) {
  axis = check_axis(who, x.shape(), axis);
  if (x.size(axis) == 0) fail(who, ": axis ", axis, " of ", x.shape(), " is empty");
  return axis;
}

// Whether each element differs from the one before it.
Tensor begins_run(const Tensor& x, int axis) {
  if (x.size(axis) == 0) return x.to(DType::boolean);
  return pad(x.slice(axis, 1) != x.slice(axis, 0, -1), axis, 1, 0, true);
}

}  // namespace

ValuesAndIndices sort(const Tensor& x, int axis, const SortOptions& options) {
  axis = check_axis("sort", x.shape(), axis);
  return first_in_order(x, axis, options.descending, x.size(axis));
}

Tensor argsort(const Tensor& x, int axis, const SortOptions& options) {
  axis = check_axis("argsort", x.shape(), axis);
  return Tensor(sorted_order(x.array(), axis, options.descending, x.size(axis)));
}

ValuesAndIndices topk(const Tensor& x, int64_t k, int axis, const TopkOptions& options) {
  axis = check_axis("topk", x.shape(), axis);
  if (k < 0 || k > x.size(axis))
    fail("topk: cannot take ", k, " along axis ", axis, " of ", x.shape());
  return first_in_order(x, axis, options.largest, k);
}

ValuesAndIndices median(const Tensor& x, int axis, bool keepdim) {
  axis = filled_axis("median", x, axis);
  const Tensor order = argsort(x, axis);
  const int64_t middle = (x.size(axis) - 1) / 2;
  const Tensor indices = where(any(isnan(x), axis, true), order.slice(axis, -1),
                               order.slice(axis, middle, middle + 1));
  return taken(x, axis, indices, keepdim);
}

ValuesAndIndices kthvalue(const Tensor& x, int64_t k, int axis, bool keepdim) {
  axis = check_axis("kthvalue", x.shape(), axis);
  if (k < 1 || k > x.size(axis))
    fail("kthvalue: k is ", k, ", but axis ", axis, " of ", x.shape(), " has 1 to ", x.size(axis));
  return taken(x, axis, Tensor(sorted_order(x.array(), axis, false, k)).slice(axis, -1), keepdim);
}

ValuesAndIndices mode(const Tensor& x, int axis, bool keepdim) {
  axis = filled_axis("mode", x, axis);
  const auto [sorted, order] = sort(x.detach(), axis);
  const Tensor places(coordinates(x.shape(), axis, x.device()));
  const Tensor starts(
      scan(Scalar::maximum, where(begins_run(sorted, axis), places, 0).array(), axis));
  return taken(x, axis, gather(order, axis, argmax(places - starts, axis, true)), keepdim);
}

Tensor quantile(const Tensor& x, const Operand& q, int axis, const QuantileOptions& options) {
  using Method = QuantileOptions::Method;
  axis = filled_axis("quantile", x, axis);
  if (q.tensor.rank() > 1) fail("quantile: q is ", q.tensor.shape(), ", not a number or a list");
  const Tensor shares = q.like(zeros({}, {DType::float64, x.device()})).flatten();
  fail_if((~((shares >= 0) & (shares <= 1))).array(), "quantile: q is not in [0, 1]");
  const DType type = is_floating(x.dtype()) ? x.dtype() : DType::float32;
  const Tensor rows = x.movedim(axis, -1).to(lane_of(type));
  const Tensor order = argsort(rows), place = shares * (x.size(axis) - 1);
  const auto at = [&](const Tensor& whole) {
    return gather(rows, -1, index_select(order, -1, whole.to(DType::int64)));
  };
  Tensor y = at(options.method == Method::higher
                    ? ceil(place)
                    : (options.method == Method::nearest ? round(place) : floor(place)));
  if (options.method == Method::linear || options.method == Method::midpoint) {
    const Tensor above = at(ceil(place));
    const Tensor part = (place - floor(place)).to(y.dtype());
    y = where((part == 0) | (isinf(y) & (y == above)), y,
              lerp(y, above, options.method == Method::linear ? Operand(part) : Operand(0.5)));
  }
  y = where(isnan(gather(rows, -1, order.slice(-1, -1))), NAN, y).to(type).movedim(-1, 0);
  if (options.keepdim) y = y.unsqueeze(axis + 1);
  return q.tensor.rank() == 1 ? y : y[0];
}

Tensor unique(const Tensor& x) {
  const Tensor sorted = sort(x.flatten()).values;
  return masked_select(sorted, begins_run(sorted, 0));
}

Unique unique_all(const Tensor& x) {
  if (is_integer(x.dtype()) && x.dtype() != DType::uint64 && x.numel() > 0) {
    const auto least = amin(x).item<int64_t>();
    const uint64_t span = amax(x).item<uint64_t>() - static_cast<uint64_t>(least);
    if (span < static_cast<uint64_t>(x.numel())) {  // then counting beats sorting
      const Tensor offsets = x.to(DType::int64) - least;
      const Tensor counts = bincount(offsets, static_cast<int64_t>(span) + 1);
      const Tensor present = argwhere(counts).flatten();
      return {(present + least).to(x.dtype()), index_select(cumsum(counts > 0, 0) - 1, 0, offsets),
              index_select(counts, 0, present)};
    }
  }
  const auto [sorted, order] = sort(x.flatten());
  Unique all = unique_consecutive(sorted);
  all.inverse = scatter(empty_like(order), 0, order, all.inverse).reshape(x.shape());
  return all;
}

Unique unique_consecutive(const Tensor& x) {
  const Tensor flat = x.flatten(), begins = begins_run(flat, 0);
  const Tensor starts = argwhere(begins).flatten();
  return {index_select(flat, 0, starts), (cumsum(begins, 0) - 1).reshape(x.shape()),
          diff(pad(starts, 0, 0, 1, x.numel()))};
}

Tensor isin(const Tensor& x, const Tensor& members) {
  if (members.numel() == 0) return zeros(x.shape(), {DType::boolean, x.device()});
  const Tensor sorted = sort(members.detach().flatten()).values;
  return index_select(sorted, 0, minimum(searchsorted(sorted, x), sorted.numel() - 1)) == x;
}

Tensor searchsorted(const Tensor& sorted, const Tensor& values, const SearchOptions& options) {
  if (sorted.rank() == 1 && values.rank() != 1) {
    return searchsorted(sorted, values.flatten(), options).reshape(values.shape());
  }
  const int last = sorted.rank() - 1;
  if (last < 0 || values.rank() != sorted.rank() ||
      sorted.shape().part(0, last) != values.shape().part(0, last)) {
    fail("searchsorted: cannot look for ", values.shape(), " in ", sorted.shape(),
         ": they may differ only on the last axis");
  }
  check_same_device("searchsorted", sorted.array(), values.array());
  // The count is found a bit at a time, from the highest.
  const int64_t size = sorted.size(last);
  const auto highest = static_cast<int64_t>(std::bit_floor(uint64_t(size)));
  Array count = filled(values.shape(), 0, DType::int64, values.device());
  Array probe = filled(values.shape(), highest - 1, DType::int64, values.device());
  for (int64_t bit = highest; bit > 0; bit /= 2) {
    Map map("searchsorted");
    const Expr element = map.read(gather("searchsorted", sorted.array(), last, probe));
    const Expr value = map.read(values.array());
    const Expr below = options.right ? (element <= value) | isnan(value)
                                     : (element < value) | (isnan(value) & ~isnan(element));
    const Expr found = where(below, map.read(probe) + 1, map.read(count));
    count = Array::empty(values.shape(), DType::int64, values.device());
    probe = Array::empty(values.shape(), DType::int64, values.device());
    map.write(count, found);
    map.write(probe, minimum(found + bit / 2, size) - 1);
    map.run();
  }
  return Tensor(count);
}

}  // namespace reel
