// Writes a model's logits for some recordings, for check_wav2vec2.py.
#include <iostream>
#include <reel/nn/safetensors.hpp>
#include <reel/speech/recognizer.hpp>

int main(int argc, char** argv) try {
  if (argc < 4) reel::fail("usage: reel-speech-logits MODEL RESULTS AUDIO...");
  const auto recognizer = reel::speech::Recognizer::load(argv[1]);
  std::vector<reel::nn::NamedTensor> results;
  for (int i = 3; i < argc; ++i) results.push_back({argv[i], recognizer.logits({argv[i]})});
  reel::nn::save_safetensors(results, argv[2]);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
