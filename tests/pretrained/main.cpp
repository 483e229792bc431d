// GPT-2 and ResNet-18 built from `nn`, for check.py.
//
//     reel-pretrained gpt2|resnet18 DEVICE WEIGHTS INPUTS RESULTS
//
// It loads the published weights, and saves the logits of the inputs, the loss's gradients, and the
// model as ONNX.
#include <iostream>
#include <reel/onnx/onnx.hpp>
#include <reel/reel.hpp>

#include "../../examples/vision/resnet18.hpp"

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
  std::string(argv[1]) == "gpt2" ? run<Gpt2>(argv) : run<example::ResNet18>(argv);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
