// What transcribe and align take: folders, lists, a text file, and a pipe that stays open.
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <reel/core/files.hpp>

#include "support/process.hpp"
#include "support/tones.hpp"

using namespace test;

namespace {

Process in_shell(const Folder& folder, const std::string& before, const std::string& command,
                 const std::string& after) {
  return {folder,
          "/bin/sh",
          {"-c", message("cd '", folder.path(""), "'; ", before, " '", program_path("reel-asr"),
                         "' ", command, " '", published_folder("parakeet-ctc"), "' ", after)}};
}

}  // namespace

TEST_CASE("transcribe takes folders and lists, and align a recording with a text file") {
  const Folder folder;
  std::filesystem::create_directories(folder.path("all/more"));
  say(folder, "all/a.wav", "low mid");
  say(folder, "all/more/b c.WAV", "high low");
  folder.write("all/._a.wav", "not audio");
  folder.write("all/list.txt", "\xEF\xBB\xBF# mine\r\n\"more\\b c.WAV\"\r\n\r\n");
  folder.write("all/list.csv", "path,text\na.wav,x\n");
  CHECK(in_shell(folder, "", "transcribe", "all").wait().out ==
        "all/a.wav\tlow mid\nall/more/b c.WAV\thigh low\n");
  const Run listed =
      in_shell(folder, "", "transcribe", "all/list.txt none.txt all/list.csv").wait();
  CHECK(listed.out.ends_with("a.wav\tlow mid\n"));
  CHECK(listed.out.find("b c.WAV\thigh low\n") != std::string::npos);
  CHECK((listed.status == 1 && listed.says("none.txt")));

  for (const std::string& list : {folder.write("all/one.csv", "path\na.wav\n"),
                                  folder.write("all/two.csv", "audio,speaker\na.wav,x\n"),
                                  folder.write("all/three.csv", "id;file\n1;a.wav\n"),
                                  folder.write("all/l.jsonl", R"({"audio_filepath": "a.wav"})"),
                                  folder.write("all/wav.scp", "a a.wav\n")})
    CHECK_MESSAGE(in_shell(folder, "", "transcribe", list).wait().out.ends_with("a.wav\tlow mid\n"),
                  list);

  folder.write("a.txt", "Low,\r\nmid!\r\n");
  const Run aligned = in_shell(folder, "", "align", "all/a.wav a.txt --format vtt").wait();
  CHECK(aligned.out.starts_with("WEBVTT\n"));
  CHECK(aligned.out.ends_with("\nLow, mid!\n\n"));
}

TEST_CASE("live input is printed utterance by utterance, while the pipe is open") {
  if (!has_ffmpeg()) return;
  const Folder folder;
  REQUIRE(mkfifo(folder.path("pipe").c_str(), 0600) == 0);
  folder.write("heard", "");
  Process live = in_shell(folder, "", "transcribe", "- < pipe > heard");
  const int pipe = open(folder.path("pipe").c_str(), O_WRONLY | O_CLOEXEC);
  const auto send = [&](const std::string& bytes) {
    REQUIRE(write(pipe, bytes.data(), bytes.size()) == std::ssize(bytes));
  };
  send(wav_file(said("low mid ."), 16000));
  CHECK(eventually([&] { return read_file(folder.path("heard")) == "low mid\n"; }));
  send(wav_file(said(". . high low"), 16000).substr(44));
  close(pipe);
  CHECK(live.wait().status == 0);
  CHECK(read_file(folder.path("heard")) == "low mid\nhigh low\n");
}

TEST_CASE("live input may be compressed, raw, or of another rate") {
  if (!has_ffmpeg()) return;
  const Folder folder;
  say(folder, "a.wav", "low mid . . high low");
  for (const char* form : {"-ar 44100 -ac 2 -c:a pcm_s24le -f wav - |", "-f flac - |", "-f ogg - |",
                           "-f mp3 - |", "-c:a pcm_mulaw -f wav - |"}) {
    CHECK_MESSAGE(in_shell(folder, message("ffmpeg -v error -i a.wav ", form), "transcribe", "-")
                          .wait()
                          .out == "low mid\nhigh low\n",
                  std::string(form));
  }
  CHECK(in_shell(folder, "tail -c +45 a.wav |", "transcribe", "- --raw 16000").wait().out ==
        "low mid\nhigh low\n");
  CHECK(in_shell(folder, "echo nothing |", "transcribe", "-").wait().says("--raw"));
}
