// The benchmark's models compute what their twins in bench/peer do. Those of the speech library are
// in tests/speech/models.
#include "../../bench/models.hpp"
#include "../../bench/models/llama.hpp"
#include "support/twin.hpp"

using namespace test;

namespace {

template <class Model>
void check_classifier(const std::string& name, Model model, const Tensor& x, const Tensor& labels) {
  check_twin(name, model, [&] { return losses::cross_entropy(model(x), labels); });
}

template <class Model>
void check_transcriber(const std::string& name, Model model, int64_t frames) {
  check_twin(name, model, [&] {
    return bench::speech_loss(model(wave({2, frames, bench::mels})),
                              integers({1, 2, 2, 3, 1, 1}).reshape({2, 3}), integers({3, 2}));
  });
}

}  // namespace

TEST_CASE("each benchmark model has its twin's loss and gradients") {
  const Tensor ids = twin_tokens();
  check_classifier("mlp", bench::mlp(), wave({2, 784}), integers({3, 7}));
  check_transcriber("bilstm", bench::BiLstm(4, 2, 5), 12);
  check_transcriber("conformer", bench::Conformer(8, 2, 5, 0), 24);
  check_classifier("gpt", bench::Gpt(128, 2, 11, 6), ids, ids.flip(1));
  check_classifier("resnet18", bench::resnet18(), wave({2, 33, 33, 3}), integers({3, 7}));
}

TEST_CASE("Llama has the loss and gradients of transformers'") {
  bench::Llama llama(32, 2, 8, 11);
  const Tensor ids = twin_tokens();
  check_twin("llama", llama, [&] { return llama.loss(ids, ids.flip(1)); }, hub_tolerance);
}
