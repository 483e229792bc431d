// Random chains of views and operations, beside the same chains on plain arrays.
#include <algorithm>
#include <numeric>

#include "support/check_op.hpp"

using namespace test;

namespace {

// One stage of a chain. It is linear if the result is a linear function of the input.
struct Stage {
  std::string name;
  std::function<Tensor(Tensor)> op;
  std::function<Host(const Host&)> reference;
  bool linear = true;
};

using Formula = std::function<double(const Host&, Index)>;

auto with_shape(const Shape& shape, const Formula& element) {
  return
      [=](const Host& x) { return Host::generate(shape, [&](Index i) { return element(x, i); }); };
}

// A stage that picks these positions along an axis.
auto picking(const Shape& shape, int axis, const std::vector<int64_t>& positions) {
  return with_shape(shape.with(axis, std::ssize(positions)),
                    [=](const Host& x, Index i) { return x(i.with(axis, positions[i[axis]])); });
}

struct Stride {
  Slice slice;
  std::vector<int64_t> positions;
};

Stride random_stride(Random& random, int64_t size) {
  const int64_t step = random.integer(1, 4) * (random.integer(0, 2) * 2 - 1);
  Stride result{
      {random.integer(0, std::max<int64_t>(size, 1)), step > 0 ? INT64_MAX : -INT64_MAX, step}};
  for (int64_t i = result.slice.start.value; i >= 0 && i < size; i += step)
    result.positions.push_back(i);
  return result;
}

Stage random_view(Random& random, const Shape& shape, int axis) {
  const int64_t size = shape[axis];
  const int64_t kind = random.integer(0, 6);
  if (kind == 0) {
    const auto other = static_cast<int>(random.integer(0, shape.size()));
    const auto swapped = [=](Dims d) { return d.with(axis, d[other]).with(other, d[axis]); };
    return {"transpose", [=](const Tensor& x) { return x.transpose(axis, other); },
            with_shape(swapped(shape), [=](const Host& x, Index i) { return x(swapped(i)); })};
  }
  if (kind == 1 && shape.size() < 5) {
    Shape wider = shape;
    wider.insert(axis, random.integer(1, 4));
    return {"expand", [=](const Tensor& x) { return x.unsqueeze(axis).expand(wider); },
            with_shape(wider, [=](const Host& x, Index i) {
              i.erase(axis);
              return x(i);
            })};
  }
  if (kind == 2 && shape.size() < 5 && size > 0) {
    const int64_t width = random.integer(1, size + 1);
    const int64_t step = random.integer(1, 3);
    Shape windows = shape.with(axis, (size - width) / step + 1);
    windows.push_back(width);
    return {"unfold", [=](const Tensor& x) { return x.unfold(axis, width, step); },
            with_shape(windows, [=](const Host& x, Index i) {
              return x(i.part(0, shape.size()).with(axis, i[axis] * step + i.back()));
            })};
  }
  if (kind <= 4) {
    int64_t rows = random.integer(1, 7);
    while (shape.product() % rows != 0) --rows;
    const Shape target{rows, shape.product() / rows};
    return {"reshape", [=](const Tensor& x) { return x.reshape(target); },
            [=](const Host& x) { return Host{target, x.values}; }};
  }
  const Stride s = random_stride(random, size);
  return {"slice",
          [=](const Tensor& x) { return x.slice(axis, s.slice.start, s.slice.stop, s.slice.step); },
          picking(shape, axis, s.positions)};
}

Stage random_copy(Random& random, const Shape& shape, int axis) {
  const int64_t size = shape[axis];
  const int64_t kind = random.integer(0, 3);
  std::vector<int64_t> positions;
  if (kind == 0) {
    for (int64_t i = 0; i < 2 * size; ++i) positions.push_back(i < size ? i : 2 * size - 1 - i);
    return {"cat", [=](const Tensor& x) { return cat({x, x.flip(axis)}, axis); },
            picking(shape, axis, positions)};
  }
  if (kind == 1) {
    for (int64_t i = random.integer(0, 41) > 0 ? 4 : 0; i > 0 && size > 0; --i)
      positions.push_back(random.integer(0, size));
    return {"index_select",
            [=](const Tensor& x) { return index_select(x, axis, integers(positions)); },
            picking(shape, axis, positions)};
  }
  const Stride s = random_stride(random, size);
  return {"slice_scatter",
          [=](Tensor x) {
            return slice_scatter(std::move(x), 0, axis, s.slice.start, s.slice.stop, s.slice.step);
          },
          with_shape(shape, [=](const Host& x, Index i) {
            return std::ranges::count(s.positions, i[axis]) > 0 ? 0 : x(i);
          })};
}

Stage random_arithmetic(Random& random, const Shape& shape, int axis, DType type) {
  const auto mirrored = [=](const Host& x, Index i) {
    return x(i.with(axis, shape[axis] - 1 - i[axis]));
  };
  const auto total = [=](const Host& x, Index i, int64_t count) {
    const Values line = x.line(axis, i);
    return std::accumulate(line.begin(), line.begin() + count, 0.0);
  };
  switch (random.integer(0, 6)) {
    case 0:
      return {"add", [=](const Tensor& x) { return x.flip(axis) + x; },
              with_shape(shape, [=](const Host& x, Index i) { return x(i) + mirrored(x, i); })};
    case 1:
      return {"sum", [=](const Tensor& x) { return sum(x, axis, true).to(type); },
              with_shape(shape.with(axis, 1),
                         [=](const Host& x, Index i) { return total(x, i, shape[axis]); })};
    case 2:
      return {"cumsum", [=](const Tensor& x) { return cumsum(x, axis).to(type); },
              with_shape(shape, [=](const Host& x, Index i) { return total(x, i, i[axis] + 1); })};
    case 3:
      return {"equal", [=](Tensor x) { return (std::move(x) == 0).to(type); },
              with_shape(shape, [](const Host& x, Index i) { return x(i) == 0 ? 1 : 0; }), false};
    case 4:
      return {"where", [=](const Tensor& x) { return where(x == 1, x.flip(axis), x); },
              with_shape(shape,
                         [=](const Host& x, Index i) { return x(i) == 1 ? mirrored(x, i) : x(i); }),
              false};
    default:
      return {"sort", [=](const Tensor& x) { return sort(x, axis).values; },
              with_shape(shape,
                         [=](const Host& x, Index i) {
                           Values line = x.line(axis, i);
                           std::ranges::sort(line);
                           return line[i[axis]];
                         }),
              false};
  }
}

// Stages for as long as the numbers stay small enough for the type to hold exactly.
std::vector<Stage> random_chain(Random& random, Host x, DType type, bool linear) {
  std::vector<Stage> chain;
  for (int tries = 0; tries < 12; ++tries) {
    const auto axis = static_cast<int>(random.integer(0, x.shape.size()));
    const int64_t kind = random.integer(0, 4);
    const Stage stage = kind < 2    ? random_view(random, x.shape, axis)
                        : kind == 2 ? random_copy(random, x.shape, axis)
                                    : random_arithmetic(random, x.shape, axis, type);
    const Host y = stage.reference(x);
    if (y.values.size() > 600 || (linear && !stage.linear) ||
        std::ranges::any_of(y.values, [](double v) { return v > 127; }))
      continue;
    x = {y.shape, wrapped(y.values, type)};
    chain.push_back(stage);
  }
  return chain;
}

Host random_host(Random& random, int64_t most) {
  return Host::generate({random.integer(1, 5), random.integer(1, 6), random.integer(1, 7)},
                        [&](Index) { return static_cast<double>(random.integer(0, most + 1)); });
}

}  // namespace

