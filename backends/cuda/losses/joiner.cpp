// A transducer's joiner in 16 bits on Hopper, bound by its matmuls. The cells that count are packed
// into rows, and taken a chunk at a time. Only the GPU knows how many there are, so the kernels of
// the last chunks may find no work.
#include <algorithm>
#include <reel/backends/cuda/losses/joiner_cells.hpp>
#include <reel/backends/cuda/losses/joiner_form.hpp>
#include <reel/backends/cuda/neural/matmul_launch.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cuda {
namespace {

// A matmul of each chunk, and what is done with its tiles.
struct Step {
  call::Matmul matmul;
  std::string finish;

  const RuntimeKernel& kernel() const {
    return RuntimeKernel::of(
        matmul.a.device(), "joiner " + finish + matmul_signature(matmul),
        [&] { return joiner_source(matmul, finish); }, MatmulArguments::shared_bytes);
  }
};

// How a call is cut up, and its workspace.
class Plan {
 public:
  explicit Plan(const call::Joiner& call)
      : call_(call),
        gpu_(context(call.weight.device())),
        is_gradient_(call.shares.defined()),
        is_narrow_(call.weight.size(0) <= narrow_outputs) {
    const auto narrow = [](int64_t size) { return static_cast<int>(size); };
    const int64_t outputs = call.weight.size(0);
    const int64_t frames = call.encoded.size(0) * call.encoded.size(1);
    // While a step is traced, an array has an address but no values.
    const auto floats = [](const Array& x) { return reinterpret_cast<float*>(x.data()); };
    j_ = {.norms = floats(call.norms),
          .shares = floats(call.shares),
          .upstream = floats(call.upstream),
          .width = narrow(call.weight.size(1)),
          .pitch = narrow(round_up(outputs, is_narrow_ ? 32 : 8)),
          .time = narrow(call.encoded.size(1)),
          .classes = narrow(outputs - call.batch.durations.size()),
          .arcs = narrow(call.batch.arc_count()),
          .blank = narrow(call.batch.blank),
          .kept = static_cast<float>(1 - call.dropout),
          .is_relu = call.is_relu};
    const int64_t cells = frames * call.predicted.size(1);
    const int64_t rows = std::min(rows_in_chunk(), round_up(cells, pair_rows));
    j_.rows = narrow(rows);
    const int64_t chunks = ceil_div(cells, rows);
    packing_ = {take<int>(frames), take<int64_t>(frames + 1), take<int64_t>(chunks), chunks};
    j_.unit = take<float>(1);
    if (!is_narrow_) {
      j_.cells = take<PackedCell>(rows);
      j_.hidden = take<uint16_t>(rows * j_.width);
    }
    if (is_gradient_) {
      j_.slopes = take<uint16_t>(rows * j_.pitch);
      j_.bias_sums = take<float>(bias_parts() * j_.pitch);
      weight_sums_ = take<float>(weight_parts() * call.weight.numel());
    } else if (!is_narrow_) {
      j_.partial = take<PartialNorm>(tiles_across(outputs) * rows);
      j_.chosen = take<float>(j_.arcs * rows);
    }
  }

  int64_t workspace_bytes() const { return used_; }

  std::vector<Step> steps() const {
    if (is_narrow_) return {};
    const DType type = call_.weight.dtype();
    const int64_t outputs = call_.weight.size(0);
    const Array weight = call_.weight.unsqueeze(0);
    const Array hidden = borrow(j_.hidden, {1, j_.rows, j_.width}, type);
    const Array slopes = borrow(j_.slopes, {1, j_.rows, j_.pitch}, type).slice(2, 0, outputs);
    const call::Matmul logits{hidden, weight.transpose(1, 2), call_.bias,
                              slopes, {false, j_.width},      {true, j_.width}};
    if (!is_gradient_) return {{logits, "score"}};
    const Array sums = borrow(weight_sums_, {weight_parts(), outputs, j_.width}, DType::float32);
    return {{logits, "differentiate"},
            {{.a = slopes.transpose(1, 2),
              .b = hidden,
              .out = sums,
              .a_form = {true, j_.pitch},
              .b_form = {false, j_.width},
              .wide = true,
              .addend = sums,
              .limits_terms = true},
             ""},
            {{slopes, weight, {}, hidden, {false, j_.pitch}, {false, j_.width}}, "deactivate"}};
  }

