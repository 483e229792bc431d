#include <reel/autograd/record.hpp>
#include <reel/core/map.hpp>

namespace reel {
namespace {

struct Slice {
  int axis;
  int64_t start, stop, step;
};

// Zeros of that shape, with x in the slice: the adjoint of slicing.
Tensor unslice(const Tensor& x, const Shape& shape, Slice s) {
  const Array whole = filled(shape, 0, x.dtype(), x.device());
  copy_into(whole.slice(s.axis, s.start, s.stop, s.step), x.array());
  return record("unslice", whole, {x}, [s](Backward& b) {
    b.give(0, b.upstream().slice(s.axis, s.start, s.stop, s.step));
  });
}

// Adds each window back where it came from: the adjoint of `unfold`.
Tensor fold(const Tensor& windows, const Shape& shape, int axis, int64_t step) {
  const Array whole = filled(shape, 0, windows.dtype(), windows.device());
  const int64_t size = windows.size(-1);
  const Array targets = whole.unfold(axis, size, step);
  // Within `step` consecutive places of the windows, no two elements share a target.
  for (int64_t first = 0; first < size; first += step) {
    const Array target = targets.slice(-1, first, first + step);
    Map map("fold");
    map.write(target, map.read(target) + map.read(windows.array().slice(-1, first, first + step)));
    map.run();
  }
  return record("fold", whole, {windows},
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

Tensor Tensor::unsqueeze(int axis) const {
  return record("unsqueeze", array().unsqueeze(axis), {*this}, reshape_back);
}

Tensor Tensor::squeeze(int axis) const {
  axis = check_axis("squeeze", shape(), axis);
  if (size(axis) != 1) fail("squeeze: axis ", axis, " of ", shape(), " does not have size 1");
  return record("squeeze", array().select(axis, 0), {*this}, reshape_back);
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

Tensor Tensor::slice(int axis, int64_t start, int64_t stop, int64_t step) const {
  return record("slice", array().slice(axis, start, stop, step), {*this},
                [s = Slice{axis, start, stop, step}](Backward& b) {
                  b.give(0, unslice(b.upstream(), b.shape(0), s));
                });
}

Tensor Tensor::select(int axis, int64_t index) const {
  return record("select", array().select(axis, index), {*this}, [=](Backward& b) {
    const Slice one{axis, index, index == -1 ? INT64_MAX : index + 1, 1};
    b.give(0, unslice(b.upstream().unsqueeze(axis), b.shape(0), one));
  });
}

Tensor Tensor::flip(int axis) const {
  return record("flip", array().flip(axis), {*this},
                [axis](Backward& b) { b.give(0, b.upstream().flip(axis)); });
}

Tensor Tensor::unfold(int axis, int64_t size, int64_t step) const {
  axis = check_axis("unfold", shape(), axis);
  return record("unfold", array().unfold(axis, size, step), {*this},
                [=](Backward& b) { b.give(0, fold(b.upstream(), b.shape(0), axis, step)); });
}

}  // namespace reel
