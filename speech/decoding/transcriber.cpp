#include <deque>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/tape.hpp>
#include <reel/core/log.hpp>
#include <reel/core/printable.hpp>
#include <reel/speech/decoding/long_audio.hpp>
#include <reel/speech/decoding/loudness.hpp>
#include <reel/speech/decoding/segmentation.hpp>
#include <reel/speech/models/family.hpp>
#include <reel/speech/transcriber.hpp>
#include <reel/training/progress.hpp>

namespace reel::speech {
namespace {

// A clip that derails is cut in two and tried again, if it has more than these seconds.
constexpr int64_t shortest_retried = 4;

struct Clip {
  std::vector<float> samples;
  double time;
  Transcription* result;  // of its recording
  std::string name;
};

// Turns clips into text, which it adds to their results in order.
class Listener {
 public:
  Listener(const Recognizer& recognizer, TranscriberOptions options)
      : recognizer_(recognizer), options_(std::move(options)) {}

  void hear(std::vector<Clip> given) const {
    std::vector<Clip> clips;
    std::vector<Loudness> loudnesses;
    for (Clip& clip : given) {
      Loudness loudness(clip.samples, rate_);
      if (!loudness.varies()) continue;  // a model that is given nothing to hear invents text
      clips.push_back(std::move(clip));
      loudnesses.push_back(std::move(loudness));
    }
    if (clips.empty()) return;
    const std::vector<Hearing> found = search(clips);
    for (size_t n = 0; n < clips.size(); ++n) {
      const auto& [samples, time, result, name] = clips[n];
      const Loudness& loudness = loudnesses[n];
      const int64_t count = std::ssize(samples);
      if (!found[n].has_derailed || count <= shortest_retried * rate_) {
        if (found[n].was_dropped || found[n].has_derailed) {
          logging::info(printable(name), ": from ", training::fixed_text(time, 1), " to ",
                        training::fixed_text(time + static_cast<double>(count) / rate_, 1),
                        found[n].was_dropped ? " s, the model hears no speech that it can make out"
                                             : " s, the model repeats itself, and is cut short");
        }
        add(found[n], time, *result, &loudness);
        continue;
      }
      const int64_t cut = loudness.quietest(count / 3, 2 * count / 3, frame_samples(recognizer_));
      hear({{{samples.begin(), samples.begin() + cut}, time, result, name},
            {{samples.begin() + cut, samples.end()},
             time + static_cast<double>(cut) / rate_,
             result,
             name}});
    }
  }

  void hear_whole(const AudioSource& audio, Transcription& result) const {
    const Tensor outputs = encode_in_windows(recognizer_, audio);
    add(search({outputs.unsqueeze(0), {outputs.size(0)}, {&result.language}})[0], audio.offset,
        result);
  }

 private:
  std::vector<Hearing> search(const std::vector<Clip>& clips) const {
    std::vector<std::vector<float>> samples;
    Encoded batch;
    for (const Clip& clip : clips) {
      samples.push_back(clip.samples);
      batch.languages.push_back(&clip.result->language);
    }
    std::tie(batch.outputs, batch.frames) = recognizer_.encode(samples);
    return search(batch);
  }

  std::vector<Hearing> search(const Encoded& batch) const {
    const NoGrad unrecorded;
    const Autocast chosen(recognizer_.precision());
    const Head& head = recognizer_.head();
    if (!options_.decoder) return head.search(batch, recognizer_.alphabet(), recognizer_.search());
    std::vector<Hearing> results;
    for (const int64_t frames : batch.frames) {
      const Tensor logits = head.ctc_logits(batch.outputs[std::ssize(results)].slice(0, 0, frames))
                                .to(Device::cpu(), DType::float32)
                                .contiguous();
      const std::vector<int32_t> labels = options_.decoder(logits);
      std::vector<Emission>& emissions = results.emplace_back().emissions;
      for (const int32_t label : labels) emissions.push_back({label});
      if (options_.timed) emissions = emissions_of(logits, labels);
    }
    return results;
  }

  void add(const Hearing& found, double time, Transcription& result,
           const Loudness* loudness = nullptr) const {
    std::vector<int32_t> labels(found.emissions.size());
    std::ranges::transform(found.emissions, labels.begin(), &Emission::label);
    const std::string text = recognizer_.alphabet().decode(labels);
    if (text.empty()) return;
    const bool is_joined = !result.text.empty() && is_spaceless(code_points(text)[0]);
    result.text += (result.text.empty() || is_joined ? "" : " ") + text;
    if (!options_.timed) return;
    std::vector<Word> words =
        timed_words(found.emissions, recognizer_.alphabet(), recognizer_.frame_seconds());
    if (!words.empty()) words[0].joined = is_joined;
    for (Word& word : words) {
      if (loudness != nullptr && !recognizer_.has_logits()) loudness->tighten(word);
      word.start += time;
      word.end += time;
      result.words.push_back(std::move(word));
    }
  }

