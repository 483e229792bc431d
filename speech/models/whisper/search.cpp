#include <cmath>
#include <reel/autograd/operations.hpp>
#include <reel/speech/models/whisper/generation.hpp>
#include <reel/speech/models/whisper/search.hpp>

namespace reel::speech {
namespace {

// Below this, a clip is taken to go on in the language of the one before.
constexpr double sure_language = 0.8;

// What has been written for one clip.
struct Line {
  std::string language{};
  double no_speech = 0;       // the probability of that token, after the start
  double remark = 0;          // that of beginning with what is suppressed, such as [ or ♪
  double english_remark = 0;  // the same, had the language been English
  double language_probability = 1;
  std::vector<Emission> emissions{};
  double log_probability = 0, steps = 0;
  bool has_ended = false, has_derailed = false;

  // A loop is a run of tokens three times or more, in 24 tokens or more. The first time is kept.
  void cut_loop() {
    const int64_t count = std::ssize(emissions);
    for (int64_t period = 1; 3 * period <= count; ++period) {
      int64_t first = count - period;
      while (first > 0 && emissions[first - 1].label == emissions[first - 1 + period].label)
        --first;
      if (count - first < std::max<int64_t>(3 * period, 24)) continue;
      emissions.resize(first + period);
      has_ended = has_derailed = true;
      return;
    }
  }

  bool is_of_no_language() const { return language_probability < 0.65; }

  // The first rule is the original's. Music gets past it, but then the decoder wants to write a
  // remark. Speech that it only fails to make out must stay.
  bool is_invented() const {
    const bool is_guessed = log_probability / steps < -1;
    if (no_speech > 0.6 && is_guessed) return true;
    if (remark > 0.5 && (is_guessed || no_speech > 0.5)) return true;
    return is_of_no_language() && (remark > 0.5 || no_speech + remark > 0.9 ||
                                   (english_remark > 0.5 && (is_guessed || has_derailed)));
  }
};

class Search {
 public:
  Search(const WhisperDecoder& decoder, const WhisperTokens& tokens, const Encoded& batch)
      : tokens_(tokens),
        batch_(batch),
        device_(batch.outputs.device()),
        slots_(decoder.embed_positions.weight.size(0)),
        generation_(decoder, batch.outputs, tokens.alignment_heads),
        lines_(batch.frames.size()) {}

  void find_languages(const std::string& given) {
    const Tensor logits =
        generation_.feed(full({std::ssize(lines_), 1}, tokens_.start, {DType::int64, device_}), 0)
            .to(Device::cpu());
    std::vector<int64_t> ids;
    ids.reserve(tokens_.languages.size());
    for (const auto& [code, id] : tokens_.languages) ids.push_back(id);
    for (int64_t n = 0; n < std::ssize(lines_); ++n) {
      Line& line = lines_[n];
      std::string& so_far = *batch_.languages[n];
      if (so_far.empty()) so_far = tokens_.presumed_language;
      line.no_speech = softmax(logits[n])[tokens_.no_speech].item();
      line.language = given;
      if (!ids.empty()) {
        const auto [probability, best] = max(softmax(logits[n][tensor(ids)]), 0);
        line.language_probability = probability.item();
        const bool stays = !so_far.empty() && line.language_probability < sure_language;
        if (given.empty())
          line.language =
              stays ? so_far : std::next(tokens_.languages.begin(), best.item<int64_t>())->first;
      }
      if (line.no_speech < 0.5 &&
          (so_far.empty() || !given.empty() || line.language_probability >= sure_language))
        so_far = line.language;
    }
  }

  // The decoder has learnt its remarks mostly in English.
  void try_english() {
    const auto is_unclear = [](const Line& line) {
      return line.is_of_no_language() && line.language != "en";
    };
    if (!tokens_.languages.contains("en") || std::ranges::none_of(lines_, is_unclear)) return;
    const Tensor opening = tensor(tokens_.opening("en"), device_);
    note_remarks(generation_.feed(opening.expand({std::ssize(lines_), opening.size(0)}), 0),
                 &Line::english_remark);
  }

