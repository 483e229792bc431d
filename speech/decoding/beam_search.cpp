// A prefix holds the probability of all its alignments, apart for those that end in a blank. Within
// a word it carries the outlook of its spelling, so that it competes fairly with prefixes whose
// word has ended; the language model's own score replaces that at the word's end.
//
// Each word has a cost, and an unknown one a high cost, so a plain search would save by joining two
// words into an unknown one, by cutting an unknown one into known ones, or by leaving it out. Two
// rules prevent that: frames that are sure are obeyed, and an unknown word may not run across a
// frame whose best class begins a word.
#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <numbers>
#include <reel/autograd/operations.hpp>
#include <reel/speech/beam_search.hpp>
#include <span>

namespace reel::speech {
namespace {

constexpr double impossible = -std::numeric_limits<double>::infinity();
constexpr int32_t unspelled = -1;  // a spelling that begins none of the model's words
// The log-probability of each character of a word that the model lacks.
constexpr double unknown_character = -2.5;
// What ARPA files write for a probability of 0. It is finite, so that some prefix always goes on.
constexpr double forbidden = -99 * std::numbers::ln10;
constexpr double sure = 0.99;  // a probability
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
  bool written = true;                   // whether `label` is in the trail
  int32_t spelling = 0, characters = 0;  // of the word that is open
  bool joined = false;                   // whether that runs across the likely start of another
  LanguageModel::History history{};
  Hotwords::Match hotwords{};
  double words = 0,
         outlook = 0;  // weighted scores of the words that have ended, and of the open one
  double in_blank = impossible, in_label = impossible;

  double sound() const { return log_add(in_blank, in_label); }
  double score() const { return sound() + words + outlook + hotwords.score(); }
};

}  // namespace

class BeamSearch::Search {
 public:
  explicit Search(const BeamSearch& owner)
      : owner_(owner), model_(owner.model_.get()), options_(owner.options_) {
    beam_.push_back({.history = model_ != nullptr ? model_->start() : LanguageModel::no_history(),
                     .in_blank = 0});
  }

  void advance(std::span<float> frame) {
    const int64_t best = std::ranges::max_element(frame) - frame.begin();
    const bool is_start = starts_word(best);
    const std::vector<int32_t> likely = likely_labels(frame);
    next_.clear();
    places_.clear();
    for (const Prefix& prefix : beam_) {
      places_.emplace(prefix.hash, next_.size());
      Prefix& same = next_.emplace_back(prefix);
      same.in_blank = prefix.sound() + frame[Alphabet::blank];
      same.in_label = prefix.in_label + frame[prefix.label];
      const bool is_in_start = same.label == best && same.in_label > same.in_blank;
      same.joined = same.joined || (is_start && same.characters > 0 && !is_in_start);
    }
    for (const Prefix& prefix : beam_) {
      const double sound = prefix.sound();
      for (const int32_t label : likely)
        extend(prefix, label, (label == prefix.label ? prefix.in_blank : sound) + frame[label],
               is_start);
    }
    keep_best();
  }

  // Lowers the classes that go against a frame that is sure whether a word begins there, and the
  // blank in one that is sure of a label.
  void obey_if_sure(std::span<float> frame) const {
    double start = 0;
    for (int32_t label = 1; label < std::ssize(frame); ++label)
      start += starts_word(label) ? std::exp(frame[label]) : 0;
    const bool is_said =
        std::ranges::any_of(frame.subspan(1), [](float x) { return x >= std::log(sure); });
    for (int32_t label = 0; label < std::ssize(frame); ++label) {
      const double against = starts_word(label) ? 1 - start : start;
      if (against >= sure || (label == Alphabet::blank && is_said))
        frame[label] += static_cast<float>(options_.lm_weight * forbidden);
    }
  }

  // A closed vocabulary drops a last word that the audio cuts short.
  std::vector<int32_t> best_labels() const {
    const int32_t end = model_ != nullptr ? model_->find("</s>") : LanguageModel::none;
    std::pair best{false, impossible};
    int64_t at = -1;
    for (Prefix prefix : beam_) {
      const bool whole = end_word(prefix);
      const double score =
          prefix.score() - prefix.hotwords.unearned() +
          (end != LanguageModel::none ? options_.lm_weight * score_of(prefix, end) : 0);
      if (std::pair(whole, score) > best)
        std::tie(best, at) = std::pair(std::pair(whole, score), prefix.trail);
    }
    std::vector<int32_t> labels;
    for (bool keeps = best.first; at >= 0; at = trail_[at].first) {
      if (keeps) labels.push_back(trail_[at].second);
      keeps = keeps || starts_word(trail_[at].second);
    }
    std::ranges::reverse(labels);
    return labels;
  }