  const Recognizer& recognizer_;
  TranscriberOptions options_;
  int rate_ = recognizer_.settings().features.sample_rate;
};

}  // namespace

class Transcriber::State {
 public:
  State(const Recognizer& recognizer, std::vector<AudioSource> recordings,
        TranscriberOptions options)
      : recognizer_(recognizer),
        recordings_(std::move(recordings)),
        batch_(options.batch > 0 ? options.batch : (recognizer.device().is_cuda() ? 16 : 1)),
        listener_(recognizer, std::move(options)) {}

  Transcription next() {
    if (given_ == recordings_.size()) fail("Transcriber: there are no more recordings");
    if (published(recognizer_.settings()) == nullptr) {
      Transcription result;
      listener_.hear_whole(recordings_[given_++], result);
      return result;
    }
    while (read_ == given_) hear_batch();
    Open first = std::move(open_.front());
    open_.pop_front();
    ++given_;
    if (first.failure) std::rethrow_exception(first.failure);
    return std::move(first.result);
  }

 private:
  struct Open {
    Transcription result;
    std::exception_ptr failure;
  };

  void read_clip(std::vector<Clip>& batch) {
    if (!clips_) open_.emplace_back();
    try {
      if (!clips_) clips_ = std::make_unique<Clips>(recognizer_, recordings_[read_]);
      const double time = clips_->time();
      batch.push_back({clips_->next(), time, &open_.back().result, recordings_[read_].path});
    } catch (const std::exception&) {
      open_.back().failure = std::current_exception();
    }
    if (!open_.back().failure && !clips_->is_done()) return;
    clips_.reset();
    ++read_;
  }

  // If the model fails, so do all recordings that are in the batch.
  void hear_batch() {
    std::vector<Clip> batch;
    while (std::ssize(batch) < batch_ && read_ < recordings_.size()) read_clip(batch);
    try {
      listener_.hear(std::move(batch));
    } catch (const std::exception&) {
      for (Open& each : open_)
        each.failure = each.failure ? each.failure : std::current_exception();
      if (std::exchange(clips_, nullptr)) ++read_;
    }
  }

  const Recognizer& recognizer_;
  std::vector<AudioSource> recordings_;
  int batch_;
  Listener listener_;
  size_t given_ = 0, read_ = 0;   // counts of recordings
  std::deque<Open> open_;         // those that are begun, and not yet given
  std::unique_ptr<Clips> clips_;  // of the one that is being read
};

Transcriber::Transcriber(const Recognizer& recognizer, std::vector<AudioSource> recordings,
                         TranscriberOptions options)
    : state_(std::make_unique<State>(recognizer, std::move(recordings), std::move(options))) {}
Transcriber::~Transcriber() = default;

Transcription Transcriber::next() { return state_->next(); }

void transcribe_live(const Recognizer& recognizer, LiveAudio& audio,
                     const std::function<void(const Transcription&)>& take,
                     const TranscriberOptions& options) {
  constexpr double pause = 0.6;
  const Listener listener(recognizer, options);
  const int64_t rate = recognizer.settings().features.sample_rate;
  const int64_t longest = longest_clip(recognizer);
  std::vector<float> samples;
  std::string language;
  int64_t taken = 0;
  for (bool has_ended = false; !has_ended;) {
    const int64_t wanted = std::min(std::ssize(samples) + rate / 10, longest);
    audio.append(samples, wanted - std::ssize(samples));
    has_ended = std::ssize(samples) < wanted;
    const Loudness loudness(samples, static_cast<int>(rate));
    int64_t count = std::ssize(samples);
    if (!has_ended && !(loudness.has_sound() && loudness.last_pause() >= pause)) {
      // What is faint may yet be speech, so only what is steady is dropped unheard.
      count = !loudness.varies() ? count - rate
                                 : (count == longest ? loudness.quietest(count / 2, count, 1) : 0);
    }
    if (count <= 0) continue;
    Transcription heard{.language = language};
    listener.hear({{{samples.begin(), samples.begin() + count},
                    static_cast<double>(taken) / static_cast<double>(rate),
                    &heard,
                    "live input"}});
    language = heard.language;
    if (!heard.text.empty()) take(heard);
    samples.erase(samples.begin(), samples.begin() + count);
    taken += count;
  }
}

}  // namespace reel::speech
