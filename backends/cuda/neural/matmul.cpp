// Matmuls by cuBLASLt, with its first heuristic choice unless `Tuning` asks for timing.
// Every choice passes through `errata` first. float32 is computed in float32, unless it asks for
// TF32.
//
// cuBLASLt is column-major, so it is asked for the transpose: out' = b' a'.
#include <cublasLt.h>

#include <algorithm>
#include <reel/backends/cuda/neural/matmul_epilogue.hpp>
#include <reel/backends/cuda/neural/matmul_errata.hpp>
#include <reel/backends/cuda/neural/matmul_plain.hpp>
#include <reel/backends/cuda/runtime/capabilities.hpp>
#include <reel/backends/cuda/runtime/plans.hpp>
#include <reel/backends/cuda/runtime/timing.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/core/map.hpp>
#include <span>

namespace reel::cuda {
namespace {

constexpr size_t most_workspace = 32 << 20;

void check_blas(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail("matmul: cuBLASLt failed: ", cublasLtGetStatusString(status));
}

struct Blas {
  Blas() { check_blas(cublasLtCreate(&handle)); }
  void use(cudaStream_t wanted) { stream = wanted; }

  cublasLtHandle_t handle = nullptr;
  cudaStream_t stream = nullptr;
};

cudaDataType_t type_of(const Array& x, bool is_e5m2 = false) {
  if (x.dtype() == DType::uint8) return is_e5m2 ? CUDA_R_8F_E5M2 : CUDA_R_8F_E4M3;
  constexpr std::array types{CUDA_R_16F, CUDA_R_16BF, CUDA_R_32F, CUDA_R_64F};
  return types[static_cast<int>(x.dtype()) - static_cast<int>(DType::float16)];
}

bool is_tf32(const call::Matmul& call) { return call.a.dtype() == DType::float32 && tuning().tf32; }

// Of every matrix in the batch, up to the 16 bytes that kernels care about.
uint32_t alignment_of(const Array& x) {
  const int64_t step = x.size(0) > 1 ? x.stride(0) * size_of(x.dtype()) : 0;
  return 1U << __builtin_ctzll(reinterpret_cast<uintptr_t>(x.data()) | step | 16);
}

// cuBLASLt adds no bias in float64, and wants one that is aligned.
bool fuses_bias(const call::Matmul& call) {
  return call.bias.defined() && call.out.dtype() != DType::float64 && call.out.size(1) > 1 &&
         call.out.size(2) > 1 && reinterpret_cast<uintptr_t>(call.bias.data()) % 16 == 0;
}

// What the product is added to, if anything: a bias that is not fused is put in `out` first.
const Array& addend_of(const call::Matmul& call) {
  return call.bias.defined() && !fuses_bias(call) ? call.out : call.addend;
}

std::vector<int64_t> key_of(const call::Matmul& call) {
  const auto flag = [](bool value) { return value ? 1 : 0; };
  return {call.a.size(1),
          call.a.size(2),
          call.b.size(2),
          call.a.size(0),
          type_of(call.a, call.a_is_e5m2),
          call.a_scales.rank(),
          type_of(call.out),
          flag(fuses_bias(call)),
          flag(call.relu),
          flag(is_tf32(call)),
          call.out.stride(1),
          addend_of(call).defined() ? alignment_of(addend_of(call)) : 0,
          flag(call.a_form.transposed),
          call.a_form.leading,
          call.a.stride(0),
          alignment_of(call.a),
          flag(call.b_form.transposed),
          call.b_form.leading,
          call.b.stride(0),
          alignment_of(call.b),
          alignment_of(call.out)};
}

class Plan {
 public:
  Plan(const Blas& blas, const call::Matmul& call)
      : wide_(call.out.dtype() == DType::float64),
        launches_(errata::forbids_batching(call) ? call.a.size(0) : 1),
        first_(layout_of(call.b, call.b_form)),
        second_(layout_of(call.a, call.a_form, call.a_is_e5m2)),
        out_(layout_of(
            call.out,
            {false, std::max(call.out.size(2), call.out.size(1) > 1 ? call.out.stride(1) : 0)})) {
    cublasLtMatmulDesc_t operation = nullptr;
    check_blas(cublasLtMatmulDescCreate(
        &operation,
        wide_ ? CUBLAS_COMPUTE_64F
              : (is_tf32(call) ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F),
        wide_ ? CUDA_R_64F : CUDA_R_32F));
    operation_.reset(operation);
    set(CUBLASLT_MATMUL_DESC_TRANSA, call.b_form.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, call.a_form.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
    const bool bias = fuses_bias(call);
    set(CUBLASLT_MATMUL_DESC_EPILOGUE,
        call.relu ? (bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU)
                  : (bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT));
    if (bias) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, call.bias.data());
    if (call.is_fp8()) describe_fp8(call);
    choose(blas, call);
  }

