#include <reel/core/files.hpp>
#include <reel/speech/speech.hpp>

#include "support/sound.hpp"
#include "support/test.hpp"

using namespace test;
using namespace reel::speech;

namespace {

constexpr ModelSettings tiny{.channels = 4, .width = 16, .blocks = 2};

Corpus hum_corpus(const Folder& folder, const std::vector<std::pair<double, std::string>>& items) {
  Corpus corpus;
  for (const auto& [seconds, text] : items) {
    const std::string name = message(corpus.size(), ".wav");
    corpus.push_back({{folder.write(name, wav_file(tone(300, seconds, 8000), 8000))}, text, name});
  }
  return corpus;
}

}  // namespace

TEST_CASE("a sample's logits do not depend on its padding or its neighbours") {
  ConvModel model(10, 5, tiny);
  nn::move_to(model, device());
  nn::set_training(model, false);
  for (const int64_t frames : {1, 9, 10, 11, 12}) {
    const Tensor alone = make(random_values(frames * 10, 1), {1, frames, 10});
    const Tensor batch = cat(
        {randn({1, 30, 10}, {.device = device()}), pad(alone, 1, 0, 30 - frames, not_a_number)});
    const Tensor together = model(batch, integers({30, frames})).select(0, 1);
    CHECK(close(together.slice(0, 0, (frames + 3) / 4), values_of(model(alone, integers({frames}))),
                1e-5));
  }
}

TEST_CASE("the model's gradient matches finite differences") {
  ConvModel model(4, 3, {.channels = 2, .width = 4, .blocks = 1, .dropout = 0});
  nn::move_to(model, device());
  nn::cast_to(model, DType::float64);
  CHECK(gradcheck([&](const Tensor& x) { return model(x, integers({7})); },
                  {make(random_values(36, 1), {1, 9, 4}, DType::float64)}));
}

TEST_CASE("a model folder holds all that a recogniser needs") {
  const Folder folder;
  const Corpus corpus = hum_corpus(folder, {{1, ""}});
  Recognizer saved({.sample_rate = 8000, .mels = 24}, Alphabet({"\"é\\ 好"}), tiny, device());
  saved.save(folder.path("model"));
  Recognizer loaded = Recognizer::load(folder.path("model"), device());
  CHECK(loaded.features().sample_rate == 8000);
  CHECK(loaded.alphabet().characters() == saved.alphabet().characters());
  const Tensor x = randn({1, 20, 24}, {.device = device()});
  CHECK(close(loaded.model()(x, integers({20})), values_of(saved.model()(x, integers({20})))));
  CHECK(loaded.transcribe(corpus[0].audio) == saved.transcribe(corpus[0].audio));

  const std::string settings = read_file(folder.path("model/model.json"));
  const auto refused = [&](const std::string& from, const std::string& to,
                           const std::string& words) {
    folder.write("model/model.json",
                 std::string(settings).replace(settings.find(from), from.size(), to));
    return throws([&] { Recognizer::load(folder.path("model")); }, words);
  };
  CHECK(refused("\"format_version\": 1", "\"format_version\": 2",
                "model.json: it has format version 2"));
  CHECK(refused("\"width\": 16", "\"width\": 32", "misshapen"));
  CHECK(refused("\"width\": 16", "\"width\": 1e30", "\"width\" cannot be"));
  CHECK(refused("\"blocks\": 2", "\"blocks\": 999999", "64 blocks"));
  CHECK(refused("\"mels\"", "\"other\"", "there is no \"mels\""));
  CHECK(refused("\"conv\"", "\"lstm\"", "which this Reel lacks"));
  CHECK(refused("\"é\"", "\"éé\"", "single characters"));
  CHECK(throws([&] { Recognizer::load(folder.path("none")); }, "not a model folder"));
}

TEST_CASE("a training set drops what it cannot use") {
  const Folder folder;
  // 0.1 s is three output frames: enough for "ab" and "aa", but not for "aab".
  Corpus corpus = hum_corpus(folder, {{0.1, "ab"}, {0.1, "aa"}, {0.1, "zzy"}, {0.1, ""}});
  corpus.push_back({{folder.path("absent.wav")}, "q", "absent"});
  const TrainingSet set(corpus, {.sample_rate = suitable_sample_rate(corpus)});
  CHECK(suitable_sample_rate(corpus) == 8000);
  CHECK(set.examples().size() == 3);
  CHECK(set.alphabet().characters() == std::vector<std::string>{"a", "b"});
  CHECK(throws([&] { TrainingSet({corpus[2]}, {}); }, "none of the 1 utterances"));
  CHECK(throws([&] { TrainingSet({corpus[3]}, {}); }, "every transcript is empty"));
}

TEST_CASE("an epoch has every example once, and augmentation leaves room for each text") {
  const Folder folder;
  const TrainingSet set(
      hum_corpus(folder, {{0.1, "a a"}, {0.2, "aa a"}, {0.5, "b"}, {0.1, "bb"}, {3, "ab"}}), {});
  for (uint64_t seed = 0; seed < 30; ++seed) {
    Random random(seed);
    int64_t letters = 0;
    for (const TrainingSet::BatchPlan& plan : set.plan_epoch(2, {}, random)) {
      const Batch batch = set.make_batch(plan, {}, random);
      letters += sum(batch.targets > 1).item<int64_t>();
      const Tensor logits =
          zeros({ConvModel::output_frames(batch.features.size(1)), plan.size(), 4});
      CHECK(
          losses::ctc_from_logits(logits, batch.targets, batch.output_frames, batch.target_lengths)
              .item() < inf);
    }
    CHECK(letters == 10);
  }
}
