#include "support/golden.hpp"

using namespace test;

namespace {

template <class Module, class Run>
void check_module(const std::string& name, Module module, Run run) {
  check_golden("sequences", name, module, [&](const Tensors& x) { return run(module, x); });
}

Tensor run_recurrent(const nn::Recurrent& rnn, Tensors x) {
  x.resize(4);
  const auto [y, state] = rnn(x[0], x[1], {x[2], x[3]});
  return joined({y, state.h, state.c});
}

// In evaluation, a sample's output is what it gives alone, whatever its padding holds.
template <class Module, class Run>
void check_padding(Module module, Run run) {
  nn::move_to(module, device());
  nn::set_training(module, false);
  const Tensor x = make(random_values(40, 1), {2, 5, 4});
  const Tensor lengths = integers({5, 2});
  const Tensor padded = run(module, slice_scatter(x, not_a_number, {{1}, {2}}), lengths);
  CHECK(close(padded.slice({{1}, {0, 2}}), values_of(run(module, x.slice({{1}, {0, 2}}), Tensor())),
              1e-5));
  CHECK(close(padded[0], values_of(run(module, x.slice(0, 0, 1), Tensor())), 1e-5));
  CHECK(throws([&] { run(module, x, integers({6, 2})); }, "longer than its padded sequence"));
  CHECK(throws([&] { run(module, x, integers({2})); }, "not integers [2]"));
}

}  // namespace

TEST_CASE("recurrent layers agree with PyTorch") {
  constexpr nn::RecurrentOptions both{.layers = 2, .bidirectional = true};
  check_module("RNN", nn::RNN(2, 3, both), run_recurrent);
  check_module("RNN relu", nn::Recurrent(Cell::relu, 2, 3, {.bias = false}), run_recurrent);
  check_module("LSTM", nn::LSTM(3, 2, both), run_recurrent);
  check_module("GRU", nn::GRU(3, 2, both), run_recurrent);
  CHECK(throws([] { nn::GRU(3, 2)(zeros({1, 2, 4})); }, "cannot apply weights"));
  CHECK(
      throws([] { nn::GRU(3, 2)(zeros({1, 2, 3}), {}, {zeros({1, 2, 2})}); }, "the initial state"));
}

TEST_CASE("attention agrees with PyTorch") {
  using Attention = nn::MultiheadAttention;
  check_module("self-attention", Attention(4, 2), [](const Attention& m, const Tensors& x) {
    return m(x[0], {.lengths = x[1], .causal = true});
  });
  check_module("cross-attention", Attention(4, 2),
               [](const Attention& m, const Tensors& x) { return m(x[0], x[1], {.mask = x[2]}); });
  check_module(
      "attention widths", Attention(4, 2, {.bias = false, .kdim = 2, .vdim = 3}),
      [](const Attention& m, const Tensors& x) { return m(x[0], x[1], x[2], {.mask = x[3]}); });
  check_module("rotary attention", Attention(4, 1, {.rotary = RotaryOptions()}),
               [](const Attention& m, const Tensors& x) { return m(x[0], {.causal = true}); });
  check_golden("sequences", "attention groups", [](const Tensors& x) {
    return scaled_dot_product_attention(x[0], x[1], x[2], {.causal = true, .scale = 0.3});
  });
  check_golden("sequences", "rotary interleaved",
               [](const Tensors& x) { return rotary(x[0], {.interleaved = true}); });
}

TEST_CASE("a query that may see nothing gives zeros, and no NaN gradient") {
  const auto f = [](const Tensor& x) {
    return scaled_dot_product_attention(x, x, x, {.lengths = integers({0})});
  };
  const Tensor x = make({1, 2, 3, 4}, {1, 1, 2, 2});
  CHECK(close(f(x), Values(4, 0)));
  CHECK(close(gradient_of(f, x), Values(4, 0)));
}

TEST_CASE("16-bit attention keeps its scores in float32") {
  const Autocast mixed(DType::float16);
  const Tensor x = full({1, 1, 2, 64}, 100, {.device = device()});
  CHECK(close(scaled_dot_product_attention(x, x, x), Values(128, 100)));
}

