// A transducer's joiner in float32, bound by arithmetic. Each thread takes an equal run of the
// cells that count, and packs them into tiles, whose logits stay in the cache. It has its own sums
// for the gradients that cells of different frames share.
#include <algorithm>
#include <cmath>
#include <reel/backends/cpu/neural/gemm.hpp>
#include <reel/backends/cpu/neural/softmax_exp.hpp>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/backends/shared/support.hpp>
#include <reel/core/algorithms/philox.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <vector>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "reel/backends/cpu/losses/joiner.cpp"
#include <hwy/foreach_target.h>
// Once for each target:
#include <reel/backends/cpu/runtime/simd-inl.hpp>

HWY_BEFORE_NAMESPACE();
namespace reel::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t tile_cells = 192;

// A frame is numbered over the whole batch.
struct Cell {
  int64_t frame, u;
};

struct Problem {
  const call::Joiner& call;
  int64_t time = call.encoded.size(1), rows = call.predicted.size(1), size = call.encoded.size(2);
  int64_t frames = call.encoded.size(0) * time;
  int64_t outputs = call.weight.size(0), arcs = call.batch.arc_count(),
          classes = outputs - arcs + 2;
  const int64_t* input_lengths = call.batch.input_lengths.data<int64_t>();
  const int64_t* target_lengths = call.batch.target_lengths.data<int64_t>();
  const int64_t* labels = call.batch.labels.data<int64_t>();
  const float *encoded = call.encoded.data<float>(), *predicted = call.predicted.data<float>();
  const float *bias = call.bias.data<float>(), *shares = call.shares.data<float>();
  float* norms = call.norms.data<float>();
  Strided<float> weight{call.weight.data<float>(), size, 1};

  int64_t index(Cell c) const { return c.frame * rows + c.u; }
  int64_t row(Cell c) const { return c.frame / time * rows + c.u; }

  template <class F>
  void for_cells(int64_t frame, F f) const {
    if (frame % time >= input_lengths[frame / time]) return;
    for (Cell c{frame, 0}; c.u <= target_lengths[frame / time]; ++c.u) {
      const float* own = shares != nullptr ? shares + index(c) * arcs : nullptr;
      if (own == nullptr || !(own[0] + own[1] < call::Joiner::negligible_share)) f(c);
    }
  }
};

// A thread's floats: two tiles of hidden values and one of logits, and then its sums.
int64_t tile_floats(const call::Joiner& call) {
  return tile_cells * (2 * call.weight.size(1) + call.weight.size(0));
}
int64_t sum_floats(const call::Joiner& call) {
  return call.shares.defined() ? call.predicted.numel() + call.weight.numel() + call.weight.size(0)
                               : 0;
}
int64_t thread_floats(const call::Joiner& call) {
  return round_up(tile_floats(call) + sum_floats(call), 16);
}

HWY_INLINE void add_to(float* HWY_RESTRICT to, const float* from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] += from[i];
}

// Replaces them with exp(logit - peak). Returns the peak, and the sum.
HWY_INLINE std::pair<float, float> exponentiate(float* HWY_RESTRICT logits, int64_t count) {
  const float peak = max_of(logits, count);
  for (int64_t i = 0; i < count; ++i) logits[i] = softmax_exp(logits[i] - peak);
  return {peak, std::isfinite(peak) ? sum_of(logits, count) : NAN};
}

class Worker {
 public:
  Worker(const Problem& problem, float* memory)
      : p_(problem),
        hidden_(memory),
        slopes_(hidden_ + tile_cells * p_.size),
        logits_(slopes_ + tile_cells * p_.size),
        d_predicted_(memory + tile_floats(p_.call)) {}

  void run(int64_t first_frame, int64_t end_frame) {
    std::fill_n(d_predicted_, sum_floats(p_.call), 0.F);
    for (int64_t frame = first_frame; frame < end_frame; ++frame) {
      p_.for_cells(frame, [&](Cell c) {
        cells_.push_back(c);
        if (std::ssize(cells_) == tile_cells) run_tile();
      });
    }
    if (!cells_.empty()) run_tile();
    std::ranges::copy(d_bias_, d_predicted_ + sum_floats(p_.call) - d_bias_.size());
  }

