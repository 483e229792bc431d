#include <nlohmann/json.hpp>
#include <reel/speech/speech.hpp>
#include <sstream>

#include "support/test.hpp"

using namespace test;
using namespace reel::speech;

namespace {

std::vector<std::string> captions_of(const std::vector<Word>& words) {
  std::istringstream lines(format_words({}, words, WordFormat::srt));
  std::vector<std::string> captions;
  for (std::string line; std::getline(lines, line);) {
    if (line.find(" --> ") == std::string::npos) continue;
    std::string& caption = captions.emplace_back();
    while (std::getline(lines, line) && !line.empty())
      caption += (caption.empty() ? "" : "\n") + line;
  }
  return captions;
}

std::string repeated(const std::string& text, int count) {
  return count == 0 ? "" : text + repeated(text, count - 1);
}

// At an even pace.
std::vector<Word> spoken(const std::string& text, double seconds = 0.25) {
  std::vector<Word> words;
  for (const std::string_view word : words_of(text)) {
    const double start = seconds * static_cast<double>(words.size());
    words.push_back({std::string(word), start, start + seconds});
  }
  return words;
}

}  // namespace

TEST_CASE("subtitles break after sentences and clauses, in up to two lines") {
  CHECK(captions_of(spoken("When the train came in at last, nobody was on the platform. Mr. Hale "
                           "waited for an hour and a half, "
                           "before he walked home through the rain.")) ==
        std::vector<std::string>{
            "When the train came in at last,\nnobody was on the platform.",
            "Mr. Hale waited for an hour and a half,\nbefore he walked home through the rain."});
  std::vector<Word> chinese =
      spoken("今天 天气 非常 好， 我们 一起 去 附近的 公园 散步 吧。 明天 可能 会 下雨。");
  for (Word& word : chinese) word.joined = true;
  CHECK(captions_of(chinese) ==
        std::vector<std::string>{"今天天气非常好，\n我们一起去附近的公园散步吧。",
                                 "明天可能会下雨。"});
}

TEST_CASE("a subtitle stays long enough to read, and never meets the next") {
  CHECK(captions_of(spoken("Yes. No. Well then, we shall see.")).size() == 1);
  CHECK(format_words({}, {{"Yes", 2, 2.1}, {"No", 2.85, 3}}, WordFormat::srt) ==
        "1\n00:00:01,850 --> 00:00:02,850\nYes\n\n2\n00:00:02,850 --> 00:00:03,850\nNo\n\n");
}

TEST_CASE("WebVTT and TextGrid keep markup and quotes as text") {
  const std::vector<Word> words{{"<i>&-->", 0.5, 1}, {"\"b\"", 0.9, 2}};
  CHECK(format_words({}, words, WordFormat::vtt) ==
        "WEBVTT\n\n1\n00:00:00.500 --> 00:00:02.000\n&lt;i&gt;&amp;--&gt; \"b\"\n\n");
  const std::string grid = format_words({}, words, parse_word_format("TextGrid"));
  CHECK(grid.find("intervals: size = 3\n") != std::string::npos);
  CHECK(
      grid.ends_with("xmin = 1.000\n            xmax = 2.000\n            text = \"\"\"b\"\"\"\n"));
}

TEST_CASE("a word that no subtitle can hold is cut between graphemes") {
  const std::string thai = "ที่";  // of three code points
  CHECK(captions_of({{"a" + repeated(thai, 20), 0, 2}}) ==
        std::vector{"a" + repeated(thai, 10) + "\n" + repeated(thai, 10)});
  CHECK(captions_of({{repeated("好", 10), 0, 9}}) ==
        std::vector{repeated("好", 6), repeated("好", 4)});
  CHECK(format_words({}, {{"好", 1, 60}}, WordFormat::srt) ==
        "1\n00:00:01,000 --> 00:00:07,000\n好\n\n");
}

TEST_CASE("each format marks a word that is not said") {
  const std::vector<Word> words{{"a", 1, 2, 0.5},
                                {.text = "b", .start = 2, .end = 2, .said = false}};
  CHECK(format_words({"x"}, words, WordFormat::text) ==
        "1.00\t2.00\t0.500\ta\n2.00\t2.00\t0.000\tb\n");
  CHECK(format_words({"x"}, words, WordFormat::ctm) ==
        "x 1 1.00 1.00 a 0.500\nx 1 2.00 0.00 b 0.000\n");
  CHECK(format_words({"x"}, words, WordFormat::json)
            .ends_with(R"("confidence": 0.000, "said": false}]})"
                       "\n"));
  CHECK(captions_of(as_written(words, "A, [door slams] B!", Normalization::standard)) ==
        std::vector<std::string>{"A,"});
}

TEST_CASE("names and words stay text, and stay one field") {
  const std::string name = "a b\u3000c;\n\u009b.wav";
  const std::vector<Word> words{{"x\ty z", 0, 1, 1}};
  CHECK(format_words({name}, words, WordFormat::ctm) ==
        "a_b_c_\\n\\u009b 1 0.00 1.00 x\\ty_z 1.000\n");
  CHECK(format_words({name}, words, WordFormat::text) == "0.00\t1.00\t1.000\tx\\ty z\n");
  const std::string json = format_words({name}, words, WordFormat::json);
  CHECK(json.find("\u009b") == std::string::npos);
  CHECK(nlohmann::json::parse(json).at("audio") == name);
  CHECK(captions_of({{"R&D &lt; \\N\n", 0, 1}})[0] == "R&D &\u2060lt; \\\u2060N\\n");
}
