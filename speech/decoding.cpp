#include <algorithm>
#include <cmath>
#include <reel/autograd/operations.hpp>
#include <reel/losses/losses.hpp>
#include <reel/speech/decoding.hpp>
#include <reel/speech/strings.hpp>

namespace reel::speech {
namespace {

// A label's frames, and its mean probability in them.
struct Stay {
  int64_t start, end;
  double probability;
};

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

}  // namespace

std::vector<int32_t> greedy_decode(const Tensor& logits, int32_t blank) {
  if (logits.rank() != 2)
    fail("greedy_decode: the logits are ", logits.shape(), ", not [time, classes]");
  std::vector<int32_t> labels = argmax(logits, 1).to_vector<int32_t>();
  labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
  std::erase(labels, blank);
  return labels;
}

int64_t frames_needed(const std::vector<int32_t>& labels) {
  int64_t frames = std::ssize(labels);
  for (size_t i = 1; i < labels.size(); ++i) frames += labels[i] == labels[i - 1] ? 1 : 0;
  return frames;
}

std::vector<Word> timed_words(const Tensor& logits, const std::vector<int32_t>& labels,
                              const Alphabet& alphabet, double frame_seconds) {
  if (labels.empty()) return {};
  const Tensor log_probs = log_softmax(logits);
  const std::vector<Stay> stays = labels == greedy_decode(log_probs)
                                      ? greedy_stays(log_probs)
                                      : aligned_stays(log_probs, labels);
  std::vector<Word> words;
  int count = 0;  // of the labels in the last word; 0 once it has ended
  for (size_t i = 0; i < labels.size(); ++i) {
    const std::string_view token = alphabet.text_of(labels[i]);
    if (token.starts_with(' ')) count = 0;
    if (token.empty() || token == " ") continue;
    if (count == 0)
      words.push_back({"", static_cast<double>(stays[i].start) * frame_seconds, 0, 0});
    Word& word = words.back();
    word.text += token.substr(token.starts_with(' ') ? 1 : 0);
    word.end = static_cast<double>(stays[i].end) * frame_seconds;
    word.confidence +=
        (std::log(std::max(stays[i].probability, 1e-30)) - word.confidence) / ++count;
  }
  for (Word& word : words)
    word = {unicode_form(word.text), word.start, word.end, std::exp(word.confidence)};
  return words;
}

std::string text_of(const std::vector<Word>& words) {
  std::string text;
  for (const Word& word : words) text += (text.empty() ? "" : " ") + word.text;
  return text;
}

}  // namespace reel::speech
