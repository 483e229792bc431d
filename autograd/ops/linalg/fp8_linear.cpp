// A linear layer whose three matmuls are in FP8: E4M3 for the input and the weight, and E5M2 for
// the gradient. Each row has a scale of its own, a power of two. So the kernel that makes a row can
// also find its scale and round it, and no history of scales is kept.
//
// A scale can only be taken out of a sum if all its terms share it. Where a sum runs down the rows,
// their scales are moved into the transposed copy that the GPU needs anyway, which is exact unless
// a value underflows.
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/ops/linalg/array_matmul.hpp>
#include <reel/autograd/ops/linalg/fp8_linear.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/algorithms/reduce.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/arrays/shards.hpp>
#include <reel/core/dispatch/exporter.hpp>
#include <reel/core/map.hpp>

namespace reel {
namespace {

constexpr DType single = DType::float32;
constexpr int64_t group = 16;

struct Matrix {
  Array bytes;   // uint8 [rows, columns]
  Array scales;  // [rows], or [] for all
  bool is_e5m2;

  Expr encoded(const Expr& x) const { return is_e5m2 ? e5m2_code(x) : e4m3_code(x); }

  // Without its scale. A row that holds NaN or infinity has such a scale.
  Expr decoded(const Expr& byte) const {
    const int fraction = is_e5m2 ? 2 : 3, bias = is_e5m2 ? 15 : 7;
    const Expr code = byte.to(DType::int32), size = code & 127;
    const Expr exponent = maximum(shift_right(size, fraction), 1);
    const Expr units = (size - shift_left(exponent - 1, fraction)).to(single);
    return where(code == size, units, -units) * exp2((exponent - (bias + fraction)).to(single));
  }
};

// The least one that is at least x, by Rump's method: this sum rounds up by one unit of x's last
// place, unless x is such a power.
Expr next_power_of_2(const Expr& x) {
  const Expr unit = (x + x * 0x1p-24) - x;
  return where(unit == 0, x, unit * 0x1p24);
}

// The largest size in each row, as [rows, 1], for rows that one kernel cannot take whole.
Array largest_in_parts(const Array& x) {
  int64_t parts = 2;
  while (x.size(1) / group % parts != 0 || !Map::can_sum_rows(x.slice(1, 0, x.size(1) / parts)))
    ++parts;
  const Array pieces = x.reshape({x.size(0) * parts, -1});
  const Array each = Array::empty({x.size(0), parts}, single, x.device());
  Map map("fp8 scales");
  map.write(each.reshape({-1, 1}).expand(pieces.shape()),
            map.row_total(Scalar::maximum, abs(map.read(pieces))));
  map.run();
  return reduce(Scalar::maximum, each, {1});
}

Matrix rounded(const Array& given, bool is_e5m2) {
  const Array x = given.reshape({-1, given.size(-1)});
  Matrix result{Array::empty(x.shape(), DType::uint8, x.device()),
                Array::empty({x.size(0)}, single, x.device()), is_e5m2};
  // The product of two scales must not underflow.
  const auto scale_for = [&](const Expr& largest) {
    return next_power_of_2(maximum(largest * (is_e5m2 ? 1 / 57344.0 : 1 / 448.0), 0x1p-60));
  };
  Map map("to fp8");
  const Expr value = map.read(x).to(single);
  if (Map::can_sum_rows(x)) {
    const Expr scale = scale_for(map.row_total(Scalar::maximum, abs(value)));
    map.write(result.bytes, result.encoded(value * (1 / scale)));
    map.write(result.scales.unsqueeze(1).expand(x.shape()), scale);
  } else {
    const Array inverses = Array::empty({x.size(0), 1}, single, x.device());
    Map rows("fp8 scales");
    const Expr scale = scale_for(rows.read(largest_in_parts(x)));
    rows.write(result.scales.unsqueeze(1), scale);
    rows.write(inverses, 1 / scale);
    rows.run();
    map.write(result.bytes, result.encoded(value * map.read(inverses)));
  }
  map.run();
  return result;
}

// With one scale, the largest of the rows'. A matrix that has no scales keeps its values.
Matrix transposed(const Matrix& x) {
  const Device device = x.bytes.device();
  const int64_t rows = x.bytes.size(0);
  const call::Fp8Transpose call{
      x.bytes, Array::empty({x.bytes.size(1), round_up(rows, group)}, DType::uint8, device),
      x.scales, x.scales.defined() ? reduce(Scalar::maximum, x.scales, {0}).reshape({}) : Array(),
      x.is_e5m2};
  if (accepts(device, call)) {
    dispatch(device, call);
  } else {
    fill(call.out.slice(1, rows, INT64_MAX), 0);
    Map map("transpose");
    Expr byte = map.read(x.bytes.transpose(0, 1));
    if (x.scales.defined())
      byte = x.encoded(x.decoded(byte) * (map.read(x.scales) / map.read(call.largest)));
    map.write(call.out.slice(1, 0, rows), byte);
    map.run();
  }
  return {call.out, x.scales.defined() ? call.largest : filled({}, 1, single, device), x.is_e5m2};
}

Array widened(const Matrix& x) {
  Map map("from fp8");
  return map.result(x.decoded(map.read(x.bytes)) * map.read(x.scales.reshape({-1, 1})));
}

// a b^T + bias. A GPU that has no scales for rows applies them afterwards, and the CPU multiplies
// the same numbers in float32.
Array multiply(const Matrix& a, const Matrix& b, const Array& bias, DType type) {
  const Device device = a.bytes.device();
  const Shape shape{a.bytes.size(0), b.bytes.size(0)};
  call::Matmul call{.a = a.bytes.unsqueeze(0),
                    .b = b.bytes.transpose(0, 1).unsqueeze(0),
                    .a_form = {false, a.bytes.size(1)},
                    .b_form = {true, a.bytes.size(1)},
                    .a_scales = a.scales,
                    .b_scales = b.scales,
                    .a_is_e5m2 = a.is_e5m2};
  const auto has_run = [&](DType result) {
    if (!accepts(device, call)) return false;
    call.out = Array::empty(shape, result, device).unsqueeze(0);
    if (!has_plan(device, call)) return false;
    dispatch(device, call, "fp8 matmul");
    return true;
  };
  if (a.scales.rank() == 1) call.b_scales = b.scales.expand({shape[1]}).contiguous();
  if (bias.defined()) call.bias = bias.to(type).contiguous();
  if (has_run(type)) return call.out.reshape(shape);
  call.a_scales = call.b_scales = filled({}, 1, single, device);
  call.bias = {};
  if (!has_run(type == single ? single : DType::bfloat16))
    return detail::multiply("linear", widened(a), widened(b).transpose(0, 1), bias).to(type);
  Map map("fp8 scales");
  const Expr y =
      map.read(call.out.reshape(shape)) * map.read(a.scales.reshape({-1, 1})) * map.read(b.scales);
  return map.result((bias.defined() ? y + map.read(bias) : y).to(type));
}

}  // namespace

bool detail::takes_fp8(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const std::optional<Fp8>& asked = Autocast::fp8();
  if (!asked || exporter() != nullptr) return false;
  if (x.device().is_cuda()) {
    const call::Fp8Transpose probe{.x = x.array()};
    if (const char* reason = refusal(x.device(), probe)) fail("Autocast: ", reason);
  }
  const int64_t out = weight.size(0), in = weight.size(1);
  // The ranks' rows may differ, but all must gather a sharded weight in the same form.
  const int64_t least_rows = is_sharded(weight.array()) ? 0 : asked->least_rows;
  return x.dtype() == Autocast::type() && lane_of(weight.dtype()) == single &&
         (!bias.defined() || lane_of(bias.dtype()) == single) && !needs_second_derivative() &&
         x.numel() > 0 && out > 0 &&
         stays_fused("fp8", unless(in % group == 0 && out % group == 0,
                                   "a width is not a multiple of 16")) &&
         stays_fused("fp8", unless(x.numel() / in >= least_rows &&
                                       2 * in * out / (in + out) >= asked->least_width,
                                   "the layer is too small to gain"));
}

Tensor detail::fp8_linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  check_same_device("linear", x.array(), weight.array());
  if (bias.defined()) check_same_device("linear", x.array(), bias.array());
  const bool x_learns = Operation("linear", {x}).recorded();
  const bool weight_learns = Operation("linear", {weight}).recorded();
  const Matrix input = rounded(x.array(), false), table = rounded(weight.array(), false);
  const Array y = reel::multiply(input, table, bias.defined() ? bias.array() : Array(), x.dtype());
  const auto backward = [input = weight_learns ? input : Matrix(),
                         table = x_learns ? table : Matrix()](Backward& b) {
    const Tensor upstream = std::move(b.upstream());
    const Matrix g = rounded(upstream.array(), true);
    b.give(2, upstream);
    if (b.wants(0))
      b.give(
          0,
          Tensor(reel::multiply(g, transposed(table), {}, upstream.dtype()).reshape(b.shape(0))));
    if (!b.wants(1)) return;
    Map map("fp8 scales");
    const Array both = map.result(map.read(g.scales) * map.read(input.scales));
    b.give(1, Tensor(reel::multiply(transposed({g.bytes, both, true}),
                                    transposed({input.bytes, {}, false}), {}, single)));
  };
  return record("linear", y.reshape(x.shape().with(-1, weight.size(0))), {x, weight, bias},
                backward);
}

}  // namespace reel
