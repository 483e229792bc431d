// The limits of docs/formats.md. bench/readers.py tries them under caps on memory and time.
#include <filesystem>
#include <reel/core/files.hpp>
#include <reel/speech/speech.hpp>

#include "fuzz/readers.hpp"
#include "support/test.hpp"

using namespace test;
namespace fs = std::filesystem;

namespace {

std::string repeated(const std::string& text, size_t count) {
  std::string all;
  for (size_t i = 0; i < count; ++i) all += text;
  return all;
}

Verdict refuses(const std::string& reader, const std::string& path, const std::string& words) {
  return throws([&] { fuzz::read(reader, path); }, words);
}

// It takes no room on the disk.
std::string huge(const Folder& folder, const std::string& name, const std::string& start = "") {
  fs::resize_file(folder.write(name, start), int64_t{3} << 30);
  return folder.path(name);
}

}  // namespace

TEST_CASE("a file that is too large, or has no end, is refused unread") {
  const Folder folder;
  CHECK(refuses("manifest", huge(folder, "list.csv"), "list.csv: it is too large"));
  CHECK(refuses("recipe", huge(folder, "model.json"), "up to 67108864 bytes"));
  CHECK(refuses("model", folder.path(""), "model.json: it is too large"));
  CHECK(refuses("safetensors", huge(folder, "weights", {"\0\0\0\x10\0\0\0\0", 8}),
                "its header has 268435456 bytes"));
  CHECK(refuses("manifest", "/dev/zero", "it is a device"));
  CHECK(refuses("arpa", "/dev/zero", ":1: the line has more than 65536 bytes"));
  CHECK(read_file(folder.write("four", "1234"), 4) == "1234");
  CHECK(throws([&] { read_file(folder.path("four"), 3); }, "too large"));
}

TEST_CASE("JSON has limits on its depth and its values") {
  const Folder folder;
  const auto with = [&](const std::string& value) {
    return folder.write("list.jsonl", R"({"path": "a.wav", "text": "a", "more": )" + value + "}");
  };
  CHECK(speech::read_corpus(with(repeated("[", 63) + repeated("]", 63))).size() == 1);
  CHECK(refuses("manifest", with(repeated("[", 64) + repeated("]", 64)),
                ":1: the JSON is nested more than 64 deep"));
  CHECK(refuses("manifest", with("[" + repeated(repeated("0,", 1000), 10'000) + "0]"),
                "more than 10000000 values"));
}

TEST_CASE("a list has limits on its fields, its paths and its marks") {
  const Folder folder;
  const auto with = [&](const std::string& row) {
    return folder.write("list.csv", "path,text\n" + row);
  };
  CHECK(speech::read_corpus(with("a.wav,a" + repeated(",", 65534))).size() == 1);
  CHECK(refuses("manifest", with("a.wav,a" + repeated(",", 65535)),
                "list.csv:2: it has more than 65536 fields"));
  CHECK(refuses("manifest", with(repeated("a/", 2048) + "a.wav,a"),
                "list.csv:2: the audio's name has more than 4096"));
  CHECK(speech::read_corpus(with("a.wav,x" + repeated("\u0316", 256))).size() == 1);
  CHECK(refuses("manifest", with("a.wav,x" + repeated("\u0316", 257)),
                "list.csv:2: the text has more than 256 combining"));
  CHECK(refuses("manifest",
                folder.write("list.csv", "\"title\nx\npath,text\n" + repeated("y", 70'000) + "\""),
                "list.csv:3: the row is inside a quote"));
  // Longer than one block of the decoder.
  CHECK(speech::read_corpus(with("a.wav," + repeated("好", 50'000)))[0].text ==
        repeated("好", 50'000));
}

TEST_CASE("links between folders list nothing twice") {
  const Folder folder;
  for (int i = 0; i < 30; ++i) {
    fs::create_directories(folder.path(message("corpus/", i)));
    for (int j = 0; j < 30; ++j)
      fs::create_symlink(message("../", j), folder.path(message("corpus/", i, "/to", j)));
  }
  fs::create_symlink("..", folder.path("corpus/up"));
  folder.write("outside.trans.txt", "b TWO\n");
  folder.write("corpus/7/1.trans.txt", "a ONE\n");
  const speech::Corpus corpus = speech::read_corpus(folder.path("corpus"));
  REQUIRE(corpus.size() == 1);
  CHECK(corpus[0].text == "ONE");
}

TEST_CASE("an ARPA file has limits on its n-grams and its idle lines") {
  const Folder folder;
  const auto refused = [&](const std::string& text, const std::string& words) {
    return refuses("arpa", folder.write("m.arpa", text), words);
  };
  CHECK(refused("\\data\\\nngram 1=300000000\nngram 2=100000001\n",
                ":3: it has more than 400000000 n-grams"));
  CHECK(refused("\\data\\\n" + repeated("ngram 1=1\n", 99), ":8: its order is more than 6"));
  CHECK(refused("\\data\\\nngram 1=1\n\\1-grams:\n-1 a\n-1 b\n-1 c\n",
                ":5: it has more 1-grams than the 1 that"));
  CHECK(refused(repeated("\n", 20'000), ":10001: it has more than 10000 blank lines"));
  CHECK(refused(repeated("prose\n", 20'000), ":10001: it has no \\data\\ line"));
  const auto with_score = [](const std::string& score) {
    return "\\data\\\nngram 1=1\n\\1-grams:\n" + score + " a\n\\end\\\n";
  };
  CHECK(refused(with_score("3e38"), ":4: the score 3e+38 is too large"));
  CHECK(speech::LanguageModel(folder.write("m.arpa", with_score("-1e-50"))).order() == 1);
  CHECK(refused("mmap lm http", "KenLM's binary format"));
}

TEST_CASE("a small folder cannot ask for a huge model") {
  const Folder folder;
  fs::copy(test_file("releases/0.1/model"), folder.path(""));
  std::string settings = read_file(folder.path("model.json"));
  settings.replace(settings.find("\"width\": 16"), 11, "\"width\": 2048");
  folder.write("model.json", settings);
  CHECK(refuses("model", folder.path(""), "model.json: it describes a model of over"));
  for (const int stride : {1, 8}) {
    speech::Wav2Vec2Settings wav2vec2;
    wav2vec2.conv_stride.assign(7, stride);
    CHECK(throws([&] { speech::make_model(1, 5, wav2vec2); }, "not 64 to 4096"));
  }
}

TEST_CASE("the fuzzers' seeds are accepted, so that they start from deep inside each reader") {
  const Folder folder;
  for (const std::string target :
       {"safetensors", "npy", "image", "checkpoint", "settings", "tokenizer", "manifest", "arpa"}) {
    for (const fs::path& file : fs::directory_iterator(test_file("fuzz/seeds/" + target))) {
      INFO(file.string());
      CHECK(fuzz::try_input(target, read_file(file), folder.path("input")));
    }
    CHECK_FALSE(fuzz::try_input(target, "junk", folder.path("input")));
  }
}