 private:
  void run_tile() {
    const int64_t count = std::ssize(cells_);
    for (int64_t i = 0; i < count; ++i) {
      activate(cells_[i], hidden_ + i * p_.size);
      if (p_.bias != nullptr) std::copy_n(p_.bias, p_.outputs, logits_ + i * p_.outputs);
    }
    gemm(Product<float>{{hidden_, p_.size, 1},
                        p_.weight.transposed(),
                        logits_,
                        p_.outputs,
                        count,
                        p_.outputs,
                        p_.size,
                        p_.bias != nullptr});
    for (int64_t i = 0; i < count; ++i)
      p_.shares != nullptr ? differentiate(cells_[i], logits_ + i * p_.outputs)
                           : score(cells_[i], logits_ + i * p_.outputs);
    if (p_.shares != nullptr) propagate();
    cells_.clear();
  }

  void activate(Cell c, float* HWY_RESTRICT to) {
    const float* a = p_.encoded + c.frame * p_.size;
    const float* b = p_.predicted + p_.row(c) * p_.size;
    if (p_.call.is_relu) {
      for (int64_t i = 0; i < p_.size; ++i) to[i] = scalar::relu(a[i] + b[i], 0.F);
    } else {
      for (int64_t i = 0; i < p_.size; ++i) to[i] = scalar::math::tanh(a[i] + b[i]);
    }
    if (p_.call.dropout > 0) drop(c, to, 1 / static_cast<float>(1 - p_.call.dropout));
  }

  void drop(Cell c, float* HWY_RESTRICT x, float scale) {
    const int64_t each = p_.call.frames_in_draw;
    const int64_t t = c.frame % p_.time;
    const int64_t frame = c.frame / p_.time * std::min(each, p_.time - t / each * each) + t % each;
    const int64_t first = (frame * p_.rows + c.u) * p_.size;
    const auto* state = p_.call.state.data<uint64_t>();
    const uint64_t seed = state[0];
    const uint64_t draw = state[1] + t / each;
    const int64_t blocks = (first % 4 + p_.size + 3) / 4;
    words_.resize(4 * blocks);
    uint32_t* HWY_RESTRICT words = words_.data();
    for (int64_t i = 0; i < blocks; ++i) {
      const PhiloxBlock block = philox(seed, draw, first / 4 + i);
      for (int k = 0; k < 4; ++k) words[4 * i + k] = block.word[k];
    }
    const auto kept = static_cast<float>(1 - p_.call.dropout);
    for (int64_t i = 0; i < p_.size; ++i)
      x[i] = unit_float(words[first % 4 + i]) < kept ? x[i] * scale : 0;
  }

  void score(Cell c, float* logits) const {
    double* arcs = p_.call.arcs.data<double>() + p_.index(c) * p_.arcs;
    arcs[0] = logits[p_.call.batch.blank];
    arcs[1] = logits[p_.labels[p_.row(c)]];
    std::copy(logits + p_.classes, logits + p_.outputs, arcs + 2);
    const auto [peak, total] = exponentiate(logits, p_.classes);
    p_.norms[2 * p_.index(c)] = peak;
    p_.norms[2 * p_.index(c) + 1] = 1 / total;
    const double shift = peak + std::log(double{total});
    arcs[0] -= shift;
    arcs[1] -= shift;
    if (p_.arcs == 2) return;
    const auto [longest, all] = exponentiate(logits + p_.classes, p_.arcs - 2);
    for (int64_t k = 2; k < p_.arcs; ++k) arcs[k] -= longest + std::log(double{all});
  }

  // Replaces the logits with their gradient.
  void differentiate(Cell c, float* HWY_RESTRICT logits) const {
    const float upstream = p_.call.upstream.data<float>()[c.frame / p_.time];
    const float* shares = p_.shares + p_.index(c) * p_.arcs;
    const float mass = upstream * (shares[0] + shares[1]);
    const float peak = p_.norms[2 * p_.index(c)];
    const float scale = mass * p_.norms[2 * p_.index(c) + 1];
    for (int64_t i = 0; i < p_.classes; ++i) logits[i] = scale * softmax_exp(logits[i] - peak);
    logits[p_.call.batch.blank] -= upstream * shares[0];
    logits[p_.labels[p_.row(c)]] -= upstream * shares[1];
    if (p_.arcs == 2) return;
    float* durations = logits + p_.classes;
    const float total = exponentiate(durations, p_.arcs - 2).second;
    for (int64_t k = 0; k < p_.arcs - 2; ++k)
      durations[k] = mass * durations[k] / total - upstream * shares[2 + k];
  }