 private:
  bool starts_word(int64_t label) const { return owner_.tokens_[label].starts_with(' '); }

  std::vector<int32_t> likely_labels(std::span<const float> frame) const {
    const float least = std::ranges::max(frame) - class_margin;
    std::vector<int32_t> labels;
    for (int32_t label = 1; label < std::ssize(frame); ++label) {
      if (frame[label] > least) labels.push_back(label);
    }
    std::ranges::stable_sort(labels, std::ranges::greater(),
                             [&](int32_t label) { return frame[label]; });
    labels.resize(std::min(labels.size(), most_classes));
    return labels;
  }

  double score_of(const Prefix& prefix, int32_t word) const {
    return std::max<double>(model_->score(prefix.history, word), 2 * forbidden);
  }

  double unknown_score(const Prefix& prefix) const {
    return std::min(score_of(prefix, LanguageModel::unknown) + owner_.unknown_lift_, 0.0) +
           unknown_character * prefix.characters + (prefix.joined ? forbidden : 0);
  }

  // Words that are the same once normalised add up, and the likeliest goes into the history.
  std::pair<int32_t, double> known_word(const Prefix& prefix) const {
    std::pair best{impossible, LanguageModel::none};
    double total = impossible;
    for (int32_t word = prefix.spelling != unspelled ? owner_.spellings_[prefix.spelling].word
                                                     : LanguageModel::none;
         word != LanguageModel::none; word = owner_.twins_[word]) {
      const double score = score_of(prefix, word);
      total = log_add(total, score);
      best = std::max(best, {score, word});
    }
    return {best.second, total};
  }

  // These two return false for what a closed vocabulary forbids.
  bool end_word(Prefix& prefix) const {
    if (prefix.characters == 0) return true;
    const auto [word, score] = known_word(prefix);
    if (word == LanguageModel::none && options_.closed_vocabulary) return false;
    prefix.words +=
        options_.lm_weight * (word != LanguageModel::none ? score : unknown_score(prefix)) +
        options_.word_bonus;
    prefix.history = LanguageModel::after(prefix.history, word);
    prefix.spelling = prefix.characters = 0;
    prefix.joined = false;
    prefix.outlook = 0;
    return true;
  }

  bool spell(Prefix& prefix, char next) const {
    const auto found = prefix.spelling != unspelled
                           ? owner_.longer_.find(key_of(prefix.spelling, next))
                           : owner_.longer_.end();
    if ((next & 0xC0) != 0x80) ++prefix.characters;
    prefix.spelling = found != owner_.longer_.end() ? found->second : unspelled;
    if (prefix.spelling == unspelled && options_.closed_vocabulary) return false;
    prefix.outlook = options_.lm_weight * (prefix.spelling != unspelled
                                               ? owner_.spellings_[prefix.spelling].outlook
                                               : unknown_score(prefix)) +
                     options_.word_bonus;
    return true;
  }

