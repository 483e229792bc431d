#include <algorithm>
#include <cmath>
#include <reel/core/error.hpp>
#include <reel/training/batching.hpp>

namespace reel::training {

std::vector<std::vector<int64_t>> batch_by_length(const std::vector<double>& lengths, double budget,
                                                  Random& random) {
  if (!(budget > 0)) fail("batch_by_length: the budget is ", budget, ", but must be above 0");
  constexpr double jitter = 0.05;
  std::vector<std::pair<double, int64_t>> order;
  for (int64_t i = 0; i < std::ssize(lengths); ++i) {
    if (!std::isfinite(lengths[i]) || lengths[i] < 0) {
      fail("batch_by_length: item ", i, " has the length ", lengths[i]);
    }
    order.emplace_back(lengths[i] * random.uniform(1 - jitter, 1 + jitter), i);
  }
  std::ranges::sort(order);

  std::vector<std::vector<int64_t>> batches;
  double longest = 0;
  for (const auto& [key, item] : order) {
    longest = std::max(longest, lengths[item]);
    if (batches.empty() || longest * static_cast<double>(batches.back().size() + 1) > budget) {
      batches.emplace_back();
      longest = lengths[item];
    }
    batches.back().push_back(item);
  }
  random.shuffle(batches);
  return batches;
}

}  // namespace reel::training
