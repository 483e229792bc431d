#include <cmath>
#include <reel/autograd/creation.hpp>
#include <reel/core/log.hpp>
#include <reel/core/memory.hpp>
#include <reel/speech/train/memory_budget.hpp>

namespace reel::speech {
namespace {

constexpr double gib = 1 << 30;

double bytes_for_activations(Recognizer& recognizer) {
  const Device device = recognizer.device();
  // Two moments, and a gradient for the part and one for the sum; and on a GPU, copies in 16 bits.
  double fixed = gib / 2;
  for (const Parameter& weight : nn::parameters(recognizer))
    fixed += static_cast<double>(weight.numel()) *
             ((weight.is_frozen() ? 0 : 16) + (device.is_cuda() ? 2 : 0));
  const double bytes = std::max((static_cast<double>(free_memory(device)) - fixed) / 1.25, gib / 8);
  return device.is_cuda() ? bytes : std::min(bytes, 4 * gib);  // larger parts are no faster there
}

}  // namespace

MemoryBudget MemoryBudget::within(double bytes, const Recognizer& recognizer, int64_t batch_frames,
                                  int64_t longest_frames) {
  const auto frames_with = [&](bool recomputes) {
    const double each =
        recognizer.model().kept_values(recomputes) * (recognizer.device().is_cuda() ? 2 : 4);
    return std::max<int64_t>(static_cast<int64_t>(bytes / each), 1);
  };
  const bool recomputes = frames_with(false) < longest_frames;
  return {frames_with(recomputes) >= batch_frames ? 0 : frames_with(recomputes), recomputes};
}

MemoryBudget MemoryBudget::choose(Recognizer& recognizer, int64_t batch_frames,
                                  int64_t longest_frames, const RunFolder* folder) {
  if (recognizer.model().kept_values(false) == 0) return {};
  if (const std::string saved =
          folder != nullptr ? folder->saved_setting("memory.part_frames") : "";
      !saved.empty())
    return {std::strtoll(saved.c_str(), nullptr, 10),
            folder->saved_setting("memory.recomputes") == "1"};
  const Tensor lack = training::ProcessGroup::current().all_reduce(
      tensor(-bytes_for_activations(recognizer)), training::Fold::maximum);
  const MemoryBudget budget = within(-lack.item(), recognizer, batch_frames, longest_frames);
  if (budget.part_frames > 0)
    logging::info("To fit in memory, batches are taken in parts of ",
                  std::llround(static_cast<double>(budget.part_frames) *
                               recognizer.settings().features.frame_seconds()),
                  " s.");
  if (budget.recomputes)
    logging::info("To fit in memory, layers are computed again in the backward.");
  return budget;
}

void MemoryBudget::visit(nn::Visitor& v) const {
  v.setting("part_frames", message(part_frames));
  v.setting("recomputes", recomputes ? "1" : "0");
}

}  // namespace reel::speech
