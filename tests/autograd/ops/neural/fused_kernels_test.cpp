// The coarse kernels at sizes that fill their tiles and leave remainders, against the composed
// forms in float64, which the golden tests compare with PyTorch.
#include "support/golden.hpp"

using namespace test;

namespace {

// Bounds on the norm of the error over that of the result: a few roundings to the type.
const std::vector<std::pair<DType, double>> precisions{
    {DType::float32, 1e-5}, {DType::bfloat16, 2e-2}, {DType::float16, 3e-3}};

Tensor sample(const Shape& shape, uint64_t seed, double scale = 1) {
  return tensor(random_values(shape.product(), seed), shape, device()).to(DType::float32) * scale;
}

// The output, and the gradient of each input.
Tensors results_of(const Forward& f, Tensors inputs, DType type) {
  Tape tape;
  for (Tensor& x : inputs) x = tape.watch(x.to(type));
  Tensors results{f(inputs)};
  const Gradients gradients =
      tape.backward(results[0], {.upstream = sample(results[0].shape(), 99)});
  for (const Tensor& x : inputs) results.push_back(gradients[x]);
  return results;
}

// The inputs are exact in every type.
void check_kernel(const Forward& f, const Tensors& inputs) {
  const Tensors expected = results_of(f, inputs, DType::float64);
  for (const auto& [type, most] : precisions) {
    const Tensors got = results_of(f, inputs, type);
    const Tensors again = compile([&](const Tensors& x) { return results_of(f, x, type); })(inputs);
    for (size_t i = 0; i < got.size(); ++i) {
      INFO(to_string(type), ", ", to_string(inputs[0].shape()), ", result ", i);
      const auto size = std::max(norm(expected[i]).item<double>(), 1.0);
      CHECK(norm(got[i] - expected[i]).item<double>() / size < most);
      CHECK(norm(again[i] - expected[i]).item<double>() / size < most);
    }
  }
}

Tensor spread_lengths(int64_t batch, int64_t time) {
  return time - arange(batch, device()) * 7 % (time + 1);
}

}  // namespace

TEST_CASE("fused attention") {
  const auto check = [](const Shape& queries, const Shape& keys, const AttentionOptions& options) {
    check_kernel(
        [&](const Tensors& x) { return scaled_dot_product_attention(x[0], x[1], x[2], options); },
        {sample(queries, 1), sample(keys, 2), sample(keys, 3)});
  };
  check({3, 4, 70, 24}, {3, 2, 45, 24}, {.lengths = integers({45, 0, 17})});
  check({1, 2, 33, 64}, {1, 2, 150, 64}, {.causal = true, .scale = 0.3});
  check({2, 1, 1, 36}, {2, 1, 5, 36}, {});
  check_kernel(
      [lengths = integers({131, 77})](const Tensors& x) {
        const Tensors p = unbind(x[0].permute({2, 0, 3, 1, 4}));
        return scaled_dot_product_attention(p[0], p[1], p[2], {.lengths = lengths, .causal = true});
      },
      {sample({2, 131, 3, 2, 16}, 4)});
}

TEST_CASE("attention's dropout keeps the mean, and its gradient has the same mask") {
  const Tensor q = zeros({1, 1, 512, 32}, {DType::bfloat16, device()});
  Tape tape;
  const Tensor v = tape.watch(eye(32, options_of(q)).reshape({1, 1, 32, 32}));
  const auto weights_of = [&] {
    return scaled_dot_product_attention(q, zeros_like(v), v, {.dropout = 0.5});
  };
  const Tensor weights = weights_of();
  CHECK(close(mean((weights == 0).to(DType::float32)), {0.5}, 0.02));  // 5 deviations
  CHECK(close(all((weights == 0) | (weights == 1.0 / 16)), {1}));
  CHECK(close(all(weights == weights_of()), {0}));
  CHECK(close(tape.backward(sum(weights))[v].select(3, 0), values_of(sum(weights, 2)), 1e-2));
}

