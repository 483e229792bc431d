// From the frames of labels to the times of words.
#include <algorithm>
#include <cmath>
#include <reel/autograd/operations.hpp>
#include <reel/losses/losses.hpp>
#include <reel/speech/decoding.hpp>
#include <reel/speech/decoding/lattice.hpp>
#include <reel/speech/decoding/segmentation.hpp>
#include <reel/speech/text/strings.hpp>
#include <set>
#include <utility>

namespace reel::speech {
namespace {

// Greedy labels need no search, which on an hour of speech would take a minute.
std::vector<Stay> greedy_stays(const Tensor& log_probs) {
  const std::vector<int32_t> path = argmax(log_probs, 1).to_vector<int32_t>();
  const std::vector<double> probabilities = exp(amax(log_probs, 1)).to_vector<double>();
  std::vector<Stay> stays;
  for (int64_t t = 0; t < std::ssize(path); ++t) {
    if (path[t] == Alphabet::blank) continue;
    if (t == 0 || path[t] != path[t - 1]) stays.push_back({t, t, 0});
    Stay& stay = stays.back();
    stay.probability +=
        (probabilities[t] - stay.probability) / static_cast<double>(++stay.end - stay.start);
  }
  return stays;
}

std::vector<Stay> aligned_stays(const Tensor& log_probs, const std::vector<int32_t>& labels) {
  if (frames_needed(labels) > log_probs.size(0))
    fail(log_probs.size(0), " output frames cannot hold its ", labels.size(), " labels");
  const losses::CtcAlignment best =
      losses::ctc_align(log_probs.unsqueeze(1), tensor(labels).unsqueeze(0),
                        tensor({log_probs.size(0)}), tensor({std::ssize(labels)}));
  if (!std::isfinite(best.score.item())) fail("the model gives its text no chance");
  const std::vector<int64_t> starts = best.starts.to_vector<int64_t>();
  const std::vector<int64_t> ends = best.ends.to_vector<int64_t>();
  std::vector<Stay> stays;
  for (const double probability : best.label_scores.to_vector<double>())
    stays.push_back({starts[stays.size()], ends[stays.size()], probability});
  return stays;
}

// What a label writes, less the space before it.
std::string_view letters_of(const Alphabet& alphabet, int32_t id) {
  const std::string_view token = alphabet.text_of(id);
  return token.substr(token.starts_with(' ') ? 1 : 0);
}

void set_time(Word& word, std::span<const Stay> stays, double frame_seconds) {
  double total = 0;
  for (const Stay& stay : stays) total += std::log(std::max(stay.probability, 1e-30));
  word.start = static_cast<double>(stays.front().start) * frame_seconds;
  word.end = static_cast<double>(stays.back().end) * frame_seconds;
  word.confidence = std::exp(total / static_cast<double>(stays.size()));
}

std::set<size_t> starts_of(const std::vector<std::string_view>& parts) {
  std::set<size_t> starts;
  for (const std::string_view part : parts) starts.insert(part.data() - parts[0].data());
  return starts;
}

// Labels with no space between them.
struct Run {
  std::string text;
  std::vector<int32_t> ids;
  std::vector<Stay> stays;
  std::vector<size_t> offsets;  // of each label in the text

