#include <filesystem>
#include <reel/core/dispatch/table.hpp>
#include <reel/speech/speech.hpp>
#include <reel/speech/train/training_step.hpp>
#include <set>

#include "support/golden.hpp"
#include "support/sound.hpp"

using namespace test;
using namespace reel::speech;

namespace {

constexpr ConvSettings small{.channels = 4, .width = 16, .blocks = 2, .dropout = 0};

Corpus hum_corpus(const Folder& folder, const std::vector<std::pair<double, std::string>>& items) {
  Corpus corpus;
  for (const auto& [seconds, text] : items) {
    const std::string name = message(corpus.size(), ".wav");
    corpus.push_back(
        {{folder.write(name, wav_file(tone(300.0 + 20 * static_cast<double>(corpus.size() % 50),
                                           seconds, 8000),
                                      8000))},
         text,
         name});
  }
  return corpus;
}

// While it is in scope, the device has no block of more than that many bytes.
class ScarceMemory {
 public:
  explicit ScarceMemory(int64_t most) {
    empty_cache(device());
    most_ = most;
    allocate_ = std::exchange(table(device()).allocate, [](Device where, int64_t bytes) {
      return bytes > most_ ? nullptr : allocate_(where, bytes);
    });
  }
  ScarceMemory(const ScarceMemory&) = delete;
  ScarceMemory& operator=(const ScarceMemory&) = delete;
  ~ScarceMemory() { table(device()).allocate = allocate_; }

 private:
  static inline int64_t most_;
  static inline void* (*allocate_)(Device, int64_t);
};

}  // namespace

TEST_CASE("a survey has the hours, the lengths, the rare characters, and each bad utterance") {
  const Folder folder;
  // 0.1 s is three output frames: enough for "ab" and "aa", but not for "aab".
  Corpus corpus = hum_corpus(
      folder, {{0.1, "Ab."}, {0.1, "aa"}, {0.1, "aab"}, {1.5, ""}, {4.3, "aaaa ç"}, {9, "a"}});
  corpus.push_back({{folder.path("absent.wav")}, "q", "list:7"});
  Survey survey(corpus, Normalization::standard);
  survey.check_lengths(Recognizer({}, Alphabet(survey.texts())), 8);
  CHECK(survey.texts() == std::vector<std::string>{"ab", "aa", "", "aaaa ç"});
  CHECK(survey.suitable_sample_rate() == 8000);
  const std::string report = survey.report();
  INFO(report);
  for (const char* words :
       {"4 usable utterances of 7: 0.00 hours (6 s), 4 at 8000 Hz",
        "Text: lower case, without punctuation", "0 to 1 s       2 ####", "2 to 4 s       0\n",
        "Alphabet of 4: (space) a b ç\n", "  ç  1 time, at 4.wav",
        "2.wav: 3 output frames cannot hold its 3 labels; skipped", "3.wav: its text is empty",
        "5.wav: it lasts 9 s", "list:7: "}) {
    CHECK(report.find(words) != std::string::npos);
  }
  CHECK(report.find("  a  ") == std::string::npos);
  CHECK(throws([&] { train_recognizer({corpus[0], corpus[2], corpus[6]}, {}); },
               "only 1 of the 3 utterances can be used"));
  CHECK(throws([&] { train_recognizer({corpus[3]}, {}); }, "every transcript is empty"));
}

TEST_CASE("an epoch has every utterance once, and augmentation leaves room for each text") {
  const Folder folder;
  const Survey survey(
      hum_corpus(folder, {{0.1, "a a"}, {0.2, "aa a"}, {0.5, "b"}, {0.1, "bb"}, {3, "ab"}}),
      Normalization::standard);
  const Recognizer recognizer({.model = small}, Alphabet(survey.texts()));
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const TrainingSet set(survey, recognizer, {.seconds = 2, .few_shapes = seed % 2 == 0});
    Random random(seed);
    int64_t letters = 0;
    for (const TrainingSet::BatchPlan& plan : set.plan_epoch(random)) {
      const Batch batch = set.make_batch(plan, random);
      letters += sum(batch.targets > 1).item<int64_t>();
      const Tensor logits = recognizer.model()(batch.features, batch.frames).transpose(0, 1);
      CHECK(
          losses::ctc_from_logits(logits, batch.targets, batch.output_frames, batch.target_lengths)
              .item() < inf);
    }
    CHECK(letters == 10);
  }
}

