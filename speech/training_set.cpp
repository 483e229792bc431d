#include <algorithm>
#include <cmath>
#include <numeric>
#include <reel/core/files.hpp>
#include <reel/reel.hpp>
#include <reel/speech/decoding.hpp>
#include <reel/speech/recognizer.hpp>
#include <reel/speech/training_set.hpp>

namespace reel::speech {
namespace {

std::vector<Example> usable_examples(const Corpus& corpus, const FeatureSettings& settings) {
  std::vector<Example> examples;
  for_each_example(corpus, settings, [&](Example example) {
    const Utterance& utterance = example.utterance;
    const std::vector<int32_t> labels = Alphabet({utterance.text}).encode(utterance.text);
    const int64_t frames = ConvModel::output_frames(example.features.frames);
    if (frames >= frames_needed(labels)) return examples.push_back(std::move(example));
    logging::warn(utterance.origin, ": ", utterance.audio.path, ": ", frames,
                  " output frames cannot hold its ", labels.size(), " labels; skipped");
  });
  if (examples.empty()) fail("none of the ", corpus.size(), " utterances can be used for training");
  return examples;
}

Alphabet alphabet_of(const std::vector<Example>& examples) {
  std::vector<std::string> texts;
  texts.reserve(examples.size());
  for (const Example& example : examples) texts.push_back(example.utterance.text);
  Alphabet alphabet(texts);
  if (alphabet.classes() == 1) fail("every transcript is empty, so there is nothing to learn");
  return alphabet;
}

// What goes between joined transcripts: nothing, for a language that is written without spaces.
std::string separator_of(const std::vector<Example>& examples) {
  int64_t spaces = 0;
  int64_t bytes = 0;
  for (const Example& example : examples) {
    spaces += std::ranges::count(example.utterance.text, ' ');
    bytes += std::ssize(example.utterance.text);
  }
  return spaces * 100 > bytes ? " " : "";
}

int64_t scaled(int64_t frames, double factor) {
  return std::max<int64_t>(1, std::llround(static_cast<double>(frames) * factor));
}

}  // namespace

Batch Batch::to(Device device) const {
  return {features.to(device), frames.to(device), output_frames.to(device), targets.to(device),
          target_lengths.to(device)};
}

TrainingSet::TrainingSet(const Corpus& corpus, const FeatureSettings& settings)
    : frame_seconds_(settings.hop_ms / 1000.0),
      examples_(usable_examples(corpus, settings)),
      alphabet_(alphabet_of(examples_)),
      separator_(separator_of(examples_)) {}

double TrainingSet::seconds() const {
  double total = 0;
  for (const Example& example : examples_) total += static_cast<double>(example.features.frames);
  return total * frame_seconds_;
}

double TrainingSet::seconds(const BatchPlan& plan) const {
  int64_t frames = 0;
  for (const Sample& sample : plan) frames += frames_of(sample);
  return static_cast<double>(frames) * frame_seconds_;
}

std::string TrainingSet::description() const {
  uint64_t hash = fnv1a("");
  for (const Example& example : examples_)
    hash = fnv1a(message(example.features.frames, " ", example.utterance.text, "\n"), hash);
  return message(examples_.size(), " utterances (hash ", hash, ")");
}

int64_t TrainingSet::frames_of(const Sample& sample) const {
  int64_t frames = 0;
  for (const int64_t i : sample) frames += examples_[i].features.frames;
  return frames;
}

std::vector<int32_t> TrainingSet::labels_of(const Sample& sample) const {
  std::string text;
  for (const int64_t i : sample) {
    const std::string& part = examples_[i].utterance.text;
    text += text.empty() || part.empty() ? part : separator_ + part;
  }
  return alphabet_.encode(text);
}

std::vector<TrainingSet::BatchPlan> TrainingSet::plan_epoch(double batch_seconds,
                                                            const AugmentSettings& settings,
                                                            Random& random) const {
  std::vector<int64_t> order(examples_.size());
  std::iota(order.begin(), order.end(), 0);
  random.shuffle(order);
  std::vector<Sample> samples;
  std::vector<double> lengths;
  double target = 0;
  for (const int64_t i : order) {
    const double seconds = static_cast<double>(examples_[i].features.frames) * frame_seconds_;
    if (samples.empty() || lengths.back() + seconds > target) {
      samples.emplace_back();
      lengths.push_back(0);
      target = random.uniform(0, settings.join_seconds);
    }
    samples.back().push_back(i);
    lengths.back() += seconds;
  }
  std::vector<BatchPlan> plans;
  for (const auto& batch : training::batch_by_length(lengths, batch_seconds, random)) {
    plans.emplace_back();
    for (const int64_t i : batch) plans.back().push_back(std::move(samples[i]));
  }
  return plans;
}

// The factor on a batch's lengths. Speech is never made too fast for its text.
double TrainingSet::draw_tempo(const BatchPlan& plan,
                               const std::vector<std::vector<int32_t>>& labels, double most,
                               Random& random) const {
  double tempo = 1 + most * random.uniform(-1, 1);
  for (size_t i = 0; i < plan.size(); ++i) {
    const Sample& sample = plan[i];
    const int64_t needed = frames_needed(labels[i]) * ConvModel::stride + std::ssize(sample);
    tempo = std::max(tempo, static_cast<double>(needed) / static_cast<double>(frames_of(sample)));
  }
  return tempo;
}

Batch TrainingSet::make_batch(const BatchPlan& plan, const AugmentSettings& settings,
                              Random& random) const {
  std::vector<std::vector<int32_t>> labels;
  std::vector<int32_t> target_lengths;
  int64_t longest = 1;
  for (const Sample& sample : plan) {
    labels.push_back(labels_of(sample));
    target_lengths.push_back(static_cast<int32_t>(labels.back().size()));
    longest = std::max(longest, frames_of(sample));
  }
  // The tempo is nudged so that the longest sample fills the padded length.
  const bool stretch = settings.tempo > 0;
  const int64_t time = padded_frames(
      stretch ? scaled(longest, draw_tempo(plan, labels, settings.tempo, random)) : longest);
  const double tempo = stretch ? static_cast<double>(time) / static_cast<double>(longest) : 1;

  const int64_t count = std::ssize(plan);
  const int64_t bands = examples_[0].features.bands;
  const int64_t most_labels =
      round_up(std::ranges::max(target_lengths), 64);  // so that batches share few shapes
  Features features(count * time, bands);
  std::vector<int32_t> targets(count * most_labels);
  std::vector<int32_t> frames;
  std::vector<int32_t> output_frames;
  for (int64_t n = 0; n < count; ++n) {
    int64_t used = 0;
    for (const int64_t i : plan[n]) {
      const Features& plain = examples_[i].features;
      const int64_t length = std::min(scaled(plain.frames, tempo), time - used);
      if (length == 0) break;
      std::ranges::copy(augment(plain, length, settings, random).values,
                        features.frame(n * time + used));
      used += length;
    }
    frames.push_back(static_cast<int32_t>(used));
    output_frames.push_back(static_cast<int32_t>(ConvModel::output_frames(used)));
    std::ranges::copy(labels[n], targets.begin() + n * most_labels);
  }
  return {tensor(features.values, {count, time, bands}), tensor(frames), tensor(output_frames),
          tensor(targets, {count, most_labels}), tensor(target_lengths)};
}

}  // namespace reel::speech
