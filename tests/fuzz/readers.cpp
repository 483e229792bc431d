#include "fuzz/readers.hpp"

#include <algorithm>
#include <fstream>
#include <reel/data/images.hpp>
#include <reel/data/numpy.hpp>
#include <reel/speech/speech.hpp>

#include "support/small_run.hpp"

namespace fuzz {
namespace {

using namespace reel;
namespace fs = std::filesystem;

fs::path test_files() {
  const char* moved = std::getenv("REEL_TEST_FILES");
  return fs::absolute(moved != nullptr ? moved : REEL_TEST_FILES);
}

void put(const fs::path& path, std::string_view bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

// An input is up to a few files, each after a line such as "==> model.json". So one input can hold
// files that must agree.
void unpack(std::string_view bytes, const fs::path& folder, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    const std::string title = "==> " + name + "\n";
    const size_t at = bytes.find(title);
    if (at == std::string_view::npos) continue;
    const std::string_view rest = bytes.substr(at + title.size());
    put(folder / name, rest.substr(0, rest.find("==> ")));
  }
}

void use(const speech::Recognizer& recognizer) {
  const speech::AcousticModel& model = recognizer.model();
  if (model.reach() > 1000) return;
  const int64_t frames = model.reach() + 3;
  const Tensor logits =
      model(zeros({1, frames, recognizer.settings().features.bands()}), tensor({frames}));
  recognizer.alphabet().decode(speech::greedy_decode(logits[0]));
}

void use(const speech::LanguageModel& model) {
  speech::LanguageModel::History history = model.start();
  for (int32_t word = -1; word < std::min<int64_t>(std::ssize(model.words()), 8); ++word) {
    model.score(history, word);
    history = speech::LanguageModel::after(history, word);
  }
}

}  // namespace

void read(const std::string& reader, const fs::path& path) {
  if (reader == "safetensors") {
    nn::load_safetensors(path);
  } else if (reader == "npy") {
    load_npy(path).clone();
  } else if (reader == "image") {
    images::read(path);
  } else if (reader == "checkpoint") {
    test::SmallRun run(path.parent_path());
    run.saved.resume();
    run.take_steps(1);
  } else if (reader == "model") {
    use(speech::Recognizer::load(path));
  } else if (reader == "recipe") {
    speech::TrainOptions().read(path);
  } else if (reader == "tokenizer") {
    const auto tokenizer = speech::Tokenizer::load(path);
    tokenizer.decode(tokenizer.encode("ab  <s> a\u0301 12 ﬁ", {.special_tokens = true}));
  } else if (reader == "manifest") {
    speech::read_corpus(path);
  } else if (reader == "arpa") {
    use(speech::LanguageModel(path));
  } else {
    throw std::invalid_argument("there is no reader " + reader);
  }
}

bool try_input(const std::string& target, std::string_view bytes, const fs::path& folder) {
  fs::remove_all(folder);
  fs::create_directories(folder);
  std::string reader = target;
  fs::path path = folder;
  if (target == "settings") {
    unpack(bytes, folder,
           {"recipe.json", "model.json", "config.json", "vocab.json", "preprocessor_config.json",
            "processor_config.json", "tokenizer_config.json"});
    const fs::path weights =
        fs::exists(folder / "model.json") ? "releases/0.1/model" : "golden/wav2vec2-group";
    fs::create_symlink(test_files() / weights / "model.safetensors", folder / "model.safetensors");
    reader = fs::exists(folder / "recipe.json") ? "recipe" : "model";
    if (reader == "recipe") path /= "recipe.json";
  } else if (target == "manifest") {
    put(folder / "a.wav", "");
    unpack(bytes, folder,
           {"wav.scp", "text", "segments", "reco2file_and_channel", "1.trans.txt",
            "recordings.jsonl", "supervisions.jsonl"});
    if (bytes.find("==> ") == std::string_view::npos) put(path /= "list", bytes);
  } else {
    put(path /= target == "checkpoint" ? "checkpoint.safetensors" : "input", bytes);
  }
  try {
    read(reader, path);
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace fuzz