  static bool is_gradient(const call::Matmul& /*call*/) { return false; }

  int64_t workspace_bytes() const { return static_cast<int64_t>(choice_.workspaceSize); }

  void run(const Blas& blas, const call::Matmul& call) const {
    const Array& addend = addend_of(call);
    if (fuses_bias(call)) set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, call.bias.data());
    if (call.is_fp8()) set_scales(call);
    static constexpr float narrow[] = {0, 1};
    static constexpr double wide[] = {0, 1};
    const auto number = [&](int n) {
      return wide_ ? static_cast<const void*>(wide + n) : narrow + n;
    };
    for (int64_t i = 0; i < launches_; ++i) {
      const auto data = [i](const Array& x) {
        return x.data() + i * x.stride(0) * size_of(x.dtype());
      };
      check_blas(cublasLtMatmul(
          blas.handle, operation_.get(), number(1), data(call.b), first_.get(), data(call.a),
          second_.get(), number(addend.defined() ? 1 : 0),
          data(addend.defined() ? addend : call.out), out_.get(), data(call.out), out_.get(),
          &choice_.algo, call.workspace.data(), choice_.workspaceSize, blas.stream));
    }
  }

 private:
  using Matrices = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
  using Choice = cublasLtMatmulHeuristicResult_t;

  Matrices layout_of(const Array& x, call::MatrixForm form, bool is_e5m2 = false) const {
    cublasLtMatrixLayout_t layout = nullptr;
    check_blas(cublasLtMatrixLayoutCreate(&layout, type_of(x, is_e5m2),
                                          x.size(form.transposed ? 1 : 2),
                                          x.size(form.transposed ? 2 : 1), form.leading));
    Matrices owner(layout);
    const auto batch = static_cast<int32_t>(x.size(0) / launches_);
    const int64_t step = batch > 1 ? x.stride(0) : 0;
    check_blas(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
                                                sizeof(batch)));
    check_blas(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                                &step, sizeof(step)));
    return owner;
  }

  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, T value) const {
    check_blas(cublasLtMatmulDescSetAttribute(operation_.get(), name,
                                              static_cast<const void*>(&value), sizeof(T)));
  }

  // Fast sums keep fewer bits than float32, which only a short sum of the forward pass can afford.
  void describe_fp8(const call::Matmul& call) const {
    constexpr int32_t outer_vector = 3;  // which cuBLAS 12.8's header has no name for
    constexpr int64_t most_fast_terms = 16384;
    set(CUBLASLT_MATMUL_DESC_FAST_ACCUM,
        static_cast<int8_t>(!call.a_is_e5m2 && call.a.size(2) <= most_fast_terms));
    if (call.a_scales.rank() == 1) {
      set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, outer_vector);
      set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, outer_vector);
    }
    set_scales(call);
  }

  void set_scales(const call::Matmul& call) const {
    set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, call.b_scales.data());
    set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, call.a_scales.data());
  }

  void choose(const Blas& blas, const call::Matmul& call) {
    constexpr int several = 8;
    std::vector<Choice> choices;
    if (!tuning().by_timing) choices = best_choices(blas, call, 1);
    if (choices.empty()) choices = best_choices(blas, call, several);
    if (choices.empty())
      fail("matmul: cuBLASLt cannot multiply ", call.a.shape(), " by ", call.b.shape());
    choice_ =
        choices[tuning().by_timing && choices.size() > 1 ? time_choices(blas, call, choices) : 0];
  }

  // Those of the heuristic's first `most` that are right, or can be made so.
  std::vector<Choice> best_choices(const Blas& blas, const call::Matmul& call, int most) const {
    cublasLtMatmulPreferenceOpaque_t preference;
    check_blas(cublasLtMatmulPreferenceInit(&preference));
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
      check_blas(cublasLtMatmulPreferenceSetAttribute(&preference, name, &value, sizeof(value)));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, most_workspace);
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(call.b));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(call.a));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
           alignment_of(addend_of(call).defined() ? addend_of(call) : call.out));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(call.out));
    std::vector<Choice> offered(most);
    int found = 0;
    check_blas(cublasLtMatmulAlgoGetHeuristic(blas.handle, operation_.get(), first_.get(),
                                              second_.get(), out_.get(), out_.get(), &preference,
                                              most, offered.data(), &found));
    std::vector<Choice> choices;
    for (Choice choice : std::span(offered).first(found)) {
      const std::optional<cublasLtMatmulAlgo_t> algorithm = errata::corrected(choice.algo, call);
      if (!algorithm) continue;
      if (!std::ranges::equal(algorithm->data, choice.algo.data)) {
        // This also gives the workspace for the new settings.
        const cublasStatus_t status =
            cublasLtMatmulAlgoCheck(blas.handle, operation_.get(), first_.get(), second_.get(),
                                    out_.get(), out_.get(), &*algorithm, &choice);
        if (status != CUBLAS_STATUS_SUCCESS || choice.workspaceSize > most_workspace) continue;
        choice.algo = *algorithm;
      }
      choices.push_back(choice);
    }
    return choices;
  }

  size_t time_choices(const Blas& blas, const call::Matmul& call, std::span<const Choice> choices) {
    call::Matmul trial = call;
    for (Array* x : {&trial.a, &trial.b, &trial.bias, &trial.addend, &trial.out, &trial.a_scales,
                     &trial.b_scales})
      *x = stand_in_for(*x);
    trial.workspace =
        Array::whole(std::make_shared<Buffer>(call.out.device(), most_workspace), DType::uint8);
    return quickest(call.out.device(), key_of(call), choices.size(), [&](size_t i) {
      choice_ = choices[i];
      run(blas, trial);
    });
  }

  bool wide_;
  int64_t launches_;
  Matrices first_, second_, out_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> operation_;
  Choice choice_{};
};

