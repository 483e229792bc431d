#include <algorithm>
#include <cmath>
#include <numbers>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/nn/init.hpp>

namespace reel::nn::init {
namespace {

thread_local int skipping_scopes = 0;

TensorOptions drawn_as(const Parameter& weight) {
  return {lane_of(weight.dtype()), weight.device()};
}

bool is_drawn(const Parameter& weight) { return weight.defined() && !Skip::is_active(); }

// The fan along axis 1 (in) or 0 (out).
double fan(const char* who, const Parameter& weight, int axis) {
  if (weight.rank() < 2) fail(who, ": the shape ", weight.shape(), " has fewer than two axes");
  return static_cast<double>(
      std::max<int64_t>(1, weight.size(axis) * weight.shape().part(2, weight.rank()).product()));
}

double xavier_deviation(const Parameter& weight, double gain) {
  return weight.defined()
             ? gain * std::sqrt(2 / (fan("xavier", weight, 0) + fan("xavier", weight, 1)))
             : 0;
}

double kaiming_deviation(const Parameter& weight, const KaimingOptions& options) {
  const double slope = options.negative_slope;
  return weight.defined()
             ? std::sqrt(2 / (1 + slope * slope) / fan("kaiming", weight, options.fan_out ? 0 : 1))
             : 0;
}

void uniform_with(Parameter& weight, double deviation) {
  uniform(weight, -std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation);
}

}  // namespace

Skip::Skip() { ++skipping_scopes; }
Skip::~Skip() { --skipping_scopes; }
bool Skip::is_active() { return skipping_scopes > 0; }

void constant(Parameter& weight, double value) {
  if (weight.defined()) weight.assign(full_like(weight, value));
}

void uniform(Parameter& weight, double low, double high) {
  if (!(low <= high)) fail("uniform: the range ", low, " to ", high, " is empty");
  if (is_drawn(weight)) weight.assign(rand(weight.shape(), drawn_as(weight)) * (high - low) + low);
}

void normal(Parameter& weight, double mean, double deviation) {
  if (!(deviation >= 0)) fail("normal: the deviation is ", deviation);
  if (is_drawn(weight)) weight.assign(randn(weight.shape(), drawn_as(weight)) * deviation + mean);
}

void trunc_normal(Parameter& weight, double mean, double deviation, double low, double high) {
  const auto below = [&](double x) {
    return std::erfc((mean - x) / deviation / std::numbers::sqrt2) / 2;
  };
  if (!(deviation > 0 && below(high) - below(low) >= 0.01)) {
    fail("trunc_normal: ", low, " to ", high,
         " holds too little of a normal distribution with mean ", mean, " and deviation ",
         deviation);
  }
  if (!is_drawn(weight)) return;
  Tensor values = empty({weight.numel()}, drawn_as(weight));
  for (Tensor open = arange(weight.numel(), weight.device()); open.numel() > 0;) {
    const Tensor drawn = randn(open.shape(), drawn_as(weight)) * deviation + mean;
    values = index_copy(std::move(values), 0, open, drawn);
    open = masked_select(open, (drawn < low) | (drawn > high));
  }
  weight.assign(values.reshape(weight.shape()));
}

void xavier_uniform(Parameter& weight, double gain) {
  uniform_with(weight, xavier_deviation(weight, gain));
}
void xavier_normal(Parameter& weight, double gain) {
  normal(weight, 0, xavier_deviation(weight, gain));
}
void kaiming_uniform(Parameter& weight, const KaimingOptions& options) {
  uniform_with(weight, kaiming_deviation(weight, options));
}
void kaiming_normal(Parameter& weight, const KaimingOptions& options) {
  normal(weight, 0, kaiming_deviation(weight, options));
}

void orthogonal(Parameter& weight, double gain) {
  if (!is_drawn(weight)) return;
  const auto columns = static_cast<int64_t>(fan("orthogonal", weight, 1));
  if (weight.numel() == 0) return;
  const int64_t rows = weight.size(0);
  const Autocast off(DType::float32);
  // Gram and Schmidt's process. A second projection removes what rounding left of the first.
  Tensor basis =
      randn({std::min(rows, columns), std::max(rows, columns)}, {.device = weight.device()});
  for (int64_t i = 0; i < basis.size(0); ++i) {
    Tensor row = basis[i];
    for (int pass = 0; pass < 2; ++pass)
      row -= matmul(matmul(basis.slice(0, 0, i), row), basis.slice(0, 0, i));
    basis = select_scatter(std::move(basis), normalize(row), 0, i);
  }
  weight.assign((rows <= columns ? basis : basis.transpose(0, 1)).reshape(weight.shape()) * gain);
}

}  // namespace reel::nn::init
