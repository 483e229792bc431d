#include <reel/speech/speech.hpp>

#include "support/test.hpp"

using namespace test;
using namespace reel::speech;

TEST_CASE("text is lower-cased, composed and evenly spaced") {
  CHECK(normalize_text("  Turn\tLEFT\u00a0 now\r\n") == "turn left now");
  CHECK(normalize_text("CAFE\u0301 ПРИВЕТ 你好") == "caf\u00e9 привет 你好");
  CHECK(normalize_text(std::string("a\0b", 3)) == "a b");
  CHECK(throws([] { normalize_text("caf\xe9"); }, "not UTF-8"));
}

TEST_CASE("an alphabet has the characters of its corpus") {
  const Alphabet alphabet({"да 好", "ad"});
  CHECK(alphabet.characters() == std::vector<std::string>{" ", "a", "d", "а", "д", "好"});
  CHECK(alphabet.classes() == 7);
  CHECK(alphabet.encode("好 д") == std::vector<int32_t>{6, 1, 5});
  CHECK(alphabet.decode({6, 1, 5}) == "好 д");
  CHECK(throws([&] { alphabet.encode("é"); }, "'é' is not in the alphabet"));
  CHECK(throws([&] { alphabet.decode({0}); }, "class 0"));
}

TEST_CASE("greedy decoding merges runs and drops blanks") {
  const Tensor logits = make({0, 1, 0, 0, 1, 0, 1, 0, 0, 0, 1, 0, 0, 0, 1}, {5, 3});
  CHECK(greedy_decode(logits) == std::vector<int32_t>{1, 1, 2});
  CHECK(frames_needed({1, 1, 2}) == 4);
}

TEST_CASE("error rates count words and code points") {
  ErrorRates rates;
  rates.add("kitten", "sitting");
  CHECK(rates.character_errors == 3);
  rates.add("ça va là", "ca va là bas");
  rates.add("no", "");
  CHECK(rates.words == 5);
  CHECK(rates.word_errors == 4);
  CHECK(to_string(rates) == "WER 80.0% CER 62.5%");
  CHECK(ErrorRates().wer() == 0);
}

TEST_CASE("a manifest is read, however its lines end") {
  const Folder folder;
  for (const std::string end : {"\n", "\r\n", "\r"}) {
    const Corpus corpus = read_corpus(folder.write(
        "m.jsonl",
        message(
            "\xEF\xBB\xBF", R"({"audio_filepath": "a/b.wav", "text": "One", "duration": null})",
            end, " ", end,
            R"({"text": "", "audio_filepath": "/c.wav", "offset": 1.5, "duration": 2, "x": 1})")));
    REQUIRE(corpus.size() == 2);
    CHECK(corpus[0].audio.path.string() == folder.path("a/b.wav"));
    CHECK(corpus[0].text == "one");
    CHECK(!corpus[0].audio.duration);
    CHECK(corpus[1].audio.path.string() == "/c.wav");
    CHECK(corpus[1].audio.offset == 1.5);
    CHECK(corpus[1].audio.duration == 2);
    CHECK(corpus[1].origin == folder.path("m.jsonl:3"));
  }
}

TEST_CASE("a bad manifest is refused, with its line") {
  const Folder folder;
  const auto refused = [&](const std::string& contents, const std::string& words) {
    return throws([&] { read_corpus(folder.write("m.jsonl", contents)); }, words);
  };
  CHECK(refused("\n{\"audio_filepath\": \"a\"}", "m.jsonl:2: there is no \"text\""));
  CHECK(refused(R"({"audio_filepath": "a", "text": 5})", "\"text\" must be a string, not 5"));
  CHECK(refused(R"({"audio_filepath": "a", "text": "", "offset": -1})",
                "\"offset\" must be a number of seconds"));
  CHECK(refused(R"({"audio_filepath": "a\u0000b", "text": ""})", "is not a path"));
  CHECK(refused("a.wav,hello", "m.jsonl:1: not valid JSON"));
  CHECK(refused("[]", "expected a JSON object"));
  CHECK(refused("\xFF\xFE{", "UTF-16"));
  CHECK(refused("\n", "no utterances"));
}