  void propagate() {
    const int64_t count = std::ssize(cells_);
    const Strided<float> g{logits_, p_.outputs, 1};
    float* d_weight = d_predicted_ + p_.call.predicted.numel();
    gemm(Product<float>{g.transposed(),
                        {hidden_, p_.size, 1},
                        d_weight,
                        p_.size,
                        p_.outputs,
                        p_.size,
                        count,
                        true});
    gemm(Product<float>{g, p_.weight, slopes_, p_.size, count, p_.size, p_.outputs, false});
    const auto kept = static_cast<float>(1 - p_.call.dropout);
    for (int64_t i = 0; i < count; ++i) {
      if (i > 0) add_to(logits_, logits_ + i * p_.outputs, p_.outputs);
      float* HWY_RESTRICT slopes = slopes_ + i * p_.size;
      const float* y = hidden_ + i * p_.size;
      if (p_.call.is_relu) {
        for (int64_t j = 0; j < p_.size; ++j) slopes[j] = y[j] <= 0 ? 0 : slopes[j];
      } else {
        for (int64_t j = 0; j < p_.size; ++j) slopes[j] *= 1 - (y[j] * kept) * (y[j] * kept);
      }
      if (p_.call.dropout > 0) drop(cells_[i], slopes, 1 / kept);
      add_to(p_.call.d_encoded.data<float>() + cells_[i].frame * p_.size, slopes, p_.size);
      add_to(d_predicted_ + p_.row(cells_[i]) * p_.size, slopes, p_.size);
    }
    for (int64_t j = 0; j < p_.outputs; ++j) d_bias_[j] += logits_[j];
  }

  const Problem p_;
  float *hidden_, *slopes_, *logits_, *d_predicted_;
  // Its terms are many, and much alike.
  std::vector<double> d_bias_ = std::vector<double>(p_.shares != nullptr ? p_.outputs : 0);
  std::vector<Cell> cells_;
  std::vector<uint32_t> words_;
};

void run(const call::Joiner& call) {
  const Problem p{call};
  std::vector<int64_t> before(p.frames + 1);  // cells
  for (int64_t frame = 0; frame < p.frames; ++frame) {
    before[frame + 1] = before[frame];
    p.for_cells(frame, [&](Cell) { ++before[frame + 1]; });
  }
  const int64_t parts = std::clamp<int64_t>(before.back() / tile_cells, 1, num_threads());
  const auto start = [&](int64_t part) {
    return std::ranges::lower_bound(before, before.back() * part / parts) - before.begin();
  };
  const auto memory = [&](int64_t part) {
    return call.workspace.data<float>() + part * thread_floats(call);
  };
  if (p.shares != nullptr) std::fill_n(call.d_encoded.data<float>(), call.d_encoded.numel(), 0.F);
  parallel_each(parts, least_parallel_work,
                [&](int64_t part) { Worker(p, memory(part)).run(start(part), start(part + 1)); });
  if (p.shares == nullptr) return;
  int64_t offset = tile_floats(call);
  for (const Array* x : {&call.d_predicted, &call.d_weight, &call.d_bias}) {
    parallel_for(x->numel(), parts, [&](int64_t begin, int64_t end) HWY_ATTR {
      std::copy(memory(0) + offset + begin, memory(0) + offset + end, x->data<float>() + begin);
      for (int64_t part = 1; part < parts; ++part)
        add_to(x->data<float>() + begin, memory(part) + offset + begin, end - begin);
    });
    offset += x->numel();
  }
}

int64_t workspace_bytes(const call::Joiner& call) {
  return num_threads() * thread_floats(call) * int64_t{sizeof(float)};
}

void install(Table& table) {
  table.entry<call::Joiner>() = {
      run, [](const call::Joiner& call) { return unless_float32(call.weight); }, workspace_bytes};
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
