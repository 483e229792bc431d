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

TEST_CASE("each normal form") {
  const std::string text = "“Don’t,” she said—'well-known' 5% 好，好。";
  CHECK(normalize_text(text) == "don't she said well known 5% 好好");
  CHECK(normalize_text(text, Normalization::upper) == "DON'T SHE SAID WELL KNOWN 5% 好好");
  CHECK(normalize_text(" No,\u200b  Sir ", Normalization::lower) == "no, sir");
  CHECK(normalize_text(text, Normalization::none) == text);
}

TEST_CASE("pieces of words are learned from a text, and spell any word of its characters") {
  const Alphabet pieces =
      Alphabet::learn_pieces(std::vector<std::string>(20, "the other mother, né"), 30);
  CHECK(pieces.encode("the mother").size() < 6);
  CHECK(pieces.decode(pieces.encode("né the home")) == "né the home");
  CHECK(pieces.lacking({"a the"}) == std::vector<std::string>{"a"});
  CHECK(throws([] { Alphabet::of_pieces("not a model"); }, "SentencePiece"));
}

TEST_CASE("an alphabet has the characters of its corpus") {
  const Alphabet alphabet({"да 好", "ad"});
  CHECK(alphabet.tokens() == std::vector<std::string>{" ", "a", "d", "а", "д", "好"});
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

TEST_CASE("two transcripts' words are paired") {
  using Pairs = std::vector<std::pair<std::string_view, std::string_view>>;
  CHECK((word_differences("a b c d e", "b x d e f") ==
         Pairs{{"a", ""}, {"b", "b"}, {"c", "x"}, {"d", "d"}, {"e", "e"}, {"", "f"}}));
}
