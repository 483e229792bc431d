#include "support/golden.hpp"

using namespace test;

namespace {

struct Net {
  nn::Conv2d conv{3, 8, 3, {.padding = 1}};
  nn::BatchNorm norm{8};
  nn::Conformer conformer{8, 2, 1, {.kernel = 3}};
  nn::LSTM lstm{8, 8};
  nn::Linear head{8, 5};

  Tensor loss() const {
    const Tensor images = make(random_values(int64_t{4} * 48, 1), {4, 4, 4, 3});
    const Tensor frames = max_pool(gelu(norm(conv(images))), 2).flatten(1, 2);
    const Tensor logits =
        head(lstm(checkpoint(std::cref(conformer), frames, integers({4, 3, 4, 2}))).output);
    return losses::cross_entropy(logits, arange(16, device()).reshape({4, 4}) % 5);
  }
  void visit(nn::Visitor& v) {
    v("conv", conv);
    v("norm", norm);
    v("conformer", conformer);
    v("lstm", lstm);
    v("head", head);
  }
};

}  // namespace

TEST_CASE("Autocast lowers products, and raises sums") {
  const Tensor x = make({1, 2, 3, 4}, {2, 2});
  {
    const Autocast mixed(DType::float16);
    const Tensor y = matmul(x, x);
    CHECK(y.dtype() == DType::float16);
    CHECK(linear(y, x, x[0]).dtype() == DType::float16);
    CHECK(conv1d(x.unsqueeze(0), x.unsqueeze(2)).dtype() == DType::float16);
    CHECK(matmul(x.to(DType::float64), x.to(DType::float64)).dtype() == DType::float64);
    for (const Tensor& raised :
         {sum(y), mean(y), softmax(y), exp(y), pow(y, 3), cumsum(y, 0), losses::mse(y, y)})
      CHECK(raised.dtype() == DType::float32);
    CHECK(close(sum(y * 2000), {108'000}));
    const Autocast off(DType::float32);
    CHECK(matmul(x, x).dtype() == DType::float32);
  }
  CHECK(matmul(x, x).dtype() == DType::float32);
  CHECK(throws([] { const Autocast bad(DType::int8); }, "not bfloat16, float16 or float32"));
}

TEST_CASE("mixed precision gives float32 gradients that are close to the exact ones") {
  manual_seed(0);
  Net net;
  nn::move_to(net, device());
  const auto gradient = [&](DType type) {
    const Autocast mixed(type);
    Tape tape;
    const Gradients gradients = tape.backward(net.loss() * 256);
    Tensors parts;
    for (const Parameter& weight : nn::parameters(net)) parts.push_back(gradients[weight]);
    for (const Tensor& part : parts) CHECK(part.dtype() == DType::float32);
    return joined(parts);
  };
  const Tensor exact = gradient(DType::float32);
  for (const auto& [type, most] : {std::pair{DType::bfloat16, 0.1}, {DType::float16, 0.02}}) {
    const auto error = (norm(gradient(type) - exact) / norm(exact)).item<double>();
    CHECK(error > 0);
    CHECK(error < most);
  }
}

TEST_CASE("loss scaling saves small gradients, and backs off from an overflow") {
  const Parameter w(make({1}, {1, 1}));
  optim::SGD sgd({{.parameters = {w}}}, {.lr = 0x1p26, .max_grad_norm = 1});
  optim::GradScaler scaler({.growth_interval = 2});
  const auto step = [&](double size) {
    const Autocast mixed(DType::float16);
    Tape tape;
    scaler.step(sgd, tape.backward(scaler.scale(sum(matmul(make({1}, {1, 1}), w)) * size)));
    return values_of(joined({w, scaler.factor(), sgd.steps()}));
  };
  CHECK(close(step(0x1p-28), {0.75, 65536, 1}));  // float16's least is 2^-24
  CHECK(close(step(1), {0.75, 32768, 1}));
  CHECK(close(step(0x1p-28), {0.5, 32768, 2}));
  CHECK(close(step(0x1p-28), {0.25, 65536, 3}));
  CHECK(close(sgd.gradient_norm(), {0x1p-28}));
}
