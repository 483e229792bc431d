// The folder of a published model. Reel writes the same layout that it reads.
#include <reel/core/files.hpp>
#include <reel/core/memory.hpp>
#include <reel/nn/init.hpp>
#include <reel/speech/models/family.hpp>
#include <reel/speech/tokenizer.hpp>
#include <reel/state/weights.hpp>
#include <set>

namespace reel::speech {
namespace {

namespace fs = std::filesystem;

constexpr std::array described_by{
    "config.json",    "generation_config.json", "preprocessor_config.json", "processor_config.json",
    "tokenizer.json", "tokenizer_config.json",  "special_tokens_map.json"};

// A few tensors at a time, so that memory never holds the weights twice.
void load_weights(Recognizer& recognizer, const std::vector<fs::path>& paths) {
  constexpr int64_t most_values = 8 << 20;
  std::map<std::string, Shape> wanted;
  for (const auto& [name, weight] : nn::state_dict(recognizer)) wanted[name] = weight.shape();
  for (const fs::path& path : paths) {
    nn::SafetensorsFile file(path);
    std::vector<nn::NamedTensor> some;
    int64_t values = 0;
    for (size_t i = 0; i < file.tensors().size(); ++i) {
      const auto& [name, type, shape] = file.tensors()[i];
      if (const auto entry = wanted.extract(name)) {
        if (shape != entry.mapped())
          fail(name, " is ", shape, ", but config.json makes it ", entry.mapped());
        some.push_back({name, file.read(i)});
        values += shape.product();
      } else if (name != "proj_out.weight") {  // which is tied to Whisper's embeddings
        fail("its weights have ", name.substr(0, 100), ", which is no part of such a model");
      }
      if (values < most_values && i + 1 < file.tensors().size()) continue;
      nn::load_state_dict(recognizer, std::exchange(some, {}), {.strict = false});
      if (std::exchange(values, 0) > 2 * most_values) empty_cache(Device::cpu());
    }
  }
  std::erase_if(wanted,
                [](const auto& entry) { return entry.first.ends_with("num_batches_tracked"); });
  if (!wanted.empty())
    fail("its weights lack ", wanted.begin()->first, " and ", wanted.size() - 1, " more");
  empty_cache(Device::cpu());
}

// Text keeps its case if the model can write both.
Normalization::Form form_of(const Tokenizer& tokenizer) {
  return tokenizer.unknown_in("Aa").empty() ? Normalization::none : Normalization::standard;
}

}  // namespace

std::vector<fs::path> weight_files(const fs::path& folder) {
  std::error_code ignored;
  const fs::path whole = folder / "model.safetensors";
  const fs::path index = folder / "model.safetensors.index.json";
  if (fs::exists(whole, ignored)) return {whole};
  if (!fs::exists(index, ignored) && fs::exists(folder / "pytorch_model.bin", ignored))
    fail(folder,
         ": its weights are a Python pickle, which Reel does not read; download its "
         "model.safetensors");
  if (!fs::exists(index, ignored)) return {whole};
  std::set<fs::path> shards;
  with_file(index, [&](const Json& file) {
    for (const Json& shard : member(file, "weight_map")) {
      std::string name;
      read_value(shard, "weight_map", name);
      shards.insert(folder / fs::path(name).filename());
    }
  });
  return {shards.begin(), shards.end()};
}

Recognizer load_published(const fs::path& folder, const std::string& type, Device device) {
  PublishedSettings described{type, {}};
  naming_errors(folder, [&] { family_of(described); });
  for (std::error_code ignored; const char* name : described_by) {
    if (fs::exists(folder / name, ignored))
      described.files[name] = read_file(folder / name, most_settings_bytes);
  }
  const Tokenizer tokenizer = Tokenizer::load(folder / "tokenizer.json");
  const std::vector<fs::path> paths = weight_files(folder);
  int64_t stored = 0;
  for (const fs::path& path : paths) {
    for (const nn::SafetensorsFile file(path); const nn::StoredTensor& tensor : file.tensors())
      stored += tensor.shape.product();
  }
  return naming_errors(folder, [&] {
    const int rows = value_or(file_of(described, "config.json"), "vocab_size", 0);
    if (tokenizer.size() > rows)
      fail("its tokenizer has ", tokenizer.size(), " tokens, but \"vocab_size\" is ", rows);
    const RecognizerSettings settings{
        {.waveform = true, .normalize = false}, described, form_of(tokenizer)};
    check_size(settings, rows, stored);
    const nn::init::Skip unset;
    Recognizer recognizer(settings, Alphabet::of_tokenizer(tokenizer), device);
    load_weights(recognizer, paths);
    return recognizer;
  });
}

void save_published(const Recognizer& recognizer, const PublishedSettings& settings,
                    const fs::path& folder) {
  Json config = file_of(settings, "config.json");
  config.erase("torch_dtype");
  config["dtype"] = "float32";
  std::vector<std::unique_ptr<AtomicFile>> files;
  for (const auto& [name, text] : settings.files) {
    remove_partial_files(folder / name);
    AtomicFile& file = *files.emplace_back(std::make_unique<AtomicFile>(folder / name));
    file.write(name == "config.json" ? json_text(config, 2) + "\n" : text);
    file.flush();
  }
  nn::save_safetensors(nn::state_dict(recognizer), folder / "model.safetensors",
                       {{"format", "pt"}});
  for (const std::unique_ptr<AtomicFile>& file : files) file->commit();
}

}  // namespace reel::speech
