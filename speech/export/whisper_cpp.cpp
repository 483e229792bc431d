// whisper.cpp's file: its sizes, the mel filters, the vocabulary, and then each weight under
// OpenAI's name. All numbers are little-endian.
#include <reel/core/files.hpp>
#include <reel/speech/export/runtimes.hpp>
#include <reel/speech/features/mel_front_end.hpp>
#include <reel/speech/models/family.hpp>
#include <reel/speech/tokenizer.hpp>
#include <reel/speech/whisper.hpp>
#include <reel/state/weights.hpp>

namespace reel::speech {
namespace {

constexpr int32_t magic = 0x67676d6c, timestamps = 1501;

void write_numbers(AtomicFile& file, std::initializer_list<int64_t> numbers) {
  for (const int64_t number : numbers) {
    const auto narrow = static_cast<int32_t>(number);
    file.write({reinterpret_cast<const char*>(&narrow), sizeof(narrow)});
  }
}

void write_values(AtomicFile& file, const Tensor& x) {
  std::string bytes(x.array().bytes(), '\0');
  x.array().to_host(bytes.data());
  file.write(bytes);
}

std::string their_name(std::string name) {
  constexpr std::pair<std::string_view, std::string_view> changes[] = {
      {"model.", ""},
      {".layers.", ".blocks."},
      {"self_attn_layer_norm", "attn_ln"},
      {"encoder_attn_layer_norm", "cross_attn_ln"},
      {"final_layer_norm", "mlp_ln"},
      {"self_attn", "attn"},
      {"encoder_attn", "cross_attn"},
      {"q_proj", "query"},
      {"k_proj", "key"},
      {"v_proj", "value"},
      {"out_proj", "out"},
      {"fc1", "mlp.0"},
      {"fc2", "mlp.2"},
      {"encoder.layer_norm", "encoder.ln_post"},
      {"decoder.layer_norm", "decoder.ln"},
      {"embed_positions.weight", "positional_embedding"},
      {"embed_tokens", "token_embedding"}};
  for (const auto& [from, to] : changes) {
    if (const size_t place = name.find(from); place != std::string::npos)
      name.replace(place, from.size(), to);
  }
  return name;
}

// Only the matmuls' weights have 16 bits. The sizes go from the innermost.
void write_weight(AtomicFile& file, const std::string& name, Tensor weight) {
  const bool is_narrow = weight.rank() > 1 && !name.ends_with("positional_embedding");
  if (name.starts_with("encoder.conv") && weight.rank() == 1) weight = weight.unsqueeze(1);
  write_numbers(file, {weight.rank(), std::ssize(name), is_narrow ? 1 : 0});
  for (int axis = weight.rank() - 1; axis >= 0; --axis) write_numbers(file, {weight.size(axis)});
  file.write(name);
  write_values(file, is_narrow ? weight.to(DType::float16) : weight);
}

}  // namespace

void export_to_whisper_cpp(const Recognizer& recognizer, const std::filesystem::path& folder) {
  const PublishedSettings* described = published(recognizer.settings());
  if (described == nullptr || described->type != "whisper")
    fail("whisper.cpp runs only Whisper; for this model, use onnx");
  WhisperSettings s;
  read_fields(file_of(*described, "config.json"), s, Fields::foreign);
  const Tokenizer tokenizer(described->files.at("tokenizer.json"));
  // It works out the special tokens from the size of the vocabulary.
  if (tokenizer.id_of("<|notimestamps|>") != s.vocab_size - timestamps - 1)
    fail(
        "whisper.cpp takes only Whisper's own tokens, and this model has others, such as a new "
        "language; use transformers");

  make_folder(folder);
  AtomicFile file(folder / "ggml-model.bin");
  write_numbers(file, {magic, s.vocab_size, s.max_source_positions, s.d_model,
                       s.encoder_attention_heads, s.encoder_layers, s.max_target_positions,
                       s.d_model, s.decoder_attention_heads, s.decoder_layers, s.num_mel_bins, 1});
  const Tensor filters =
      MelFrontEnd(s.num_mel_bins, MelFrontEnd::window, MelFrontEnd::window, {}).filters();
  write_numbers(file, {filters.size(0), filters.size(1)});
  write_values(file, filters);
  const int32_t words = tokenizer.id_of("<|endoftext|>").value_or(0);
  write_numbers(file, {words});
  for (int32_t id = 0; id < words; ++id) {
    write_numbers(file, {std::ssize(tokenizer.bytes_of(id))});
    file.write(tokenizer.bytes_of(id));
  }
  for (const auto& [name, weight] : nn::state_dict(recognizer))
    write_weight(file, their_name(name), weight);
  file.commit();
}

}  // namespace reel::speech
