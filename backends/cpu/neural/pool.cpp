// Max pooling, bound by bytes. A vector holds channels. The gradient is divided by samples, so that
// overlapping windows add in order.
#include <algorithm>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/backends/shared/pool.hpp>
#include <reel/backends/shared/support.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/neural/pool.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/runtime/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// The places of one output's window: each tap, and where its channels start in x.
struct Window {
  int taps[call::MaxPool::most_taps];
  int64_t starts[call::MaxPool::most_taps];
  int count = 0;

  Window(const PoolGeometry& pool, int64_t output) {
    const auto add = [&](int tap, int64_t input) {
      taps[count] = tap;
      starts[count++] = input * pool.channels;
    };
    output <= UINT32_MAX ? pool.for_window(static_cast<uint32_t>(output), add)
                         : pool.for_window(output, add);
  }
};

template <class D>
HWY_INLINE void choose(D d, const Window& window, const float* x, float* y, uint8_t* choices) {
  const hn::RebindToSigned<D> ints;
  auto best = hn::Set(d, -std::numeric_limits<float>::infinity());
  auto chosen = hn::Set(ints, window.count > 0 ? window.taps[0] : 0);
  for (int i = 0; i < window.count; ++i) {
    const auto value = hn::LoadU(d, x + window.starts[i]);
    const auto better = hn::Or(hn::Gt(value, best), hn::AndNot(hn::IsNaN(best), hn::IsNaN(value)));
    best = hn::IfThenElse(better, value, best);
    chosen = hn::IfThenElse(hn::RebindMask(ints, better), hn::Set(ints, window.taps[i]), chosen);
  }
  const hn::Rebind<uint8_t, D> bytes;
  hn::StoreU(best, d, y);
  hn::StoreU(hn::DemoteTo(bytes, chosen), bytes, choices);
}

template <class D>
HWY_INLINE void route(D d, const Window& window, float* dx, const float* dy,
                      const uint8_t* choices) {
  const hn::RebindToSigned<D> ints;
  const auto chosen = hn::PromoteTo(ints, hn::LoadU(hn::Rebind<uint8_t, D>(), choices));
  const auto gradient = hn::LoadU(d, dy);
  for (int i = 0; i < window.count; ++i) {
    const auto here = hn::RebindMask(d, hn::Eq(chosen, hn::Set(ints, window.taps[i])));
    float* target = dx + window.starts[i];
    hn::StoreU(hn::Add(hn::LoadU(d, target), hn::IfThenElseZero(here, gradient)), d, target);
  }
}

void pool_samples(const call::MaxPool& call, int64_t begin, int64_t end) {
  const PoolGeometry pool(call);
  const int64_t outputs = call.y.numel() / call.y.size(0) / pool.channels;
  const int64_t inputs = call.x.numel() / call.x.size(0);
  auto* x = call.x.data<float>();
  for (int64_t sample = begin; sample < end; ++sample) {
    if (call.gradient) std::fill_n(x + sample * inputs, inputs, 0.F);
    for (int64_t output = sample * outputs; output < (sample + 1) * outputs; ++output) {
      const Window window(pool, output);
      float* y = call.y.data<float>() + output * pool.channels;
      uint8_t* choices = call.choices.data<uint8_t>() + output * pool.channels;
      const auto run = [&](auto d, int64_t c) HWY_ATTR {
        call.gradient ? route(d, window, x + c, y + c, choices + c)
                      : choose(d, window, x + c, y + c, choices + c);
      };
      int64_t c = 0;
      for (; c + width <= pool.channels; c += width) run(Floats(), c);
      for (; c < pool.channels; ++c) run(hn::CappedTag<float, 1>(), c);
    }
  }
}

void pool(const call::MaxPool& call) {
  parallel_for(call.x.size(0), call.x.numel() / call.x.size(0),
               [&](int64_t begin, int64_t end) { pool_samples(call, begin, end); });
}

void install(Table& table) { table.entry<call::MaxPool>() = {pool, needs_float32_input}; }

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(install);
const Installer installer([](Table& table) { HWY_DYNAMIC_DISPATCH(install)(table); });
}  // namespace reel::cpu
#endif