  void extend(const Prefix& prefix, int32_t label, double sound, bool is_start) {
    if (sound == impossible) return;
    const uint64_t hash = ((prefix.hash ^ prefix.hash >> 29) + label) * 0x9e3779b97f4a7c15;
    const auto known = places_.find(hash);
    Prefix* same = known != places_.end() ? &next_[known->second] : nullptr;
    if (same != nullptr) {
      // Whether a word is joined depends on the alignment, so the likelier side decides.
      const bool outweighs = sound > same->sound();
      same->in_label = log_add(same->in_label, sound);
      if (!outweighs) return;
    }
    Prefix longer = prefix;
    longer.joined = longer.joined || (is_start && prefix.characters > 0 && !starts_word(label));
    for (const char next : owner_.tokens_[label]) {
      if (model_ != nullptr && !(next == ' ' ? end_word(longer) : spell(longer, next))) return;
    }
    longer.hotwords = options_.hotwords.after(prefix.hotwords, owner_.tokens_[label]);
    longer.hash = hash;
    longer.label = label;
    longer.written = false;
    longer.in_blank = same != nullptr ? same->in_blank : impossible;
    longer.in_label = same != nullptr ? same->in_label : sound;
    (same != nullptr ? *same : next_.emplace_back()) = longer;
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
  const LanguageModel* model_;
  const BeamOptions& options_;
  std::vector<Prefix> beam_, next_;
  std::unordered_map<uint64_t, size_t> places_;    // in `next_`, of the prefixes of `beam_`
  std::deque<std::pair<int64_t, int32_t>> trail_;  // each label, after the place of the one before
};

BeamSearch::BeamSearch(const Alphabet& alphabet, const BeamOptions& options)
    : options_(options), tokens_{""} {
  if (options.width < 1 || !(options.lm_weight >= 0) ||
      !std::isfinite(options.lm_weight + options.word_bonus))
    fail("the beam's width must be 1 or more, its weight 0 or more, and its bonus finite");
  for (int32_t label = 1; label < alphabet.classes(); ++label)
    tokens_.emplace_back(alphabet.text_of(label));
}

BeamSearch::BeamSearch(LanguageModel model, const Alphabet& alphabet, const Normalization& form,
                       const BeamOptions& options)
    : BeamSearch(alphabet, options) {
  model_ = std::make_shared<const LanguageModel>(std::move(model));
  twins_.assign(model_->words().size(), LanguageModel::none);
  const Normalization decided = form.decided_by(model_->words());
  double rarest = 0;
  for (int32_t word = 0; word < std::ssize(model_->words()); ++word) {
    const std::string& written = model_->words()[word];
    if (written.starts_with('<') && written.ends_with('>')) continue;
    const double score = model_->score(LanguageModel::no_history(), word);
    if (score > forbidden / 2) rarest = std::min(rarest, score);
    const std::string text = normalize_text(written, decided);
    if (words_of(text).size() == 1 && alphabet.lacking({text}).empty()) add_word(word, text);
  }
  if (spellings_.size() == 1)
    fail("the model's alphabet can write none of the language model's words");
  // A file without <unk> would make an unknown word dearer than any misreading of the audio.
  const double unknown = model_->score(LanguageModel::no_history(), LanguageModel::unknown);
  unknown_lift_ = std::max(rarest - std::max(unknown, 2 * forbidden), 0.0);
}

void BeamSearch::add_word(int32_t word, const std::string& text) {
  const float score = std::max<float>(model_->score(LanguageModel::no_history(), word), forbidden);
  int32_t at = 0;
  for (const char next : text) {
    at = longer_.emplace(key_of(at, next), spellings_.size()).first->second;
    if (at == std::ssize(spellings_)) spellings_.emplace_back();
    spellings_[at].outlook = std::max(spellings_[at].outlook, score);
  }
  twins_[word] = std::exchange(spellings_[at].word, word);
}

std::vector<int32_t> BeamSearch::operator()(const Tensor& logits) const {
  if (logits.rank() != 2 || logits.size(1) != std::ssize(tokens_))
    fail("beam search: the logits are ", logits.shape(), ", not [time, ", tokens_.size(), "]");
  Search search(*this);
  constexpr int64_t block = 1024;  // frames
  for (int64_t first = 0; first < logits.size(0); first += block) {
    std::vector<float> log_probs =
        log_softmax(logits.slice(0, first, first + block)).to_vector<float>();
    if (std::ranges::any_of(log_probs, [](float x) { return std::isnan(x); }))
      fail("beam search: the logits are not numbers");
    for (size_t at = 0; at < log_probs.size(); at += tokens_.size()) {
      const std::span frame(&log_probs[at], tokens_.size());
      if (model_ && !options_.closed_vocabulary) search.obey_if_sure(frame);
      search.advance(frame);
    }
  }
  return search.best_labels();
}

std::vector<std::vector<int32_t>> BeamSearch::operator()(const Tensor& logits,
                                                         const Tensor& frames) const {
  if (logits.rank() != 3)
    fail("beam search: the logits are ", logits.shape(), ", not [batch, time, classes]");
  detail::live_positions("beam search", frames, logits.size(0), logits.size(1));
  std::vector<std::vector<int32_t>> results;
  for (const int64_t count : frames.to_vector<int64_t>())
    results.push_back((*this)(logits[std::ssize(results)].slice(0, 0, count)));
  return results;
}

}  // namespace reel::speech
