#include <algorithm>
#include <reel/autograd/operations.hpp>
#include <reel/speech/decoding.hpp>

namespace reel::speech {
namespace {

std::vector<int32_t> collapsed(std::vector<int32_t> path, int32_t blank) {
  path.erase(std::unique(path.begin(), path.end()), path.end());
  std::erase(path, blank);
  return path;
}

}  // namespace

std::vector<int32_t> greedy_decode(const Tensor& logits, int32_t blank) {
  if (logits.rank() != 2)
    fail("greedy_decode: the logits are ", logits.shape(), ", not [time, classes]");
  return collapsed(argmax(logits, 1).to_vector<int32_t>(), blank);
}

std::vector<std::vector<int32_t>> greedy_decode(const Tensor& logits, const Tensor& frames,
                                                int32_t blank) {
  if (logits.rank() != 3)
    fail("greedy_decode: the logits are ", logits.shape(), ", not [batch, time, classes]");
  const Tensor live =
      detail::live_positions("greedy_decode", frames, logits.size(0), logits.size(1));
  const Tensor best = where(live.to(logits.device()), argmax(logits, 2), blank).to(Device::cpu());
  std::vector<std::vector<int32_t>> results;
  for (const Tensor& path : unbind(best))
    results.push_back(collapsed(path.to_vector<int32_t>(), blank));
  return results;
}

int64_t frames_needed(const std::vector<int32_t>& labels) {
  int64_t frames = std::ssize(labels);
  for (size_t i = 1; i < labels.size(); ++i) frames += labels[i] == labels[i - 1] ? 1 : 0;
  return frames;
}

std::string text_of(const std::vector<Word>& words) {
  std::string text;
  for (const Word& word : words) text += (text.empty() || word.joined ? "" : " ") + word.text;
  return text;
}

}  // namespace reel::speech