TEST_CASE("random chains agree with plain arrays, and change no tensor that is kept") {
  for (int seed = 0; seed < 650; ++seed) {
    Random random(seed);
    const DType type = all_types()[seed % all_types().size()];
    Host expected = random_host(random, type == DType::boolean ? 1 : 3);
    Tensor x = make(expected.values, expected.shape, type);
    std::vector<std::pair<Tensor, Host>> kept;
    std::string names;
    for (const Stage& stage : random_chain(random, expected, type, false)) {
      if (random.integer(0, 3) == 0) kept.emplace_back(x, expected);
      x = stage.op(std::move(x));
      expected = stage.reference(expected);
      expected.values = wrapped(expected.values, type);
      names += " " + stage.name;
    }
    kept.emplace_back(x, expected);
    INFO(message("seed ", seed, ", ", type, ":", names));
    for (const auto& [got, host] : kept) {
      CHECK(got.dtype() == type);
      CHECK(got.shape() == host.shape);
      CHECK(close(got, host.values));
    }
  }
}

TEST_CASE("the gradient of a random linear chain is its matrix transposed") {
  for (int seed = 0; seed < 100; ++seed) {
    INFO("seed ", seed);
    Random random(seed, 1);
    const Host start = random_host(random, 1);
    const std::vector<Stage> chain = random_chain(random, start, DType::float64, true);
    Tape tape;
    const Tensor x = tape.watch(make(start.values, start.shape, DType::float64));
    Tensor y = x;
    for (const Stage& stage : chain) y = stage.op(std::move(y));
    const Values upstream = random_values(y.numel(), seed);
    const Values got = values_of(tape.backward(y, {.upstream = make(upstream, y.shape())})[x]);
    for (size_t i = seed % 7; i < got.size(); i += 7) {
      Host column{start.shape, Values(got.size())};
      column.values[i] = 1;
      for (const Stage& stage : chain) column = stage.reference(column);
      CHECK(got[i] ==
            std::inner_product(upstream.begin(), upstream.end(), column.values.begin(), 0.0));
    }
  }
}

TEST_CASE("arithmetic on views whose inner axes are short") {
  for (const Shape& shape : {Shape{5000, 3, 3}, Shape{3, 700, 9, 2}, Shape{2, 3, 90, 40, 2, 2},
                             Shape{900, 3, 2, 2, 2}, Shape{3, 2, 2}, Shape{4100, 2, 8}}) {
    const auto place = [](Index i) {
      double result = 0;
      for (const int64_t each : i) result = result * 3 + static_cast<double>(each);
      return result;
    };
    // Every other element along each axis, so that no two axes merge.
    Shape doubled = shape;
    for (int axis = 1; axis < shape.size(); ++axis) doubled[axis] = 2 * shape[axis] + 1;
    Tensor x = make(Host::generate(doubled, place).values, doubled);
    for (int axis = 1; axis < shape.size(); ++axis) x = x.slice(axis, 1, {}, 2);
    const Host expected = Host::generate(shape, [&](Index i) {
      Dims at = i;
      for (int axis = 1; axis < shape.size(); ++axis) at[axis] = 2 * i[axis] + 1;
      return 2 * place(at) + 1;
    });
    const auto formula = [](const Tensor& y) { return 2 * y + 1; };
    INFO(shape);
    CHECK(close(formula(x), expected.values));
    CHECK(close(compile(formula)(x), expected.values));
  }
}
