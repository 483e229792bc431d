// Writes a model's loss on a corpus as one batch, and the length of each gradient, for
// check_speech.py.
#include <iostream>
#include <reel/speech/speech.hpp>

using namespace reel;

namespace {

Tensor padded(std::vector<Tensor> rows) {
  int64_t longest = 0;
  for (const Tensor& row : rows) longest = std::max(longest, row.size(0));
  for (Tensor& row : rows) row = pad(row, 0, 0, longest - row.size(0));
  return stack(rows);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 4) fail("usage: reel-speech-loss MODEL CORPUS RESULTS");
  auto recognizer = speech::Recognizer::load(argv[1]);
  std::vector<Tensor> samples, labels;
  std::vector<int64_t> lengths, frames, counts;
  for (const speech::Utterance& utterance : speech::read_corpus(argv[2])) {
    lengths.push_back(samples.emplace_back(tensor(read_audio(utterance.audio, 16000))).size(0));
    frames.push_back(recognizer.model().output_frames(lengths.back()));
    counts.push_back(
        labels.emplace_back(tensor(recognizer.alphabet().encode(utterance.text))).size(0));
  }
  Tape tape;
  const Tensor outputs = recognizer.model()(padded(samples).unsqueeze(2), tensor(lengths));
  const Tensor loss = recognizer.loss(outputs, tensor(frames), padded(labels), tensor(counts));
  const Gradients gradients = tape.backward(loss);
  std::vector<nn::NamedTensor> results{{"loss", loss}};
  for (const auto& [name, weight] : nn::named_parameters(recognizer)) {
    if (!weight.is_frozen()) results.push_back({name, sqrt(sum(square(gradients[weight])))});
  }
  nn::save_safetensors(results, argv[3]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