TEST_CASE("batches come in few shapes, and the cache keeps its bound without changing them") {
  const Folder folder;
  std::vector<std::pair<double, std::string>> items;
  for (const double seconds : random_values(100, 1, 2, 7)) items.emplace_back(seconds, "ab");
  const Survey survey(hum_corpus(folder, items), Normalization::standard, 0);
  const Recognizer recognizer({{.sample_rate = 8000}, small}, Alphabet({"ab"}));
  const TrainingSet roomy(survey, recognizer, {.few_shapes = true});
  const TrainingSet tight(survey, recognizer, {.cache_bytes = 500'000, .few_shapes = true});
  std::set<std::string> shapes;
  for (uint64_t epoch = 0; epoch < 3; ++epoch) {
    Random random(epoch);
    for (const TrainingSet::BatchPlan& plan : roomy.plan_epoch(random)) {
      Random same = random;
      const Batch batch = roomy.make_batch(plan, random);
      shapes.insert(message(batch.features.shape(), batch.targets.shape()));
      CHECK(all(batch.features == tight.make_batch(plan, same).features).item<bool>());
    }
  }
  CHECK(shapes.size() <= 9);  // two doublings
  CHECK(tight.cached_bytes() <= 500'000);
  CHECK(roomy.cached_bytes() > 5'000'000);
}

TEST_CASE("audio that was damaged all along is left out, but audio that goes or changes is not") {
  const Folder folder;
  const Survey survey(hum_corpus(folder, std::vector<std::pair<double, std::string>>(5, {1, "ab"})),
                      Normalization::standard, 0);
  const Recognizer recognizer({{.sample_rate = 8000}, small}, Alphabet({"ab"}));
  for (const char* name : {"0.wav", "1.wav", "2.wav"}) folder.write(name, "damaged");
  const TrainingSet set(survey, recognizer, {.cache_bytes = 0});
  Random random(0);
  CHECK(close(set.make_batch({{0, 3}, {1}}, random).target_lengths, {2, 0}));
  CHECK(throws([&] { set.make_batch({{2}}, random); }, "over half of the 5 utterances"));

  CHECK_NOTHROW(set.check_audio());
  std::filesystem::remove(folder.path("3.wav"));
  CHECK(throws([&] { set.check_audio(); }, "3.wav: it cannot be read any more"));
  CHECK(throws([&] { set.make_batch({{3}}, random); }, "3.wav: it cannot be read any more"));
  std::filesystem::resize_file(folder.path("4.wav"), 15'900);
  CHECK(throws([&] { set.make_batch({{4}}, random); }, "4.wav: it has changed"));
}

TEST_CASE("a batch that does not fit in memory is taken in parts, to the same step") {
  const Batch batch{randn({16, 800, 40}, {.device = device()}),
                    integers(std::vector<int64_t>(16, 800)),
                    integers(std::vector<int64_t>(16, 200)), randint(1, 3, {16, 16}, device()),
                    arange(16, device())};
  const auto step_with = [&](int64_t most_bytes) {
    manual_seed(0);
    Recognizer recognizer({.model = ConvSettings{.blocks = 1, .dropout = 0}}, Alphabet({"ab"}),
                          device());
    optim::AdamW adamw(nn::parameters(recognizer.model()));
    Parameter totals = Parameter::buffer(make({0, 0}, {2}, DType::float64));
    const training::DataParallel alone(recognizer.model());
    TrainingStep step(recognizer, alone, adamw, totals);
    const ScarceMemory scarce(most_bytes);
    const auto [loss, norm] = step(batch);
    return joined({loss, norm, adamw.steps(), totals});
  };
  CHECK(close(step_with(1'500'000), values_of(step_with(INT64_MAX)),
              device().is_cpu() ? 1e-4 : 1e-2));
  CHECK_THROWS_AS(step_with(50'000), OutOfMemory);
}
