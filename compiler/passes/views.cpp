// A view that is cut from a contiguous array numbers its buffer in a mixed radix, with a digit for
// each axis. Another view lies inside it if each of its digits stays in the first one's range, and
// then each of its axes is a multiple of one of the first one's.
#include <algorithm>
#include <reel/compiler/passes/programs.hpp>
#include <reel/compiler/passes/views.hpp>
#include <reel/core/dispatch/layout.hpp>

namespace reel::compiler {
namespace {

struct Digit {
  int64_t stride, size;
  int axis;  // of the layout, or -1
  int64_t radix = INT64_MAX;
  int64_t first = 0;          // of the view that it comes from
  int64_t start = 0;          // of the other view's first element
  int64_t low = 0, high = 0;  // of all its elements

  int64_t of(const Array& x) const { return x.offset() / size_of(x.dtype()) / stride % radix; }
  bool is_apart() const { return high < first || low >= first + size; }
  bool is_inside() const { return low >= first && high < first + size; }
};

// From the innermost. Empty if the operand is no such view.
std::vector<Digit> digits_of(const Layout& layout, int operand, const Array& x) {
  std::vector<Digit> digits;
  for (int axis = 0; axis < layout.rank; ++axis) {
    if (layout.sizes[axis] > 1)
      digits.push_back({layout.strides[operand][axis], layout.sizes[axis], axis});
  }
  std::ranges::sort(digits, {}, &Digit::stride);
  if (digits.empty() || digits[0].stride > 1) digits.insert(digits.begin(), {1, 1, -1});
  for (size_t i = 0; i < digits.size(); ++i) {
    Digit& digit = digits[i];
    if (digit.stride <= 0) return {};
    if (i + 1 < digits.size()) {
      if (digits[i + 1].stride % digit.stride != 0) return {};
      digit.radix = digits[i + 1].stride / digit.stride;
    }
    digit.first = digit.of(x);
    if (digit.size > digit.radix - digit.first) return {};
  }
  return digits;
}

// The digit that an axis with this stride steps through.
Digit* digit_for(std::vector<Digit>& digits, int64_t stride) {
  Digit& digit = *std::prev(std::ranges::upper_bound(digits, std::abs(stride), {}, &Digit::stride));
  return stride % digit.stride == 0 ? &digit : nullptr;
}

bool moves(const Array& x, int axis) { return x.size(axis) > 1 && x.stride(axis) != 0; }

// Splits x's axes until each stays within one digit, and notes the range of each digit.
std::optional<Array> measured(Array x, std::vector<Digit>& digits) {
  for (Digit& digit : digits) digit.start = digit.low = digit.high = digit.of(x);
  for (int axis = x.rank() - 1; axis >= 0; --axis) {
    if (!moves(x, axis)) continue;
    Digit* digit = digit_for(digits, x.stride(axis));
    if (digit == nullptr) return std::nullopt;
    const int64_t step = x.stride(axis) / digit->stride;
    int64_t size = x.size(axis);
    if (std::abs(step) * (size - 1) >= digit->radix) {
      size = digit->radix / std::abs(step);
      if (digit->radix % step != 0 || x.size(axis) % size != 0 || x.rank() == max_rank)
        return std::nullopt;
      x = x.reshape(x.unsqueeze(axis).shape().with(axis, -1).with(axis + 1, size));
      ++axis;  // so that the outer part is next
    }
    (step < 0 ? digit->low : digit->high) += step * (size - 1);
    if (digit->low < 0 || digit->high >= digit->radix) return std::nullopt;
  }
  return x;
}

int operand_of(const call::Fused& call, const Array& x) {
  for (int k = 0; k < std::ssize(call.inputs); ++k) {
    if (&call.inputs[k] == &x) return k;
  }
  return static_cast<int>(std::ssize(call.inputs) + (&x - call.outputs.data()));
}

// The guest in the shape of `view`.
call::Fused moved(call::Fused guest, const Layout& layout, std::vector<Digit>& digits,
                  const Array& view) {
  int operand = 0;
  for (std::vector<Array>* arrays : {&guest.inputs, &guest.outputs}) {
    for (Array& x : *arrays) {
      const auto stride_of = [own = layout.strides[operand++]](const Digit& digit) {
        return digit.axis < 0 ? 0 : own[digit.axis];
      };
      int64_t offset = 0;
      for (const Digit& digit : digits) offset += (digit.start - digit.first) * stride_of(digit);
      Dims strides = Dims::filled(view.rank(), 0);
      for (int axis = 0; axis < view.rank(); ++axis) {
        if (!moves(view, axis)) continue;
        const Digit& digit = *digit_for(digits, view.stride(axis));
        strides[axis] = view.stride(axis) / digit.stride * stride_of(digit);
      }
      x = Array::view(x.shared_buffer(), x.offset() + offset * size_of(x.dtype()), view.shape(),
                      strides, x.dtype());
    }
  }
  return guest;
}

call::Fused sliced(call::Fused call, int axis, int64_t start, int64_t stop) {
  for (Array& x : call.sums) x = x.slice(1, start, stop);
  for (std::vector<Array>* arrays : {&call.inputs, &call.outputs}) {
    for (Array& x : *arrays) x = x.slice(axis, start, stop);
  }
  return call;
}

// Cuts the host where the axis with the longest steps in that digit meets an edge.
Fit cut(const call::Fused& host, const Array& view, std::vector<Digit>& digits,
        const Digit& digit) {
  int axis = -1;
  for (int other = 0; other < view.rank(); ++other) {
    if (moves(view, other) && digit_for(digits, view.stride(other)) == &digit &&
        (axis < 0 || std::abs(view.stride(other)) > std::abs(view.stride(axis))))
      axis = other;
  }
  const int64_t step = view.stride(axis) / digit.stride;
  const int64_t gap =
      (digit.low < digit.first ? digit.first : digit.first + digit.size) - digit.low;
  const int64_t at = gap / step;
  const int64_t size = view.size(axis);
  if (step < 0 || gap % step != 0 || at >= size || host.counts_elements()) return fit::Unknown();
  const bool is_last = axis == view.rank() - 1;
  if (host.program.has(Scalar::row_total) && is_last) return fit::Unknown();
  if (!host.sums.empty() && (!is_last || host.groups() > 1 || at < 2 || size - at < 2))
    return fit::Unknown();
  return fit::Across{sliced(host, axis, 0, at), sliced(host, axis, at, size)};
}

// From the first byte of the buffer that it touches, to just past the last.
std::pair<int64_t, int64_t> extent_of(const Array& x) {
  std::pair extent{x.offset(), x.offset() + size_of(x.dtype())};
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t reach = (x.size(axis) - 1) * x.stride(axis) * size_of(x.dtype());
    (reach < 0 ? extent.first : extent.second) += reach;
  }
  return extent;
}

}  // namespace

