#include <algorithm>

#include "support/check_op.hpp"
#include "support/entries.hpp"

using namespace test;

namespace {

void check_row(const TensorFunction& op, const Reference& reference,
               const std::vector<Shape>& shapes, double reach = 2) {
  check_op({op, reference, {shapes}, -reach, reach, Takes::floats});
}

double inside(const Host& x, const Index& i) {
  return i[1] >= 0 && i[1] < x.shape[1] && i[2] >= 0 && i[2] < x.shape[2] ? x(i) : 0;
}

}  // namespace

TEST_CASE("pixel_shuffle and its inverse") {
  const Reference shuffled = [](const Hosts& x) {
    return Host::generate({1, 4, 6, 2}, [&](Index i) {
      return x[0]({0, i[1] / 2, i[2] / 2, i[3] * 4 + i[1] % 2 * 2 + i[2] % 2});
    });
  };
  check_op({[](const Tensor& x) { return pixel_shuffle(x, 2); }, shuffled, {{{1, 2, 3, 8}}}});
  check_op({[](const Tensor& x) { return pixel_shuffle(pixel_unshuffle(x, 5), 5); },
            each([](double x) { return x; }),
            {{{2, 10, 2}}}});
  CHECK(
      throws([] { pixel_shuffle(zeros({1, 2, 2, 6}), 2); }, "do not split into blocks of [2, 2]"));
}

TEST_CASE("unfolding and folding patches") {
  const PatchOptions options{.stride = {2, 1}, .padding = 1, .dilation = {1, 2}};
  const auto source = [](Index i) {
    return Index{0, i[1] / 3 * 2 - 1 + i[2] / 2 % 2, i[1] % 3 - 1 + i[2] % 2 * 2, i[2] / 4};
  };
  check_row([&](const Tensor& x) { return unfold_patches(x, 2, options); },
            [&](const Hosts& x) {
              return Host::generate({1, 9, 8}, [&](Index i) { return inside(x[0], source(i)); });
            },
            {{1, 4, 3, 2}});
  check_row([&](const Tensor& x) { return fold_patches(x, {4, 3}, 2, options); },
            [&](const Hosts& x) {
              return Host::generate({1, 4, 3, 2}, [&](Index at) {
                double total = 0;
                Host::generate(x[0].shape,
                               [&](Index i) { return total += source(i) == at ? x[0](i) : 0; });
                return total;
              });
            },
            {{1, 9, 8}});
}

TEST_CASE("grid_sample") {
  const Reference tents = [](const Hosts& x) {
    return Host::generate({2, 2, 3, 2}, [&](Index i) {
      const double across = (x[1](i.with(3, 0)) + 1) * 2 - 0.5,
                   down = (x[1](i.with(3, 1)) + 1) * 1.5 - 0.5;
      const auto tent = [](double place, int64_t at) {
        return std::max(1 - std::abs(place - static_cast<double>(at)), 0.0);
      };
      double total = 0;
      Host::generate({3, 4}, [&](Index at) {
        return total += tent(down, at[0]) * tent(across, at[1]) * x[0]({i[0], at[0], at[1], i[3]});
      });
      return total;
    });
  };
  check_row([](const Tensor& x, const Tensor& grid) { return grid_sample(x, grid); }, tents,
            {{2, 3, 4, 2}, {2, 2, 3, 2}}, 1.3);
  using Outside = GridOptions::Outside;
  const Tensor line = make({10, 20, 40}, {1, 3, 1}), places = make({-1.5, 0.25, 2}, {1, 3, 1});
  CHECK(close(grid_sample(line, places, {.outside = Outside::border, .align_corners = true}),
              {10, 25, 40}));
  CHECK(close(grid_sample(line, places, {.outside = Outside::reflection, .align_corners = true}),
              {15, 25, 20}));
  CHECK(close(grid_sample(line, places, {.mode = Interpolation::nearest}), {0, 20, 0}));
  CHECK(close(grid_sample(line, places * not_a_number), Values(3, not_a_number)));
}

TEST_CASE("grid_sample's two derivatives follow a grid that is clamped or reflected") {
  using Outside = GridOptions::Outside;
  const Tensor x = make(random_values(24, 1), {1, 3, 4, 2}, DType::float64);
  const Tensor grid =
      make({0.13, -0.41, 1.21, 0.57, -1.43, -2.18, 3.37, 1.62}, {1, 2, 2, 2}, DType::float64);
  for (const Interpolation mode : {Interpolation::linear, Interpolation::cubic}) {
    for (const Outside outside : {Outside::zeros, Outside::border, Outside::reflection}) {
      const auto sample = [&](const Tensor& at) { return grid_sample(x, at, {mode, outside}); };
      CHECK(gradcheck(sample, {grid}, {.order = 2}));
    }
  }
}

