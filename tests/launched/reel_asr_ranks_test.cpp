#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <reel/core/files.hpp>
#include <sstream>

#include "support/process.hpp"
#include "support/sound.hpp"

using namespace test;

namespace {

Values metric_in(const std::string& path, const std::string& name) {
  Values values;
  std::istringstream lines(read_file(path));
  for (std::string line; std::getline(lines, line);) {
    const auto record = nlohmann::json::parse(line);
    if (record.contains(name)) values.push_back(record[name]);
  }
  return values;
}

}  // namespace

TEST_CASE("reel-asr on two ranks with --shard takes the steps of one process") {
  const Folder folder;
  const std::string train = folder.write("train.jsonl", tone_corpus(folder, "train", 61));
  const std::string valid = folder.write("valid.jsonl", tone_corpus(folder, "valid", 7));
  const std::string settings = folder.write("settings.json", R"({
      "epochs": 16, "batch_seconds": 12, "model": {"dropout": 0, "blocks": 2},
      "augment": {"join_seconds": 4, "tempo": 0, "warp": 0, "shift": 0, "color": 0,
                  "band_mask": 0, "frame_mask": 0}})");
  const auto command = [&](const std::string& out) {
    return std::vector<std::string>{
        "train",          "--train",    train,    "--valid",  valid,      "--out",
        folder.path(out), "--settings", settings, "--resume", "--device", to_string(device())};
  };

  // One process takes up the run from its first checkpoint, which is from before the first step.
  std::vector<std::string> sharded = command("two");
  sharded.emplace_back("--shard");
  Process ranks = launch(folder, 2, "reel-asr", sharded);
  const std::string first = folder.path("two/checkpoint.safetensors");
  REQUIRE(eventually([&] { return std::filesystem::exists(first); }));
  make_folder(folder.path("one"));
  std::filesystem::create_hard_link(first, folder.path("one/checkpoint.safetensors"));
  const Run run = ranks.wait();
  INFO(run.err);
  REQUIRE(run.status == 0);
  CHECK(run.says("on 2 ranks"));
  CHECK(run.err.find("usable utterances") == run.err.rfind("usable utterances"));
  REQUIRE(Process(folder, "reel-asr", command("one")).wait().status == 0);

  Values shared = metric_in(folder.path("two/metrics.jsonl"), "loss");
  Values alone = metric_in(folder.path("one/metrics.jsonl"), "loss");
  REQUIRE(shared.size() == alone.size());
  CHECK(shared.back() < shared.front() / 4);
  shared.resize(12);  // rounding grows from step to step
  alone.resize(12);
  CHECK(close(shared, alone, device().is_cpu() ? 1e-4 : 2e-2));

  // Early scores are far from 0, so they would show an utterance that is counted twice or left out.
  CHECK(close({metric_in(folder.path("two/metrics.jsonl"), "validation CER").front()},
              {metric_in(folder.path("one/metrics.jsonl"), "validation CER").front()}, 1e-9));
  const auto score = nlohmann::json::parse(
      Process(folder, "reel-asr", {"evaluate", folder.path("two"), valid, "--json"}).wait().out);
  CHECK(close({std::ranges::min(metric_in(folder.path("two/metrics.jsonl"), "validation CER"))},
              {score.at("cer").get<double>()}, 1e-5));
}

TEST_CASE("ranks stop when audio vanishes, and resume to the same best weights") {
  const Folder folder;
  const std::string train = folder.write("train.jsonl", tone_corpus(folder, "train", 30));
  const std::string valid = folder.write("valid.jsonl", tone_corpus(folder, "valid", 5));
  const std::string settings = folder.write("settings.json", R"({
      "epochs": 64, "batch_seconds": 8, "model": {"channels": 8, "width": 32, "blocks": 1}})");
  const auto start = [&](const std::string& out) {
    return launch(
        folder, 2, "reel-asr",
        {"train", "--train", train, "--valid", valid, "--out", folder.path(out), "--settings",
         settings, "--resume", "--save-every", "0", "--device", to_string(device())});
  };
  REQUIRE(start("calm").wait().status == 0);
  Process ranks = start("stopped");
  REQUIRE(eventually([&] {
    return std::filesystem::exists(folder.path("stopped/checkpoint.safetensors")) &&
           read_file(folder.path("stopped/metrics.jsonl")).size() > 4000;
  }));
  std::filesystem::rename(folder.path("valid1.wav"), folder.path("away"));  // the second rank's
  const Run stopped = ranks.wait();
  INFO(stopped.err);
  CHECK((stopped.status == 1 && stopped.says("valid1.wav: it cannot be read any more")));
  std::filesystem::rename(folder.path("away"), folder.path("valid1.wav"));
  REQUIRE(start("stopped").wait().status == 0);
  for (const std::string name : {"model.safetensors", "metrics.jsonl"})
    CHECK((read_file(folder.path("stopped/" + name)) == read_file(folder.path("calm/" + name))));
}

TEST_CASE("ranks that share the survey find what one process finds") {
  const Folder folder;
  const std::string train = folder.write("train.jsonl", tone_corpus(folder, "train", 11));
  const auto audio_of = [&](int line) {
    std::istringstream lines(read_file(train));
    std::string text;
    for (int i = 0; i < line; ++i) std::getline(lines, text);
    return folder.path(nlohmann::json::parse(text).at("audio_filepath").get<std::string>());
  };
  std::filesystem::remove(audio_of(2));
  write_file(audio_of(6), "not audio");
  std::filesystem::resize_file(audio_of(7), std::filesystem::file_size(audio_of(7)) - 200);
  const auto report = [&](int ranks) {
    const Run run = launch(folder, ranks, "reel-asr",
                           {"train", "--train", train, "--out", folder.path(message(ranks)),
                            "--epochs", "2", "--device", to_string(device())})
                        .wait();
    INFO(run.err);
    REQUIRE(run.status == 0);
    const size_t start = run.err.find("9 usable utterances of 12");
    REQUIRE(start != std::string::npos);
    return run.err.substr(start, run.err.find("At first") - start);
  };
  const std::string shared = report(3);
  for (const int line : {2, 6, 7})
    CHECK(shared.find(message("train.jsonl:", line, ": ")) != std::string::npos);
  CHECK(shared == report(1));
}

TEST_CASE("a failure that every rank of reel-asr meets is told once") {
  const Folder folder;
  const Run run = launch(folder, 3, "reel-asr",
                         {"train", "--train", folder.path("absent.csv"), "--out", folder.path("m")})
                      .wait();
  CHECK(run.status == 1);
  CHECK(run.says("absent.csv"));
  CHECK(run.err.find("reel-asr: ") == run.err.rfind("reel-asr: "));
}
