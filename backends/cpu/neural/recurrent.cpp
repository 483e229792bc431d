// The recursion of an LSTM or a GRU in float32, bound by arithmetic while a direction's weights fit
// the cache. A thread takes one direction of some samples through all frames, so threads never wait
// for each other.
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/backends/shared/recurrent_cells.hpp>
#include <reel/core/algorithms/rounding.hpp>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/neural/recurrent.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/neural/panels-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

// One thread's share. Samples are counted from its first.
struct Share {
  const call::Recurrent& call;
  int64_t direction, first, samples;
  int64_t time = call.gates.size(1), directions = call.gates.size(2), hidden = call.weight.size(2);

  Matrix weight() const {
    return {call.weight.data<float>() + direction * call.weight.size(1) * hidden, hidden, 1};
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

template <class Cell>
void advance(const Share& s, int64_t sample, int64_t step, const float* from_state, float* h) {
  const int64_t n = s.hidden;
  float* gates = s.at(s.call.gates, sample, step, Cell::gates);
  float* c = s.at(s.call.cells, sample, step);
  const float* c_before = Cell::has_c ? s.c_before(sample, step) : nullptr;
  REEL_INDEPENDENT
  for (int64_t j = 0; j < n; ++j) {
    float gate[Cell::gates];
    float share[Cell::gates];
    for (int g = 0; g < Cell::gates; ++g) {
      gate[g] = gates[g * n + j];
      share[g] = from_state[g * n + j];
    }
    const UnitState next = Cell::advance(gate, share, {h[j], Cell::has_c ? c_before[j] : 0});
    for (int g = 0; g < Cell::gates; ++g) gates[g * n + j] = gate[g];
    h[j] = next.h;
    c[j] = next.c;
  }
}

template <class Cell>
void forward(const Share& s) {
  const call::Recurrent& call = s.call;
  const int64_t n = s.hidden;
  const int64_t all = Cell::gates * n;
  Panels weight(n, all);
  weight.pack(s.weight().transposed(), n, all);
  const Rows h(s.samples, n);
  const Rows from_state(s.samples, all);
  for (int64_t i = 0; i < s.samples; ++i) std::copy_n(s.state(call.first_h, i), n, h[i]);
  for (int64_t step = 0; step < s.time; ++step) {
    for (int64_t i = 0; i < s.samples && call.bias.defined(); ++i)
      std::copy_n(call.bias.data<float>() + s.direction * all, all, from_state[i]);
    weight.multiply(from_state, h.matrix(), s.samples, n, all, call.bias.defined());
    for (int64_t i = 0; i < s.samples; ++i) {
      std::copy_n(h[i], n, s.at(call.previous, i, step));
      if (s.is_live(i, step)) {
        advance<Cell>(s, i, step, from_state[i], h[i]);
        std::copy_n(h[i], n, s.at(call.y, i, step));
      } else {
        if (Cell::has_c) std::copy_n(s.c_before(i, step), n, s.at(call.cells, i, step));
        std::fill_n(s.at(call.y, i, step), n, 0.F);
      }
    }
  }
  for (int64_t i = 0; i < s.samples; ++i) {
    std::copy_n(h[i], n, s.state(call.last_h, i));
    if (Cell::has_c) std::copy_n(s.c_before(i, s.time), n, s.state(call.last_c, i));
  }
}

template <class Cell>
void retreat(const Share& s, int64_t sample, int64_t step, float* dh) {
  const call::Recurrent& call = s.call;
  const int64_t n = s.hidden;
  const float* gates = s.at(call.gates, sample, step, Cell::gates);
  const float* c = s.at(call.cells, sample, step);
  const float* before = Cell::has_c ? s.c_before(sample, step) : s.at(call.previous, sample, step);
  const float* dy = s.at(call.dy, sample, step);
  float* dgates = s.at(call.dgates, sample, step, Cell::gates);
  float* dinputs = Cell::has_c ? nullptr : s.at(call.dinputs, sample, step, Cell::gates);
  float* dc = Cell::has_c ? s.state(call.dfirst_c, sample) : nullptr;
  REEL_INDEPENDENT
  for (int64_t j = 0; j < n; ++j) {
    float gate[Cell::gates];
    for (int g = 0; g < Cell::gates; ++g) gate[g] = gates[g * n + j];
    UnitState d{dh[j] + dy[j], Cell::has_c ? dc[j] : 0};
    const auto dgate = Cell::retreat(gate, c[j], before[j], d);
    for (int g = 0; g < Cell::gates; ++g) {
      dgates[g * n + j] = dgate.of_state[g];
      if constexpr (!Cell::has_c) dinputs[g * n + j] = dgate.of_input[g];
    }
    dh[j] = d.h;
    if constexpr (Cell::has_c) dc[j] = d.c;
  }
}

template <class Cell>
void backward(const Share& s) {
  const call::Recurrent& call = s.call;
  const int64_t n = s.hidden;
  const int64_t all = Cell::gates * n;
  Panels weight(all, n);
  weight.pack(s.weight(), all, n);
  const Rows dh(s.samples, n);
  for (int64_t i = 0; i < s.samples; ++i) {
    std::copy_n(s.state(call.dlast_h, i), n, dh[i]);
    if (Cell::has_c) std::copy_n(s.state(call.dlast_c, i), n, s.state(call.dfirst_c, i));
  }
  for (int64_t step = s.time - 1; step >= 0; --step) {
    for (int64_t i = 0; i < s.samples; ++i) {
      if (s.is_live(i, step)) {
        retreat<Cell>(s, i, step, dh[i]);
      } else {
        std::fill_n(s.at(call.dgates, i, step, Cell::gates), all, 0.F);
        if (!Cell::has_c) std::fill_n(s.at(call.dinputs, i, step, Cell::gates), all, 0.F);
      }
    }
    weight.multiply(dh, {s.at(call.dgates, 0, step, Cell::gates), s.time * s.directions * all, 1},
                    s.samples, all, n, true);
  }
  for (int64_t i = 0; i < s.samples; ++i) std::copy_n(dh[i], n, s.state(call.dfirst_h, i));
}

void run(const call::Recurrent& call) {
  const int64_t batch = call.gates.size(0);
  const int64_t directions = call.gates.size(2);
  const int64_t each = round_up(ceil_div(batch, ceil_div(num_threads(), directions)), 4);
  parallel_for(directions * ceil_div(batch, each), call.gates.numel() / batch,
               [&](int64_t begin, int64_t end) HWY_ATTR {
                 for (int64_t i = begin; i < end; ++i) {
                   const int64_t first = i / directions * each;
                   with_cell(call, [&]<class Cell>(Cell) {
                     (call.dgates.defined() ? backward<Cell>
                                            : forward<Cell>)({call, i % directions, first,
                                                              std::min(each, batch - first)});
                   });
                 }
               });
}

const char* declines(const call::Recurrent& call) {
  return unless(call.weight.dtype() == DType::float32, "it is not float32");
}

void install(Table& table) { table.entry<call::Recurrent>() = {run, declines}; }

}  // namespace
}  // namespace reel::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::cpu {
HWY_EXPORT(install);
const Installer installer([](Table& table) { HWY_DYNAMIC_DISPATCH(install)(table); });
}  // namespace reel::cpu
#endif