  void write(const std::vector<int64_t>& prompt) {
    std::vector<int64_t> next;
    for (const Line& line : lines_) {
      next.insert(next.end(), prompt.begin(), prompt.end());
      std::ranges::copy(tokens_.opening(line.language), std::back_inserter(next));
    }
    const int64_t batch = std::ssize(lines_);
    const Tensor barred = bar(tokens_.suppressed);
    for (int64_t position = 0; !std::ranges::all_of(lines_, &Line::has_ended);) {
      const int64_t count = std::ssize(next) / batch;
      Tensor logits = generation_.feed(tensor(next, {batch, count}, device_), position)
                          .slice(1, 0, tokens_.end + 1);
      if (position == 0) {
        note_remarks(logits, &Line::remark);
        logits = masked_fill(logits, bar(tokens_.suppressed_first), -INFINITY);
      }
      position += count;
      next = choose(masked_fill(logits, barred, -INFINITY), position == slots_);
    }
  }

  Hearing hearing(int64_t n) {
    Line& line = lines_[n];
    if (line.emissions.empty() || line.is_invented())
      return {.was_dropped = !line.emissions.empty()};
    // The call that gave the end tells where the last token stops.
    const int64_t count = std::ssize(line.emissions);
    std::vector<int64_t> starts =
        generation_.frames_of(n, std::min(count + 1, calls_), batch_.frames[n]);
    starts.push_back(batch_.frames[n]);
    for (int64_t i = 0; i < count; ++i) {
      line.emissions[i].frame = starts[i];
      line.emissions[i].duration = starts[i + 1] - starts[i];
    }
    return {std::move(line.emissions), line.has_derailed};
  }

 private:
  Tensor bar(const std::vector<int>& ids) const {
    std::vector<uint8_t> is_barred(tokens_.end + 1);
    for (const int id : ids) {
      if (id >= 0 && id <= tokens_.end) is_barred[id] = 1;
    }
    return tensor(is_barred, device_) != 0;
  }

  void note_remarks(const Tensor& logits, double Line::* field) {
    const Tensor shares =
        where(bar(tokens_.suppressed), softmax(logits.slice(1, 0, tokens_.end + 1)), 0);
    for (auto line = lines_.begin(); const double share : sum(shares, 1).to_vector<double>())
      (*line++).*field = share;
  }

  std::vector<int64_t> choose(const Tensor& logits, bool is_last) {
    const auto [best, ids] = max(log_softmax(logits), 1);
    const std::vector<double> scores = best.to_vector<double>();
    std::vector<int64_t> chosen = ids.to_vector<int64_t>();
    ++calls_;
    for (size_t n = 0; n < lines_.size(); ++n) {
      Line& line = lines_[n];
      if (line.has_ended) continue;
      if (std::isnan(scores[n])) fail("Whisper: the logits are not numbers");
      line.log_probability += scores[n];
      ++line.steps;
      line.has_ended = chosen[n] == tokens_.end;
      if (line.has_ended) continue;
      line.emissions.push_back(
          {.label = static_cast<int32_t>(chosen[n] + 1), .probability = std::exp(scores[n])});
      line.has_ended = line.has_derailed = is_last;
      line.cut_loop();
    }
    return chosen;
  }

  const WhisperTokens& tokens_;
  const Encoded& batch_;
  Device device_;
  int64_t slots_, calls_ = 0;
  WhisperGeneration generation_;
  std::vector<Line> lines_;
};

}  // namespace

std::vector<int64_t> whisper_prompt(const WhisperDecoder& decoder, const WhisperTokens& tokens,
                                    const Hotwords& hotwords, const Alphabet& alphabet) {
  const int64_t slots = decoder.embed_positions.weight.size(0);
  if (hotwords.empty()) return {};
  std::string text;
  for (const std::string& phrase : hotwords.phrases()) text += (text.empty() ? "" : ", ") + phrase;
  std::vector<int64_t> prompt{tokens.previous};
  for (const int32_t label : alphabet.encode(text + ".")) prompt.push_back(label - 1);
  if (std::ssize(prompt) > slots / 2)
    fail("the hotwords take ", prompt.size(), " tokens, and Whisper has room for ", slots / 2);
  return prompt;
}

std::vector<Hearing> search_whisper(const WhisperDecoder& decoder, const WhisperTokens& tokens,
                                    const Encoded& batch, const Alphabet& alphabet,
                                    const SearchOptions& options) {
  Search search(decoder, tokens, batch);
  search.find_languages(options.language);
  search.try_english();
  search.write(whisper_prompt(decoder, tokens, options.hotwords, alphabet));
  std::vector<Hearing> results(batch.frames.size());
  for (int64_t n = 0; n < std::ssize(results); ++n) results[n] = search.hearing(n);
  return results;
}

}  // namespace reel::speech
