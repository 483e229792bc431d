#include <algorithm>
#include <csignal>
#include <filesystem>
#include <reel/core/files.hpp>
#include <reel/speech/train/memory_budget.hpp>
#include <reel/speech/train/training_step.hpp>

#include "support/golden.hpp"
#include "support/process.hpp"
#include "support/tones.hpp"

using namespace test;
using namespace reel::speech;

namespace {

// The models' tones, under new names.
std::string renamed_corpus(const Folder& folder, const std::array<std::string, 3>& names) {
  const std::array<std::string, 3> tones{"low", "mid", "high"};
  std::string list = "path,text\n";
  for (size_t i = 0; i < 27; ++i) {
    say(folder, message(i, ".wav"),
        message(tones[i % 3], " ", tones[i / 3 % 3], " ", tones[i / 9]));
    list += message(i, ".wav,", names[i % 3], " ", names[i / 3 % 3], " ", names[i / 9], "\n");
  }
  return folder.write("list.csv", list);
}

}  // namespace

TEST_CASE("each family learns new words and characters, with all its weights or with adapters" *
          doctest::test_suite("long")) {
  const Folder folder;
  const AudioSource unheard{say(folder, "new.wav", "high mid low")};
  for (const std::string kind : published_kinds) {
    const std::string word = kind == "whisper" ? "mitte" : "é";
    const Corpus corpus = read_corpus(renamed_corpus(folder, {"low", word, "high"}));
    for (const int lora : {0, 4}) {
      INFO(kind, " ", lora);
      TrainOptions options = TrainOptions::fine_tuning(published_folder(kind));
      options.device = device();
      options.lora = lora;
      options.epochs = 80;
      options.batch_seconds = kind == "whisper" ? 0 : 6;
      options.lr = 3e-3;
      options.folder = folder.path(message(kind, lora));
      train_recognizer(corpus, {}, options);
      CHECK(Recognizer::load(options.folder, device()).transcribe(unheard) ==
            "high " + word + " low");
    }
  }
}

TEST_CASE("a fine-tuning that is stopped resumes to the same bits, and saves only what it trains" *
          doctest::test_suite("long")) {
  const Folder folder;
  const std::string list = renamed_corpus(folder, {"LOW", "MID", "HIGH"});
  const auto run = [&](const std::string& out) {
    return Process(folder, "reel-asr",
                   {"train", "--train", list, "--valid", list, "--from",
                    published_folder("whisper"), "--lora", "2", "--epochs", "30", "--out",
                    folder.path(out), "--resume", "--device", to_string(device())});
  };
  CHECK(run("whole").wait().says("in lower case"));
  Process stopped = run("parts");
  REQUIRE(eventually([&] {
    return std::filesystem::exists(folder.path("parts/metrics.jsonl")) &&
           read_file(folder.path("parts/metrics.jsonl")).find("\"step\": 9") != std::string::npos;
  }));
  stopped.send(SIGINT);
  stopped.wait();
  CHECK(run("parts").wait().says("Resuming"));
  CHECK(read_file(folder.path("parts/model.safetensors")) ==
        read_file(folder.path("whole/model.safetensors")));
  const nn::SafetensorsFile checkpoint(folder.path("whole/checkpoint.safetensors"));
  CHECK(std::ranges::none_of(checkpoint.tensors(),
                             [](const auto& each) { return each.name.ends_with("fc1.weight"); }));
}

TEST_CASE("single words that are joined for Whisper keep a space between them") {
  const Folder folder;
  const Recognizer whisper = Recognizer::load(published_folder("whisper"));
  const Survey survey(Corpus(8, {{say(folder, "a.wav", "low")}, "low", ""}), Normalization::none);
  Random random(0);
  const Batch batch = TrainingSet(survey, whisper).make_batch({{0, 1}}, random);
  const Tensor labels = batch.targets[0].slice(0, 0, batch.target_lengths[0].item<int64_t>());
  CHECK(whisper.alphabet().decode(labels.to_vector<int32_t>()) == "low low");
}

TEST_CASE("a batch is cut into parts, and then recomputed, as memory shrinks, to the same step") {
  Recognizer recognizer = Recognizer::load(published_folder("parakeet-tdt"), device());
  const double each = recognizer.model().kept_values(false) * (on_cpu() ? 4 : 2);  // bytes
  const auto within = [&](double frames) {
    return MemoryBudget::within(frames * each, recognizer, 1000, 100);
  };
  CHECK(within(1001).part_frames == 0);
  CHECK(within(500.5).part_frames == 500);
  CHECK(!within(500).recomputes);
  CHECK(within(90).recomputes);

  const Tensor samples =
      stack({tensor(said("low mid")), tensor(said("mid mid")), tensor(said("high low"))})
          .unsqueeze(2);
  const Batch batch = Batch{samples, tensor({9600, 9000, 9600}), tensor({8, 7, 8}),
                            tensor({5, 6, 7, 8, 9, 0}, {3, 2}), tensor({2, 2, 1})}
                          .to(device());
  const auto step_with = [&](int64_t part_frames) {
    optim::AdamW adamw(nn::parameters(recognizer), {.lr = 0});
    Parameter totals = Parameter::buffer(make({0, 0}, {2}, DType::float64));
    const training::DataParallel alone(recognizer);
    const auto [loss, norm] =
        TrainingStep(recognizer, alone, adamw, totals, {}, part_frames)(batch);
    return joined({loss, norm});
  };
  CHECK(close(step_with(20000), values_of(step_with(0)), on_cpu() ? 1e-4 : 3e-2));
}