TEST_CASE("fused LSTM and GRU") {
  const auto check = [](Cell cell, int64_t batch, int64_t time, int64_t hidden,
                        int64_t directions) {
    const int64_t rows = gates_of(cell) * hidden;
    Tensors inputs{sample({batch, time, 6}, 1), sample({directions, batch, hidden}, 2, 0.5),
                   sample({directions, batch, hidden}, 3)};
    for (int64_t d = 0; d < directions; ++d) {
      inputs.insert(inputs.end(),
                    {sample({rows, 6}, 4 + d, 0.25), sample({rows, hidden}, 6 + d, 1.0 / 16),
                     sample({rows}, 8 + d, 0.25), sample({rows}, 10 + d, 0.25)});
    }
    check_kernel(
        [cell, lengths = spread_lengths(batch, time)](const Tensors& x) {
          std::vector<RecurrentWeights> weights;
          for (size_t i = 3; i < x.size(); i += 4)
            weights.push_back({x[i], x[i + 1], x[i + 2], x[i + 3]});
          const bool has_c = cell == Cell::lstm;
          const auto [y, state] =
              recurrent(cell, x[0], weights, lengths, {x[1], has_c ? x[2] : Tensor()});
          return has_c ? joined({y, state.h, state.c}) : joined({y, state.h});
        },
        inputs);
  };
  for (const Cell cell : {Cell::lstm, Cell::gru}) {
    check(cell, 3, 9, 8, 2);
    check(cell, 11, 6, 72, 1);
    check(cell, 1, 1, 5, 2);
    check(cell, 37, 4, 512, 2);
    check(cell, 9, 3, 520, 2);
  }
}

TEST_CASE("a GRU's frames are one kernel each way, which gives the same bits every time") {
  const DType type = on_cpu() ? DType::float32 : DType::bfloat16;
  const Forward f = [](const Tensors& x) {
    return recurrent(Cell::gru, x[0], {{x[1], x[2]}}).output;
  };
  const Tensors inputs{sample({9, 40, 6}, 1), sample({120, 6}, 2, 0.25),
                       sample({120, 40}, 3, 0.125)};
  const Values first = values_of(joined(results_of(f, inputs, type)));
  const Profile profile;
  CHECK(close(joined(results_of(f, inputs, type)), first));
  for (const Profile::Row& row : profile.rows()) CHECK(row.calls < 40);
}

TEST_CASE("fused normalisation") {
  for (const Shape& shape : {Shape{2, 3, 6}, Shape{5, 61, 100}, Shape{2, 700, 768},
                             Shape{2, 2, 4104}, Shape{2, 2, 1031}}) {
    const Tensors inputs{sample(shape, 1), sample({shape[2]}, 2), sample({shape[2]}, 3)};
    check_kernel([](const Tensors& x) { return x[0] + layer_norm(x[0], x[1], x[2]); }, inputs);
    check_kernel([](const Tensors& x) { return batch_norm(x[0], x[1], x[2], {.eps = 0.1}).output; },
                 inputs);
    const Tensor lengths = spread_lengths(shape[0], shape[1]);
    check_kernel(
        [&](const Tensors& x) { return batch_norm(x[0], x[1], x[2], {0.1, lengths}).output; },
        inputs);
  }
}

