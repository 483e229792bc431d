// A prefix holds the probability of all its alignments, apart for those that end in a blank. Within
// a word it carries the outlook of its spelling, so that it competes fairly with prefixes whose
// word has ended; the language model's own score replaces that at the word's end.
#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <reel/autograd/softmax.hpp>
#include <reel/speech/beam_search.hpp>

namespace reel::speech {
namespace {

constexpr double impossible = -std::numeric_limits<double>::infinity();
constexpr int32_t unspelled = -1;  // a spelling that begins none of the model's words
// The log-probability of each byte of a word that the model lacks.
constexpr double unknown_byte = -2.5;
// Classes this far below a frame's best are not tried, nor more than so many.
constexpr float class_margin = 14;
constexpr size_t most_classes = 24;

double log_add(double a, double b) {
  return a == impossible ? b : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

struct Prefix {
  uint64_t hash = 0;   // of its labels
  int64_t trail = -1;  // its last label that has been written down
  int32_t label = Alphabet::blank;
  bool written = true;              // whether `label` is in the trail
  int32_t spelling = 0, bytes = 0;  // of the word that is open
  LanguageModel::History history;
  double words = 0,
         outlook = 0;  // weighted scores of the words that have ended, and of the open one
  double in_blank = impossible, in_label = impossible;

  double sound() const { return log_add(in_blank, in_label); }
  double score() const { return sound() + words + outlook; }
};

}  // namespace

class BeamSearch::Search {
 public:
  explicit Search(const BeamSearch& owner)
      : owner_(owner), model_(owner.model_), options_(owner.options_) {
    beam_.push_back({.history = model_.start(), .in_blank = 0});
  }

  void advance(const float* frame) {
    const std::vector<int32_t> likely = likely_labels(frame);
    next_.clear();
    places_.clear();
    for (const Prefix& prefix : beam_) {
      places_.emplace(prefix.hash, next_.size());
      Prefix& same = next_.emplace_back(prefix);
      same.in_blank = prefix.sound() + frame[Alphabet::blank];
      same.in_label = prefix.in_label + frame[prefix.label];
    }
    for (const Prefix& prefix : beam_) {
      const double sound = prefix.sound();
      for (const int32_t label : likely)
        extend(prefix, label, (label == prefix.label ? prefix.in_blank : sound) + frame[label]);
    }
    keep_best();
  }

  // A closed vocabulary drops a last word that the audio cuts short.
  std::vector<int32_t> best_labels() const {
    const int32_t end = model_.find("</s>");
    std::pair best{false, impossible};
    int64_t at = -1;
    for (Prefix prefix : beam_) {
      const bool whole = end_word(prefix);
      const double score =
          prefix.score() +
          (end != LanguageModel::none ? options_.lm_weight * model_.score(prefix.history, end) : 0);
      if (std::pair(whole, score) > best)
        std::tie(best, at) = std::pair(std::pair(whole, score), prefix.trail);
    }
    std::vector<int32_t> labels;
    for (bool keeps = best.first; at >= 0; at = trail_[at].first) {
      if (keeps) labels.push_back(trail_[at].second);
      keeps = keeps || owner_.tokens_[trail_[at].second].starts_with(' ');
    }
    std::ranges::reverse(labels);
    return labels;
  }

 private:
  std::vector<int32_t> likely_labels(const float* frame) const {
    const auto classes = static_cast<int32_t>(owner_.tokens_.size());
    const float least = *std::max_element(frame, frame + classes) - class_margin;
    std::vector<int32_t> labels;
    for (int32_t label = 1; label < classes; ++label) {
      if (frame[label] > least) labels.push_back(label);
    }
    std::ranges::stable_sort(labels, std::ranges::greater(),
                             [&](int32_t label) { return frame[label]; });
    labels.resize(std::min(labels.size(), most_classes));
    return labels;
  }

  double unknown_score(const Prefix& prefix) const {
    return model_.score(prefix.history, LanguageModel::none) + unknown_byte * prefix.bytes;
  }

  // These two return false for what a closed vocabulary forbids.
  bool end_word(Prefix& prefix) const {
    if (prefix.bytes == 0) return true;
    const int32_t word = prefix.spelling != unspelled ? owner_.spellings_[prefix.spelling].word
                                                      : LanguageModel::none;
    if (word == LanguageModel::none && options_.closed_vocabulary) return false;
    prefix.words +=
        options_.lm_weight * (word != LanguageModel::none ? model_.score(prefix.history, word)
                                                          : unknown_score(prefix)) +
        options_.word_bonus;
    prefix.history = LanguageModel::after(prefix.history, word);
    prefix.spelling = prefix.bytes = 0;
    prefix.outlook = 0;
    return true;
  }