int64_t distinct_bytes(const Array& x) {
  int64_t bytes = size_of(x.dtype());
  for (int axis = 0; axis < x.rank(); ++axis) bytes *= moves(x, axis) ? x.size(axis) : 1;
  return bytes;
}

bool is_one_to_one(const Array& x) {
  std::vector<std::pair<int64_t, int64_t>> axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis) > 1) axes.emplace_back(std::abs(x.stride(axis)), x.size(axis));
  }
  std::ranges::sort(axes);
  int64_t reach = 0;
  for (const auto& [stride, size] : axes) {
    if (stride <= reach) return false;
    reach += stride * (size - 1);
  }
  return true;
}

bool may_overlap(const Array& a, const Array& b) {
  if (&a.buffer() != &b.buffer()) return false;
  const auto [a_begin, a_end] = extent_of(a);
  const auto [b_begin, b_end] = extent_of(b);
  if (a_end <= b_begin || b_end <= a_begin) return false;
  if (a.dtype() != b.dtype() || std::min(a_begin, b_begin) < 0) return true;
  std::vector<Digit> digits = digits_of(layout_of({&a, 1}, {}), 0, a);
  return digits.empty() || !measured(b, digits) || std::ranges::none_of(digits, &Digit::is_apart);
}

Fit fit_of(const call::Fused& host, const Array& hosts, const call::Fused& guest,
           const Array& guests) {
  if (hosts.dtype() != guests.dtype() || !hosts.buffer().is_planned()) return fit::Unknown();
  const Layout layout = layout_of(guest.inputs, guest.outputs);
  std::vector<Digit> digits = digits_of(layout, operand_of(guest, guests), guests);
  const std::optional<Array> view = digits.empty() ? std::nullopt : measured(hosts, digits);
  if (!view) return fit::Unknown();
  if (std::ranges::any_of(digits, &Digit::is_apart)) return fit::Apart();
  const std::optional<call::Fused> split = reshaped(host, view->shape());
  if (!split) return fit::Unknown();
  for (const Digit& digit : digits) {
    if (!digit.is_inside()) return cut(*split, *view, digits, digit);
  }
  fit::Inside both{*split, moved(guest, layout, digits, *view)};
  // A kernel that works on rows is slow to reach across them.
  const auto crosses_rows = [](const Array& x) { return std::abs(x.strides().back()) > 2; };
  if (host.has_rows() && !crosses_rows(*view) &&
      (std::ranges::any_of(both.guest.inputs, crosses_rows) ||
       std::ranges::any_of(both.guest.outputs, crosses_rows)))
    return fit::Unknown();
  return both;
}

}  // namespace reel::compiler
