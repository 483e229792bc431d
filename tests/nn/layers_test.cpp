#include "support/check_op.hpp"
#include "support/golden.hpp"

using namespace test;

namespace {

template <class Layer>
void check_layer(const std::string& name, Layer layer) {
  const Forward forward = [&](const Tensors& x) { return layer(x[0]); };
  if constexpr (nn::Module<Layer>) {
    check_golden("modules", name, layer, forward);
  } else {
    check_golden("modules", name, forward);
  }
}

template <class Layer>
void check_with_lengths(const std::string& name, Layer layer) {
  check_golden("modules", name, layer,
               [&](const Tensors& x) { return without_padding(layer(x[0], x[1]), x[1]); });
}

auto resize(const PerAxis& sizes, const InterpolateOptions& options) {
  return [=](const Tensor& x) { return interpolate(x, sizes, options); };
}

}  // namespace

TEST_CASE("Linear, Embedding and PReLU agree with PyTorch") {
  check_layer("Linear", nn::Linear(3, 2));
  check_layer("Embedding", nn::Embedding(4, 3, {.padding_idx = 1}));
  check_layer("PReLU", nn::PReLU(3));
  nn::Embedding table(4, 3);
  nn::move_to(table, device());
  nn::cast_to(table, DType::float64);
  CHECK(gradcheck_parameters([&] { return table(integers({3, 0, 3})); }, nn::parameters(table)));
  CHECK(throws([&] { table(integers({4})); }, "Embedding: index 4 is out of range"));
}

TEST_CASE("convolutions agree with PyTorch") {
  check_layer("Conv1d", nn::Conv1d(4, 2, 3, {2, 2, 2, 2}));
  check_layer("Conv2d", nn::Conv2d(2, 4, {3, 2}, {{2, 1}, {1, 0}, {1, 2}, 2}));
  check_layer("Conv3d", nn::Conv3d(2, 2, 2, {.stride = {1, 2, 1}, .padding = 1, .bias = false}));
  check_layer("ConvTranspose1d", nn::ConvTranspose1d(4, 2, 3, {2, 1, 1, 2, 2}));
  check_layer("ConvTranspose1d wide",
              nn::ConvTranspose1d(2, 3, 2, {.output_padding = 2, .dilation = 3}));
  check_layer("ConvTranspose1d depthwise",
              nn::ConvTranspose1d(3, 3, 3, {.padding = 1, .groups = 3}));
  check_layer("ConvTranspose2d", nn::ConvTranspose2d(2, 3, {2, 3}, {{3, 2}, {0, 1}, {2, 0}}));
  check_layer("ConvTranspose3d",
              nn::ConvTranspose3d(2, 1, 2, {.stride = {1, 2, 1}, .bias = false}));
  CHECK(throws([] { nn::ConvTranspose1d(1, 1, 2, {.output_padding = 1})(zeros({1, 3, 1})); },
               "must be below the stride"));
}

TEST_CASE("pooling and interpolation agree with PyTorch") {
  check_layer("MaxPool 1", nn::MaxPool{2, {1, 1, 2}});
  check_layer("MaxPool 2", nn::MaxPool{3, {.stride = 2, .padding = 1, .ceil_mode = true}});
  check_layer("MaxPool 3", nn::MaxPool{{1, 2, 2}});
  check_layer("AvgPool 1", nn::AvgPool{3, {2, 1, true}});
  check_layer("AvgPool 2", nn::AvgPool{{2, 3}, {2, 1, true, false}});
  check_layer("AvgPool 3", nn::AvgPool{2});
  check_layer("AdaptiveMaxPool", nn::AdaptiveMaxPool{{3, 2}});
  check_layer("AdaptiveAvgPool", nn::AdaptiveAvgPool{{3, 2, 3}});
  check_layer("AdaptiveAvgPool global", nn::AdaptiveAvgPool{1});
  check_layer("Upsample", nn::Upsample{{2, 3}});
  check_layer("nearest", resize({3, 7}, {}));
  check_layer("linear", resize({3, 5, 1}, {Interpolation::linear}));
  check_layer("linear corners", resize(6, {Interpolation::linear, true}));
  check_layer("cubic", resize({5, 2}, {Interpolation::cubic}));
  CHECK(throws([] { max_pool(zeros({1, 2, 1}), 3); }, "does not fit"));
  CHECK(throws([] { avg_pool(zeros({1, 4, 1}), 2, {.padding = 2}); }, "over half of the kernel"));
  CHECK(throws([] { interpolate(zeros({4, 1}), 2); }, "not floating [batch, sizes..., channels]"));
}