TEST_CASE("an outlier costs batch normalisation no accuracy") {
  const Tensor x = select_scatter(100 + sample({200'000, 2}, 1, 1.0 / 128), 0, 0, 0);
  const Tensor variance = batch_norm(x, make({1, 1}), make({0, 0})).variance;
  CHECK(close(variance / var(x.to(DType::float64), 0), {1, 1}, 1e-5));
}

TEST_CASE("depthwise convolution") {
  for (const auto& [time, channels, kernel, padding] :
       std::vector<std::array<int64_t, 4>>{{150, 40, 31, 15}, {50, 3, 41, 0}, {2, 33, 3, 4}}) {
    const ConvOptions options{.padding = padding, .groups = channels};
    check_kernel(
        [&](const Tensors& x) { return conv1d(x[0], x[1], x[2], options); },
        {sample({3, time, channels}, 1), sample({channels, 1, kernel}, 2), sample({channels}, 3)});
  }
}

TEST_CASE("depthwise convolution with strides, and in two dimensions") {
  const auto check = [](const Shape& input, Shape weight, ConvOptions options) {
    options.groups = input.back();
    weight.insert(0, 1);
    weight.insert(0, input.back());
    check_kernel(
        [&](const Tensors& x) {
          return (input.size() == 3 ? conv1d : conv2d)(x[0], x[1], x[2], options);
        },
        {sample(input, 1), sample(weight, 2), sample({input.back()}, 3)});
  };
  check({2, 67, 113}, {5}, {.stride = 2, .padding = 2});
  check({2, 66, 17}, {9}, {.stride = 2, .padding = 3});
  check({2, 20, 3}, {2}, {.stride = 3, .padding = 4});
  check({2, 9, 17, 33}, {7, 7}, {.padding = 3});
  check({3, 12, 32, 24}, {3, 3}, {.stride = 2, .padding = 1});
  check({2, 9, 14, 132}, {7, 7}, {.padding = 3});
  check({3, 41, 260}, {17}, {.stride = 2, .padding = 7});
  check({2, 7, 67, 3}, {2, 9}, {.stride = {1, 2}, .padding = {2, 0}});
  check({40, 30, 3, 5}, {5, 1}, {.stride = {2, 1}, .padding = {1, 2}});
}

TEST_CASE("convolutions that are rearranged for speed") {
  const auto check = [](const Shape& image, const Shape& weight, const ConvOptions& options) {
    check_kernel([&](const Tensors& x) { return conv2d(x[0], x[1], x[2], options); },
                 {sample(image, 1), sample(weight, 2, 1.0 / 16), sample({weight[0]}, 3)});
  };
  check({2, 32, 30, 3}, {16, 3, 7, 7}, {.stride = 2, .padding = 3});
  check({2, 9, 12, 1}, {8, 1, 3, 4}, {.stride = {3, 2}, .padding = {0, 5}});
  check({2, 8, 8, 2}, {8, 2, 3, 3}, {.stride = 2});
  check({2, 9, 8, 16}, {24, 16, 1, 1}, {.stride = 2});
  check({3, 3, 2, 128}, {256, 128, 3, 3}, {.padding = 1});
}

TEST_CASE("1-D convolutions of over 32 taps") {
  for (const auto& [time, channels, groups, taps, padding] : std::vector<std::array<int64_t, 5>>{
           {149, 48, 2, 128, 64}, {33, 8, 1, 33, 0}, {400, 1, 1, 251, 3}, {7, 6, 3, 63, 40}}) {
    const ConvOptions options{.padding = padding, .groups = groups};
    check_kernel([&](const Tensors& x) { return conv1d(x[0], x[1], x[2], options); },
                 {sample({2, time, channels}, 1),
                  sample({24, channels / groups, taps}, 2, 1.0 / 64), sample({24}, 3)});
  }
}

TEST_CASE("a weight's gradient whose rows lie 2 KiB apart") {
  check_kernel([](const Tensors& x) { return linear(x[0], x[1]); },
               {sample({300, 40}, 1), sample({1024, 40}, 2)});
}

TEST_CASE("max pooling in small square windows") {
  for (const auto& [kernel, padding] : {std::pair{3, 1}, {3, 0}, {2, 0}, {2, 1}}) {
    for (const Shape& shape : {Shape{2, 12, 9, 16}, Shape{1, 3, 4, 3}}) {
      const MaxPoolOptions options{.stride = 2, .padding = padding};
      check_kernel([&, size = kernel](const Tensors& x) { return max_pool(x[0], size, options); },
                   {sample(shape, 1)});
    }
  }
}

TEST_CASE("kernels that are chosen by timing, or that sum in any order, are as accurate") {
  set_tuning({.by_timing = true, .unordered_sums = true});
  check_kernel([](const Tensors& x) { return linear(x[0], x[1], x[2]); },
               {sample({300, 64}, 1), sample({96, 64}, 2), sample({96}, 3)});
  check_kernel([](const Tensors& x) { return conv2d(x[0], x[1]); },
               {sample({4, 12, 12, 16}, 1), sample({32, 16, 3, 3}, 2)});
  set_tuning({});
}