  bool spell(Prefix& prefix, char next) const {
    const auto found = prefix.spelling != unspelled
                           ? owner_.longer_.find(key_of(prefix.spelling, next))
                           : owner_.longer_.end();
    ++prefix.bytes;
    prefix.spelling = found != owner_.longer_.end() ? found->second : unspelled;
    if (prefix.spelling == unspelled && options_.closed_vocabulary) return false;
    prefix.outlook = options_.lm_weight * (prefix.spelling != unspelled
                                               ? owner_.spellings_[prefix.spelling].outlook
                                               : unknown_score(prefix)) +
                     options_.word_bonus;
    return true;
  }

  void extend(const Prefix& prefix, int32_t label, double sound) {
    if (sound == impossible) return;
    const uint64_t hash = ((prefix.hash ^ prefix.hash >> 29) + label) * 0x9e3779b97f4a7c15;
    if (const auto known = places_.find(hash); known != places_.end()) {
      next_[known->second].in_label = log_add(next_[known->second].in_label, sound);
      return;
    }
    Prefix longer = prefix;
    for (const char next : owner_.tokens_[label]) {
      if (!(next == ' ' ? end_word(longer) : spell(longer, next))) return;
    }
    longer.hash = hash;
    longer.label = label;
    longer.written = false;
    longer.in_blank = impossible;
    longer.in_label = sound;
    next_.push_back(longer);
  }

  void keep_best() {
    std::vector<std::pair<double, size_t>> ranks;
    ranks.reserve(next_.size());
    for (const Prefix& prefix : next_) ranks.emplace_back(-prefix.score(), ranks.size());
    const int64_t count = std::min<int64_t>(std::ssize(ranks), options_.width);
    std::ranges::partial_sort(ranks, ranks.begin() + count);
    beam_.clear();
    for (int64_t i = 0; i < count; ++i) {
      Prefix& prefix = beam_.emplace_back(next_[ranks[i].second]);
      if (std::exchange(prefix.written, true)) continue;
      trail_.emplace_back(prefix.trail, prefix.label);
      prefix.trail = std::ssize(trail_) - 1;
    }
  }

  const BeamSearch& owner_;
  const LanguageModel& model_;
  const BeamOptions& options_;
  std::vector<Prefix> beam_, next_;
  std::unordered_map<uint64_t, size_t> places_;    // in `next_`, of the prefixes of `beam_`
  std::deque<std::pair<int64_t, int32_t>> trail_;  // each label, after the place of the one before
};

BeamSearch::BeamSearch(LanguageModel model, const Alphabet& alphabet, Normalization form,
                       const BeamOptions& options)
    : model_(std::move(model)), options_(options), tokens_{""} {
  if (options.width < 1 || !(options.lm_weight >= 0) ||
      !std::isfinite(options.lm_weight + options.word_bonus))
    fail("the beam's width must be 1 or more, its weight 0 or more, and its bonus finite");
  for (int32_t label = 1; label < alphabet.classes(); ++label)
    tokens_.emplace_back(alphabet.text_of(label));
  for (int32_t word = 0; word < std::ssize(model_.words()); ++word) {
    const std::string& written = model_.words()[word];
    const std::string text = normalize_text(written, form);
    if ((written.starts_with('<') && written.ends_with('>')) || words_of(text).size() != 1 ||
        !alphabet.lacking({text}).empty())
      continue;
    const float score = model_.score(LanguageModel::no_history(), word);
    int32_t at = 0;
    for (const char next : text) {
      at = longer_.emplace(key_of(at, next), spellings_.size()).first->second;
      if (at == std::ssize(spellings_)) spellings_.emplace_back();
      spellings_[at].outlook = std::max(spellings_[at].outlook, score);
    }
    int32_t& holder = spellings_[at].word;  // of words that differ only in case, the likeliest
    if (holder == LanguageModel::none || score > model_.score(LanguageModel::no_history(), holder))
      holder = word;
  }
  if (spellings_.size() == 1)
    fail("the model's alphabet can write none of the language model's words");
}

std::vector<int32_t> BeamSearch::operator()(const Tensor& logits) const {
  if (logits.rank() != 2 || logits.size(1) != std::ssize(tokens_))
    fail("beam search: the logits are ", logits.shape(), ", not [time, ", tokens_.size(), "]");
  Search search(*this);
  constexpr int64_t block = 1024;  // frames
  for (int64_t first = 0; first < logits.size(0); first += block) {
    const std::vector<float> log_probs =
        log_softmax(logits.slice(0, first, first + block)).to_vector<float>();
    if (std::ranges::any_of(log_probs, [](float x) { return std::isnan(x); }))
      fail("beam search: the logits are not numbers");
    for (size_t at = 0; at < log_probs.size(); at += tokens_.size()) search.advance(&log_probs[at]);
  }
  return search.best_labels();
}

}  // namespace reel::speech
