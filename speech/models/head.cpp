#include <reel/autograd/operations.hpp>
#include <reel/core/log.hpp>
#include <reel/speech/beam_search.hpp>
#include <reel/speech/models/head.hpp>

namespace reel::speech {
namespace {

int beam_of(const SearchOptions& options) {
  return options.beam > 0 ? options.beam : (options.hotwords.empty() ? 1 : 8);
}

}  // namespace

std::vector<Hearing> Head::search(const Encoded& batch, const Alphabet& alphabet,
                                  const SearchOptions& options) const {
  const Tensor logits = ctc_logits(batch.outputs).to(Device::cpu(), DType::float32);
  const Tensor frames = tensor(batch.frames);
  const int width = beam_of(options);
  std::vector<Hearing> results;
  for (const std::vector<int32_t>& labels :
       width == 1
           ? greedy_decode(logits, frames)
           : BeamSearch(alphabet, {.width = width, .hotwords = options.hotwords})(logits, frames)) {
    const int64_t n = std::ssize(results);
    results.push_back({emissions_of(logits[n].slice(0, 0, batch.frames[n]), labels)});
  }
  return results;
}

void Head::check(const SearchOptions& options, const Alphabet& /*alphabet*/) const {
  if (!options.language.empty())
    logging::warn(
        "the language does not change what this model hears; only Whisper can be told it");
}

Tensor Head::ctc_logits(const Tensor& /*outputs*/) const {
  fail("this model has no CTC logits, which a language model needs");
}

std::vector<Hearing> search_transducer(const TransducerSearch& transducer, const Tensor& encoded,
                                       const std::vector<int64_t>& frames, const Alphabet& alphabet,
                                       const SearchOptions& options) {
  const int width = beam_of(options);
  std::vector<Hearing> results;
  for (std::vector<Emission>& emissions :
       width == 1 ? transducer.greedy(encoded, tensor(frames))
                  : transducer.beam(encoded, tensor(frames), width, options.hotwords, &alphabet))
    results.push_back({std::move(emissions)});
  return results;
}

}  // namespace reel::speech
