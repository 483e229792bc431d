// The LSTM's recursion in float32, bound by arithmetic while a direction's weights fit the cache. A
// thread takes one direction of some samples through all frames, so threads never wait for each
// other.
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/core/algorithms/rounding.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/neural/lstm.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/neural/panels-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE float sigmoid(float x) { return scalar::sigmoid(x, x); }

// One thread's share. Samples are counted from its first.
struct Share {
  const call::Lstm& call;
  int64_t direction, first, samples;
  int64_t time = call.gates.size(1), directions = call.gates.size(2), hidden = call.weight.size(2);

  Matrix weight() const {
    return {call.weight.data<float>() + direction * 4 * hidden * hidden, hidden, 1};
  }
  int64_t frame(int64_t step) const { return direction == 0 ? step : time - 1 - step; }
  bool is_live(int64_t sample, int64_t step) const {
    return !call.lengths.defined() || frame(step) < call.lengths.data<int32_t>()[first + sample];
  }
  float* at(const Array& x, int64_t sample, int64_t step, int64_t parts = 1) const {
    return x.data<float>() +
           (((first + sample) * time + frame(step)) * directions + direction) * parts * hidden;
  }
  float* state(const Array& x, int64_t sample) const {
    return x.data<float>() + (direction * x.size(1) + first + sample) * hidden;
  }
  const float* c_before(int64_t sample, int64_t step) const {
    return step == 0 ? state(call.first_c, sample) : at(call.cells, sample, step - 1);
  }
};

void advance(float* HWY_RESTRICT gates, const float* from_state, const float* c_before,
             float* HWY_RESTRICT c, float* HWY_RESTRICT h, int64_t n) {
  for (int64_t j = 0; j < 2 * n; ++j) gates[j] = sigmoid(gates[j] + from_state[j]);
  for (int64_t j = 2 * n; j < 3 * n; ++j) gates[j] = scalar::math::tanh(gates[j] + from_state[j]);
  for (int64_t j = 3 * n; j < 4 * n; ++j) gates[j] = sigmoid(gates[j] + from_state[j]);
  for (int64_t j = 0; j < n; ++j) {
    c[j] = gates[n + j] * c_before[j] + gates[j] * gates[2 * n + j];
    h[j] = gates[3 * n + j] * scalar::math::tanh(c[j]);
  }
}

void forward(const Share& s) {
  const call::Lstm& call = s.call;
  const int64_t n = s.hidden;
  Panels weight(n, 4 * n);
  weight.pack(s.weight().transposed(), n, 4 * n);
  const Rows h(s.samples, n);
  const Rows from_state(s.samples, 4 * n);
  for (int64_t i = 0; i < s.samples; ++i) std::copy_n(s.state(call.first_h, i), n, h[i]);
  for (int64_t step = 0; step < s.time; ++step) {
    weight.multiply(from_state, h.matrix(), s.samples, n, 4 * n);
    for (int64_t i = 0; i < s.samples; ++i) {
      std::copy_n(h[i], n, s.at(call.previous, i, step));
      if (s.is_live(i, step)) {
        advance(s.at(call.gates, i, step, 4), from_state[i], s.c_before(i, step),
                s.at(call.cells, i, step), h[i], n);
        std::copy_n(h[i], n, s.at(call.y, i, step));
      } else {
        std::copy_n(s.c_before(i, step), n, s.at(call.cells, i, step));
        std::fill_n(s.at(call.y, i, step), n, 0.F);
      }
    }
  }
  for (int64_t i = 0; i < s.samples; ++i) {
    std::copy_n(h[i], n, s.state(call.last_h, i));
    std::copy_n(s.c_before(i, s.time), n, s.state(call.last_c, i));
  }
}

// It takes dh, and leaves zeros there.
void retreat(const Share& s, int64_t sample, int64_t step, float* dh, float* dc) {
  const int64_t n = s.hidden;
  const float* gates = s.at(s.call.gates, sample, step, 4);
  const float* c = s.at(s.call.cells, sample, step);
  const float* c_before = s.c_before(sample, step);
  const float* dy = s.at(s.call.dy, sample, step);
  float* dgates = s.at(s.call.dgates, sample, step, 4);
  REEL_INDEPENDENT
  for (int64_t j = 0; j < n; ++j) {
    const float in = gates[j];
    const float forget = gates[n + j];
    const float fresh = gates[2 * n + j];
    const float out = gates[3 * n + j];
    const float squashed = scalar::math::tanh(c[j]);
    const float of_h = dh[j] + dy[j];
    const float of_c = dc[j] + of_h * out * (1 - squashed * squashed);
    dgates[j] = of_c * fresh * in * (1 - in);
    dgates[n + j] = of_c * c_before[j] * forget * (1 - forget);
    dgates[2 * n + j] = of_c * in * (1 - fresh * fresh);
    dgates[3 * n + j] = of_h * squashed * out * (1 - out);
    dc[j] = of_c * forget;
    dh[j] = 0;
  }
}

void backward(const Share& s) {
  const call::Lstm& call = s.call;
  const int64_t n = s.hidden;
  Panels weight(4 * n, n);
  weight.pack(s.weight(), 4 * n, n);
  const Rows dh(s.samples, n);
  for (int64_t i = 0; i < s.samples; ++i) {
    std::copy_n(s.state(call.dlast_h, i), n, dh[i]);
    std::copy_n(s.state(call.dlast_c, i), n, s.state(call.dfirst_c, i));
  }
  for (int64_t step = s.time - 1; step >= 0; --step) {
    for (int64_t i = 0; i < s.samples; ++i) {
      if (s.is_live(i, step)) {
        retreat(s, i, step, dh[i], s.state(call.dfirst_c, i));
      } else {
        std::fill_n(s.at(call.dgates, i, step, 4), 4 * n, 0.F);
      }
    }
    weight.multiply(dh, {s.at(call.dgates, 0, step, 4), s.time * s.directions * 4 * n, 1},
                    s.samples, 4 * n, n, true);
  }
  for (int64_t i = 0; i < s.samples; ++i) std::copy_n(dh[i], n, s.state(call.dfirst_h, i));
}

void run(const call::Lstm& call) {
  const int64_t batch = call.gates.size(0);
  const int64_t directions = call.gates.size(2);
  const int64_t each = round_up(ceil_div(batch, ceil_div(num_threads(), directions)), 4);
  parallel_for(directions * ceil_div(batch, each), call.gates.numel() / batch,
               [&](int64_t begin, int64_t end) HWY_ATTR {
                 for (int64_t i = begin; i < end; ++i) {
                   const int64_t first = i / directions * each;
                   (call.dgates.defined() ? backward : forward)(
                       {call, i % directions, first, std::min(each, batch - first)});
                 }
               });
}

const char* declines(const call::Lstm& call) {
  return unless(call.weight.dtype() == DType::float32, "it is not float32");
}

void install(Table& table) { table.entry<call::Lstm>() = {run, declines}; }

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(install);
const Installer installer([](Table& table) { HWY_DYNAMIC_DISPATCH(install)(table); });
}  // namespace reel::cpu
#endif
