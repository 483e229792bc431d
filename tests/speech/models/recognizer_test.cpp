#include <filesystem>
#include <map>
#include <reel/core/files.hpp>
#include <reel/speech/speech.hpp>

#include "support/sound.hpp"
#include "support/test.hpp"

using namespace test;
using namespace reel::speech;

namespace {

constexpr ConvSettings tiny{.channels = 4, .width = 16, .blocks = 2};

std::string noise_file(const Folder& folder, int64_t samples, int rate) {
  const Values values = random_values(samples, 1, -0.5, 0.5);
  return folder.write("noise.wav", wav_file({values.begin(), values.end()}, rate));
}

void replace_in(const Folder& folder, const std::string& name, const std::string& from,
                const std::string& to) {
  std::string text = read_file(folder.path(name));
  folder.write(name, text.replace(text.find(from), from.size(), to));
}

}  // namespace

TEST_CASE("a sample's logits do not depend on its padding or its neighbours") {
  const auto check = [](AcousticModel& model, int64_t bands, int64_t longest,
                        const std::vector<int64_t>& lengths) {
    nn::move_to(model, device());
    nn::set_training(model, false);
    for (const int64_t frames : lengths) {
      const Tensor alone = make(random_values(frames * bands, 1), {1, frames, bands});
      const Tensor batch = cat({randn({1, longest, bands}, {.device = device()}),
                                pad(alone, 1, 0, longest - frames, not_a_number)});
      const Tensor together = model(batch, integers({longest, frames}))[1];
      CHECK(close(together.slice(0, 0, model.output_frames(frames)),
                  values_of(model(alone, integers({frames}))), 2e-5));
    }
  };
  check(*make_model(10, 5, tiny), 10, 30, {1, 9, 10, 11, 12});
  check(*make_model(10, 5, ConformerSettings{.channels = 4, .width = 16, .blocks = 2, .heads = 2}),
        10, 30, {1, 9, 12});
  for (const char* name : {"golden/wav2vec2-group", "golden/wav2vec2-layer"})
    check(Recognizer::load(test_file(name)).model(), 1, 2000, {165, 1234});
}

TEST_CASE("the model's gradient matches finite differences") {
  const auto model =
      make_model(4, 3, ConvSettings{.channels = 2, .width = 4, .blocks = 1, .dropout = 0});
  nn::move_to(*model, device());
  nn::cast_to(*model, DType::float64);
  CHECK(gradcheck([&](const Tensor& x) { return (*model)(x, integers({7})); },
                  {make(random_values(36, 1), {1, 9, 4}, DType::float64)}));
}

TEST_CASE("wav2vec2 folders of both layouts give the logits of transformers") {
  const Folder folder;
  for (const bool group : {true, false}) {
    const std::string source = test_file(group ? "golden/wav2vec2-group" : "golden/wav2vec2-layer");
    std::map<std::string, Tensor> expected;
    for (const auto& [name, tensor] : nn::load_safetensors(source + "/expected.safetensors"))
      expected[name] = tensor;
    std::string bytes = wav_file(std::vector<float>(expected["samples"].numel()), 16000);
    bytes.replace(44, bytes.size(),
                  reinterpret_cast<const char*>(expected["samples"].data<int16_t>()),
                  bytes.size() - 44);
    const AudioSource audio{folder.write("sound.wav", bytes)};

    Recognizer recognizer = Recognizer::load(source, device());
    // The second has its blank last.
    const Values logits = values_of(
        index_select(expected["logits"], 1, group ? arange(6) : tensor({5, 1, 2, 3, 4, 0})));
    CHECK(close(recognizer.logits(audio), logits, 1e-4));
    CHECK(recognizer.alphabet().decode({2, 1, 3, 2, 4, 5}) == (group ? "A B'" : "éb a"));
    CHECK(recognizer.settings().normalization.form ==
          (group ? Normalization::upper : Normalization::standard));
    recognizer.save(folder.path("ours"));
    CHECK(close(Recognizer::load(folder.path("ours"), device()).logits(audio), logits, 1e-4));
    CHECK(recognizer.transcribe({noise_file(folder, 50, 16000)}).empty());  // shorter than a frame
  }
  std::filesystem::copy(test_file("golden/wav2vec2-group"), folder.path("other"));
  std::filesystem::rename(folder.path("other/model.safetensors"),
                          folder.path("other/pytorch_model.bin"));
  CHECK(throws([&] { Recognizer::load(folder.path("other")); }, "download its model.safetensors"));
  replace_in(folder, "other/config.json", "\"wav2vec2\"", "\"hubert\"");
  CHECK(throws([&] { Recognizer::load(folder.path("other")); }, "it is a hubert model"));
}

