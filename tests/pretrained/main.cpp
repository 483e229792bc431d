// GPT-2 and ResNet-18 built from `nn`, for check.py.
//
//     reel-pretrained gpt2|resnet18 DEVICE WEIGHTS INPUTS RESULTS
//
// It loads the published weights, and saves the logits of the inputs, the loss's gradients, and the
// model as ONNX.
#include <iostream>
#include <reel/onnx/onnx.hpp>
#include <reel/reel.hpp>

using namespace reel;

namespace {

struct Gpt2 {
  nn::Embedding wte{50257, 768}, wpe{1024, 768};
  nn::TransformerEncoder body{
      768, 12, 12, {.activation = gelu_tanh, .norm_first = true, .final_norm = true}};

  Tensor operator()(const Tensor& ids) const {
    return linear(body(wte(ids) + wpe(arange(ids.size(1), ids.device())), {.causal = true}),
                  wte.weight);
  }

  // With the published names.
  void visit(nn::Visitor& v) {
    v("wte", wte);
    v("wpe", wpe);
    for (size_t i = 0; i < body.layers.size(); ++i) {
      nn::TransformerEncoderLayer& layer = body.layers[i];
      const std::string h = message("h.", i, ".");
      v(h + "ln_1", layer.norm1);
      v(h + "attn.c_attn.weight", layer.self_attn.in_proj_weight);
      v(h + "attn.c_attn.bias", layer.self_attn.in_proj_bias);
      v(h + "attn.c_proj", layer.self_attn.out_proj);
      v(h + "ln_2", layer.norm2);
      v(h + "mlp.c_fc", layer.linear1);
      v(h + "mlp.c_proj", layer.linear2);
    }
    v("ln_f", body.norm);
  }

  // Its matrices are stored as [in, out], and beside them lies each layer's causal mask.
  void load(const std::string& path) {
    std::vector<nn::NamedTensor> tensors = nn::load_safetensors(path);
    std::erase_if(tensors, [](const nn::NamedTensor& x) { return x.name.ends_with(".attn.bias"); });
    for (auto& [name, tensor] : tensors) {
      if (name.starts_with("h.") && tensor.rank() == 2) tensor = tensor.transpose(0, 1);
    }
    nn::load_state_dict(*this, tensors);
    nn::set_training(body, false);
  }
};

struct Residual {
  Residual(int64_t inputs, int64_t outputs)
      : conv1(inputs, outputs, 3, {.stride = outputs / inputs, .padding = 1, .bias = false}),
        conv2(outputs, outputs, 3, {.padding = 1, .bias = false}),
        bn1(outputs),
        bn2(outputs) {
    if (inputs != outputs)
      downsample.add(nn::Conv2d(inputs, outputs, 1, {.stride = 2, .bias = false}))
          .add(nn::BatchNorm(outputs));
  }

  Tensor operator()(const Tensor& x) const {
    return relu(bn2(conv2(relu(bn1(conv1(x))))) + downsample(x));
  }
  void visit(nn::Visitor& v) {
    v("conv1", conv1);
    v("bn1", bn1);
    v("conv2", conv2);
    v("bn2", bn2);
    v("downsample", downsample);
  }

  nn::Conv2d conv1, conv2;
  nn::BatchNorm bn1, bn2;
  nn::Sequential downsample;
};

struct ResNet18 {
  ResNet18() {
    for (int64_t width = 64; width <= 512; width *= 2)
      layers.emplace_back(Residual(std::max<int64_t>(width / 2, 64), width),
                          Residual(width, width));
  }

  Tensor operator()(const Tensor& images) const {
    Tensor x = max_pool(relu(bn1(conv1(images))), 3, {.stride = 2, .padding = 1});
    for (const nn::Sequential& layer : layers) x = layer(x);
    return fc(adaptive_avg_pool(x, 1).flatten(1));
  }
  void visit(nn::Visitor& v) {
    v("conv1", conv1);
    v("bn1", bn1);
    for (size_t i = 0; i < layers.size(); ++i) v(message("layer", i + 1), layers[i]);
    v("fc", fc);
  }
  void load(const std::string& path) {
    nn::load(*this, path);
    nn::set_training(*this, false);
  }

  nn::Conv2d conv1{3, 64, 7, {.stride = 2, .padding = 3, .bias = false}};
  nn::BatchNorm bn1{64};
  std::vector<nn::Sequential> layers;
  nn::Linear fc{512, 1000};
};

template <class Model>
void run(char** argv) {
  const Device device = Device::parse(argv[2]);
  Model model;
  model.load(argv[3]);
  nn::move_to(model, device);
  Tensor inputs;
  Tensor targets;
  for (const auto& [name, tensor] : nn::load_safetensors(argv[4]))
    (name == "inputs" ? inputs : targets) = tensor.to(device);

  Tape tape;
  const Tensor logits = model(inputs);
  const Gradients gradients = tape.backward(losses::cross_entropy(logits, targets));
  std::vector<nn::NamedTensor> results{{"logits", logits}};
  for (const auto& [name, weight] : nn::named_parameters(model))
    results.push_back({name, gradients[weight]});
  nn::save_safetensors(results, argv[5]);
  nn::save(model, message(argv[5], ".weights"));
  nn::move_to(model, Device::cpu());
  onnx::save(message(argv[5], ".onnx"), model, {inputs.to(Device::cpu())},
             {{{"inputs", {"batch", "length"}}}});
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 6) fail("usage: reel-pretrained gpt2|resnet18 DEVICE WEIGHTS INPUTS RESULTS");
  std::string(argv[1]) == "gpt2" ? run<Gpt2>(argv) : run<ResNet18>(argv);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