TEST_CASE("max_pool's kernels take every type and layout, with ties and NaN") {
  const auto reference = [](const Hosts& x) {
    const Shape& in = x[0].shape;
    return Host::generate({in[0], (in[1] + 1) / 2, (in[2] + 1) / 2, in[3]}, [&](Index i) {
      double best = -inf;
      for (int64_t h = std::max<int64_t>(2 * i[1] - 1, 0); h <= std::min(2 * i[1] + 1, in[1] - 1);
           ++h) {
        for (int64_t w = std::max<int64_t>(2 * i[2] - 1, 0); w <= std::min(2 * i[2] + 1, in[2] - 1);
             ++w)
          best = std::max(best, x[0]({i[0], h, w, i[3]}));
      }
      return best;
    });
  };
  check_op({nn::MaxPool{3, {.stride = 2, .padding = 1}},
            reference,
            {{{1, 3, 4, 2}}, {{3, 9, 12, 40}}, {{2, 5, 5, 19}}},
            -2,
            2,
            Takes::floats});
  CHECK(close(max_pool(make({1, not_a_number, -inf, -inf}, {1, 4, 1}), 2), {not_a_number, -inf}));
}

TEST_CASE("normalisations agree with PyTorch") {
  check_layer("LayerNorm", nn::LayerNorm(4, {.eps = 1e-3}));
  check_layer("LayerNorm no bias", nn::LayerNorm(4, {.bias = false}));
  check_layer("RMSNorm", nn::RMSNorm(4));
  check_layer("GroupNorm", nn::GroupNorm(2, 4));
  check_layer("InstanceNorm", nn::InstanceNorm(2, {.affine = true}));
  check_layer("BatchNorm", nn::BatchNorm(3, {.momentum = 0.2}));
  check_with_lengths("GroupNorm lengths", nn::GroupNorm(2, 4));
  check_with_lengths("BatchNorm lengths", nn::BatchNorm(3));
}

TEST_CASE("running statistics move once for a checkpoint, and not for a bad batch") {
  nn::BatchNorm norm(1, {.momentum = 0.5});
  nn::move_to(norm, device());
  gradient_of([&](const Tensor& x) { return checkpoint(std::cref(norm), x); },
              make({1, 3}, {2, 1}));
  norm(make({1, inf}, {2, 1}));
  norm(make({7, 9}, {1, 2, 1}), integers({0}));
  CHECK(throws([&] { norm(gather(make({5, 9}, {2, 1}), 0, integers({0, 2}).unsqueeze(1))); },
               "out of range"));
  CHECK(close(joined({norm.running_mean, norm.running_var}), {1, 1.5}));
  CHECK(throws([&] { norm(make({1}, {1, 1})); }, "more than one value"));
}

TEST_CASE("a Sequential nests, and names its layers by position") {
  nn::Sequential net(nn::Conv2d(1, 2, 2), reel::tanh,
                     nn::Sequential(nn::Flatten{.channels_first = true}, nn::Linear(8, 2)));
  CHECK(net.at<nn::Sequential>(2).at<nn::Linear>(1).weight.shape() == Shape{2, 8});
  CHECK(throws([&] { net.at<nn::Linear>(0); }, "layer 0 is of another type"));
  CHECK(throws([&] { net.at<nn::Linear>(3); }, "no layer 3"));
  nn::Linear shared(2, 2);
  nn::Sequential twice(std::ref(shared), nn::LeakyReLU{}, std::ref(shared), nn::LogSoftmax{});
  CHECK(nn::parameter_count(twice) == 6);
  CHECK(close(sum(exp(twice(ones({2})))), {1}, 1e-6));
  check_layer("Sequential", std::move(net));
}

TEST_CASE("initialisers have their distributions") {
  manual_seed(1);
  Parameter w(zeros({200, 100, 3}, {.device = device()}));
  const auto has = [&](double mean_value, double variance, double bound) {
    CHECK(close(joined({mean(w) - mean_value, var(w) / variance - 1}), {0, 0}, 0.02));
    if (bound > 0) CHECK(close(amax(abs(w - mean_value)) / bound, {0.9995}, 0.0006));
  };
  nn::init::uniform(w, 1, 3);
  has(2, 1.0 / 3, 1);
  nn::init::normal(w, 1, 0.5);
  has(1, 0.25, 0);
  nn::init::trunc_normal(w, 0, 1, -1, 1);
  has(0, 0.2911, 1);
  nn::init::xavier_uniform(w, 2);
  has(0, 8.0 / 900, std::sqrt(24.0 / 900));
  nn::init::xavier_normal(w);
  has(0, 2.0 / 900, 0);
  nn::init::kaiming_uniform(w, {.negative_slope = 1});
  has(0, 1.0 / 300, 0.1);
  nn::init::kaiming_normal(w, {.fan_out = true});
  has(0, 2.0 / 600, 0);
  for (const Shape& shape : {Shape{3, 2, 4}, Shape{8, 3}}) {
    Parameter q(zeros(shape, {.device = device()}));
    nn::init::orthogonal(q, 2);
    const Tensor rows = shape[0] == 3 ? q.value().flatten(1) : q.value().transpose(0, 1);
    CHECK(close(matmul(rows, rows.transpose(0, 1)), values_of(4 * eye(3)), 1e-5));
  }
  CHECK(throws([&] { nn::init::trunc_normal(w, 0, 1, 5, 6); }, "holds too little"));
}
