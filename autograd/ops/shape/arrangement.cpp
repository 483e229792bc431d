#include <algorithm>
#include <numeric>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/dispatch/exporter.hpp>
#include <reel/core/dispatch/fault.hpp>
#include <reel/core/map.hpp>

namespace reel {
namespace {

void join_into(const Array& out, const std::vector<Tensor>& parts, int axis) {
  int64_t start = 0;
  for (const Tensor& part : parts) {
    copy_into(out.slice(axis, start, start + part.size(axis)), part.array());
    start += part.size(axis);
  }
}

// An array whose axes lie in memory in the order of those strides.
Array empty_in_order(const Shape& shape, const Dims& strides, const TensorOptions& options) {
  std::vector<int> order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::ranges::greater(), [&](int axis) {
    return strides[axis] == 0 ? INT64_MAX : std::abs(strides[axis]);
  });
  Shape stored = shape;
  Dims back = shape;
  for (int i = 0; i < shape.size(); ++i) {
    stored[i] = shape[order[i]];
    back[order[i]] = i;
  }
  return Array::empty(stored, options.dtype, options.device).permute(back);
}

// Records views that cut x along `axis` into parts of these sizes. The gradient is laid out as x
// is, so that undoing the views that made x needs no further copy.
std::vector<Tensor> record_parts(const char* name, const Tensor& x, int axis,
                                 std::vector<int64_t> sizes, std::vector<Array> views) {
  return Operation(name, {x}).finish(std::move(views), [axis, sizes = std::move(sizes),
                                                        strides = x.strides(),
                                                        options = options_of(x)](Backward& b) {
    const Tensor none = zeros({}, options);
    std::vector<Tensor> parts;
    for (int i = 0; i < std::ssize(sizes); ++i) {
      const Shape shape = b.shape(0).with(axis, sizes[i]);
      parts.push_back(b.upstream(i).defined() ? b.upstream(i).reshape(shape) : none.expand(shape));
    }
    if (is_recording()) return b.give(0, cat(parts, axis));
    Array whole = empty_in_order(b.shape(0), strides, options);
    join_into(whole, parts, axis);
    b.give(0, Tensor(std::move(whole)));
  });
}

Tensor triangle(const char* who, Tensor x, int64_t diagonal, bool lower) {
  if (x.rank() < 2) fail(who, ": the shape ", x.shape(), " has fewer than two axes");
  const Tensor above = arange(x.size(-1), x.device()) - arange(x.size(-2), x.device()).unsqueeze(1);
  return masked_fill(std::move(x), lower ? above > diagonal : above < diagonal, 0);
}

}  // namespace

Tensor cat(const std::vector<Tensor>& parts, int axis) {
  if (parts.empty()) fail("cat: there are no tensors to join");
  axis = check_axis("cat", parts[0].shape(), axis);
  Shape shape = parts[0].shape();
  shape[axis] = 0;
  DType type = parts[0].dtype();
  for (const Tensor& part : parts) {
    if (part.rank() != shape.size() || part.shape().with(axis, shape[axis]) != shape) {
      fail("cat: cannot join ", parts[0].shape(), " and ", part.shape(), " along axis ", axis);
    }
    check_same_device("cat", parts[0].array(), part.array());
    shape[axis] += part.size(axis);
    checked_count("cat", shape);
    type = promote(type, part.dtype());
  }
  const Array out = Array::empty(shape, type, parts[0].device());
  join_into(out, parts, axis);
  const std::vector<Operation::Input> inputs(parts.begin(), parts.end());
  return Operation("cat", inputs).finish(out, [axis, count = std::ssize(parts)](Backward& b) {
    int64_t first = 0;
    for (int i = 0; i < count; first += b.shape(i++)[axis]) {
      if (b.wants(i)) b.give(i, b.upstream().slice(axis, first, first + b.shape(i)[axis]));
    }
  });
}

Tensor stack(const std::vector<Tensor>& parts, int axis) {
  if (parts.empty()) fail("stack: there are no tensors to join");
  std::vector<Tensor> widened;
  widened.reserve(parts.size());
  for (const Tensor& part : parts) {
    if (part.shape() != parts[0].shape()) {
      fail("stack: the shapes ", parts[0].shape(), " and ", part.shape(), " differ");
    }
    widened.push_back(part.unsqueeze(axis));
  }
  return cat(widened, axis);
}

std::vector<Tensor> unbind(const Tensor& x, int axis) {
  axis = check_axis("unbind", x.shape(), axis);
  std::vector<Array> views;
  views.reserve(x.size(axis));
  for (int64_t i = 0; i < x.size(axis); ++i) views.push_back(x.array().select(axis, i));
  return record_parts("unbind", x, axis, std::vector<int64_t>(x.size(axis), 1), std::move(views));
}

std::vector<Tensor> split(const Tensor& x, const std::vector<int64_t>& sizes, int axis) {
  axis = check_axis("split", x.shape(), axis);
  std::vector<Array> views;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > x.size(axis) - start) break;
    views.push_back(x.array().slice(axis, start, start + size));
    start += size;
  }
  if (views.size() != sizes.size() || start != x.size(axis)) {
    fail("split: the sizes do not add up to axis ", axis, " of ", x.shape());
  }
  return record_parts("split", x, axis, sizes, std::move(views));
}

