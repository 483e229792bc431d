// The optimizer's passes over all parameters, bound by bytes. The arrays are cut into pieces of a
// fixed size, which the threads share.
#include <algorithm>
#include <numeric>
#include <reel/backends/cpu/codegen/lanes.hpp>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/adamw.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/backends/shared/support.hpp>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/neural/optimizer.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/runtime/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t piece_size = 4096;

struct Piece {
  size_t array;
  int64_t first, count;
};

void add_pieces(std::vector<Piece>& pieces, size_t array, int64_t size) {
  for (int64_t first = 0; first < size; first += piece_size) {
    pieces.push_back({array, first, std::min(piece_size, size - first)});
  }
}

double wide_sum_squares(const float* x, int64_t count) {
  double total = 0;
  for (int64_t i = 0; i < count; ++i) total += double{x[i]} * x[i];
  return total;
}

void sum_squares(const call::SumSquares& call) {
  std::vector<Piece> pieces;
  for (size_t i = 0; i < call.arrays.size(); ++i) add_pieces(pieces, i, call.arrays[i].numel());
  std::vector<double> sums(pieces.size());
  parallel_for(std::ssize(pieces), piece_size / 4, [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t i = begin; i < end; ++i) {
      const float* x = call.arrays[pieces[i].array].data<float>() + pieces[i].first;
      sums[i] = dot(x, x, pieces[i].count);
      // An exploding gradient, the very one to clip, may have squares that float32 cannot hold.
      if (__builtin_isinf(sums[i]) != 0) sums[i] = wide_sum_squares(x, pieces[i].count);
    }
  });
  *call.out.data<double>() = std::accumulate(sums.begin(), sums.end(), 0.0);
}

void adamw(const call::AdamW& call) {
  const AdamWSettings settings(call);
  std::vector<Piece> pieces;
  for (size_t i = 0; i < call.slots.size(); ++i)
    add_pieces(pieces, i, call.slots[i].weight.numel());
  parallel_for(std::ssize(pieces), piece_size, [&](int64_t begin, int64_t end) HWY_ATTR {
    for (int64_t p = begin; p < end; ++p) {
      const auto [array, first, count] = pieces[p];
      const call::AdamW::Slot& slot = call.slots[array];
      const AdamWRule rule(settings, slot.column);
      if (!rule.applies) continue;
      float* weight = slot.weight.data<float>() + first;
      const float* gradient = slot.gradient.data<float>() + first;
      float* mean = slot.mean.data<float>() + first;
      float* square = slot.square.data<float>() + first;
      REEL_INDEPENDENT
      for (int64_t i = 0; i < count; ++i) rule.update(weight[i], gradient[i], mean[i], square[i]);
      if (!slot.lowered.defined()) continue;
      const int64_t offset = first * size_of(slot.lowered.dtype());
      lanes()[slot.lowered.dtype()].store(slot.lowered.data() + offset, weight, {1, count, 0, 1});
    }
  });
}

void install(Table& table) {
  table.entry<call::SumSquares>() = {sum_squares, needs_float32_arrays};
  table.entry<call::AdamW>() = {adamw, needs_float32_weights};
}

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(install);
const Installer installer([](Table& table) { HWY_DYNAMIC_DISPATCH(install)(table); });
}  // namespace reel::cpu
#endif