TEST_CASE("grid_sample's kernels agree with its composed form in float64, and are deterministic") {
  using Outside = GridOptions::Outside;
  for (const Shape& shape : std::vector<Shape>{{2, 9, 3},
                                               {2, 5, 7, 1},
                                               {3, 6, 1, 3},
                                               {1, 4, 9, 2},
                                               {2, 3, 5, 37},
                                               {2, 3, 4, 5, 1},
                                               {1, 2, 3, 4, 8}}) {
    const int axes = shape.size() - 2;
    const Shape places =
        Shape::filled(shape.size(), 1).with(0, shape[0]).with(1, 131).with(-1, axes);
    const Tensor x = make(random_values(shape.product(), 1), shape);
    // No place is so near a tap that the two types could choose different ones.
    const Tensor grid = (floor(make(random_values(places.product(), 2), places) * 96) + 0.37) / 64;
    const Shape result = places.with(-1, shape.back());
    const Tensor upstream = make(random_values(result.product(), 3), result);
    for (const auto mode : {Interpolation::nearest, Interpolation::linear, Interpolation::cubic}) {
      for (const Outside outside : {Outside::zeros, Outside::border, Outside::reflection}) {
        for (const bool aligns : {false, true}) {
          INFO(shape, " ", int(mode), " ", int(outside), " ", aligns);
          const auto results = [&](DType type) {
            Tape tape;
            const Tensor input = tape.watch(x.to(type)), at = tape.watch(grid.to(type));
            const Tensor y = grid_sample(input, at, {mode, outside, aligns});
            const Gradients gradients = tape.backward(sum(y * upstream));
            return cat({y.flatten(), gradients[input].flatten(), gradients[at].flatten()}, 0);
          };
          const Tensor narrow = results(DType::float32);
          CHECK(close(narrow, values_of(results(DType::float64)), 2e-4));
          CHECK(values_of(narrow) == values_of(results(DType::float32)));
        }
      }
    }
  }
}

TEST_CASE("grid_sample reads a few points of a channels-first image where it lies") {
  const Tensor x =
      arange(int64_t{2} * 33 * 33, device()).to(DType::float32).reshape({1, 2, 33, 33});
  CHECK(close(
      grid_sample(x.permute({0, 2, 3, 1}), make({0.5, 0}, {1, 1, 1, 2}), {.align_corners = true}),
      {16 * 33 + 24, 49 * 33 + 24}));
}

TEST_CASE("a place exactly on a border has no gradient, as in PyTorch") {
  for (const DType type : {DType::float32, DType::float64}) {
    const Tensor x = make({10, 20, 40}, {1, 1, 3, 1}, type);
    const auto sample = [&](const Tensor& at) {
      return grid_sample(x, at, {.outside = GridOptions::Outside::border, .align_corners = true});
    };
    CHECK(close(gradient_of(sample, make({-1, 0, 0.5, 0, 1, 0}, {1, 1, 3, 2}, type)),
                {0, 0, 20, 0, 0, 0}));
  }
}

TEST_CASE("the gradient of grid_sample's input keeps tiny, huge and infinite terms apart") {
  const Values upstream{0x1p-120, 0x1p-121, 0x1p120, -0x1p119, inf,          1,
                        -inf,     1,        inf,     -inf,     not_a_number, 1};
  Values places;
  for (int i = 0; i < 12; ++i) places.insert(places.end(), {std::floor(i / 2.0) / 4 - 1, 0});
  const auto sample = [&](const Tensor& x) {
    return grid_sample(x, make(places, {1, 1, 12, 2}), {.align_corners = true}).flatten() *
           make(upstream);
  };
  const Tensor gradient = gradient_of(sample, make(Values(9, 1), {1, 1, 9, 1})).flatten();
  CHECK(values_of(gradient.slice(0, 0, 4)) == Values{0x1.8p-120, 0x1p119, inf, -inf});
  CHECK(close(gradient.slice(0, 4), {not_a_number, not_a_number, 0, 0, 0}));
  CHECK(
      close(grid_sample(make({1, 2}, {1, 1, 2, 1}), make({not_a_number, 0, inf, 0}, {1, 1, 2, 2})),
            {not_a_number, 0}));
}

