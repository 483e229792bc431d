#include <algorithm>
#include <reel/compiler/passes/joining.hpp>
#include <reel/compiler/passes/programs.hpp>
#include <reel/compiler/passes/views.hpp>
#include <reel/core/dispatch/task.hpp>

namespace reel::compiler {
namespace {

// Whether `other` touches what `writer` writes, except element for element.
bool disturbs(const call::Fused& writer, const call::Fused& other, bool writer_is_first) {
  for (const std::vector<Array>* touched : {&other.inputs, &other.outputs, &other.sums}) {
    for (const Array& x : *touched) {
      const bool anywhere = is_gathered(other, x);
      const auto overlaps = [&](const Array& written) {
        return anywhere ? &written.buffer() == &x.buffer() : may_overlap(written, x);
      };
      const auto clashes = [&](const Array& written) {
        return overlaps(written) &&
               (anywhere || !same_view(written, x) || !(writer_is_first || is_one_to_one(x)));
      };
      if (std::ranges::any_of(writer.sums, overlaps) ||
          std::ranges::any_of(writer.outputs, clashes))
        return true;
    }
  }
  return false;
}

// Both have one shape.
std::optional<call::Fused> in_one_pass(const call::Fused& first, const call::Fused& second,
                                       const Wanted& wanted) {
  if (disturbs(first, second, true) || disturbs(second, first, false) ||
      (!first.sums.empty() && !second.sums.empty() && first.groups() != second.groups()))
    return std::nullopt;
  Draft draft;
  draft.append(first);
  draft.append(second);
  std::optional<call::Fused> both = draft.finish(wanted);
  return both && !(both->inputs.empty() && both->outputs.empty()) ? both : std::nullopt;
}

// The guest in the host's shape, by way of the views through which they meet. An update in place
// must have each element to itself.
std::optional<fit::Inside> hosted(const call::Fused& host, const Array& hosts,
                                  const call::Fused& guest, const Array& guests) {
  if (guest.has_rows() || guest.counts_elements()) return std::nullopt;
  const auto is_read = [&](const Array& x) {
    return std::ranges::count(guest.inputs, x.shared_buffer(), &Array::shared_buffer) > 0;
  };
  const bool is_per_row = host.program.has(Scalar::row_total) && hosts.strides().back() == 0 &&
                          std::ranges::none_of(guest.outputs, is_read);
  const Array pairs = is_per_row ? hosts.select(-1, 0) : hosts;
  if (pairs.numel() != guests.numel() || !is_one_to_one(pairs)) return std::nullopt;
  Fit found = fit_of(host, hosts, guest, guests);
  auto* inside = std::get_if<fit::Inside>(&found);
  return inside != nullptr ? std::optional(std::move(*inside)) : std::nullopt;
}

}  // namespace

std::optional<call::Fused> joined(const call::Fused& first, const call::Fused& second,
                                  const Wanted& wanted) {
  std::optional<call::Fused> both;
  for (const Shape& shape : {second.shape(), first.shape()}) {
    if (both || first.first().numel() != second.first().numel()) break;
    const std::optional<call::Fused> a = reshaped(first, shape);
    const std::optional<call::Fused> b = reshaped(second, shape);
    if (a && b) both = in_one_pass(*a, *b, wanted);
  }
  for (const Array& made : first.outputs) {
    for (const Array& used : second.inputs) {
      if (both || &made.buffer() != &used.buffer()) continue;
      if (const auto in_second = hosted(second, used, first, made))
        both = in_one_pass(in_second->guest, in_second->host, wanted);
      if (const auto in_first = both ? std::nullopt : hosted(first, made, second, used))
        both = in_one_pass(in_first->host, in_first->guest, wanted);
    }
  }
  return both;
}

}  // namespace reel::compiler
