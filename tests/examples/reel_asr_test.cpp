// reel-asr from end to end, on a language whose letters are tones.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <nlohmann/json.hpp>
#include <reel/core/files.hpp>

#include "support/sound.hpp"
#include "support/test.hpp"

using namespace test;

namespace {

struct Run {
  int status;
  std::string out, err;

  bool says(const std::string& words) const { return err.find(words) != std::string::npos; }
};

Run reel_asr(const Folder& folder, std::vector<std::string> words) {
  words.insert(words.begin(),
               std::filesystem::read_symlink("/proc/self/exe").replace_filename("reel-asr"));
  words.insert(words.end(), {"--device", to_string(device()), "--threads", "2"});
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  const std::string out = folder.write("out", "");
  const std::string err = folder.write("err", "");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err.c_str(), O_WRONLY, 0);
  pid_t child = 0;
  REQUIRE(posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ) == 0);
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  waitpid(child, &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, read_file(out), read_file(err)};
}

// Returns the manifest's line.
std::string speak(const Folder& folder, const std::string& name,
                  const std::vector<int64_t>& letters, int rate) {
  const std::vector<std::string> alphabet{"a", "é", "好"};
  const Values pitches{250, 1000, 3000};
  std::vector<float> samples;
  std::string text;
  for (const int64_t letter : letters) {
    for (const float sample : tone(pitches[letter], 0.2, rate)) samples.push_back(sample);
    samples.resize(samples.size() + rate / 10);
    text += alphabet[letter];
  }
  folder.write(name, wav_file(samples, rate));
  return message(R"({"audio_filepath": ")", name, R"(", "text": ")", text, "\"}\n");
}

std::string corpus_of(const Folder& folder, const std::string& name, int count) {
  Random random(count);
  std::string manifest;
  for (int i = 0; i < count; ++i) {
    std::vector<int64_t> letters(random.integer(2, 5));
    for (int64_t& letter : letters) letter = random.integer(0, 2);
    manifest += speak(folder, message(name, i, ".wav"), letters, i % 2 == 0 ? 16000 : 22050);
  }
  return manifest + R"({"audio_filepath": "absent.wav", "text": "a"})" + "\n";
}

}  // namespace

TEST_CASE("reel-asr trains, evaluates and transcribes") {
  const Folder folder;
  const std::string too_short =
      R"({"audio_filepath": "train0.wav", "duration": 0.1, "text": "aéaéaé"})";
  const std::string train =
      folder.write("train.jsonl", corpus_of(folder, "train", 100) + too_short);
  const std::string test = folder.write("test.jsonl", corpus_of(folder, "test", 10));
  const std::string model = folder.path("model");

  const Run training = reel_asr(
      folder, {"train", "--train", train, "--valid", test, "--out", model, "--epochs", "40"});
  INFO(training.err);
  REQUIRE(training.status == 0);
  CHECK(training.out.empty());
  CHECK(training.says("train.jsonl:101: " + folder.path("absent.wav: cannot read")));
  CHECK(training.says("train0.wav: 3 output frames cannot hold its 6 labels; skipped"));
  CHECK(training.says("epoch 40/40"));
  CHECK(training.says("validation WER"));
  CHECK(training.says("heard: "));

  const auto score =
      nlohmann::json::parse(reel_asr(folder, {"evaluate", model, test, "--json"}).out);
  CHECK(score == nlohmann::json{{"wer", 0}, {"cer", 0}, {"utterances", 10}, {"skipped", 1}});
  CHECK(reel_asr(folder, {"evaluate", model, test}).out == "WER 0.0% CER 0.0%\n");

  speak(folder, "new.wav", {2, 0, 0, 1, 2, 1}, 44100);
  CHECK(reel_asr(folder, {"transcribe", model, folder.path("new.wav")}).out == "好aaé好é\n");
  const Run partly = reel_asr(folder, {"transcribe", model, train, folder.path("new.wav")});
  CHECK(partly.status == 1);
  CHECK(partly.out == folder.path("new.wav\t好aaé好é\n"));
  CHECK(partly.says("train.jsonl: cannot read it as audio"));

  const Run again = reel_asr(folder, {"train", "--train", train, "--out", model});
  CHECK(again.status == 1);
  CHECK(again.says("already holds a model"));
}

TEST_CASE("the same seed gives the same weights, and another seed others") {
  const Folder folder;
  const std::string train = folder.write("train.jsonl", corpus_of(folder, "train", 30));
  const auto weights = [&](const std::string& name, const std::string& seed) {
    reel_asr(folder, {"train", "--train", train, "--out", folder.path(name), "--epochs", "2",
                      "--seed", seed});
    return read_file(folder.path(name + "/model.safetensors"));
  };
  const std::string first = weights("a", "1");
  CHECK((weights("b", "1") == first));
  CHECK((weights("c", "2") != first));
}
