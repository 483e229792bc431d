// Alignment of imperfect transcripts, on logits in which each word's time is known.
#include <algorithm>
#include <reel/speech/speech.hpp>

#include "support/test.hpp"

using namespace test;
using namespace reel::speech;

namespace {

constexpr double frame = 0.04;
const Alphabet english({"abcdefghijklmnopqrstuvwxyz "});

// Each character takes three frames, of which the first has its label. A full stop is a pause.
// That share of the letters is heard as another, as nothing, or with one more.
struct Speech {
  Speech(const std::string& text, const Alphabet& alphabet, double error_rate = 0) {
    Random random(7);
    std::vector<int32_t> path;
    char32_t last = ' ';
    for (const char32_t point : code_points(text)) {
      if (point != ' ' && last == ' ') starts.push_back(frame * static_cast<double>(path.size()));
      last = point;
      const size_t at = path.size();
      path.resize(at + (point == '.' ? 15 : 3));
      if (point != '.') path[at] = alphabet.encode(utf8({&point, 1}))[0];
      if (point == '.' || static_cast<double>(random.integer(0, 100)) >= 100 * error_rate) continue;
      const int64_t kind = random.integer(0, 3);
      path[at + kind / 2] =
          kind == 0 ? 0 : static_cast<int32_t>(random.integer(1, alphabet.classes()));
    }
    logits = (tensor(path).unsqueeze(1) == arange(alphabet.classes())).to(DType::float32) *
             (error_rate > 0 ? 5 : 15);
  }

  Tensor logits;
  Values starts;  // of the words
};

const std::vector<std::string> sentences{"the ferry left before anyone had found the tickets",
                                         "the rain kept falling on the harbour all night",
                                         "nobody could say where the captain was",
                                         "by morning every boat had come home"};

// Those of the sentences, such as "013".
std::string chosen(const std::string& numbers, const char* between = " ") {
  std::string text;
  for (const char number : numbers) text += (text.empty() ? "" : between) + sentences[number - '0'];
  return text;
}

Values starts_of(const std::vector<Word>& words) {
  Values starts;
  for (const Word& word : words) {
    if (word.said) starts.push_back(word.start);
  }
  return starts;
}

Values starts_in(const Speech& speech, const std::string& numbers) {
  Values starts;
  auto next = speech.starts.begin();
  for (size_t i = 0; i < sentences.size(); ++i) {
    const auto count = std::ssize(words_of(sentences[i]));
    if (numbers.find(message(i)) != std::string::npos)
      starts.insert(starts.end(), next, next + count);
    next += count;
  }
  return starts;
}

}  // namespace

TEST_CASE("speech that the transcript lacks is passed over, wherever it is") {
  const Speech speech(chosen("0123", ". "), english);
  for (const std::string kept : {"0123", "123", "023", "013", "012", "03", "1", "2"}) {
    INFO(kept);
    const Alignment found = align_text(speech.logits, chosen(kept), english, frame);
    CHECK(close(starts_of(found.words), starts_in(speech, kept), 1e-9));
    CHECK(found.match > (kept == "0123" ? 0.99 : 0.8));
  }
}

TEST_CASE("words that are not said are marked, and move no others") {
  for (const std::string said : {"123", "023", "012", "03"}) {
    INFO(said);
    const Speech speech(chosen(said, ". "), english);
    const std::vector<Word> words = align_text(speech.logits, chosen("0123"), english, frame).words;
    CHECK(text_of(words) == chosen("0123"));
    CHECK(close(starts_of(words), speech.starts, 1e-9));
    CHECK(std::ranges::is_sorted(words, {}, &Word::start));
    for (const Word& word : words)
      CHECK(word.said == (word.end > word.start && word.confidence > 0.9));
  }
  const Speech speech(sentences[3], english);
  const auto words =
      align_text(speech.logits, "by morning every single boat had come home", english, frame).words;
  CHECK(!words[3].said);
  CHECK(close(starts_of(words), speech.starts, 1e-9));
}