  void add(int32_t id, std::string_view letters, const Stay& stay) {
    offsets.push_back(text.size());
    text += letters;
    ids.push_back(id);
    stays.push_back(stay);
  }
};

// A run that lasts longer than a subtitle may is cut at its pauses too.
void add_words(std::vector<Word>& words, const Run& run, const Alphabet& alphabet,
               double frame_seconds) {
  const auto& [bytes, ids, stays, offsets] = run;
  // A model that writes bytes may write some that are no text. Such a run stays in one piece.
  const std::string text = as_utf8(bytes) == bytes ? bytes : "";
  const auto seconds = [&](int64_t from, int64_t to) {
    return static_cast<double>(to - from) * frame_seconds;
  };
  const bool is_long = !ids.empty() && seconds(stays[0].start, stays.back().end) > cue_seconds;
  const std::set<size_t> starts = starts_of(words_in_run(text));
  const std::set<size_t> graphemes = is_long ? starts_of(graphemes_of(text)) : std::set<size_t>();
  for (size_t first = 0, i = 1; i <= ids.size(); ++i) {
    if (i < ids.size() && !starts.contains(offsets[i]) &&
        !(graphemes.contains(offsets[i]) && seconds(stays[i - 1].end, stays[i].start) > cue_pause))
      continue;
    Word word{.text = alphabet.decode({ids.data() + first, ids.data() + i}), .joined = first > 0};
    set_time(word, std::span(stays).subspan(first, i - first), frame_seconds);
    if (!word.text.empty()) words.push_back(std::move(word));
    first = i;
  }
}

std::vector<Word> words_at(const std::vector<int32_t>& labels, const std::vector<Stay>& stays,
                           const Alphabet& alphabet, double frame_seconds) {
  std::vector<Word> words;
  Run run;
  for (size_t i = 0; i < labels.size(); ++i) {
    if (alphabet.text_of(labels[i]).starts_with(' '))
      add_words(words, std::exchange(run, {}), alphabet, frame_seconds);
    const std::string_view letters = letters_of(alphabet, labels[i]);
    if (!letters.empty()) run.add(labels[i], letters, stays[i]);
  }
  add_words(words, run, alphabet, frame_seconds);
  return words;
}

struct Spelling {
  std::vector<Word> words;
  std::vector<TextLabel> labels;
  std::vector<size_t> firsts;  // each word's first label, and then their count
};

// Characters that the alphabet lacks get no labels. Words that share a piece stay together.
Spelling spelling_of(const std::string& text, const Alphabet& alphabet) {
  Spelling result;
  auto& [words, labels, firsts] = result;
  for (const std::string_view run : words_of(text)) {
    const std::vector<int32_t> ids = alphabet.encode(alphabet.writable(run));
    auto id = ids.begin();
    int64_t ahead = 0;  // the bytes that the labels so far write, less those of the words
    for (const std::string_view word : words_in_run(run)) {
      if (ahead <= 0) {
        words.push_back({.joined = word.data() != run.data()});
        firsts.push_back(labels.size());
      }
      words.back().text += word;
      ahead -= std::ssize(alphabet.writable(word));
      for (; id != ids.end() && (ahead < 0 || word.end() == run.end()); ++id) {
        const std::string_view letters = letters_of(alphabet, *id);
        if (!letters.empty()) labels.push_back({*id, labels.size() == firsts.back()});
        ahead += std::ssize(letters);
      }
    }
  }
  firsts.push_back(labels.size());
  return result;
}

// The words that have no time yet lie between those that have. One that the model cannot write,
// such as a number, takes up to 2 s of the gap.
void fill_gaps(std::vector<Word>& words, double seconds) {
  const auto is_timed = [](const Word& word) { return word.end > 0; };
  for (auto first = words.begin(); first != words.end();) {
    first = std::find_if_not(first, words.end(), is_timed);
    const auto last = std::find_if(first, words.end(), is_timed);
    const auto count = static_cast<double>(std::ranges::count(first, last, true, &Word::said));
    const double limit = last != words.end() ? last->start : seconds;
    const double from = first != words.begin() ? first[-1].end : std::max(0.0, limit - 2 * count);
    const double to = std::min(limit, from + 2 * count);
    for (int placed = 0; first != last; ++first) {
      first->start = std::lerp(from, to, placed / std::max(count, 1.0));
      placed += first->said ? 1 : 0;
      first->end = std::lerp(from, to, placed / std::max(count, 1.0));
    }
  }
}

}  // namespace

std::vector<Emission> emissions_of(const Tensor& logits, const std::vector<int32_t>& labels) {
  if (labels.empty()) return {};
  const Tensor log_probs = log_softmax(logits);
  std::vector<Emission> emissions;
  for (const Stay& stay : labels == greedy_decode(log_probs) ? greedy_stays(log_probs)
                                                             : aligned_stays(log_probs, labels))
    emissions.push_back(
        {labels[emissions.size()], stay.start, stay.end - stay.start, stay.probability});
  return emissions;
}

std::vector<Word> timed_words(const Tensor& logits, const std::vector<int32_t>& labels,
                              const Alphabet& alphabet, double frame_seconds) {
  return timed_words(emissions_of(logits, labels), alphabet, frame_seconds);
}

std::vector<Word> timed_words(const std::vector<Emission>& emissions, const Alphabet& alphabet,
                              double frame_seconds) {
  std::vector<int32_t> labels;
  std::vector<Stay> stays;
  for (const auto& [label, frame, duration, probability] : emissions) {
    labels.push_back(label);
    if (!stays.empty()) stays.back().end = std::min(stays.back().end, frame);
    stays.push_back({frame, frame + std::max<int64_t>(duration, 1), probability});
  }
  return words_at(labels, stays, alphabet, frame_seconds);
}

Alignment align_text(const Tensor& logits, const std::string& text, const Alphabet& alphabet,
                     double frame_seconds) {
  if (logits.rank() != 2 || logits.size(1) != alphabet.classes())
    fail("align_text: the logits are ", logits.shape(), ", not [time, ", alphabet.classes(), "]");
  const auto [written, labels, firsts] = spelling_of(text, alphabet);
  if (written.empty()) return {};
  if (labels.empty()) fail("the model's alphabet has none of the characters of its text");
  std::vector<bool> is_silent{true};
  for (int32_t id = 1; id < alphabet.classes(); ++id)
    is_silent.push_back(letters_of(alphabet, id).empty());
  const Array log_probs =
      log_softmax(logits.to(Device::cpu(), DType::float32)).contiguous().array();
  const auto [stays, match] = find_labels(
      {{log_probs.data<float>(), static_cast<size_t>(log_probs.numel())}, is_silent, frame_seconds},
      labels);

  std::vector<Word> words;
  for (size_t i = 0; i < written.size(); ++i) {
    Run found;
    for (size_t k = firsts[i]; k < firsts[i + 1]; ++k) {
      if (stays[k].end > 0) found.add(labels[k].id, letters_of(alphabet, labels[k].id), stays[k]);
    }
    Word word = written[i];
    const size_t count = firsts[i + 1] - firsts[i];
    word.said = count > 0 ? 2 * found.ids.size() >= count : words.empty() || words.back().said;
    if (word.said && count > 0) set_time(word, found.stays, frame_seconds);
    if (word.end - word.start > cue_seconds && found.text == word.text) {
      const size_t first = words.size();
      add_words(words, found, alphabet, frame_seconds);
      words[first].joined = word.joined;
    } else {
      words.push_back(word);
    }
  }
  fill_gaps(words, static_cast<double>(logits.size(0)) * frame_seconds);
  return {std::move(words), match};
}

}  // namespace reel::speech