TEST_CASE("NaN in the padding reaches no gradient of a Transformer") {
  nn::TransformerDecoder model(4, 2, 1);
  nn::move_to(model, device());
  const Tensor x = pad(make(random_values(8, 0), {1, 2, 4}), 1, 0, 1, not_a_number);
  const nn::Masks masks{.lengths = integers({2})};
  Tape tape;
  const Gradients gradients = tape.backward(sum(model(x, x, masks, masks)));
  for (const Parameter& weight : nn::parameters(model))
    CHECK(all(isfinite(gradients[weight])).item<bool>());
}

TEST_CASE("positions follow their papers") {
  const double slow = 2 / std::pow(100, 2.0 / 3);
  CHECK(close(sinusoidal_positions(2, 3, {.offset = 1, .base = 100, .device = device()})[1],
              {std::sin(2), std::cos(2), std::sin(slow)}, 1e-6));
  const Tensor x = make(random_values(12, 0), {3, 4});
  CHECK(close(rotary(x.slice(0, 2), {.offset = 2}), values_of(rotary(x)[2]), 1e-6));
}

TEST_CASE("Transformers agree with PyTorch") {
  check_module("TransformerEncoder",
               nn::TransformerEncoder(4, 2, 2, {.feedforward = 5, .dropout = 0}),
               [](const auto& m, const Tensors& x) {
                 return without_padding(m(x[0], {.lengths = x[1]}), x[1]);
               });
  check_module("TransformerDecoder",
               nn::TransformerDecoder(4, 2, 1,
                                      {.feedforward = 3,
                                       .dropout = 0,
                                       .activation = gelu,
                                       .norm_first = true,
                                       .final_norm = true}),
               [](const auto& m, const Tensors& x) {
                 return m(x[0], x[1], {.causal = true}, {.lengths = x[2]});
               });
}

TEST_CASE("the Conformer agrees with torchaudio") {
  check_module("Conformer", nn::Conformer(4, 2, 2, {.feedforward = 3, .kernel = 3}),
               [](const auto& m, const Tensors& x) { return m(x[0]); });
  check_module(
      "Conformer lengths",
      nn::Conformer(
          4, 1, 1,
          {.feedforward = 2, .kernel = 3, .use_group_norm = true, .convolution_first = true}),
      [](const auto& m, const Tensors& x) { return without_padding(m(x[0], x[1]), x[1]); });
}

TEST_CASE("padding has no effect on a sample") {
  const auto recur = [](const auto& m, const Tensor& x, const Tensor& lengths) {
    return m(x, lengths).output;
  };
  check_padding(nn::LSTM(4, 3, {.layers = 2, .dropout = 0.5, .bidirectional = true}), recur);
  check_padding(nn::TransformerEncoder(4, 2, 2),
                [](const auto& m, const Tensor& x, const Tensor& lengths) {
                  return m(x, {.lengths = lengths});
                });
  check_padding(
      nn::Conformer(4, 2, 2, {.kernel = 3, .dropout = 0.5}),
      [](const auto& m, const Tensor& x, const Tensor& lengths) { return m(x, lengths); });
}

TEST_CASE("in training, padding enters no statistic and no gradient") {
  nn::Conformer model(4, 2, 1, {.kernel = 3});
  nn::move_to(model, device());
  const Tensor lengths = integers({3, 2});
  const auto outcome = [&](int64_t more, double filler) {
    const Tensor x = pad(slice_scatter(make(random_values(24, 1), {2, 3, 4}), filler, {{1}, {2}}),
                         1, 0, more, filler);
    Tape tape;
    Tensors parts{without_padding(model(x, lengths), lengths)};
    const Gradients gradients = tape.backward(sum(sin(parts[0] * 3)));
    for (const Parameter& weight : nn::parameters(model)) parts.push_back(gradients[weight]);
    return values_of(joined(parts));
  };
  CHECK(close(outcome(4, not_a_number), outcome(0, 0), 1e-3));
}

TEST_CASE("dropout reaches every sequence model, in training only") {
  const Tensor x = make(random_values(64, 1), {2, 4, 8});
  const auto check = [&](auto module, auto run) {
    nn::move_to(module, device());
    CHECK(!equal(run(module), run(module)));
    nn::set_training(module, false);
    CHECK(equal(run(module), run(module)));
  };
  check(nn::GRU(8, 4, {.layers = 2, .dropout = 0.5}), [&](const auto& m) { return m(x).output; });
  check(nn::MultiheadAttention(8, 2, {.dropout = 0.5}), [&](const auto& m) { return m(x); });
  check(nn::TransformerDecoder(8, 2, 1), [&](const auto& m) { return m(x, x); });
}
