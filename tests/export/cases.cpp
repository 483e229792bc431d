// For check_onnx.py: saves functions as ONNX into a folder, each with Reel's results at sizes other
// than those of its examples.
#include <cmath>
#include <iostream>
#include <map>
#include <reel/onnx/onnx.hpp>
#include <reel/reel.hpp>

#include "../../bench/models.hpp"
#include "../../bench/models/llama.hpp"

using namespace reel;

namespace {

using Tensors = std::vector<Tensor>;
using Inputs = std::function<Tensors(int64_t batch, int64_t time)>;

std::string folder;

// The first input is [batch, time, ...], and any other has a value for each sample.
void write(const std::string& name, const onnx::Function& function, const Inputs& inputs,
           onnx::Options options = {}) {
  const Tensors examples = inputs(2, 40);
  if (options.inputs.empty()) options.inputs = {{"input0", {"batch", "time"}}};
  while (options.inputs.size() < examples.size())
    options.inputs.push_back({message("input", options.inputs.size()), {"batch"}});
  onnx::save(message(folder, "/", name, ".onnx"), function, examples, options);
  for (const auto& [batch, time] : {std::pair{1, 19}, {7, 64}, {3, 333}}) {
    std::vector<nn::NamedTensor> all;
    const Tensors x = inputs(batch, time);
    const Tensors y = function(x);
    all.reserve(x.size() + y.size());
    for (size_t i = 0; i < x.size(); ++i) all.push_back({message("input", i), x[i]});
    for (size_t i = 0; i < y.size(); ++i) all.push_back({message("output", i), y[i]});
    nn::save_safetensors(all, message(folder, "/", name, ".", time, ".safetensors"));
  }
}

template <class Module>
void write_module(const std::string& name, Module module, const Inputs& inputs,
                  const onnx::Options& options = {}) {
  nn::set_training(module, false);
  write(name, [&](const Tensors& x) { return Tensors{module(x[0])}; }, inputs, options);
}

Tensors frames(int64_t batch, int64_t time) {
  return {randn({batch, time, 16}), randint(0, time + 1, {batch})};
}
Tensors only_frames(int64_t batch, int64_t time) { return {randn({batch, time, 16})}; }
Tensors tokens(int64_t batch, int64_t time) { return {randint(0, 50, {batch, time})}; }
Tensors images(int64_t batch, int64_t time) {
  return {randn({batch, 100 + time, 70 + time / 2, 3})};
}

void write_models() {
  const onnx::Options any_image{{{"input0", {"batch", "height", "width"}}}};
  write_module("mlp", nn::Sequential(nn::Linear(16, 64), relu, nn::Linear(64, 10)), only_frames,
               {.most_inline_bytes = 0});
  write_module("resnet18", bench::resnet18(), images, any_image);
  const nn::Embedding words(50, 128);
  const nn::Embedding places(333, 128);
  nn::TransformerEncoder body(128, 2, 2, {.activation = gelu_tanh, .norm_first = true});
  nn::set_training(body, false);
  write(
      "gpt",
      [&](const Tensors& x) {
        const Tensor y = body(words(x[0]) + places(arange(x[0].size(1))), {.causal = true});
        return Tensors{linear(y, words.weight)};
      },
      tokens);
  const bench::Llama llama(64, 2, 4, 50);
  write(
      "llama",
      [&](const Tensors& x) { return Tensors{llama.norm(llama.layers(llama.tokens(x[0])))}; },
      tokens);
  nn::Conformer conformer(16, 2, 2, {.kernel = 5, .rotary = RotaryOptions()});
  nn::set_training(conformer, false);
  write("conformer", [&](const Tensors& x) { return Tensors{conformer(x[0], x[1])}; }, frames);

  const nn::LSTM lstm(16, 8, {.layers = 2, .bidirectional = true});
  const nn::GRU gru(16, 8);
  const nn::RNN rnn(16, 8);
  write(
      "recurrent",
      [&](const Tensors& x) {
        const RecurrentResult first = lstm(x[0], x[1]);
        const RecurrentResult second = gru(first.output, x[1], {first.state.c.slice(0, 1, 2)});
        return Tensors{first.output,  first.state.h,  first.state.c,
                       second.output, second.state.h, rnn(x[0]).output};
      },
      frames);
}

void write_operations() {
  write(
      "elementwise",
      [](const Tensors& in) {
        const Tensor& x = in[0];
        const Tensor n = (x * 9).to(DType::int64);
        return Tensors{gelu(x),
                       gelu_tanh(x),
                       silu(x),
                       mish(x),
                       softplus(x),
                       elu(x),
                       hardswish(x),
                       expm1(x),
                       log1p(abs(x)),
                       log2(abs(x) + 1),
                       exp2(x),
                       erfc(x),
                       trunc(x * 3),
                       round(x * 3),
                       x % 0.7,
                       floor_divide(n, -4),
                       n % 3,
                       pow(abs(x), x),
                       clamp(x, -0.5, 0.25),
                       where((x > 0) ^ (n != 2), x < 1, isnan(x)),
                       n & 5,
                       x.to(DType::float16).to(DType::float32)};
      },
      only_frames);
  write(
      "views",
      [](const Tensors& in) {
        const Tensor& x = in[0];
        return Tensors{x.flip(1),
                       x.slice(1, 1, {}, 3),
                       x.select(1, -1),
                       x.permute({2, 0, 1}).flatten(1),
                       x.unfold(1, 5, 2),
                       cat({x, x.slice(1, 2)}, 1),
                       stack({x, -x}, -1),
                       pad(x, 1, 3, 2, PadMode::reflect),
                       pad(x, 1, 0, (7 - x.size(1) % 7) % 7),
                       roll(x, 3, 1),
                       repeat_interleave(x, 3, 1),
                       x.repeat({2, 1, 1}),
                       slice_scatter(x, 1.5, {{}, {2, 9}, {1, 4}}),
                       tril(matmul(x, x.transpose(1, 2))).diagonal(-1, 1, 2),
                       x.slice(1, x.size(1) / 2),
                       x.unsqueeze(0).expand({3, x.size(0), x.size(1), 16})};
      },
      only_frames);
  write(
      "reductions",
      [](const Tensors& in) {
        const Tensor& x = in[0];
        const auto [best, places] = topk(x, 3, 1);
        return Tensors{mean(x, {0, 1}),
                       var(x, 1),
                       amax(x),
                       argmax(x, 1),
                       logsumexp(x, 1),
                       cumsum(x, 1),
                       any(x > 2, 2),
                       best,
                       places,
                       sort(x, 1).values,
                       softmax(x, 1),
                       log_softmax(x),
                       x / std::sqrt(x.size(1)),
                       normalize(x),
                       scatter_add(x, 1, places, best),
                       group_norm(x, 4, {}, {}, {.lengths = in[1]}),
                       rms_norm(x, {}),
                       cdist(x, x + 1),
                       einsum("btc,bsc->bts", {x, x})};
      },
      frames);
  write(
      "attention",
      [](const Tensors& in) {
        const Tensor q = in[0].unflatten(2, {2, 8}).transpose(1, 2);
        const Tensor k = q.slice(1, 0, 1);
        return Tensors{scaled_dot_product_attention(q, k, k, {.lengths = in[1], .causal = true}),
                       scaled_dot_product_attention(q, q, q, {.window = {3, 1}})};
      },
      frames);
  write(
      "tails",
      [](const Tensors& x) {
        return Tensors{log(softplus(x[0] - 20)), log(erfc(abs(x[0]) + 1)), log1p(x[0] * 1e-8)};
      },
      only_frames);
  write(
      "edges",
      [](const Tensors& in) {
        const Tensor x = masked_fill(in[0], in[0] > 2, NAN);
        const Tensor large = (in[0] * 1000).to(DType::int64) + (int64_t{1} << 50);
        const Tensor ramp = linspace(-1, 2, x.size(0));
        return Tensors{isnan(amax(x, 2)), isnan(amin(x, {0, 2})),    argmax(x, 2),
                       argmin(x, 1),      sum(large, {0, 1}) % 1000, ramp};
      },
      only_frames);
  const std::map<std::string, Tensor (*)(const Tensor&)> limited{
      {"10 to 900",
       [](const Tensor& x) { return mean(x.slice(1, -10), 1) + sum(x.slice(1, 0, 900), 1); }},
      {"2", [](const Tensor& x) { return x / std::max<int64_t>(x.size(1) - 1, 1); }},
      {"10", [](const Tensor& x) { return pad(x, 1, 0, std::max<int64_t>(0, 10 - x.size(1))); }},
      {"4", [](const Tensor& x) { return avg_pool(x, std::min<int64_t>(4, x.size(1))); }},
      {"1 to 700", [](const Tensor& x) { return x + (x.size(1) > 700 ? x[0] : x); }}};
  for (const auto& [range, function] : limited)
    onnx::save(message(folder, "/", range, ".limited"), function, {zeros({4, 100, 8})},
               {{{"x", {"batch", "time"}}}});
  onnx::save(folder + "/cache.model",
             [](const Tensor& past, const Tensor& x) { return cat({past, x}, 1); },
             {zeros({2, 5, 8}), zeros({2, 1, 8})},
             {{{"past", {"batch", "time"}}, {"x", {"batch"}}}});
  const Tensor kernel = randn({3, 2, 3, 4});
  write("images",
        [&](const Tensors& in) {
          const Tensor& x = in[0];
          const Tensor small = avg_pool(x, 8);
          const Tensor warp = tanh(small.select(1, 0).slice(1, 0, 2));
          const Dims twice{2 * x.size(1), 2 * x.size(2)};
          return Tensors{
              conv_transpose2d(x, kernel, {}, {.stride = 2, .padding = 1, .output_padding = 1}),
              max_pool(x, 3, {.stride = 2, .padding = 1}),
              max_pool(x, 2, {.ceil_mode = true}),
              avg_pool(x, 3, {.stride = 2, .padding = 1}),
              avg_pool(x.select(2, 0), 2, {.ceil_mode = true}),
              adaptive_avg_pool(x, 1),
              interpolate(x, twice),
              interpolate(x, {224, 140}),
              interpolate_by(x, {0.5}, {.mode = Interpolation::linear}),
              grid_sample(small, affine_grid(warp, {small.size(1), small.size(2)})),
              interpolate(x, {7, 9}, {.mode = Interpolation::cubic}),
              interpolate(x, twice, {.mode = Interpolation::linear}),
              interpolate(x, {31, 200}, {.mode = Interpolation::cubic, .align_corners = true})};
        },
        images, {{{"input0", {"batch", "height", "width"}}}});
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) fail("usage: reel-export-cases FOLDER");
  folder = argv[1];
  write_operations();
  write_models();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
