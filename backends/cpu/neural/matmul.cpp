// Matrix products. Where there is work enough, each thread takes a block of the result from its
// bias to its relu. Large float32 blocks go to oneDNN's sgemm, which needs no primitive for each
// new shape, and uses one thread inside a parallel region. The rest go to our own kernel.
#include <dnnl.h>

#include <algorithm>
#include <bit>
#include <reel/backends/cpu/codegen/lanes.hpp>
#include <reel/backends/cpu/neural/gemm.hpp>
#include <reel/backends/cpu/neural/matmul_bfloat16.hpp>
#include <reel/backends/cpu/neural/matmul_thin.hpp>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/backends/shared/support.hpp>
#include <reel/core/algorithms/rounding.hpp>

namespace reel::cpu {
namespace {

// sgemm spends 0.1 s on generating its kernels, once in each process. A small model is spared that,
// since up to these sizes our kernel is about as fast. It is weaker where the result is thin, or
// too small to divide among threads. The choice goes by the shape alone, so a resumed run keeps its
// bits.
bool suits_onednn(const call::Matmul& call) {
  const int64_t m = call.out.size(1);
  const int64_t n = call.out.size(2);
  const int64_t k = call.a.size(2);
  const int64_t least_work =
      std::min(m, n) < 8 ? 1 << 16 : (k > 16 * std::max(m, n) ? 1 << 20 : 1 << 25);
  return is_float32(call.a) && (m * n * k > least_work || gemm_width() < 8);
}

void sgemm(const Product<float>& p) {
  const auto form = [](Strided<float> x, int64_t columns) {
    return x.column_step == 1 && x.row_step >= columns ? std::pair('N', x.row_step)
                                                       : std::pair('T', x.column_step);
  };
  const auto [a_form, a_leading] = form(p.a, p.inner);
  const auto [b_form, b_leading] = form(p.b, p.columns);
  const dnnl_status_t status =
      dnnl_sgemm(a_form, b_form, p.rows, p.columns, p.inner, 1, p.a.data, a_leading, p.b.data,
                 b_leading, p.add ? 1 : 0, p.out, p.out_step);
  if (status == dnnl_out_of_memory) throw OutOfMemory("out of memory on cpu, in oneDNN's matmul");
  if (status != dnnl_success) fail("matmul: oneDNN failed with status ", static_cast<int>(status));
}

// sgemm reads a transposed `a` where it lies. With a stride of a multiple of 2 KiB its columns fall
// on a few cache sets, which halves its speed, so it gets them in pieces with another stride.
void sgemm_on_one_thread(const Product<float>& p) {
  if (p.a.column_step % 512 != 0 || p.inner <= 128 || p.columns < 32) return sgemm(p);
  constexpr int64_t most_rows = 288, most_inner = 256, stride = most_rows + 16;
  thread_local std::vector<float> copy(most_inner * stride);
  for (int64_t row = 0; row < p.rows; row += most_rows) {
    const Product<float> rows = p.part(row, std::min(p.rows, row + most_rows), 0, p.columns);
    for (int64_t first = 0; first < p.inner; first += most_inner) {
      Product<float> piece = rows.terms(first, std::min(p.inner, first + most_inner));
      for (int64_t k = 0; k < piece.inner; ++k)
        std::copy_n(piece.a.from(0, k).data, piece.rows, &copy[k * stride]);
      piece.a = {copy.data(), 1, stride};
      sgemm(piece);
    }
  }
}

template <class T>
Product<T> product_of(const call::Matmul& call, int64_t index) {
  const auto matrix = [&](const Array& x, call::MatrixForm form) {
    return Strided<T>{x.data<T>() + index * x.stride(0), form.transposed ? 1 : form.leading,
                      form.transposed ? form.leading : 1};
  };
  const int64_t m = call.out.size(1);
  const int64_t n = call.out.size(2);
  return {.a = matrix(call.a, call.a_form),
          .b = matrix(call.b, call.b_form),
          .out = call.out.data<T>() + index * m * n,
          .out_step = n,
          .rows = m,
          .columns = n,
          .inner = call.a.size(2),
          .add = call.bias.defined() || call.addend.defined()};
}

template <class T>
using Kernel = void (*)(const Product<T>&);

template <class T>
void run_block(const call::Matmul& call, const Product<T>& block, Kernel<T> kernel) {
  const int64_t start = block.out - call.out.data<T>();
  const T* bias = call.bias.defined() ? call.bias.data<T>() + start % block.out_step : nullptr;
  for (int64_t i = 0; i < block.rows && block.add; ++i) {
    T* out = block.out + i * block.out_step;
    const T* addend =
        call.addend.defined() ? call.addend.data<T>() + start + i * block.out_step : nullptr;
    if (addend != nullptr && bias != nullptr) {
      std::transform(bias, bias + block.columns, addend, out, std::plus());
    } else if (addend != out) {
      std::copy_n(bias != nullptr ? bias : addend, block.columns, out);
    }
  }
  kernel(block);
  const Lanes::Apply relu = lanes()[call.out.dtype()].scalar[static_cast<int>(Scalar::relu)];
  for (int64_t i = 0; i < block.rows && call.relu; ++i) {
    T* out = block.out + i * block.out_step;
    relu(out, out, out, nullptr, block.columns);
  }
}

// Each matrix of the result is cut into that many blocks, as square as can be, which read the
// least.
template <class T>
void run_in_blocks(const call::Matmul& call, int64_t parts, Kernel<T> kernel) {
  const int64_t m = call.out.size(1);
  const int64_t n = call.out.size(2);
  int64_t down = 1;
  for (int64_t count = 2; count <= parts; ++count) {
    if (parts % count == 0 && m * (parts / count) + n * count <= m * (parts / down) + n * down)
      down = count;
  }
  const int64_t across = parts / down;
  const auto edge = [](int64_t side, int64_t part, int64_t count) {
    return std::min(side, round_up(side * part / count, 16));
  };
  constexpr int64_t start_cost = 16;  // which is most of a tiny matrix's
  parallel_for(call.out.size(0) * parts, start_cost + m * n / parts * call.a.size(2) / 16,
               [&](int64_t begin, int64_t end) {
                 for (int64_t item = begin; item < end; ++item) {
                   const int64_t i = item % parts / across;
                   const int64_t j = item % across;
                   const Product<T> block = product_of<T>(call, item / parts)
                                                .part(edge(m, i, down), edge(m, i + 1, down),
                                                      edge(n, j, across), edge(n, j + 1, across));
                   if (block.rows > 0 && block.columns > 0) run_block(call, block, kernel);
                 }
               });
}

call::Matmul within_limit(call::Matmul call) {
  const int64_t count = std::max<int64_t>(*std::exchange(call.limit, {}).data<int64_t>(), 1);
  if (call.limits_terms) {
    call.a = call.a.slice(2, 0, count);
    call.b = call.b.slice(1, 0, count);
  } else if (call.out.size(0) == 1) {
    for (Array* x : {&call.a, &call.out, &call.addend})
      *x = x->defined() ? x->slice(1, 0, count) : *x;
  }
  return call;
}

// Without oneDNN, the other way is to widen all of the matrix first, which pays only for many rows.
bool suits_thin(const call::Matmul& call) {
  return is_thin(call, call.a.dtype() == DType::bfloat16 && can_multiply_bfloat16(call) ? 6 : 32);
}

void multiply(const call::Matmul& call) {
  if (suits_thin(call)) return multiply_thin(call);
  if (call.a.dtype() == DType::bfloat16) return multiply_bfloat16(call);
  if (call.limit.defined()) return multiply(within_limit(call));
  const int64_t batch = call.out.size(0);
  const int64_t m = call.out.size(1);
  const int64_t n = call.out.size(2);
  const int64_t threads = num_threads();
  const int64_t parts = batch % threads == 0 || batch >= 4 * threads ? 1 : threads;
  if (!suits_onednn(call)) {
    const uint64_t shares = m * n * call.a.size(2) / 16 / least_parallel_work;
    const int64_t worthwhile =
        std::clamp(static_cast<int64_t>(std::bit_floor(shares)), int64_t{1}, parts);
    return is_float32(call.a) ? run_in_blocks<float>(call, worthwhile, gemm)
                              : run_in_blocks<double>(call, worthwhile, gemm);
  }
  thread_local bool has_kernels = false;
  if (!has_kernels) make_room_for_libraries();
  has_kernels = true;
  if (parts == 1 || std::max(m, n) >= 64 * parts)
    return run_in_blocks(call, parts, sgemm_on_one_thread);
  // oneDNN's threads also divide the inner axis, which a small result needs.
  for (int64_t i = 0; i < batch; ++i) run_block(call, product_of<float>(call, i), sgemm);
}

const char* declines(const call::Matmul& call) {
  if (call.is_fp8()) return "the processor has no FP8";
  if (suits_thin(call)) return nullptr;
  return unless(call.a.dtype() == DType::bfloat16
                    ? can_multiply_bfloat16(call)
                    : is_float32(call.a) || call.a.dtype() == DType::float64,
                "the processor has none of this type");
}

int64_t workspace_bytes(const call::Matmul& call) {
  if (suits_thin(call)) return thin_workspace(call);
  return call.a.dtype() == DType::bfloat16 ? bfloat16_workspace(call) : 0;
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Matmul>() = {multiply, declines, workspace_bytes};
});

}  // namespace reel::cpu
