#include <reel/autograd/operations.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/algorithms/indexed.hpp>
#include <reel/core/dispatch/exporter.hpp>
#include <reel/core/map.hpp>

namespace reel {
namespace {

Tensor as_positions(const char* who, const Tensor& index) {
  if (!is_integer(index.array().dtype())) {
    fail(who, ": the index must hold integers, not ", index.dtype());
  }
  return index.to(DType::int64);
}

Tensor checked_index(const char* who, const Tensor& x, int axis, const Tensor& index) {
  Tensor positions = as_positions(who, index);
  bool fits = index.rank() == x.rank();
  for (int i = 0; i < x.rank() && fits; ++i) fits = i == axis || index.size(i) <= x.size(i);
  if (!fits) {
    fail(who, ": the index is ", index.shape(), " and the tensor ", x.shape(),
         ", but it must have as many axes, and be larger only on axis ", axis);
  }
  return positions;
}

// The source as a tensor of the result's type.
Tensor checked_source(const char* who, bool promotes, const Tensor& x, const Operand& source,
                      const Shape& shape) {
  if (!expands_to(source.tensor.shape(), shape)) {
    fail(who, ": cannot broadcast the source, ", source.tensor.shape(), ", to ", shape);
  }
  if (!promotes) return source.like(x);
  if (!source.is_number) return source.tensor.to(promote(x.dtype(), source.tensor.dtype()));
  return full({}, source.number, {source.number.promoted_with(x.dtype()), x.device()});
}

Array scattered(const char* who, Scalar op, Array x, int axis, const Tensor& index,
                const Tensor& source) {
  const DType type = source.dtype();
  const Array out = writable(std::move(x), scatter_type(op, type, axis, index.array()));
  scatter_into(who, op, out, axis, index.array(), source.array());
  return out.to(type);
}

Tensor none_like(const Tensor& x, const Shape& shape) {
  return zeros({}, options_of(x)).expand(shape);
}

// Whether each element of the index is the last to name its target.
Tensor is_last(const char* who, const Shape& shape, int axis, const Tensor& given) {
  const Array index = without_repeats(given.array(), axis);
  const Array places = coordinates(index.shape(), axis, index.device());
  const Array winners =
      Array::empty(index.shape().with(axis, shape[axis]), DType::int64, index.device());
  scatter_into(who, Scalar::load, winners, axis, index, places);
  return Tensor(gather(who, winners, axis, index)) == Tensor(places);
}

Tensor put(const char* who, bool add, Tensor x, int axis, const Tensor& given,
           const Operand& source) {
  axis = check_axis(who, x.shape(), axis);
  const Tensor index = checked_index(who, x, axis, given);
  const Tensor values = checked_source(who, add, x, source, index.shape());
  Operation operation(who, {x, values});
  const Scalar op = add ? Scalar::add : Scalar::load;
  Array out = scattered(who, op, std::move(x).release(), axis, index, values);
  return operation.finish(std::move(out), [=](Backward& b) {
    if (b.wants(1)) {
      const Tensor taken = detail::gather_for(who, b.upstream(), axis, index);
      b.give(1, add ? taken : where(is_last(who, b.shape(0), axis, index), taken, 0));
    }
    if (!b.wants(0)) return;
    b.give(0, add ? std::move(b.upstream())
                  : put(who, false, std::move(b.upstream()), axis, index, 0));
  });
}

Tensor scatter_extreme(Scalar op, const Tensor& x, int axis, const Tensor& index,
                       const Tensor& source, bool include_self) {
  constexpr const char* who = "scatter_reduce";
  Array start = x.array();
  if (!include_self) start = scattered(who, Scalar::load, start, axis, index, source);
  const Array out = scattered(who, op, std::move(start), axis, index, source);
  return record(
      who, out, {x, source},
      [=](Backward& b) {
        const Tensor best(out);
        Tensor own = b.input(0) == best;
        if (!include_self) own = put(who, false, std::move(own), axis, index, false);
        const Tensor chosen = b.input(1) == gather(best, axis, index);
        const Tensor ties = put(who, true, own.to(DType::int64), axis, index, chosen);
        const Tensor each = b.upstream() / maximum(ties, 1);
        b.give(0, where(own, each, 0));
        b.give(1, where(chosen, gather(each, axis, index), 0));
      },
      Save::inputs);
}

// An index that serves all positions of the other axes, as one of x's rank.
Tensor spread(const char* who, const Tensor& x, int axis, const Tensor& index) {
  const Shape along = Dims::filled(x.rank(), 1).with(axis, index.numel());
  return as_positions(who, index).reshape(along).expand(x.shape().with(axis, index.numel()));
}

Shape selected_shape(Shape shape, int axis, const Shape& index) {
  shape.erase(axis);
  for (int i = 0; i < index.size(); ++i) shape.insert(axis + i, index[i]);
  return shape;
}

// One histogram of many terms would be one thread's work, so each stretch of them gets its own.
Tensor histogram(const Tensor& index, int64_t size, const Tensor& terms) {
  constexpr const char* who = "bincount";
  checked_count(who, {size});
  const int64_t stretch = 4 * std::max<int64_t>(size, 1024), stretches = index.numel() / stretch;
  if (stretches < stretch / 64 || exporter() != nullptr)
    return put(who, true, zeros({size}, options_of(terms)), 0, index, terms);
  const auto most = [&](const Tensor& x) {
    return x.slice(0, 0, stretches * stretch).reshape({stretches, stretch});
  };
  const auto rest = [&](const Tensor& x) { return x.slice(0, stretches * stretch); };
  const Tensor wide = terms.to(lane_of(terms.dtype()));
  const Tensor each =
      put(who, true, zeros({stretches, size}, options_of(wide)), 1, most(index), most(wide));
  return put(who, true, sum(each, 0), 0, rest(index), rest(wide)).to(terms.dtype());
}

}  // namespace

Tensor detail::gather_for(const char* who, const Tensor& x, int axis, const Tensor& index) {
  axis = check_axis(who, x.shape(), axis);
  const Tensor positions = checked_index(who, x, axis, index);
  return record(who, gather(who, x.array(), axis, positions.array()), {x}, [=](Backward& b) {
    Tensor total = b.take_given(0);
    if (!total.defined()) total = none_like(b.upstream(), b.shape(0));
    b.give(0, put(who, true, std::move(total), axis, positions, b.upstream()));
  });
}

Tensor detail::index_select_for(const char* who, const Tensor& x, int axis, const Tensor& index) {
  axis = check_axis(who, x.shape(), axis);
  const Tensor rows = gather_for(who, x, axis, spread(who, x, axis, index));
  return index.rank() == 1 ? rows : rows.reshape(selected_shape(x.shape(), axis, index.shape()));
}

Tensor detail::index_put_for(const char* who, bool add, Tensor x, int axis, const Tensor& index,
                             const Operand& source) {
  axis = check_axis(who, x.shape(), axis);
  const Tensor positions = spread(who, x, axis, index);
  const Shape shape = selected_shape(x.shape(), axis, index.shape());
  const Tensor values = checked_source(who, add, x, source, shape).expand(shape);
  return put(who, add, std::move(x), axis, positions, values.reshape(positions.shape()));
}

Tensor gather(const Tensor& x, int axis, const Tensor& index) {
  return detail::gather_for("gather", x, axis, index);
}

Tensor scatter(Tensor x, int axis, const Tensor& index, const Operand& source) {
  return put("scatter", false, std::move(x), axis, index, source);
}

Tensor scatter_add(Tensor x, int axis, const Tensor& index, const Operand& source) {
  return put("scatter_add", true, std::move(x), axis, index, source);
}

Tensor scatter_reduce(const Tensor& x, int axis, const Tensor& index, const Tensor& source,
                      Combine combine, const ScatterOptions& options) {
  constexpr const char* who = "scatter_reduce";
  axis = check_axis(who, x.shape(), axis);
  const Tensor positions = checked_index(who, x, axis, index);
  const Tensor values = checked_source(who, true, x, source, index.shape());
  if (combine == Combine::amax || combine == Combine::amin) {
    return scatter_extreme(combine == Combine::amax ? Scalar::maximum : Scalar::minimum, x, axis,
                           positions, values, options.include_self);
  }
  const Tensor start = options.include_self ? x : put(who, false, x, axis, positions, 0);
  if (combine == Combine::sum) return put(who, true, start, axis, positions, values);
  const DType type = is_floating(values.dtype()) ? values.dtype() : DType::float32;
  const Tensor total = put(who, true, start, axis, positions, values.to(lane_of(type)));
  const Tensor own = full(x.shape(), options.include_self, {DType::int64, x.device()});
  return (total / maximum(put(who, true, own, axis, positions, 1), 1)).to(type);
}

Tensor index_select(const Tensor& x, int axis, const Tensor& index) {
  return detail::index_select_for("index_select", x, axis, index);
}

Tensor index_copy(Tensor x, int axis, const Tensor& index, const Operand& source) {
  return detail::index_put_for("index_copy", false, std::move(x), axis, index, source);
}

Tensor index_add(Tensor x, int axis, const Tensor& index, const Operand& source) {
  return detail::index_put_for("index_add", true, std::move(x), axis, index, source);
}

Tensor one_hot(const Tensor& index, int64_t classes) {
  Shape shape = index.shape();
  shape.push_back(classes);
  checked_count("one_hot", shape);
  return put("one_hot", false, zeros(shape, {DType::int64, index.device()}), -1,
             index.unsqueeze(-1), 1);
}

Tensor bincount(const Tensor& index, int64_t size) {
  return histogram(index.flatten(), size,
                   ones({}, {DType::int64, index.device()}).expand({index.numel()}));
}

Tensor bincount(const Tensor& index, int64_t size, const Tensor& weights) {
  if (weights.shape() != index.shape())
    fail("bincount: the index is ", index.shape(), " and the weights ", weights.shape());
  const DType type = is_floating(weights.dtype()) ? weights.dtype() : DType::float64;
  const Tensor sums = histogram(index.flatten(), size, weights.detach().flatten().to(type));
  return record("bincount", sums.array(), {weights},
                [index](Backward& b) { b.give(0, index_select(b.upstream(), 0, index)); });
}

}  // namespace reel