std::vector<Tensor> split(const Tensor& x, int64_t size, int axis) {
  if (size < 1) fail("split: the size is ", size, ", but must be at least 1");
  const int64_t whole = x.size(check_axis("split", x.shape(), axis));
  std::vector<int64_t> sizes(whole / size, size);
  if (whole % size != 0 || whole == 0) sizes.push_back(whole % size);
  return split(x, sizes, axis);
}

std::vector<Tensor> chunk(const Tensor& x, int64_t count, int axis) {
  if (count < 1) fail("chunk: the count is ", count, ", but must be at least 1");
  const int64_t whole = x.size(check_axis("chunk", x.shape(), axis));
  return whole == 0 ? split(x, std::vector<int64_t>(count, 0), axis)
                    : split(x, (whole - 1) / count + 1, axis);
}

std::vector<Tensor> meshgrid(const std::vector<Tensor>& vectors) {
  Shape shape;
  for (const Tensor& vector : vectors) {
    if (vector.rank() != 1) fail("meshgrid: the shape ", vector.shape(), " does not have one axis");
    shape.push_back(vector.numel());
  }
  std::vector<Tensor> grids;
  grids.reserve(vectors.size());
  for (int i = 0; i < shape.size(); ++i) {
    grids.push_back(
        vectors[i].reshape(Dims::filled(shape.size(), 1).with(i, shape[i])).expand(shape));
  }
  return grids;
}

Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, Number value) {
  axis = check_axis("pad", x.shape(), axis);
  if (before < 0 || after < 0) fail("pad: cannot add ", before, " and ", after, " positions");
  if (before == 0 && after == 0 && exporter() == nullptr) return x;
  for (const int64_t count : {before, after}) checked_count("pad", {count});
  const int64_t stop = before + x.size(axis);
  Shape shape = x.shape();
  shape[axis] = stop + after;
  const Array out = filled(shape, value, x.dtype(), x.device());
  copy_into(out.slice(axis, before, stop), x.array());
  return record("pad", out, {x},
                [=](Backward& b) { b.give(0, b.upstream().slice(axis, before, stop)); });
}

Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, PadMode mode) {
  axis = check_axis("pad", x.shape(), axis);
  const int64_t size = x.size(axis);
  const int64_t most = mode == PadMode::replicate && size > 0 ? INT64_MAX
                       : mode == PadMode::reflect             ? std::max<int64_t>(size - 1, 0)
                                                              : size;
  if (std::min(before, after) < 0 || std::max(before, after) > most) {
    fail("pad: cannot add ", before, " and ", after, " positions from axis ", axis, " of ",
         x.shape());
  }
  if (before == 0 && after == 0) return x;
  const auto head = [&](const Tensor& y, int64_t count) {
    if (mode == PadMode::reflect) return y.slice(axis, count, 0, -1);
    if (mode == PadMode::circular) return y.slice(axis, size - count);
    return y.slice(axis, 0, 1).expand(y.shape().with(axis, count));
  };
  return cat({head(x, before), x, head(x.flip(axis), after).flip(axis)}, axis);
}

Tensor roll(const Tensor& x, int64_t shift, int axis) {
  const int64_t size = x.size(check_axis("roll", x.shape(), axis));
  if (size == 0) return x;
  const int64_t moved = (shift % size + size) % size;
  const std::vector<Tensor> parts = split(x, {size - moved, moved}, axis);
  return cat({parts[1], parts[0]}, axis);
}

Tensor repeat_interleave(const Tensor& x, int64_t count, int axis) {
  axis = check_axis("repeat_interleave", x.shape(), axis);
  if (count < 0) fail("repeat_interleave: the count is ", count);
  const Tensor spaced = x.unsqueeze(axis + 1);
  return spaced.expand(spaced.shape().with(axis + 1, count)).flatten(axis, axis + 1);
}

Tensor repeat_interleave(const Tensor& x, const Tensor& counts, int axis) {
  axis = check_axis("repeat_interleave", x.shape(), axis);
  if (!is_integer(counts.dtype()) || counts.shape() != Shape{x.size(axis)}) {
    fail("repeat_interleave: axis ", axis, " of ", x.shape(),
         " needs a count for each position, not ", counts.dtype(), " ", counts.shape());
  }
  fail_if((counts < 0).array(), "repeat_interleave: a count is negative");
  const Tensor places = arange(sum(counts).item<int64_t>(), x.device());
  return index_select(x, axis, searchsorted(cumsum(counts, 0), places, {.right = true}));
}

Tensor tril(Tensor x, int64_t diagonal) { return triangle("tril", std::move(x), diagonal, true); }
Tensor triu(Tensor x, int64_t diagonal) { return triangle("triu", std::move(x), diagonal, false); }

Tensor trace(const Tensor& x) {
  if (x.rank() != 2) fail("trace: the shape ", x.shape(), " is not a matrix's");
  return sum(x.diagonal());
}

Tensor diag_embed(const Tensor& x) {
  const int64_t size = x.size(check_axis("diag_embed", x.shape(), -1));
  return where(eye(size, {DType::boolean, x.device()}), x.unsqueeze(-1), false);
}

}  // namespace reel