  void run() const {
    std::vector<Step> all = steps();
    if (is_gradient_) {
      clear(call_.d_encoded.data(), call_.d_encoded.bytes());
      clear(call_.d_predicted.data(), call_.d_predicted.bytes());
      clear(j_.bias_sums,
            call_.workspace.data() + used_ - reinterpret_cast<std::byte*>(j_.bias_sums));
    }
    pack_cells(call_, j_, packing_);
    for (int64_t chunk = 0; chunk < packing_.chunks; ++chunk) {
      if (is_narrow_) {
        score_narrow(call_, j_, packing_, chunk);
        if (is_gradient_) spread_narrow(call_, j_, packing_, chunk, weight_sums_);
        continue;
      }
      activate_cells(call_, j_, packing_, chunk);
      for (Step& step : all) {
        step.matmul.limit = borrow(packing_.counts + chunk, {}, DType::int64);
        launch_matmul(step.kernel(), step.matmul, &j_);
      }
      (is_gradient_ ? spread_gradients : normalise_cells)(call_, j_, packing_, chunk);
    }
    if (!is_gradient_) return;
    join_parts(call_.d_weight, j_, weight_sums_, weight_parts(), call_.weight.numel());
    join_parts(call_.d_bias, j_, j_.bias_sums, bias_parts(), j_.pitch);
  }

 private:
  static int64_t tiles_across(int64_t columns) {
    return ceil_div(columns, MatmulArguments::tile_columns);
  }

  // About 320 MiB of them, in whole rounds of the matmuls if there is room for one.
  int64_t rows_in_chunk() const {
    const int64_t bytes = (is_narrow_ ? 0 : 2 * j_.width + 64) +
                          (is_gradient_ ? int64_t{2} * j_.pitch : 8 * tiles_across(j_.pitch));
    const int64_t pairs = std::max<int64_t>((320 << 20) / bytes / pair_rows, 1);
    return pair_rows * (pairs < pairs_at_once(gpu_) ? pairs : pairs - pairs % pairs_at_once(gpu_));
  }

  int64_t bias_parts() const {
    if (is_narrow_) return call_.encoded.size(0);
    return int64_t{gpu_.multiprocessors} * MatmulArguments::parts;
  }

  // The weight has few tiles, so the cells are shared out among so many sums of each.
  int64_t weight_parts() const {
    if (is_narrow_) return call_.encoded.size(0);
    const int64_t pairs = ceil_div(j_.pitch, pair_rows) * tiles_across(j_.width);
    const int64_t rounds = pairs < pairs_at_once(gpu_) / 8 ? 1 : 3;
    return std::max<int64_t>(rounds * pairs_at_once(gpu_) / pairs, 1);
  }

  template <class T>
  T* take(int64_t count) {
    const int64_t offset = std::exchange(used_, used_ + round_up(count * int64_t{sizeof(T)}, 256));
    return call_.workspace.defined() ? reinterpret_cast<T*>(call_.workspace.data() + offset)
                                     : nullptr;
  }

  Array borrow(void* data, const Shape& shape, DType type) const {
    return Array::borrow(data, shape, type, call_.weight.device());
  }

  void clear(void* data, int64_t bytes) const {
    check(cudaMemsetAsync(data, 0, bytes, gpu_.stream), "clear the joiner's sums");
  }

  const call::Joiner& call_;
  const Context& gpu_;
  bool is_gradient_, is_narrow_;
  JoinerArguments j_;
  Packing packing_;
  float* weight_sums_ = nullptr;
  int64_t used_ = 0;
};

const char* declines(const call::Joiner& call) {
  const int64_t width = call.weight.size(1);
  for (const Array* x : {&call.encoded, &call.predicted}) {
    if (x->numel() / std::max<int64_t>(width, 1) > 1 << 30) return "it is too large";
    const Array rows = x->slice(0, 0, 1);
    if (const char* reason = unfit_for_tiles({rows,
                                              call.weight.unsqueeze(0).transpose(1, 2),
                                              {},
                                              rows,
                                              {false, width},
                                              {true, width}}))
      return reason;
  }
  return nullptr;
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Joiner>() = {
      [](const call::Joiner& call) { Plan(call).run(); }, declines,
      [](const call::Joiner& call) { return Plan(call).workspace_bytes(); },
      [](const call::Joiner& call) {
        for (const Step& step : Plan(call).steps()) step.kernel();
      }};
});

}  // namespace reel::cuda