TEST_CASE("a long recording is heard in windows, which join without a gap") {
  const Folder folder;
  // The same second over and over, so that each window has the level of the whole.
  const Values second = random_values(8000, 1, -0.5, 0.5);
  std::vector<float> samples;
  for (int i = 0; i < 83; ++i) {
    for (size_t k = 0; k < second.size(); ++k)
      samples.push_back(static_cast<float>(second[k]) * static_cast<float>(k) / 8000);
  }
  const std::string path = folder.write("long.wav", wav_file(samples, 8000));
  const Recognizer recognizer({{.sample_rate = 8000}, tiny}, Alphabet({"ab"}), device());
  const Features features = features_of(read_audio({path}, 8000), recognizer.settings().features);
  const Tensor whole = recognizer.model()(
      tensor(features.values, {1, features.frames, 40}, device()), integers({features.frames}));
  CHECK(close(recognizer.logits({path}), values_of(whole), 5e-3));
}

TEST_CASE("alignment keeps every word, and counts from the start of the file") {
  const Folder folder;
  const Recognizer recognizer({.model = tiny}, Alphabet({"a b"}), device());
  const std::vector<Word> words =
      recognizer.align({noise_file(folder, 48000, 16000), 1}, "Ab, 12 bça!");
  CHECK(text_of(words) == "ab 12 bça");
  CHECK((1 <= words[0].start && words[0].end == words[1].start && words[1].end == words[2].start &&
         words[2].end <= 3.04));
  CHECK(words[1].confidence == 0);
}

TEST_CASE("a new alphabet keeps the weights of the characters that it shares") {
  const Folder folder;
  const AudioSource audio{noise_file(folder, 4000, 16000)};
  Recognizer recognizer({.model = tiny}, Alphabet({"bd"}), device());
  const Tensor before = recognizer.logits(audio);
  recognizer.set_alphabet(Alphabet({"abcd"}));
  CHECK(close(recognizer.logits(audio).slice(1, 0, 5, 2), values_of(before), 1e-5));
}

TEST_CASE("a score over part of a corpus says so") {
  const Folder folder;
  const Recognizer recognizer({.model = tiny}, Alphabet({"ab"}), device());
  const Utterance there{{noise_file(folder, 4000, 16000)}, "IRMAK <unk> ılık"};
  const Evaluation whole = evaluate(recognizer, {there});
  CHECK(whole.transcripts[0].reference == "ırmak ılık");
  CHECK(to_string(whole).starts_with("WER"));
  CHECK(to_string(evaluate(recognizer, {there, {{folder.path("gone.wav")}, "a"}}))
            .starts_with("Incomplete, of only 1 of 2 utterances: WER"));
}

TEST_CASE("a model folder holds all that a recogniser needs") {
  const Folder folder;
  const AudioSource audio{noise_file(folder, 8000, 8000)};
  const std::vector<std::string> texts{"\"é\\ 好", "好 é"};
  for (const Alphabet& alphabet : {Alphabet::learn_pieces(texts, 20), Alphabet(texts)}) {
    Recognizer saved({{.sample_rate = 8000, .mels = 24}, tiny, {Normalization::none, "az"}},
                     alphabet, device());
    saved.save(folder.path("model"));
    const Recognizer loaded = Recognizer::load(folder.path("model"), device());
    CHECK(loaded.settings().normalization == Normalization(Normalization::none, "az"));
    CHECK(loaded.alphabet().encode(texts[0]) == alphabet.encode(texts[0]));
    CHECK(close(loaded.logits(audio), values_of(saved.logits(audio))));
  }
  const std::string settings = read_file(folder.path("model/model.json"));
  const auto refused = [&](const std::string& from, const std::string& to,
                           const std::string& words) {
    folder.write("model/model.json", settings);
    replace_in(folder, "model/model.json", from, to);
    return throws([&] { Recognizer::load(folder.path("model")); }, words);
  };
  for (const std::string version : {"1", "4"})
    CHECK(refused("\"format_version\": 3", "\"format_version\": " + version,
                  "model.json: it has format version " + version));
  CHECK(refused("\"width\": 16", "\"width\": 32", "misshapen"));
  CHECK(refused("\"width\": 16", "\"width\": 1e30", "\"width\" cannot be"));
  CHECK(refused("\"blocks\": 2", "\"blocks\": 65", "64 blocks"));
  CHECK(refused("\"mels\"", "\"other\"", "there is no \"mels\""));
  CHECK(refused("\"conv\"", "\"lstm\"", "which this Reel lacks"));
  CHECK(refused("\"é\"", "3", "a list of characters"));
  CHECK(throws([&] { Recognizer::load(folder.path("none")); }, "not a model folder"));
}
