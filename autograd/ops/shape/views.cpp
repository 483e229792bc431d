// A tensor's views, and writing through one, which is the adjoint of reading through it.
#include <algorithm>
#include <reel/autograd/arrangement.hpp>
#include <reel/autograd/creation.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/map.hpp>

namespace reel {
namespace {

// Picks distinct elements of an array.
using View = std::function<Array(const Array&)>;

Tensor write_part(const char* name, Tensor x, const View& view, const Operand& source);

template <class Picker>
Tensor read_part(const char* name, const Tensor& x, const Picker& view) {
  Operation operation(name, {x});
  if (!operation.recorded()) return operation.finish(view(x.array()), nullptr);
  return operation.finish(view(x.array()), [name, view](Backward& b) {
    b.give(0, write_part(name, zeros(b.shape(0), options_of(b.upstream())), view, b.upstream()));
  });
}

Tensor write_part(const char* name, Tensor x, const View& view, const Operand& source) {
  const Shape shape = view(x.array()).shape();
  if (!source.is_number) {
    if (!expands_to(source.tensor.shape(), shape)) {
      fail(name, ": cannot broadcast the source, ", source.tensor.shape(), ", to ", shape);
    }
    check_same_device(name, x.array(), source.tensor.array());
  }
  Operation operation(name, {x, source.tensor});
  const DType type = x.dtype();
  Array whole = writable(std::move(x).release(), type);
  if (source.is_number) {
    fill(view(whole), source.number);
  } else {
    copy_into(view(whole), source.tensor.array());
  }
  return operation.finish(std::move(whole), [name, view](Backward& b) {
    // The part is copied, so that the rest of the gradient can stay in its buffer.
    if (b.wants(1)) b.give(1, read_part(name, b.upstream(), view).clone());
    if (b.wants(0)) b.give(0, write_part(name, std::move(b.upstream()), view, 0));
  });
}

auto slicing(int axis, Slice s) {
  const int64_t far = s.step > 0 ? INT64_MAX : -INT64_MAX;
  return
      [axis, start = s.start.given ? s.start.value : -far, stop = s.stop.given ? s.stop.value : far,
       step = s.step](const Array& x) { return x.slice(axis, start, stop, step); };
}

auto slicing(const std::vector<Slice>& slices) {
  return [=](Array x) {
    for (int axis = 0; axis < std::ssize(slices); ++axis) x = slicing(axis, slices[axis])(x);
    return x;
  };
}

auto selecting(int axis, int64_t index) {
  return [=](const Array& x) { return x.select(axis, index); };
}

// Adds each window back where it came from: the adjoint of `unfold`.
Tensor fold(const Tensor& windows, const Shape& shape, int axis, int64_t step) {
  const Array whole = filled(shape, 0, lane_of(windows.dtype()), windows.device());
  const int64_t size = windows.size(-1);
  const Array targets = whole.unfold(axis, size, step);
  // Within `step` consecutive places of the windows, no two elements share a target.
  for (int64_t first = 0; first < size; first += step) {
    const Array target = targets.slice(-1, first, first + step);
    Map map("fold");
    map.write(target, map.read(target) + map.read(windows.array().slice(-1, first, first + step)));
    map.run();
  }
  return record("fold", whole.to(windows.dtype()), {windows},
                [=](Backward& b) { b.give(0, b.upstream().unfold(axis, size, step)); });
}

void reshape_back(Backward& b) { b.give(0, b.upstream().reshape(b.shape(0))); }

}  // namespace

Tensor Tensor::reshape(const Shape& shape) const {
  return record("reshape", array().reshape(shape), {*this}, reshape_back);
}

Tensor Tensor::flatten(int first, int last) const {
  if (rank() == 0) return reshape({1});
  first = check_axis("flatten", shape(), first);
  last = check_axis("flatten", shape(), last);
  if (first > last) fail("flatten: axis ", first, " comes after axis ", last);
  Shape merged = shape();
  merged[first] = shape().part(first, last + 1).product();
  for (int axis = last; axis > first; --axis) merged.erase(axis);
  return reshape(merged);
}

Tensor Tensor::unflatten(int axis, const Shape& sizes) const {
  axis = check_axis("unflatten", shape(), axis);
  const Shape parts = resolve_shape("unflatten", {size(axis)}, sizes);
  Shape whole = shape();
  whole.erase(axis);
  for (int i = 0; i < parts.size(); ++i) whole.insert(axis + i, parts[i]);
  return reshape(whole);
}

Tensor Tensor::unsqueeze(int axis) const {
  return record("unsqueeze", array().unsqueeze(axis), {*this}, reshape_back);
}

Tensor Tensor::squeeze(int axis) const {
  axis = check_axis("squeeze", shape(), axis);
  if (size(axis) != 1) fail("squeeze: axis ", axis, " of ", shape(), " does not have size 1");
  return record("squeeze", array().select(axis, 0), {*this}, reshape_back);
}

Tensor Tensor::squeeze() const {
  Shape kept;
  for (const int64_t size : shape()) {
    if (size != 1) kept.push_back(size);
  }
  return reshape(kept);
}

Tensor Tensor::movedim(int from, int to) const {
  from = check_axis("movedim", shape(), from);
  Dims order;
  for (int axis = 0; axis < rank(); ++axis) {
    if (axis != from) order.push_back(axis);
  }
  order.insert(check_axis("movedim", shape(), to), from);
  return permute(order);
}

Tensor Tensor::permute(const Dims& axes) const {
  return record("permute", array().permute(axes), {*this}, [axes](Backward& b) {
    Dims inverse = axes;
    for (int i = 0; i < axes.size(); ++i) inverse[check_axis("permute", axes, axes[i])] = i;
    b.give(0, b.upstream().permute(inverse));
  });
}

Tensor Tensor::transpose(int first, int second) const {
  return record("transpose", array().transpose(first, second), {*this},
                [=](Backward& b) { b.give(0, b.upstream().transpose(first, second)); });
}

Tensor Tensor::expand(const Shape& shape) const {
  return record("expand", array().expand(shape), {*this},
                [](Backward& b) { b.give(0, std::move(b.upstream())); });
}

Tensor Tensor::repeat(const Dims& counts) const {
  if (counts.size() < rank() || std::ranges::any_of(counts, [](int64_t n) { return n < 0; })) {
    fail("repeat: ", counts, " does not have a count from 0 for each axis of ", shape());
  }
  Tensor result = *this;
  while (result.rank() < counts.size()) result = result.unsqueeze(0);
  for (int axis = counts.size() - 1; axis >= 0; --axis) {
    if (counts[axis] == 1) continue;
    result = result.unsqueeze(axis);
    result = result.expand(result.shape().with(axis, counts[axis])).flatten(axis, axis + 1);
  }
  return result;
}

Tensor Tensor::slice(int axis, Slice::Bound start, Slice::Bound stop, int64_t step) const {
  return read_part("slice", *this, slicing(axis, {start, stop, step}));
}

Tensor Tensor::slice(const std::vector<Slice>& slices) const {
  return read_part("slice", *this, slicing(slices));
}

Tensor Tensor::narrow(int axis, int64_t start, int64_t length) const {
  const int64_t whole = size(check_axis("narrow", shape(), axis));
  const int64_t first = start < 0 ? start + whole : start;
  if (first < 0 || length < 0 || length > whole - first) {
    fail("narrow: cannot take ", length, " from position ", start, " along axis ", axis, " of ",
         shape());
  }
  return slice(axis, first, first + length);
}

Tensor Tensor::select(int axis, int64_t index) const {
  return read_part("select", *this, selecting(axis, index));
}

Tensor Tensor::diagonal(int64_t offset, int first, int second) const {
  return read_part("diagonal", *this,
                   [=](const Array& x) { return x.diagonal(offset, first, second); });
}

Tensor Tensor::flip(int axis) const {
  return record("flip", array().flip(axis), {*this},
                [axis](Backward& b) { b.give(0, b.upstream().flip(axis)); });
}

Tensor Tensor::flip(std::initializer_list<int> axes) const {
  Tensor result = *this;
  for (const int axis : axes) result = result.flip(axis);
  return result;
}

Tensor Tensor::unfold(int axis, int64_t size, int64_t step) const {
  axis = check_axis("unfold", shape(), axis);
  return record("unfold", array().unfold(axis, size, step), {*this},
                [=](Backward& b) { b.give(0, fold(b.upstream(), b.shape(0), axis, step)); });
}

Tensor overlap_add(const Tensor& windows, int axis, int64_t size, int64_t step) {
  const Shape shape = windows.shape().part(0, std::max(windows.rank() - 1, 0));
  axis = check_axis("overlap_add", shape, axis);
  if (step < 1 || size < windows.size(-1) || (size - windows.size(-1)) / step + 1 != shape[axis])
    fail("overlap_add: a size of ", size, " does not have ", shape[axis], " windows of ",
         windows.size(-1), " at steps of ", step);
  return fold(windows, shape.with(axis, size), axis, step);
}

Tensor slice_scatter(Tensor x, const Operand& source, const std::vector<Slice>& slices) {
  return write_part("slice_scatter", std::move(x), slicing(slices), source);
}

Tensor slice_scatter(Tensor x, const Operand& source, int axis, Slice::Bound start,
                     Slice::Bound stop, int64_t step) {
  return write_part("slice_scatter", std::move(x), slicing(axis, {start, stop, step}), source);
}

Tensor select_scatter(Tensor x, const Operand& source, int axis, int64_t index) {
  return write_part("select_scatter", std::move(x), selecting(axis, index), source);
}

}  // namespace reel
