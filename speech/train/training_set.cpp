#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <reel/autograd/creation.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/files.hpp>
#include <reel/core/log.hpp>
#include <reel/core/runtime/host_memory.hpp>
#include <reel/speech/decoding/segmentation.hpp>
#include <reel/speech/models/family.hpp>
#include <reel/speech/models/padded_frames.hpp>
#include <reel/speech/train/training_set.hpp>
#include <reel/training/batching.hpp>
#include <reel/training/loader.hpp>

namespace reel::speech {
namespace {

// What goes between joined transcripts: nothing, for a language that is written without spaces.
std::string separator_of(const std::vector<std::string>& texts) {
  int64_t spaces = 0;
  int64_t bytes = 0;
  for (const std::string& text : texts) {
    spaces += std::ranges::count(text, ' ');
    bytes += std::ssize(text);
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

Batch Batch::slice(int64_t first, int64_t end) const {
  const auto part = [=](const Tensor& x) { return x.slice(0, first, end); };
  return {part(features), part(frames), part(output_frames), part(targets), part(target_lengths)};
}

TrainingSet::TrainingSet(const Survey& survey, const Recognizer& recognizer,
                         const BatchSettings& settings)
    : recognizer_(recognizer),
      settings_(settings),
      frame_seconds_(recognizer.settings().features.frame_seconds()),
      separator_(separator_of(survey.texts())) {
  settings.augment.check();
  if (recognizer.model().window() > 0) settings_.few_shapes = true;
  const FeatureSettings& features = recognizer.settings().features;
  if (features.waveform)
    settings_.augment = {
        settings.augment.join_seconds, settings.augment.tempo, 0, 0, 0, 0, 0};  // it has no bands
  if (recognizer.model().window() > 0) settings_.augment.tempo = 0;  // a longer sample would be cut
  for (const Finding& finding : survey.findings()) {
    if (finding.is_usable())
      items_.push_back({finding.utterance, features.frames_in(finding.seconds),
                        recognizer.has_logits()
                            ? 0
                            : std::ssize(recognizer.alphabet().encode(finding.utterance.text)),
                        AudioStamp(finding.utterance)});
  }
  kept_.resize(items_.size());
}

uint64_t TrainingSet::hash() const {
  uint64_t hash = fnv1a("");
  for (const Item& item : items_)
    hash = fnv1a(message(item.frames, " ", item.utterance.text, "\n"), hash);
  return hash;
}

double TrainingSet::seconds(const BatchPlan& plan) const {
  int64_t frames = 0;
  for (const Sample& sample : plan) frames += frames_of(sample);
  return static_cast<double>(frames) * frame_seconds_;
}

int64_t TrainingSet::cached_bytes() const {
  const std::lock_guard lock(mutex_);
  return cached_bytes_;
}

// Each epoch reads everything once, in any order, so what comes first is as good to keep as
// anything.
void TrainingSet::keep(int64_t i, const std::shared_ptr<const Features>& features) const {
  const auto bytes = static_cast<int64_t>(features->values.capacity() * sizeof(float));
  const std::lock_guard lock(mutex_);
  if (kept_[i].features || cached_bytes_ + bytes > settings_.cache_bytes) return;
  constexpr int64_t asked_every = 8 << 20, spare = 256 << 20;
  if ((cached_bytes_ + bytes) / asked_every > cached_bytes_ / asked_every &&
      !has_host_memory(spare))
    return;
  kept_[i].features = features;
  cached_bytes_ += bytes;
}

// The ranks' threads work ahead, while a round passes on one utterance from each rank.
void TrainingSet::fill_cache(const training::ProcessGroup& group) {
  const int64_t bands = recognizer_.settings().features.bands();
  const int64_t frame_bytes = bands * int64_t{sizeof(float)};
  int64_t bytes = 0;
  for (const Item& item : items_) bytes += item.frames * frame_bytes;
  constexpr int64_t most_bytes = 256 << 20;  // since training, and an interrupt, wait for this
  const bool too_large = bytes > std::min(settings_.cache_bytes, most_bytes);
  if (group.size() == 1 || group.all_reduce(tensor(too_large)).item<bool>()) return;
  const auto own_bytes = [&](int64_t round) {
    const int64_t i = round * group.size() + group.rank();
    const std::shared_ptr<const Features> made = i < size() ? features_of(i) : nullptr;
    return made ? std::string(reinterpret_cast<const char*>(made->values.data()),
                              made->frames * frame_bytes)
                : "";
  };
  int64_t next = 0;
  for (const std::string& own :
       training::Loader(ceil_div(size(), group.size()), own_bytes, {num_threads(), 64})) {
    for (const std::string& given : group.all_gather(own)) {
      const int64_t i = next++;
      if (given.empty()) continue;
      const auto features = std::make_shared<Features>(std::ssize(given) / frame_bytes, bands);
      std::memcpy(features->values.data(), given.data(), given.size());
      keep(i, features);
    }
  }
}

void TrainingSet::check_audio() const {
  for (const Item& item : items_) item.stamp.check(item.utterance);
}

std::shared_ptr<const Features> TrainingSet::features_of(int64_t i) const {
  std::unique_lock lock(mutex_);
  if (kept_[i].features) return kept_[i].features;
  lock.unlock();
  const Utterance& utterance = items_[i].utterance;
  const FeatureSettings& settings = recognizer_.settings().features;
  std::shared_ptr<const Features> made;
  try {
    std::vector<float> samples;
    AudioReader(utterance.audio, settings.sample_rate).append(samples);
    made = std::make_shared<const Features>(naming_errors(
        utterance.audio.path, [&] { return speech::features_of(samples, settings); }));
    if (std::abs(made->frames - items_[i].frames) > 2 + items_[i].frames / 20)
      fail(utterance.audio.path, ": it is not as long as its header says");
  } catch (const OutOfMemory&) {
    throw;
  } catch (const Error& error) {
    items_[i].stamp.check(utterance);
    leave_out(i, error.what());
    return nullptr;
  }
  items_[i].stamp.check(utterance);
  keep(i, made);
  return made;
}

void TrainingSet::leave_out(int64_t i, const std::string& problem) const {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(kept_[i].is_damaged, true)) {
    logging::warn(items_[i].utterance.origin, ": ", problem, "; skipped");
    ++damaged_;
  }
  if (2 * damaged_ > size())
    fail("over half of the ", size(),
         " utterances cannot be read, so training has stopped; see the problems above");
}

int64_t TrainingSet::frames_of(const Sample& sample) const {
  int64_t frames = 0;
  for (const int64_t i : sample) frames += items_[i].frames;
  return frames;
}

std::vector<int32_t> TrainingSet::labels_of(const Sample& sample) const {
  std::string text;
  for (const int64_t i : sample) {
    const std::string& part = items_[i].utterance.text;
    if (text.empty() || part.empty()) {
      text += part;
    } else if (published(recognizer_.settings()) != nullptr) {  // which can always write a space
      text += (is_spaceless(code_points(part)[0]) ? "" : " ") + part;
    } else {
      text += separator_ + part;
    }
  }
  return recognizer_.alphabet().encode(text);
}

// It has room for the slowest tempo.
int64_t TrainingSet::bucket_of(int64_t frames) const {
  if (recognizer_.model().window() > 0) return recognizer_.model().window();
  return padded_frames(
      std::max(scaled(frames, 1 + settings_.augment.tempo), recognizer_.model().reach()), 4);
}

// In frames, with their padding.
double TrainingSet::bucket_budget() const {
  if (recognizer_.model().window() > 0) return std::round(settings_.seconds / frame_seconds_);
  return settings_.seconds * (1 + settings_.augment.tempo) * 1.1 / frame_seconds_;
}

std::pair<int64_t, int64_t> TrainingSet::most_frames() const {
  const int64_t longest =
      bucket_of(std::max<int64_t>(std::ranges::max(items_, {}, &Item::frames).frames,
                                  std::llround(settings_.augment.join_seconds / frame_seconds_)));
  return {std::max(static_cast<int64_t>(bucket_budget()) / settings_.ranks, longest), longest};
}

// The width of a batch's targets. CTC's cost does not depend on it, so there it follows from the
// time.
int64_t TrainingSet::label_room(int64_t time,
                                const std::vector<std::vector<int32_t>>& labels) const {
  const int64_t most = recognizer_.head().most_labels(recognizer_.model().output_frames(time));
  if (recognizer_.has_logits()) return most;
  int64_t longest = 1;
  for (const std::vector<int32_t>& each : labels) longest = std::max(longest, std::ssize(each));
  return std::min(most, round_up(padded_frames(longest, 2), 32));
}

std::vector<TrainingSet::BatchPlan> TrainingSet::plan_epoch(Random& random) const {
  std::vector<int64_t> order(items_.size());
  std::iota(order.begin(), order.end(), 0);
  random.shuffle(order);
  std::vector<Sample> samples;
  std::vector<double> lengths;
  double target = 0;
  const int64_t window = recognizer_.model().window();
  const double most_seconds =
      window > 0 ? static_cast<double>(window - 1) * frame_seconds_ : INFINITY;
  const int64_t most_labels = window > 0 ? recognizer_.head().most_labels(0) * 3 / 4 : INT64_MAX;
  int64_t labels = 0;
  for (const int64_t i : order) {
    const double seconds = static_cast<double>(items_[i].frames) * frame_seconds_;
    if (samples.empty() || lengths.back() + seconds > std::min(target, most_seconds) ||
        labels + items_[i].labels > most_labels) {
      labels = 0;
      samples.emplace_back();
      lengths.push_back(0);
      target = random.uniform(0, settings_.augment.join_seconds);
    }
    samples.back().push_back(i);
    lengths.back() += seconds;
    labels += items_[i].labels;
  }
  for (size_t i = 0; i < samples.size() && settings_.few_shapes; ++i)
    lengths[i] = static_cast<double>(bucket_of(frames_of(samples[i])));
  std::vector<BatchPlan> plans;
  for (const auto& batch : training::batch_by_length(
           lengths, settings_.few_shapes ? bucket_budget() : settings_.seconds, random,
           settings_.ranks)) {
    plans.emplace_back();
    for (const int64_t i : batch) plans.back().push_back(std::move(samples[i]));
  }
  return plans;
}

// The mean over the ranks of their longest samples' frames, as `ProcessGroup::shard` deals them.
int64_t TrainingSet::usual_longest(const BatchPlan& whole, int ranks) const {
  std::vector<int64_t> longest(std::min<size_t>(ranks, whole.size()));
  for (size_t i = 0; i < whole.size(); ++i)
    longest[i % ranks] = std::max(longest[i % ranks], frames_of(whole[i]));
  return std::reduce(longest.begin(), longest.end()) / std::max<int64_t>(std::ssize(longest), 1);
}

// The least tempo, as a factor on lengths, that leaves each sample room for its text.
double TrainingSet::least_tempo(const BatchPlan& plan,
                                const std::vector<std::vector<int32_t>>& labels) const {
  const AcousticModel& model = recognizer_.model();
  double tempo = 0;
  for (size_t i = 0; i < plan.size(); ++i) {
    if (plan[i].empty()) continue;
    const int64_t needed =
        frames_needed(labels[i]) * model.stride() + model.reach() - 1 + std::ssize(plan[i]);
    const int64_t frames = std::max<int64_t>(frames_of(plan[i]), 1);
    tempo = std::max(tempo, static_cast<double>(needed) / static_cast<double>(frames));
  }
  return tempo;
}

Batch TrainingSet::make_batch(const BatchPlan& whole, Random& random,
                              const training::ProcessGroup& group) const {
  const BatchPlan given = group.shard(whole);
  const AcousticModel& model = recognizer_.model();
  BatchPlan plan(given.size());
  std::vector<std::shared_ptr<const Features>> heard;
  std::vector<std::vector<int32_t>> labels;
  int64_t longest = 1;
  for (size_t n = 0; n < given.size(); ++n) {
    for (const int64_t i : given[n]) {
      if (auto features = features_of(i)) {
        heard.push_back(std::move(features));
        plan[n].push_back(i);
      }
    }
    labels.push_back(labels_of(plan[n]));
    longest = std::max(longest, frames_of(plan[n]));
  }
  // The ranks draw the same tempo, and stretch their parts to one length where that tempo's range
  // allows. Then none waits for another, and they record a new shape in the same step.
  const double range = settings_.augment.tempo;
  int64_t filled =
      std::clamp(scaled(usual_longest(whole, group.size()), 1 + range * random.uniform(-1, 1)),
                 scaled(longest, 1 - range), scaled(longest, 1 + range));
  if (range > 0) filled = std::max(filled, scaled(longest, least_tempo(plan, labels)));
  int64_t time = padded_frames(std::max(filled, model.reach()));
  int64_t count = std::max<int64_t>(std::ssize(plan), 1);
  if (!group.is_first()) random = Random(random.bits(), group.rank());
  if (settings_.few_shapes) {
    time = std::max(bucket_of(longest), model.window() > 0 ? 0 : padded_frames(filled, 4));
    const auto budget = static_cast<int64_t>(bucket_budget()) + (settings_.ranks - 1) * time / 2;
    count =
        std::max(count, ceil_div(budget / time / settings_.ranks * settings_.ranks, group.size()));
  } else if (range > 0) {
    filled = time;  // so that no work goes on padding
  }
  const double tempo = static_cast<double>(filled) / static_cast<double>(longest);

  // A sample with more labels than this has no alignment, and is left empty.
  const int64_t most_labels = label_room(time, labels);
  Features features(count * time, recognizer_.settings().features.bands());
  std::vector<int32_t> targets(count * most_labels);
  std::vector<int32_t> frames(count);
  std::vector<int32_t> output_frames(count);
  std::vector<int32_t> target_lengths(count);
  auto next = heard.begin();
  for (size_t n = 0; n < plan.size(); ++n) {
    int64_t used = 0;
    for (const int64_t i : plan[n]) {
      const Features& plain = **next++;
      const int64_t length = std::min(scaled(items_[i].frames, tempo), time - used);
      if (length > 0)
        std::ranges::copy(augment(plain, length, settings_.augment, random).values,
                          features.frame(static_cast<int64_t>(n) * time + used));
      used += length;
    }
    if (std::ssize(labels[n]) > most_labels) continue;
    frames[n] = static_cast<int32_t>(used);
    output_frames[n] = static_cast<int32_t>(model.output_frames(used));
    target_lengths[n] = static_cast<int32_t>(labels[n].size());
    std::ranges::copy(labels[n], targets.begin() + static_cast<int64_t>(n) * most_labels);
  }
  return {tensor(features.values, {count, time, features.bands}), tensor(frames),
          tensor(output_frames), tensor(targets, {count, most_labels}), tensor(target_lengths)};
}

}  // namespace reel::speech
