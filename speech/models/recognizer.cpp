#include <algorithm>
#include <cmath>
#include <numeric>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/compile.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/core/log.hpp>
#include <reel/losses/ctc.hpp>
#include <reel/speech/models/padded_frames.hpp>
#include <reel/speech/recognizer.hpp>

namespace reel::speech {
namespace {

// In seconds. A window's first and last frames only give context to the rest.
constexpr double longest_whole = 36, window = 26, context = 3;

// Other utterances' texts seldom reach it, and a model at a CER of 48% nearly always does.
constexpr double least_match = 0.2;

std::optional<Transducer> transducer_for(const HeadSettings& head, const Alphabet& alphabet,
                                         Device device) {
  if (!head.is_transducer()) return std::nullopt;
  Transducer transducer(alphabet.classes(), head);
  nn::move_to(transducer, device);
  nn::set_training(transducer, false);
  return transducer;
}

int64_t joiner_width(const HeadSettings& head) { return head.is_transducer() ? head.width : 0; }

// Row i of `fresh` becomes row `sources[i]` of `old`, unless that is -1. Its further rows become
// the last so many of `old`, if it `keeps_rest`.
void carry_rows(Parameter& fresh, const Parameter& old, std::vector<int64_t> sources,
                bool keeps_rest = true) {
  for (int64_t i = std::ssize(sources); i < fresh.size(0); ++i)
    sources.push_back(keeps_rest ? old.size(0) - fresh.size(0) + i : -1);
  const NoGrad unrecorded;
  const Tensor rows = tensor(sources, fresh.device());
  fresh.assign(
      where((fresh.rank() == 2 ? rows.unsqueeze(1) : rows) >= 0, old.value()[rows], fresh));
}

void resize(nn::Linear& layer, int64_t outputs, const std::vector<int64_t>& sources,
            bool keeps_rest = true) {
  nn::Linear fresh(layer.weight.size(1), outputs);
  nn::move_to(fresh, layer.weight.device());
  carry_rows(fresh.weight, layer.weight, sources, keeps_rest);
  carry_rows(fresh.bias, layer.bias, sources, keeps_rest);
  layer = std::move(fresh);
}

std::unique_ptr<AcousticModel> model_for(const RecognizerSettings& settings,
                                         const Alphabet& alphabet) {
  settings.features.check();
  return std::visit(
      [&](const auto& chosen) {
        return make_model(settings.features.bands(),
                          alphabet.classes() + joiner_width(settings.head), chosen);
      },
      settings.model);
}

std::vector<Word> from_file_start(std::vector<Word> words, const AudioSource& audio) {
  for (Word& word : words) {
    word.start += audio.offset;
    word.end += audio.offset;
  }
  return words;
}

}  // namespace

Recognizer::Recognizer(const RecognizerSettings& settings, Alphabet alphabet, Device device)
    : settings_(settings),
      alphabet_(std::move(alphabet)),
      transducer_(transducer_for(settings_.head, alphabet_, device)),
      model_(model_for(settings_, alphabet_)),
      device_(device) {
  nn::move_to(*model_, device);
  nn::set_training(*model_, false);
  auto forward = [model = model_.get()](const Tensor& features, const Tensor& lengths) {
    return (*model)(features, lengths);
  };
  compiled_ =
      [step =
           std::make_shared<Compiled<decltype(forward)>>(forward, CompileOptions{.capacity = 256})](
          const Tensor& features, const Tensor& lengths) { return (*step)(features, lengths); };
}

double Recognizer::frame_seconds() const {
  return static_cast<double>(model_->stride()) * settings_.features.frame_seconds();
}

Tensor Recognizer::hear(const std::vector<float>& samples) const {
  const NoGrad unrecorded;
  const Autocast off(DType::float32);
  const Features features = features_of(samples, settings_.features);
  const int64_t frames = features.frames;
  // On the CPU, padding costs a large model more than a plan does.
  const int64_t padded = padded_frames(std::max(frames, model_->reach()),
                                       device_.is_cpu() && settings_.features.waveform ? 32 : 8);
  const Tensor x =
      pad(tensor(features.values, {1, frames, features.bands}, device_), 1, 0, padded - frames);
  return compiled_(x, tensor({frames}, device_))[0]
      .slice(0, 0, model_->output_frames(frames))
      .to(Device::cpu());
}

Tensor Recognizer::outputs(const AudioSource& audio) const {
  const int64_t frame_samples = model_->stride() * settings_.features.hop();
  const auto frames_in = [&](double seconds) {
    return std::max<int64_t>(1, std::llround(seconds / frame_seconds()));
  };
  const int64_t margin = frames_in(context);
  const int64_t kept = frames_in(window - 2 * context);
  const int64_t window_samples = (kept + 2 * margin) * frame_samples;
  const int64_t whole_samples = std::max(frames_in(longest_whole) * frame_samples, window_samples);
  AudioReader reader(audio, settings_.features.sample_rate);
  std::vector<float> samples;
  std::vector<Tensor> parts;
  for (bool last = false; !last;) {
    const int64_t most = parts.empty() ? whole_samples : window_samples;
    reader.append(samples, most + 1 - std::ssize(samples));
    last = std::ssize(samples) <= most;
    const int64_t count = last ? std::ssize(samples) : window_samples;
    const Tensor heard =
        naming_errors(audio.path, [&] { return hear({samples.begin(), samples.begin() + count}); });
    parts.push_back(
        heard.slice(0, parts.empty() ? 0 : margin, last ? heard.size(0) : margin + kept));
    if (!last) samples.erase(samples.begin(), samples.begin() + kept * frame_samples);
  }
  if (!reader.warning().empty()) logging::warn(audio.path, ": ", reader.warning());
  return cat(parts);
}

Tensor Recognizer::logits(const AudioSource& audio) const {
  return outputs(audio).slice(1, 0, alphabet_.classes()).contiguous();
}

// NOLINTBEGIN(bugprone-unchecked-optional-access): it is called only for a transducer
std::vector<Emission> Recognizer::search(const AudioSource& audio) const {
  const Autocast off(DType::float32);
  const Tensor encoded = outputs(audio).slice(1, alphabet_.classes()).unsqueeze(0).to(device_);
  const Tensor frames = tensor({encoded.size(1)});
  return (beam_ == 1 ? transducer_->greedy(encoded, frames)
                     : transducer_->beam(encoded, frames, beam_))[0];
}
// NOLINTEND(bugprone-unchecked-optional-access)

std::string Recognizer::transcribe(const AudioSource& audio, const Decoder& decoder) const {
  if (decoder || !transducer_)
    return alphabet_.decode(decoder ? decoder(logits(audio)) : greedy_decode(logits(audio)));
  std::vector<int32_t> labels;
  for (const Emission& emission : search(audio)) labels.push_back(emission.label);
  return alphabet_.decode(labels);
}

std::vector<Word> Recognizer::words(const AudioSource& audio, const Decoder& decoder) const {
  if (!decoder && transducer_)
    return from_file_start(timed_words(search(audio), alphabet_, frame_seconds()), audio);
  const Tensor heard = logits(audio);
  return from_file_start(timed_words(heard, decoder ? decoder(heard) : greedy_decode(heard),
                                     alphabet_, frame_seconds()),
                         audio);
}

std::vector<Word> Recognizer::align(const AudioSource& audio, const std::string& text) const {
  const std::string plain = normalize_text(text, settings_.normalization);
  const Tensor heard = logits(audio);
  auto [words, match] = naming_errors(
      audio.path, [&] { return align_text(heard, plain, alphabet_, frame_seconds()); });
  if (match < least_match || (!words.empty() && std::ranges::none_of(words, &Word::said)))
    fail(audio.path,
         ": its text does not match the audio, or this model cannot make out the speech");
  return from_file_start(std::move(words), audio);
}

Tensor Recognizer::loss(const Tensor& outputs, const Tensor& frames, const Tensor& targets,
                        const Tensor& target_lengths) const {
  const auto ctc = [&](const Tensor& logits) {
    return losses::ctc_from_logits(logits.transpose(0, 1), targets, frames, target_lengths,
                                   {.zero_infinity = true, .reduction = losses::Reduction::sum});
  };
  if (!transducer_) return ctc(outputs);
  const std::vector<Tensor> parts = split(outputs, {alphabet_.classes(), settings_.head.width}, 2);
  const double share = settings_.head.ctc_weight;
  return share * ctc(parts[0]) +
         (1 - share) * transducer_->loss(parts[1], frames, targets, target_lengths);
}

void Recognizer::visit(nn::Visitor& v) {
  model_->visit(v);
  v("transducer", transducer_);
}

void Recognizer::set_head(const HeadSettings& head) {
  std::optional<Transducer> fresh = transducer_for(head, alphabet_, device_);
  const bool is_as_wide = joiner_width(head) == joiner_width(settings_.head);
  std::vector<int64_t> classes(alphabet_.classes());
  std::iota(classes.begin(), classes.end(), 0);
  if (!is_as_wide) resize(model_->head(), alphabet_.classes() + joiner_width(head), classes, false);
  if (fresh && transducer_ && is_as_wide) {
    fresh->embedding = std::move(transducer_->embedding);
    fresh->runs = std::move(transducer_->runs);
    fresh->predictor = std::move(transducer_->predictor);
    resize(transducer_->joiner, fresh->joiner.weight.size(0), classes,
           fresh->options.durations == transducer_->options.durations);
    fresh->joiner = std::move(transducer_->joiner);
  }
  transducer_ = std::move(fresh);
  settings_.head = head;
}

void Recognizer::set_alphabet(Alphabet alphabet) {
  std::vector<int64_t> sources{Alphabet::blank};
  for (const std::string& token : alphabet.tokens()) {
    const auto old = std::ranges::find(alphabet_.tokens(), token);
    sources.push_back(old != alphabet_.tokens().end() ? old - alphabet_.tokens().begin() + 1 : -1);
  }
  resize(model_->head(), alphabet.classes() + joiner_width(settings_.head), sources);
  if (transducer_) {
    nn::Embedding fresh(alphabet.classes(), settings_.head.width);
    nn::move_to(fresh, device_);
    carry_rows(fresh.weight, transducer_->embedding.weight, sources);
    transducer_->embedding = std::move(fresh);
    resize(transducer_->joiner, alphabet.classes() + std::ssize(transducer_->options.durations),
           sources);
    transducer_->classes = alphabet.classes();
  }
  alphabet_ = std::move(alphabet);
}

}  // namespace reel::speech