TEST_CASE("an affine grid that is the identity resizes, and one that swaps its axes transposes") {
  const Tensor x = make(random_values(24, 1), {1, 3, 4, 2}),
               swap = make({0, 1, 0, 1, 0, 0}, {1, 2, 3});
  CHECK(close(grid_sample(x, affine_grid(swap, {4, 3})), values_of(x.transpose(1, 2)), 1e-5));
  const GridOptions cubic{Interpolation::cubic, GridOptions::Outside::border, true};
  CHECK(close(grid_sample(x, affine_grid(swap.flip(1), {5, 9}, true), cubic),
              values_of(interpolate(x, {5, 9}, {Interpolation::cubic, true})), 1e-5));
  CHECK(gradcheck([](const Tensor& theta) { return affine_grid(theta, {2, 1, 2}); },
                  {ones({2, 3, 4}, {DType::float64, device()})}));
}

TEST_CASE("interpolate by a factor, and with antialiasing") {
  const Reference smoothed = [](const Hosts& x) {
    return Host::generate({1, 3, 2}, [&](Index i) {
      double total = 0, weights = 0;
      for (int t = 0; t < 9; ++t) {
        const double weight =
            std::max(1 - std::abs(t + 0.5 - (static_cast<double>(i[1]) + 0.5) * 2.5) / 2.5, 0.0);
        total += weight * x[0]({0, t, i[2]});
        weights += weight;
      }
      return total / weights;
    });
  };
  check_row(
      [](const Tensor& x) {
        return interpolate_by(x, {0.4}, {.mode = Interpolation::linear, .antialias = true});
      },
      smoothed, {{1, 9, 2}});
  const Tensor ramp = arange(3, device()).reshape({1, 3, 1}).to(DType::float32);
  CHECK(close(interpolate_by(ramp, {1.9}), {0, 0, 1, 1, 2}));
  CHECK(close(interpolate_by(ramp, {1.6}, {Interpolation::linear}), {0, 0.4375, 1.0625, 1.6875},
              1e-6));
  const Tensor image = make(random_values(3150, 1), {1, 70, 15, 3});
  const auto small = [](const Tensor& x) {
    return square(interpolate(x, {4, 21}, {.mode = Interpolation::cubic, .antialias = true}));
  };
  CHECK(close(gradient_of(small, image), values_of(gradient_of(small, image.to(DType::float64))),
              1e-5));
}

TEST_CASE("max_pool's indices") {
  const Tensor x = make({1, 9, 2, 7, 3, 8, 4, 6, 5, 0, 9, 2}, {1, 3, 4, 1});
  for (const bool removed : {false, true}) {
    const Without<call::MaxPool> without(removed);
    const auto [values, indices] = max_pool_with_indices(x, 2, {.stride = 2, .padding = {1, 0}});
    CHECK(close(values, {9, 7, 8, 9}));
    CHECK(close(indices, {1, 3, 5, 10}));
  }
}

TEST_CASE("grid_sample gives 0 outside, whatever is at the edge") {
  for (const DType type : {DType::float32, DType::float64}) {
    const Tensor x = make({not_a_number, 1, inf, 2}, {1, 2, 2, 1}, type);
    const Tensor grid = make({-5, -5, -5, 0.2}, {1, 1, 2, 2}, type);
    for (const auto mode : {Interpolation::nearest, Interpolation::linear, Interpolation::cubic}) {
      const auto sample = [&](const Tensor& at) { return grid_sample(x, at, {.mode = mode}); };
      CHECK(close(sample(grid), {0, 0}));
      CHECK(close(gradient_of(sample, grid), {0, 0, 0, 0}));
    }
  }
}

TEST_CASE("a convolution with the padding `same`") {
  const Tensor x = make({1, 2, 3, 4}, {1, 4, 1}), weight = make({1, 10}, {1, 1, 2});
  CHECK(close(conv1d(x, weight, {}, {.padding = same}), {21, 32, 43, 4}));
  CHECK(close(conv1d(x, weight, {}, {.padding = same, .dilation = 2}), {20, 31, 42, 3}));
  CHECK(nn::Conv2d(1, 2, {4, 3}, {.padding = same})(zeros({1, 5, 6, 1})).shape() ==
        Shape{1, 5, 6, 2});
  CHECK(throws([&] { conv1d(x, weight, {}, {.stride = 2, .padding = same}); },
               "needs a stride of 1"));
  CHECK(throws([&] { max_pool(x, 2, {.padding = same}); }, "only for a plain convolution"));
}
