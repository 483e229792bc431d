// What a `Recognizer` does with one recording.
#include <reel/autograd/operations.hpp>
#include <reel/autograd/tape.hpp>
#include <reel/speech/decoding/long_audio.hpp>
#include <reel/speech/models/family.hpp>
#include <reel/speech/transcriber.hpp>

namespace reel::speech {

Tensor Recognizer::logits(const AudioSource& audio) const {
  const NoGrad unrecorded;
  if (published(settings_) == nullptr)
    return head_->ctc_logits(encode_in_windows(*this, audio)).contiguous();
  std::vector<Tensor> parts;
  for (Clips clips(*this, audio); !clips.is_done();) {
    const auto [outputs, frames] = encode({clips.next()});
    parts.push_back(
        head_->ctc_logits(outputs[0].slice(0, 0, frames[0]).to(DType::float32)).to(Device::cpu()));
  }
  return cat(parts);
}

std::string Recognizer::transcribe(const AudioSource& audio, const Decoder& decoder) const {
  return Transcriber(*this, {audio}, {decoder, false}).next().text;
}

std::vector<Word> Recognizer::words(const AudioSource& audio, const Decoder& decoder) const {
  return Transcriber(*this, {audio}, {decoder}).next().words;
}

std::vector<Word> Recognizer::align(const AudioSource& audio, const std::string& text) const {
  // Other utterances' texts seldom reach it, and a model at a CER of 48% nearly always does.
  constexpr double least_match = 0.2;
  const std::string plain = normalize_text(text, settings_.normalization);
  const Tensor scores = has_logits() ? logits(audio) : Tensor();
  const std::vector<Word> heard = has_logits() ? std::vector<Word>() : words(audio);
  auto [found, match] = naming_errors(audio.path, [&] {
    return has_logits() ? align_text(scores, plain, alphabet_, frame_seconds())
                        : align_text(heard, plain);
  });
  if (match < least_match || (!found.empty() && std::ranges::none_of(found, &Word::said)))
    fail(audio.path,
         ": its text does not match the audio, or this model cannot make out the speech");
  const double offset = has_logits() ? audio.offset : 0;
  for (Word& word : found) {
    word.start = std::max(word.start + offset, audio.offset);
    word.end = std::max(word.end + offset, audio.offset);
  }
  return std::move(found);
}

}  // namespace reel::speech
