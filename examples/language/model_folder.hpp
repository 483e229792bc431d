// Reads a `Decoder` from a Hugging Face folder, and writes one that `transformers` loads.
#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <reel/core/files.hpp>
#include <set>

#include "decoder.hpp"

namespace example {

namespace fs = std::filesystem;
using Json = nlohmann::json;

inline Json read_json(const fs::path& path) try {
  Json json = Json::parse(read_file(path));
  for (auto entry = json.begin(); entry != json.end();)
    entry = entry->is_null() ? json.erase(entry) : std::next(entry);
  return json;
} catch (const Json::exception& error) {
  fail(path.string(), ": ", error.what());
}

inline RotaryOptions rotary_of(const Json& config) {
  const Json rope = config.value("rope_scaling", config.value("rope_parameters", Json::object()));
  const std::string type = rope.value("rope_type", rope.value("type", "default"));
  RotaryOptions rotary{.base = rope.value("rope_theta", config.value("rope_theta", 1e4))};
  if (type == "default") return rotary;
  if (type != "linear" && type != "llama3") fail("the example lacks the rope type ", type);
  rotary.stretch = rope.at("factor");
  if (type == "linear") return rotary;
  const double trained = rope.at("original_max_position_embeddings");
  rotary.short_wave = trained / rope.at("high_freq_factor").get<double>();
  rotary.long_wave = trained / rope.at("low_freq_factor").get<double>();
  return rotary;
}

inline Sizes sizes_of(const Json& c) {
  const std::string type = c.value("model_type", "");
  if (c.contains("quantization_config")) fail("the example cannot train a quantised model");
  if (type == "gpt2") {
    if (c.value("activation_function", "gelu_new") != "gelu_new" ||
        !c.value("scale_attn_weights", true) || c.value("scale_attn_by_inverse_layer_idx", false))
      fail("the example has only GPT-2's usual activation and scale of attention");
    const int64_t width = c.at("n_embd"), heads = c.at("n_head");
    return {.is_gpt2 = true,
            .words = c.at("vocab_size"),
            .positions = c.at("n_positions"),
            .width = width,
            .inner = c.value("n_inner", 4 * width),
            .layers = c.at("n_layer"),
            .heads = heads,
            .kv_heads = heads,
            .head_size = width / std::max<int64_t>(heads, 1),
            .eps = c.value("layer_norm_epsilon", 1e-5),
            .is_tied = c.value("tie_word_embeddings", true),
            .has_qkv_bias = true,
            .has_output_bias = true,
            .has_mlp_bias = true};
  }
  if (type != "llama" && type != "mistral" && type != "qwen2")
    fail("the model's type is '", type, "', but the example has gpt2, llama, mistral and qwen2");
  if (c.value("hidden_act", "silu") != "silu" || c.value("use_sliding_window", false))
    fail("the example has only silu, and no windows in some of the layers");
  const int64_t width = c.at("hidden_size"), heads = c.at("num_attention_heads");
  const int64_t window = type == "mistral" ? c.value("sliding_window", 0) : 0;
  return {.is_gpt2 = false,
          .words = c.at("vocab_size"),
          .positions = c.at("max_position_embeddings"),
          .width = width,
          .inner = c.at("intermediate_size"),
          .layers = c.at("num_hidden_layers"),
          .heads = heads,
          .kv_heads = c.value("num_key_value_heads", heads),
          .head_size = c.value("head_dim", width / std::max<int64_t>(heads, 1)),
          .eps = c.value("rms_norm_eps", 1e-6),
          .is_tied = c.value("tie_word_embeddings", false),
          .has_qkv_bias = type == "qwen2" || c.value("attention_bias", false),
          .has_output_bias = type != "qwen2" && c.value("attention_bias", false),
          .has_mlp_bias = c.value("mlp_bias", false),
          .rotary = rotary_of(c),
          .window = window > 0 ? Window{window - 1} : Window{}};
}

// The weights behind one stored tensor. GPT-2 joins q, k and v, and its matrices are [in, out].
struct Stored {
  std::vector<Parameter> parts;
  bool is_transposed = false;
};

inline std::map<std::string, Stored> stored_forms(Decoder& model) {
  const std::pair<std::string, std::string> gpt2_names[]{{"model.", "transformer."},
                                                         {"embed_tokens", "wte"},
                                                         {"embed_positions", "wpe"},
                                                         {".layers.", ".h."},
                                                         {".norm.", ".ln_f."},
                                                         {"input_layernorm", "ln_1"},
                                                         {"post_attention_layernorm", "ln_2"},
                                                         {"self_attn", "attn"},
                                                         {"q_proj", "c_attn"},
                                                         {"k_proj", "c_attn"},
                                                         {"v_proj", "c_attn"},
                                                         {"o_proj", "c_proj"},
                                                         {"up_proj", "c_fc"},
                                                         {"down_proj", "c_proj"}};
  std::map<std::string, Stored> forms;
  for (auto& [name, weight] : nn::named_parameters(model)) {
    for (const auto& [ours, theirs] : gpt2_names) {
      if (const size_t at = name.find(ours); model.sizes.is_gpt2 && at != std::string::npos)
        name.replace(at, ours.size(), theirs);
    }
    forms[name].is_transposed = name.starts_with("transformer.h.") && weight.rank() == 2;
    forms[name].parts.push_back(std::move(weight));
  }
  return forms;
}

inline std::set<fs::path> weight_files(const fs::path& folder) {
  const fs::path index = folder / "model.safetensors.index.json";
  if (!fs::exists(index)) return {folder / "model.safetensors"};
  std::set<fs::path> files;
  const Json json = read_json(index);
  for (const Json& file : json.at("weight_map")) files.insert(folder / file.get<std::string>());
  return files;
}

inline bool is_mask_or_frequencies(const std::string& name) {
  return name.ends_with(".attn.bias") || name.ends_with(".masked_bias") ||
         name.ends_with(".inv_freq");
}

// One tensor at a time.
inline Decoder load(const fs::path& folder, const Json& config) {
  const nn::init::Skip unset;
  Decoder model(sizes_of(config));
  std::map<std::string, Stored> missing = stored_forms(model);
  Tensor tied_head;
  for (const fs::path& path : weight_files(folder)) {
    nn::SafetensorsFile file(path);
    for (size_t i = 0; i < file.tensors().size(); ++i) {
      const std::string& name = file.tensors()[i].name;
      const auto form = missing.extract(missing.contains(name) ? name : "transformer." + name);
      if (form.empty()) {
        if (name == "lm_head.weight")
          tied_head = file.read(i);
        else if (!is_mask_or_frequencies(name))
          fail(path.string(), ": config.json has no use for ", name);
        continue;
      }
      auto& [parts, is_transposed] = form.mapped();
      const Tensor value = is_transposed ? file.read(i).transpose(0, 1) : file.read(i);
      const int64_t rows = parts[0].size(0);
      if (value.shape() != parts[0].shape().with(0, rows * std::ssize(parts)))
        fail(path.string(), ": ", name, " is ", file.tensors()[i].shape,
             ", which config.json does not fit");
      for (int64_t k = 0; k < std::ssize(parts); ++k)
        parts[k].assign(value.narrow(0, k * rows, rows));
    }
  }
  if (!missing.empty()) fail(folder.string(), ": its weights lack ", missing.begin()->first);
  if (tied_head.defined() && !equal(tied_head.to(DType::float32), model.table()))
    fail(folder.string(),
         ": tie_word_embeddings is set, but lm_head.weight differs from the table");
  return model;
}

// In float32, which keeps even the smallest changes.
inline void save(Decoder& model, const fs::path& source, const fs::path& folder) {
  std::vector<nn::NamedTensor> tensors;
  for (const auto& [name, form] : stored_forms(model)) {
    const std::vector<Tensor> parts(form.parts.begin(), form.parts.end());
    const Tensor whole = parts.size() > 1 ? cat(parts) : parts[0];
    tensors.push_back({name, form.is_transposed ? whole.transpose(0, 1) : whole});
  }
  nn::save_safetensors(tensors, folder / "model.safetensors");
  for (const char* name : {"generation_config.json", "tokenizer.json", "tokenizer_config.json",
                           "special_tokens_map.json", "chat_template.jinja"}) {
    if (fs::exists(source / name)) write_file(folder / name, read_file(source / name));
  }
  Json config = Json::parse(read_file(source / "config.json"));
  config["dtype"] = config["torch_dtype"] = "float32";
  write_file(folder / "config.json", config.dump(2) + "\n");
}

}  // namespace example
