#pragma once

#include <reel/autograd/tensor.hpp>
#include <vector>

namespace reel::speech {

/// The best class of each frame of `logits` [time, classes], with runs merged and blanks dropped.
std::vector<int32_t> greedy_decode(const Tensor& logits, int32_t blank = 0);

/// The fewest frames from which CTC can give these labels: one each, and one between repeats.
int64_t frames_needed(const std::vector<int32_t>& labels);

}  // namespace reel::speech
