#include <algorithm>
#include <numeric>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/compile.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/speech/models/family.hpp>
#include <reel/speech/models/own_head.hpp>
#include <reel/speech/models/padded_frames.hpp>
#include <reel/speech/text/strings.hpp>
#include <reel/speech/tokenizer.hpp>

namespace reel::speech {
namespace {

Family::Network build(const PublishedSettings& described, const RecognizerSettings& /*settings*/,
                      int64_t /*classes*/, Device device) {
  return family_of(described).build(described, device);
}

Family::Network build(const auto& own, const RecognizerSettings& settings, int64_t classes,
                      Device device) {
  auto head = std::make_unique<OwnHead>(classes, settings.head, device);
  return {make_model(settings.features.bands(), head->inputs(), own), std::move(head)};
}

}  // namespace

Recognizer::Recognizer(const RecognizerSettings& settings, Alphabet alphabet, Device device)
    : settings_(settings), alphabet_(std::move(alphabet)), device_(device) {
  settings.features.check();
  Family::Network network = std::visit(
      [&](const auto& chosen) { return build(chosen, settings, alphabet_.classes(), device); },
      settings.model);
  model_ = std::move(network.model);
  head_ = std::move(network.head);
  nn::move_to(*this, device);
  nn::set_training(*this, false);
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

DType Recognizer::precision() const {
  return device_.is_cuda() && published(settings_) != nullptr ? DType::bfloat16 : DType::float32;
}

std::pair<Tensor, std::vector<int64_t>> Recognizer::encode(
    const std::vector<std::vector<float>>& clips) const {
  const NoGrad unrecorded;
  const Autocast chosen(precision());
  std::vector<Tensor> inputs;
  std::vector<int64_t> lengths;
  std::vector<int64_t> frames;
  int64_t longest = model_->reach();
  for (const std::vector<float>& samples : clips) {
    const Features features = features_of(samples, settings_.features);
    inputs.push_back(tensor(features.values, {features.frames, features.bands}, device_));
    lengths.push_back(features.frames);
    frames.push_back(model_->output_frames(features.frames));
    longest = std::max(longest, features.frames);
  }
  if (model_->window() > 0 && longest > model_->window())
    fail("Recognizer::encode: a clip is longer than the model's window");
  // On the CPU, padding costs a large model more than a plan does.
  const int64_t padded =
      model_->window() > 0
          ? model_->window()
          : padded_frames(longest, device_.is_cpu() && settings_.features.waveform ? 32 : 8);
  for (Tensor& x : inputs) x = pad(x, 0, 0, padded - x.size(0));
  return {compiled_(stack(inputs), tensor(lengths, device_)), frames};
}

bool Recognizer::has_logits() const { return head_->has_ctc(); }

Tensor Recognizer::loss(const Tensor& outputs, const Tensor& frames, const Tensor& targets,
                        const Tensor& target_lengths) const {
  return head_->loss(outputs, frames, targets, target_lengths);
}

void Recognizer::visit(nn::Visitor& v) {
  model_->visit(v);
  head_->visit(v);
}

void Recognizer::set_search(SearchOptions options) {
  if (options.beam < 0) fail("the beam's width is ", options.beam);
  options.language = options.language == "und" ? "" : bare_language(options.language);
  head_->check(options, alphabet_);
  search_ = std::move(options);
}

void Recognizer::set_head(const HeadSettings& head) {
  if (const PublishedSettings* described = published(settings_))
    fail("a ", described->type, " model keeps its own head");
  auto fresh = std::make_shared<OwnHead>(alphabet_.classes(), head, device_);
  fresh->succeed(static_cast<OwnHead&>(*head_), *model_);
  head_ = std::move(fresh);
  settings_.head = head;
}

void Recognizer::set_alphabet(Alphabet alphabet) {
  if (const PublishedSettings* described = published(settings_))
    fail("a ", described->type,
         " model keeps its own tokens, and gains the characters that it lacks");
  std::vector<int64_t> sources{Alphabet::blank};
  for (const std::string& token : alphabet.tokens()) {
    const auto old = std::ranges::find(alphabet_.tokens(), token);
    sources.push_back(old != alphabet_.tokens().end() ? old - alphabet_.tokens().begin() + 1 : -1);
  }
  head_->set_classes(*model_, sources);
  alphabet_ = std::move(alphabet);
}

void Recognizer::add_characters(const std::vector<std::string>& characters) {
  auto* described = std::get_if<PublishedSettings>(&settings_.model);
  if (described == nullptr) return set_alphabet(alphabet_.with(characters));
  PublishedSettings wider = *described;
  add_tokens(wider, characters, false);
  Alphabet alphabet = Alphabet::of_tokenizer(Tokenizer(wider.files["tokenizer.json"]));
  std::vector<int64_t> sources(alphabet.classes(), -1);
  std::iota(sources.begin(), sources.end() - std::ssize(characters), 0);
  head_->set_classes(*model_, sources);
  *described = std::move(wider);
  alphabet_ = std::move(alphabet);
}

void Recognizer::learn_language(const std::string& code, const std::string& nearest) {
  auto* described = std::get_if<PublishedSettings>(&settings_.model);
  if (described == nullptr || !head_->has_languages()) return;
  head_->learn_language(code, nearest, *described);
  alphabet_ = Alphabet::of_tokenizer(Tokenizer(described->files["tokenizer.json"]));
}

}  // namespace reel::speech