TEST_CASE("a weak model aligns the right text, and another text has no match") {
  const Speech weak(chosen("0123", ". "), english, 0.35);
  const Alignment found = align_text(weak.logits, chosen("023"), english, frame);
  const Values starts = starts_of(found.words), expected = starts_in(weak, "023");
  REQUIRE(starts.size() == expected.size());
  for (size_t i = 0; i < starts.size(); ++i) CHECK(std::abs(starts[i] - expected[i]) < 0.3);
  CHECK(found.match > 0.3);
  for (const double error_rate : {0.0, 0.35}) {
    const Speech other(chosen("01", ". "), english, error_rate);
    CHECK(align_text(other.logits, chosen("23"), english, frame).match < 0.1);
  }
  CHECK(align_text(Speech("...", english).logits, sentences[0], english, frame).match < 0.1);
  CHECK(throws([&] { align_text(Speech("a", english).logits, sentences[0], english, frame); },
               "cannot hold"));
}

TEST_CASE("a long recording is aligned through checkpoints") {
  Random random(1);
  std::string spoken, written;
  std::vector<bool> is_written;
  for (int i = 0; i < 500; ++i) {
    std::string word(random.integer(2, 8), ' ');
    for (char& letter : word) letter = static_cast<char>('a' + random.integer(0, 26));
    spoken += word + " ";
    is_written.push_back(i / 20 % 5 != 2);
    if (is_written.back()) written += word + " ";
  }
  const Speech speech(spoken, english);
  Values expected;
  for (size_t i = 0; i < is_written.size(); ++i) {
    if (is_written[i]) expected.push_back(speech.starts[i]);
  }
  CHECK(close(starts_of(align_text(speech.logits, written, english, frame).words), expected, 1e-9));
}

TEST_CASE("pieces are aligned as characters are") {
  const Alphabet pieces = Alphabet::learn_pieces(sentences, 40);
  std::vector<int32_t> path;
  Values starts;
  for (const std::string& sentence : sentences) {
    for (const int32_t id : pieces.encode(sentence)) {
      const std::string_view before = path.empty() ? "" : pieces.text_of(path[path.size() - 2]);
      const std::string_view token = pieces.text_of(id);
      if (&sentence != &sentences[1] && token != " " && (token[0] == ' ' || before == " "))
        starts.push_back(frame * static_cast<double>(path.size()));
      path.insert(path.end(), {id, 0});
    }
  }
  const Tensor logits =
      (tensor(path).unsqueeze(1) == arange(pieces.classes())).to(DType::float32) * 15;
  CHECK(close(starts_of(align_text(logits, chosen("023"), pieces, frame).words), starts, 1e-9));
}

TEST_CASE("a number that the model cannot write takes the gap where it is said") {
  const Speech speech("gate twelve closes", english);
  const std::vector<Word> words = align_text(speech.logits, "gate 12 closes", english, frame).words;
  CHECK((words[1].said && words[1].confidence == 0));
  CHECK(close(Values{words[1].start, words[1].end}, {0.4, 1.44}, 1e-9));
}

TEST_CASE("a short run of text is cut at a long pause") {
  const Alphabet chinese({"你好再见"});
  const Speech speech("你好..........再见", chinese);
  for (const std::vector<Word>& words :
       {align_text(speech.logits, "你好再见", chinese, frame).words,
        timed_words(speech.logits, greedy_decode(speech.logits), chinese, frame)}) {
    CHECK(text_of(words) == "你好再见");
    CHECK(close(starts_of(words), {0, 6.24}, 1e-9));
  }
}

TEST_CASE("Chinese has words, whose subtitles keep their punctuation and get no spaces") {
  const std::string text = "我们今天去北京，他说：「明天回来。」";
  const std::string plain = normalize_text(text);
  const Alphabet chinese({plain});
  const Speech speech("我们今天去北京..他说明天回来", chinese);
  for (const std::vector<Word>& words :
       {align_text(speech.logits, plain, chinese, frame).words,
        timed_words(speech.logits, greedy_decode(speech.logits), chinese, frame)}) {
    CHECK(text_of(words) == plain);
    CHECK((words[0].text == "我们" && words[3].text == "北京"));
    CHECK(close(Values{words[3].start, words[3].end}, {0.6, 0.76}, 1e-9));
    // Each stays for 2.6 / 17 s a character.
    CHECK(format_words({}, as_written(words, text, Normalization::standard), WordFormat::srt) ==
          "1\n00:00:00,000 --> 00:00:01,224\n我们今天去北京，\n\n"
          "2\n00:00:02,040 --> 00:00:03,569\n他说：「明天回来。」\n\n");
  }
}
