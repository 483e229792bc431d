#include <algorithm>
#include <reel/autograd/operations.hpp>
#include <reel/losses/shared/labels.hpp>

namespace reel::losses {
namespace {

// Raises the fault for the first place at which `bad` [batch, columns] holds.
void raise_first(const char* who, Fault::Kind kind, const Tensor& bad, const Tensor& values,
                 int64_t limit) {
  if (bad.numel() == 0) return;
  const Tensor place = argmax(bad.flatten(), 0, true);
  const auto at_place = [&](const Tensor& x) { return gather(x.flatten(), 0, place); };
  const Tensor fault =
      cat({at_place(bad) * static_cast<int64_t>(kind), at_place(values), full_like(place, limit),
           floor_divide(place, bad.size(1)), place % bad.size(1)});
  raise_fault(who, fault.array());
}

}  // namespace

Tensor checked_lengths(const char* who, Fault::Kind kind, const Array& lengths, int64_t limit) {
  const Tensor given = Tensor(lengths).to(DType::int64).unsqueeze(1);
  const Tensor bad = (given < 0) | (given > limit);
  raise_first(who, kind, bad, given, limit);
  return where(bad, 0, given);
}

Tensor checked_labels(const char* who, const Array& targets, const Tensor& lengths, int64_t classes,
                      int64_t blank) {
  const Tensor given = Tensor(targets).to(DType::int64);
  const Tensor used = length_mask(lengths.squeeze(1), given.size(1));
  const Tensor outside = (given < 0) | (given >= classes);
  raise_first(who, Fault::Kind::label, used & outside, given, classes);
  raise_first(who, Fault::Kind::blank, used & (given == blank), given, classes);
  return where(used & ~outside, given, blank);
}

Tensor reduced_over_samples(Tensor losses, const Array& target_lengths, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  if (reduction == Reduction::sum) return sum(losses);
  if (reduction == Reduction::mean) losses = std::move(losses) / maximum(Tensor(target_lengths), 1);
  return sum(losses) / std::max<int64_t>(losses.numel(), 1);
}

}  // namespace reel::losses
