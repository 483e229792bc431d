#include <algorithm>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/ops/linalg/array_matmul.hpp>
#include <reel/core/algorithms/reduce.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/core/map.hpp>

namespace reel::detail {
namespace {

// The composed default: products and sums, a few of the inner positions at a time.
void multiply_composed(const call::Matmul& call) {
  constexpr int64_t most_products = 1 << 22;
  const int64_t step = std::max<int64_t>(1, most_products / call.out.numel());
  const DType lane = lane_of(call.out.dtype());
  Array total = call.bias.defined() ? call.bias : filled({}, 0, lane, call.out.device());
  for (int64_t k = 0; k < call.a.size(2); k += step) {
    Map products("matmul");
    const Expr left = products.read(call.a.slice(2, k, k + step).unsqueeze(3)).to(lane);
    const Expr right = products.read(call.b.slice(1, k, k + step).unsqueeze(1));
    const Array part =
        reduce(Scalar::add, products.result(left * right), {2}).select(2, 0).to(lane);
    Map sum("matmul");
    total = sum.result(sum.read(part) + sum.read(std::move(total)));
  }
  copy_into(call.out, total);
}

// cuBLAS counts the bytes from one row or column to the next in 32 bits.
bool is_too_long(int64_t elements, DType type) { return elements > INT32_MAX / size_of(type); }

// A block of the result at a time, as the sum of the matmuls of blocks of a and b.
void multiply_in_blocks(const char* who, const Array& a, const Array& b, const Array& bias,
                        const Array& out) {
  constexpr int64_t side = 1 << 24;
  const auto cut = [](const Array& x, int axis, int64_t first) {
    return x.slice(axis, first, first + side);
  };
  for (int64_t row = 0; row < out.size(-2); row += side) {
    for (int64_t column = 0; column < out.size(-1); column += side) {
      Array total =
          bias.defined() ? cut(bias, 0, column) : filled({}, 0, out.dtype(), out.device());
      for (int64_t k = 0; k < a.size(-1); k += side) {
        Map sum(who);
        const Expr part = sum.read(multiply(who, cut(cut(a, -2, row), -1, k),
                                            cut(cut(b, -2, k), -1, column), {}, {.wide = true}));
        total = sum.result(part + sum.read(std::move(total)));
      }
      copy_into(cut(cut(out, -2, row), -1, column), total);
    }
  }
}

constexpr int64_t aligned = 8;  // elements of 16 bits

bool wants_aligned_rows(const Shape& shape, DType type, Device device) {
  return device.is_cuda() && is_floating(type) && size_of(type) == 2 && shape.back() > aligned &&
         shape[shape.size() - 2] > 16 && shape.product() >= 1 << 18;
}

// Views or copies [..., rows, columns] as [batch, rows, columns] in a form that BLAS takes.
call::MatrixForm as_matrices(Array& x, Shape batch) {
  const Shape flat{batch.product(), x.size(-2), x.size(-1)};
  batch.push_back(x.size(-2));
  batch.push_back(x.size(-1));
  x = x.expand(batch).reshape(flat);
  const std::optional<call::MatrixForm> form = call::MatrixForm::of(x);
  const bool is_slow =
      form && form->leading % aligned != 0 && wants_aligned_rows(flat, x.dtype(), x.device());
  if (form && !is_slow && !is_too_long(form->leading, x.dtype())) return *form;
  const bool transposed = is_slow && form->transposed;
  const Array rows = transposed ? x.transpose(1, 2) : x;
  const Array copy = empty_rows(rows.shape(), x.dtype(), x.device());
  copy_into(copy, rows);
  x = transposed ? copy.transpose(1, 2) : copy;
  return {transposed, copy.stride(1)};
}

// cuBLASLt's quick kernels take only whole groups of 8 along a contiguous axis, however the rows
// are padded. So the few that are left over get a matmul of their own.
void dispatch_in_whole_groups(call::Matmul call) {
  constexpr int64_t least = 256;
  const Device device = call.a.device();
  const bool is_large = !call.limit.defined() && call.a.size(1) >= least &&
                        wants_aligned_rows(call.b.shape(), call.b.dtype(), device);
  for (const int axis : {2, 1}) {
    const int64_t whole = call.b.size(axis) / aligned * aligned;
    const bool is_contiguous = axis == 2 || !call.a_form.transposed || call.b_form.transposed;
    if (!is_large || !is_contiguous || whole == call.b.size(axis) || whole < least) continue;
    const auto part = [&](int64_t first, int64_t end) {
      call::Matmul own = call;
      own.b = call.b.slice(axis, first, end);
      Array& other = axis == 1 ? own.a : own.out;
      other = other.slice(2, first, end);
      if (axis == 2 && own.bias.defined()) own.bias = own.bias.slice(0, first, end);
      return own;
    };
    call::Matmul rest = part(whole, INT64_MAX);
    if (!accepts(device, rest)) continue;
    call = part(0, whole);
    if (axis == 1) {
      rest.bias = {};
      call.addend = call.out;
    }
    dispatch(device, rest);
  }
  dispatch(device, call);
}

}  // namespace

DType matmul_type(DType given) {
  const bool is_lowered = is_floating(given) && given != DType::float64;
  return is_lowered && Autocast::type() != DType::float32 ? Autocast::type() : given;
}

Array empty_rows(const Shape& shape, DType type, Device device) {
  if (!wants_aligned_rows(shape, type, device)) return Array::empty(shape, type, device);
  return Array::empty(shape.with(-1, round_up(shape.back(), aligned)), type, device)
      .slice(-1, 0, shape.back());
}

Array multiply(const char* who, const Array& a, const Array& b, const Array& bias,
               const MatmulOptions& options) {
  check_same_device(who, a, b);
  check_same_device(who, a, bias);
  DType type = promote(a.dtype(), b.dtype());
  if (bias.defined()) type = promote(type, bias.dtype());
  const Shape batch =
      broadcast(who, a.shape().part(0, a.rank() - 2), b.shape().part(0, b.rank() - 2));
  Shape shape = batch;
  shape.push_back(a.size(-2));
  shape.push_back(b.size(-1));
  const bool wide = options.wide && is_floating(type) && size_of(type) == 2;
  const DType result = wide ? DType::float32 : type;
  if (checked_count(who, shape) == 0) return Array::empty(shape, result, a.device());
  if (is_floating(type) && is_too_long(std::max({a.size(-2), a.size(-1), b.size(-1)}), result)) {
    Array out = Array::empty(shape, result, a.device());
    multiply_in_blocks(who, a.to(type), b.to(type), bias, out);
    return out;
  }

  call::Matmul call{.a = a.to(type),
                    .b = b.to(type),
                    .wide = wide,
                    .limit = options.limit,
                    .limits_terms = options.limits_terms};
  call.a_form = as_matrices(call.a, batch);
  call.b_form = as_matrices(call.b, batch);
  if (bias.defined()) call.bias = bias.to(type).contiguous();
  const bool accepted = a.size(-1) > 0 && accepts(a.device(), call);
  if (!accepted && is_floating(type) && lane_of(type) != type) {
    // A device without 16-bit products may have float32's, which beats the composed form by far.
    const auto widened = [&](const Array& x) {  // as it lies, which spares a transposing copy
      return x.stride(-2) == 1 ? x.transpose(-1, -2).to(lane_of(type)).transpose(-1, -2)
                               : x.to(lane_of(type));
    };
    return multiply(who, widened(a), widened(b), bias, options).to(result);
  }
  Array out = empty_rows(shape, result, a.device());
  call.out = out.reshape({-1, a.size(-2), b.size(-1)});
  if (accepted) {
    dispatch_in_whole_groups(call);
  } else {
    multiply_composed(call);
  }
  return out;
}

}  // namespace reel::detail