template <class Use>
auto with_plan(const call::Matmul& call, Use use) {
  return Plans<Blas, Plan>::with(call.out.device(), key_of(call), call, use);
}

void multiply(const call::Matmul& call) {
  if (!call.is_fp8() && multiply_within_limit(call)) return;
  with_plan(call, [&](const Blas& blas, const Plan* plan) {
    if (plan == nullptr && !call.is_fp8()) return multiply_plainly(call);
    if (call.bias.defined() && !fuses_bias(call)) {
      Map map("matmul");
      const Expr bias = map.read(call.bias);
      map.write(call.out, call.addend.defined() ? bias + map.read(call.addend) : bias);
      map.run();
    }
    planned(plan).run(blas, call);
  });
}

const char* declines(const call::Matmul& call) {
  constexpr int64_t most_batch = 65535;
  if (call.is_fp8()) {
    return unless(
        call.a_scales.rank() == 0 ||
            has_fp8_row_scales(context(call.a.device()).architecture, cublasLtGetVersion()),
        "cuBLASLt has no scales for rows here");
  }
  if (call.relu &&
      (call.a.dtype() == DType::float64 || call.out.size(1) == 1 || call.out.size(2) == 1))
    return "cuBLASLt has no relu for it";
  if (!has_matmul(context(call.a.device()).architecture, call.a.dtype()))
    return "the GPU has no matmul of this type";
  if (call.a.size(0) > most_batch) return "its batch is over 65,535";
  return unless(!errata::forbids(call), "cuBLASLt is known to get it wrong");
}

int64_t workspace_bytes(const call::Matmul& call) {
  return with_plan(call, [](const Blas&, const Plan* plan) {
    return plan != nullptr ? plan->workspace_bytes() : 0;
  });
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Matmul>() = {multiply, declines, workspace_bytes};
  // Only an FP8 matmul is asked about. The others have a plain kernel to fall back on.
  table.entry<call::Matmul>().has_plan = [](const call::Matmul& call) {
    return with_plan(call, [](const Blas&, const Plan* plan) { return plan != nullptr; });
  };
});

}  // namespace reel::cuda
