#include <reel/autograd/creation.hpp>
#include <reel/autograd/indexing.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/map.hpp>
#include <reel/core/table.hpp>

namespace reel {
namespace {

bool same_apart_from(int axis, Shape a, const Shape& b) {
  if (a.size() != b.size()) return false;
  a[axis] = b[axis];
  return a == b;
}

Array checked_index(const char* who, const Tensor& x, int axis, const Tensor& index) {
  if (!is_integer(index.dtype())) fail(who, ": the index must hold integers, not ", index.dtype());
  if (!same_apart_from(axis, x.shape(), index.shape())) {
    fail(who, ": the index is ", index.shape(), " and the tensor ", x.shape(),
         ", but they may differ only on axis ", axis);
  }
  check_same_device(who, x.array(), index.array());
  return index.array().to(DType::int64);
}

}  // namespace

Tensor gather(const Tensor& x, int axis, const Tensor& index) {
  axis = check_axis("gather", x.shape(), axis);
  const Array positions = checked_index("gather", x, axis, index);
  const Array out = Array::empty(index.shape(), x.dtype(), x.device());
  if (out.numel() > 0) dispatch(x.device(), call::Gather{x.array(), positions, out, axis});
  return record("gather", out, {x}, [axis, positions](Backward& b) {
    const Tensor none = zeros({}, options_of(b.upstream())).expand(b.shape(0));
    b.give(0, scatter_add(none, axis, Tensor(positions), b.upstream()));
  });
}

Tensor scatter_add(const Tensor& x, int axis, const Tensor& index, const Tensor& source) {
  axis = check_axis("scatter_add", x.shape(), axis);
  const Array positions = checked_index("scatter_add", x, axis, index);
  if (source.shape() != index.shape()) {
    fail("scatter_add: the source is ", source.shape(), ", but the index is ", index.shape());
  }
  check_same_device("scatter_add", x.array(), source.array());
  const DType type = promote(x.dtype(), source.dtype());
  const Array out = Array::empty(x.shape(), lane_of(type), x.device());
  copy_into(out, x.array());
  if (source.numel() > 0) {
    dispatch(x.device(), call::ScatterAdd{source.array().to(out.dtype()), positions, out, axis});
  }
  return record("scatter_add", out.to(type), {x, source}, [axis, positions](Backward& b) {
    b.give(0, b.upstream());
    if (b.wants(1)) b.give(1, gather(b.upstream(), axis, Tensor(positions)));
  });
}

Tensor cat(const std::vector<Tensor>& parts, int axis) {
  if (parts.empty()) fail("cat: there are no tensors to join");
  axis = check_axis("cat", parts[0].shape(), axis);
  Shape shape = parts[0].shape();
  shape[axis] = 0;
  DType type = parts[0].dtype();
  for (const Tensor& part : parts) {
    if (!same_apart_from(axis, shape, part.shape())) {
      fail("cat: cannot join ", parts[0].shape(), " and ", part.shape(), " along axis ", axis);
    }
    check_same_device("cat", parts[0].array(), part.array());
    shape[axis] += part.size(axis);
    type = promote(type, part.dtype());
  }
  const Array out = Array::empty(shape, type, parts[0].device());
  int64_t start = 0;
  for (const Tensor& part : parts) {
    copy_into(out.slice(axis, start, start + part.size(axis)), part.array());
    start += part.size(axis);
  }
  const std::vector<Input> inputs(parts.begin(), parts.end());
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
  return Operation("unbind", {x})
      .finish(std::move(views), [axis, options = options_of(x)](Backward& b) {
        Shape shape = b.shape(0);
        std::vector<Tensor> parts(shape[axis], Tensor());
        shape.erase(axis);
        const Tensor none = zeros({}, options).expand(shape);
        for (int i = 0; i < std::ssize(parts); ++i) {
          parts[i] = b.upstream(i).defined() ? b.upstream(i) : none;
        }
        b.give(0, stack(parts, axis));
      });
}

Tensor pad(const Tensor& x, int axis, int64_t before, int64_t after, Number value) {
  axis = check_axis("pad", x.shape(), axis);
  if (before < 0 || after < 0) fail("pad: cannot add ", before, " and ", after, " positions");
  if (before == 0 && after == 0) return x;
  checked_count("pad", {before, after});
  const int64_t stop = before + x.size(axis);
  Shape shape = x.shape();
  shape[axis] = stop + after;
  const Array out = filled(shape, value, x.dtype(), x.device());
  copy_into(out.slice(axis, before, stop), x.array());
  return record("pad", out, {x},
                [=](Backward& b) { b.give(0, b.upstream().slice(axis, before, stop)); });
}

}  // namespace reel
