// reel-asr from end to end, on a language whose letters are tones.
#include <algorithm>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <reel/core/files.hpp>
#include <regex>
#include <thread>

#include "support/process.hpp"
#include "support/sound.hpp"
#include "support/test.hpp"

using namespace test;

namespace {

Process start_asr(const Folder& folder, std::vector<std::string> words) {
  words.insert(words.end(), {"--device", to_string(device()), "--threads", "2"});
  return {folder, "reel-asr", words};
}

Run reel_asr(const Folder& folder, std::vector<std::string> words) {
  return start_asr(folder, std::move(words)).wait();
}

uintmax_t size_of_file(const std::string& path) {
  std::error_code missing;
  const uintmax_t size = std::filesystem::file_size(path, missing);
  return missing ? 0 : size;
}

bool is_being_saved(const std::string& folder) {
  return std::ranges::any_of(std::filesystem::directory_iterator(folder), [](const auto& entry) {
    return entry.path().extension() == ".partial";
  });
}

}  // namespace

TEST_CASE("a run that is killed again and again resumes to the same bits") {
  const Folder folder;
  const std::string train = folder.write("train.jsonl", tone_corpus(folder, "train", 60));
  const std::string valid = folder.write("valid.jsonl", tone_corpus(folder, "valid", 5));
  const auto command = [&](const std::string& out, std::vector<std::string> more) {
    more.insert(more.begin(), {"train", "--train", train, "--valid", valid, "--out",
                               folder.path(out), "--epochs", "30"});
    return more;
  };
  REQUIRE(reel_asr(folder, command("alone", {})).status == 0);
  const uintmax_t whole = size_of_file(folder.path("alone/metrics.jsonl"));

  // Each round is stopped a twelfth further on: after a random wait, during a save, or politely.
  Random random(std::chrono::steady_clock::now().time_since_epoch().count());
  int cut_saves = 0;
  for (int round = 1; round <= 9; ++round) {
    Process run = start_asr(folder, command("killed", {"--resume", "--save-every", "0"}));
    REQUIRE(eventually(
        [&] { return size_of_file(folder.path("killed/metrics.jsonl")) > whole * round / 12; }));
    if (round % 3 == 1)
      std::this_thread::sleep_for(std::chrono::microseconds(random.integer(0, 20'000)));
    if (round % 3 == 2) REQUIRE(eventually([&] { return is_being_saved(folder.path("killed")); }));
    const int signal = round % 3 != 0 ? SIGKILL : (round == 3 ? SIGINT : SIGTERM);
    run.send(signal);
    const Run ended = run.wait();
    CHECK(ended.signal == signal);
    CHECK(ended.says("Interrupted. Saved") == (signal != SIGKILL));
    cut_saves += is_being_saved(folder.path("killed")) ? 1 : 0;
  }
  CHECK(cut_saves > 0);

  CHECK(
      reel_asr(folder, command("killed", {})).says("it already holds a run; go on with --resume"));
  CHECK(reel_asr(folder, command("killed", {"--resume", "--seed", "5"}))
            .says("it was saved with seed = 0, but that is now 5"));
  // None of these changes a weight's shape.
  for (const auto& [settings, refusal] :
       {std::pair(R"({"model": {"dropout": 0.3}})", "model.dropout = 0.1, but that is now 0.3"),
        {R"({"features": {"window_ms": 20}})", "features.window_ms = 25"},
        {R"({"augment": {"color": 0}})", "augment.color = 0.2"},
        {R"({"lr": 0.001})", "lr = 0.008"}}) {
    const std::string file = folder.write("settings.json", settings);
    CHECK(reel_asr(folder, command("killed", {"--resume", "--settings", file})).says(refusal));
  }
  for (int again = 0; again < 2; ++again) {
    CHECK(reel_asr(folder, command("killed", {"--resume"})).says("Resuming at step"));
    for (const std::string name : {"model.safetensors", "metrics.jsonl", "curves.svg"}) {
      CHECK((read_file(folder.path("killed/" + name)) == read_file(folder.path("alone/" + name))));
    }
  }
  CHECK(!is_being_saved(folder.path("killed")));
  // A model that is not the run's is neither vouched for nor replaced.
  std::string flipped = read_file(folder.path("alone/model.safetensors"));
  flipped.back() ^= 1;
  for (const std::string& bytes : {flipped, std::string("the user's own")}) {
    folder.write("killed/model.safetensors", bytes);
    const Run refused = reel_asr(folder, command("killed", {"--resume"}));
    CHECK((refused.status == 1 && refused.says("--resume writes the model again")));
    CHECK((read_file(folder.path("killed/model.safetensors")) == bytes));
  }
}

TEST_CASE("reel-asr trains a transducer, and gives it another head") {
  const Folder folder;
  const std::string train = folder.write("train.jsonl", tone_corpus(folder, "train", 100));
  const std::string test = folder.write("test.jsonl", tone_corpus(folder, "test", 20));
  // To write "aa", RNN-T's encoder must learn to tell equal tones apart, which takes far longer.
  const std::string without_runs = folder.write(
      "few.jsonl", std::regex_replace(read_file(test), std::regex(".*(aa|éé|好好).*\n"), ""));
  const std::string tdt = folder.path("tdt");
  const std::string rnnt = folder.path("rnnt");
  REQUIRE(
      reel_asr(folder, {"train", "--train", train, "--out", tdt, "--epochs", "60", "--head", "tdt"})
          .status == 0);
  REQUIRE(reel_asr(folder, {"train", "--train", train, "--out", rnnt, "--epochs", "20", "--from",
                            tdt, "--head", "rnnt"})
              .status == 0);
  for (const std::string& model : {tdt, rnnt}) {
    INFO(model);
    CHECK(nlohmann::json::parse(read_file(model + "/model.json"))["head"]["type"] ==
          model.substr(model.rfind('/') + 1));
    const std::string& scored = model == tdt ? test : without_runs;
    for (const char* beam : {"1", "4"}) {
      const Run run = reel_asr(folder, {"evaluate", model, scored, "--beam", beam, "--json"});
      CHECK(nlohmann::json::parse(run.out)["cer"].get<double>() < 4);  // of about 70 letters
    }
    const auto words_of = [&](const std::vector<std::string>& command) {
      const std::string out = reel_asr(folder, command).out;
      return nlohmann::json::parse(out.substr(0, out.find('\n')))["words"];
    };
    const nlohmann::json heard =
        words_of({"transcribe", model, folder.path("test0.wav"), "--format", "json"});
    const nlohmann::json aligned = words_of({"align", model, test, "--format", "json"});
    REQUIRE(heard.size() == aligned.size());
    CHECK(std::abs(heard.back()["start"].get<double>() - aligned.back()["start"].get<double>()) <
          0.3);
  }
}

TEST_CASE("reel-asr trains, evaluates and transcribes") {
  const Folder folder;
  const std::string too_short =
      R"({"audio_filepath": "train0.wav", "duration": 0.1, "text": "aéaéaé"})";
  const std::string train =
      folder.write("train.jsonl", tone_corpus(folder, "train", 100) + too_short);
  const std::string test = folder.write("test.jsonl", tone_corpus(folder, "test", 10));
  const std::string model = folder.path("model");

  const Run training = reel_asr(
      folder, {"train", "--train", train, "--valid", test, "--out", model, "--epochs", "40"});
  INFO(training.err);
  REQUIRE(training.status == 0);
  CHECK(training.out.empty());
  CHECK(training.says("train.jsonl:101: " + folder.path("absent.wav: cannot read")));
  CHECK(training.says("train0.wav: 3 output frames cannot hold its 6 labels; skipped"));
  CHECK(training.says("100 usable utterances of 102"));
  CHECK(training.says("At first a model writes nothing"));
  CHECK(training.says("hours of audio a minute"));
  CHECK(training.says("epoch 40/40"));
  CHECK(training.says("validation WER"));
  CHECK(training.says("heard: "));

  const auto score =
      nlohmann::json::parse(reel_asr(folder, {"evaluate", model, test, "--json"}).out);
  CHECK(score == nlohmann::json{{"wer", 0}, {"cer", 0}, {"utterances", 10}, {"skipped", 1}});
  const Run scored = reel_asr(folder, {"evaluate", model, test});
  CHECK(scored.out == "WER 0.0% CER 0.0%\n");
  CHECK(scored.says("Incomplete, of only 10 of 11 utterances"));
  const std::string mostly_gone = folder.path("gone.csv");
  std::ofstream(mostly_gone) << "path,text\ntrain0.wav,a\ngone1.wav,a\ngone2.wav,a\n";
  const Run unscored = reel_asr(folder, {"evaluate", model, mostly_gone});
  CHECK(unscored.status == 1);
  CHECK(unscored.says("only 1 of its 3 utterances can be read"));

  speak(folder, "new.wav", {2, 0, 0, 1, 2, 1}, 44100);
  CHECK(reel_asr(folder, {"transcribe", model, folder.path("new.wav")}).out == "好aaé好é\n");
  const Run partly =
      reel_asr(folder, {"transcribe", model, model + "/model.safetensors", folder.path("new.wav")});
  CHECK(partly.status == 1);
  CHECK(partly.out == folder.path("new.wav\t好aaé好é\n"));
  CHECK(partly.says("model.safetensors: cannot read it as audio"));

  const auto timed = [](const Run& run) {
    return nlohmann::json::parse(run.out).at("words").at(0);
  };
  const std::string one = folder.write("one.csv", "path,text\nnew.wav,好aaé好é\n");
  for (const auto& word :
       {timed(reel_asr(folder, {"transcribe", model, folder.path("new.wav"), "--json"})),
        timed(reel_asr(folder, {"align", model, one, "--format", "json"}))}) {
    CHECK(word.at("word") == "好aaé好é");
    CHECK((word.at("start") < 0.3 && word.at("end") > 1.4 && word.at("confidence") > 0.5));
  }
  for (int i = 0; i < 2; ++i)
    reel_asr(folder, {"align", model, one, "--format", "srt", "--out", folder.path("captions")});
  CHECK(read_file(folder.path("captions/new.srt")) == read_file(folder.path("captions/new-2.srt")));
  CHECK(nlohmann::json::parse(reel_asr(folder, {"inspect", one, "--json"}).out) ==
        nlohmann::json{{"audio", folder.path("new.wav")}, {"text", "好aaé好é"}, {"duration", 1.8}});

  const std::string lm = folder.path("words.arpa.gz");
  reel_asr(folder, {"lm", folder.write("words.txt", "好aaé好a\n"), "--out", lm});
  CHECK(reel_asr(folder,
                 {"transcribe", model, folder.path("new.wav"), "--lm", lm, "--closed-vocabulary"})
            .out == "好aaé好a\n");
  CHECK(reel_asr(folder, {"lm", one, "--out", one}).says("is not a language model"));
  CHECK(reel_asr(folder, {"evaluate", model, one, "--report", model + "/model.safetensors"})
            .says("is not a report"));

  const std::string hostile =
      folder.write("page.csv", "path,text\nnew.wav,<img src=x a\n<script>.wav,a\n");
  REQUIRE(
      reel_asr(folder, {"evaluate", model, hostile, "--report", folder.path("page.html")}).status ==
      0);
  const std::string page = read_file(folder.path("page.html"));
  for (const char* part : {"<del>&#60;img</del>", "<ins>好aaé好é</ins>", "&#60;script&#62;.wav",
                           "data:image/png", "data:image/svg+xml"})
    CHECK_MESSAGE(page.find(part) != std::string::npos, std::string(part));
  CHECK(page.find("<script") == std::string::npos);

  // The same tones, with a new name for one.
  std::string renamed = read_file(train);
  for (size_t at = renamed.find("é"); at != std::string::npos; at = renamed.find("é"))
    renamed.replace(at, 2, "ü");
  CHECK(reel_asr(folder, {"train", "--train", folder.write("renamed.jsonl", renamed), "--from",
                          model, "--out", folder.path("tuned"), "--epochs", "30"})
            .says("The model's alphabet gains: ü"));
  CHECK(reel_asr(folder, {"transcribe", folder.path("tuned"), folder.path("new.wav")}).out ==
        "好aaü好ü\n");

  const Run again = reel_asr(folder, {"train", "--train", train, "--out", model});
  CHECK(again.status == 1);
  CHECK(again.says("already holds a model"));
}

TEST_CASE("a Conformer with pieces learns, and so does wav2vec2") {
  const Folder folder;
  const std::string train = folder.write("train.jsonl", tone_corpus(folder, "train", 60));
  const auto learn = [&](const std::string& name, const std::string& settings,
                         std::vector<std::string> more) {
    more.insert(more.begin(), {"train", "--train", train, "--out", folder.path(name), "--settings",
                               folder.write("settings.json", settings)});
    const Run run = reel_asr(folder, more);
    INFO(run.err);
    REQUIRE(run.status == 0);
    return run.err;
  };
  learn("conformer",
        R"({"epochs": 60, "lr": 0.005, "batch_seconds": 8, "augment": {"join_seconds": 0},
                         "model": {"channels": 8, "width": 32, "blocks": 1, "heads": 2}})",
        {"--preset", "conformer", "--pieces", "4"});
  CHECK(nlohmann::json::parse(
            reel_asr(folder, {"evaluate", folder.path("conformer"), train, "--json"}).out)
            .at("cer") < 20);

  // Its frozen convolutions are tiny and random, so it does not get as far as writing.
  const std::string log = learn("wav2vec2", R"({"epochs": 8, "lr": 0.01, "batch_seconds": 6})",
                                {"--from", test_file("golden/wav2vec2-layer")});
  const auto loss_in = [&](const std::string& epoch) {
    return std::stod(log.substr(log.rfind(epoch + ", loss ") + epoch.size() + 7));
  };
  CHECK(loss_in("8/8") < loss_in("1/8") / 10);
}

TEST_CASE("the batch behind a NaN is named") {
  const Folder folder;
  const Run run = reel_asr(
      folder, {"train", "--train", folder.write("train.jsonl", tone_corpus(folder, "train", 5)),
               "--out", folder.path("model"), "--settings",
               folder.write("settings.json", R"({"lr": 1e30, "epochs": 3})")});
  CHECK(run.status == 1);
  CHECK(run.says("step 2 gave NaN or infinity, and changed no weight. Its batch was: " +
                 folder.path("train.jsonl:")));
}

TEST_CASE("the same seed gives the same weights, and another seed others") {
  const Folder folder;
  const std::string train = folder.write("train.jsonl", tone_corpus(folder, "train", 30));
  const auto weights = [&](const std::string& name, const std::string& seed) {
    reel_asr(folder, {"train", "--train", train, "--out", folder.path(name), "--epochs", "2",
                      "--seed", seed});
    return read_file(folder.path(name + "/model.safetensors"));
  };
  const std::string first = weights("a", "1");
  CHECK((weights("b", "1") == first));
  CHECK((weights("c", "2") != first));
}
