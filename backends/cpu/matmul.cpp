// Matrix products in float32 by oneDNN's sgemm, which needs no primitive for each new shape. Inside
// a parallel region it uses one thread, so where there is work enough, each thread takes a block of
// the result from its bias to its relu.
#include <dnnl.h>

#include <algorithm>
#include <reel/backends/cpu/backend.hpp>
#include <reel/backends/cpu/lanes.hpp>
#include <reel/backends/cpu/parallel.hpp>
#include <reel/backends/shared/support.hpp>

namespace reel::cpu {
namespace {

// Part of one matrix of the result.
struct Block {
  const call::Matmul& call;
  int64_t index, row, rows, column, columns;

  static const float* corner(const Array& x, call::MatrixForm form, int64_t index, int64_t i,
                             int64_t j) {
    return x.data<float>() + index * x.stride(0) +
           (form.transposed ? j * form.leading + i : i * form.leading + j);
  }
  int64_t offset(int64_t i) const {
    return (index * call.out.size(1) + row + i) * call.out.size(2) + column;
  }
  float* out(int64_t i = 0) const { return call.out.data<float>() + offset(i); }
  bool is_added_to() const { return call.bias.defined() || call.addend.defined(); }

  void start() const {
    const float* bias = call.bias.defined() ? call.bias.data<float>() + column : nullptr;
    for (int64_t i = 0; i < rows && is_added_to(); ++i) {
      const float* addend = call.addend.defined() ? call.addend.data<float>() + offset(i) : nullptr;
      if (addend != nullptr && bias != nullptr) {
        std::transform(bias, bias + columns, addend, out(i), std::plus());
      } else if (addend != out(i)) {
        std::copy_n(bias != nullptr ? bias : addend, columns, out(i));
      }
    }
  }

  // The inner positions from `first` on, with a's part of them at `a`.
  void multiply(const float* a, int64_t leading, int64_t first, int64_t count) const {
    const dnnl_status_t status = dnnl_sgemm(
        call.a_form.transposed ? 'T' : 'N', call.b_form.transposed ? 'T' : 'N', rows, columns,
        count, 1, a, leading, corner(call.b, call.b_form, index, first, column),
        call.b_form.leading, first > 0 || is_added_to() ? 1 : 0, out(), call.out.size(2));
    if (status != dnnl_success)
      fail("matmul: oneDNN failed with status ", static_cast<int>(status));
  }

  // sgemm reads a transposed `a` where it lies. With a stride of a multiple of 2 KiB its columns
  // fall on a few cache sets, which halves its speed, so it gets them in pieces with another
  // stride.
  void multiply_in_pieces() const {
    constexpr int64_t most_rows = 288, most_inner = 256, stride = most_rows + 16;
    thread_local std::vector<float> piece(most_inner * stride);
    for (int64_t i = 0; i < rows; i += most_rows) {
      const Block part{call, index, row + i, std::min(most_rows, rows - i), column, columns};
      for (int64_t first = 0; first < call.a.size(2); first += most_inner) {
        const int64_t count = std::min(most_inner, call.a.size(2) - first);
        for (int64_t k = 0; k < count; ++k)
          std::copy_n(corner(call.a, call.a_form, index, part.row, first + k), part.rows,
                      &piece[k * stride]);
        part.multiply(piece.data(), stride, first, count);
      }
    }
  }

  void run(bool alone) const {
    start();
    if (alone && call.a_form.transposed && call.a_form.leading % 512 == 0 && call.a.size(2) > 128 &&
        columns >= 32) {
      multiply_in_pieces();
    } else {
      multiply(corner(call.a, call.a_form, index, row, 0), call.a_form.leading, 0, call.a.size(2));
    }
    const Lanes::Apply relu = lanes()[DType::float32].scalar[static_cast<int>(Scalar::relu)];
    for (int64_t i = 0; i < rows && call.relu; ++i) relu(out(i), out(i), out(i), nullptr, columns);
  }
};

void multiply_float32(const call::Matmul& call) {
  const int64_t batch = call.out.size(0);
  const int64_t m = call.out.size(1);
  const int64_t n = call.out.size(2);
  const int64_t threads = num_threads();
  const int64_t parts = batch % threads == 0 || batch >= 4 * threads ? 1 : threads;
  // oneDNN also divides the inner axis, or both of the others, which a small result needs.
  constexpr int64_t least_side = 64, unit = 16;
  if (parts > 1 && std::max(m, n) < least_side * parts) {
    for (int64_t i = 0; i < batch; ++i) Block{call, i, 0, m, 0, n}.run(false);
    return;
  }
  const int64_t side = std::max(m, n);
  const auto edge = [&](int64_t part) {
    return std::min(side, round_up(side * part / parts, unit));
  };
  parallel_for(batch * parts, m * n / parts * call.a.size(2) / 16, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = edge(i % parts);
      const int64_t count = edge(i % parts + 1) - first;
      (m >= n ? Block{call, i / parts, first, count, 0, n}
              : Block{call, i / parts, 0, m, first, count})
          .run(true);
    }
  });
}

void multiply(const call::Matmul& call) {
  if (call.a.dtype() == DType::bfloat16) return multiply_bfloat16(call);
  is_float32(call.a) ? multiply_float32(call) : multiply_float64(call);
}

bool is_supported(const call::Matmul& call) {
  if (call.a.dtype() == DType::bfloat16) return can_multiply_bfloat16(call);
  return is_float32(call.a) ||
         (call.a.dtype() == DType::float64 && !call.relu && !call.addend.defined());
}

int64_t workspace_bytes(const call::Matmul& call) {
  return call.a.dtype() == DType::bfloat16 ? bfloat16_workspace(call) : 0;
}

}  // namespace

void install_matmul(Table& table) {
  table.entry<call::Matmul>() = {multiply, is_supported, workspace_bytes};
}

}  // namespace reel::cpu
