// FFTs by cuFFT, with a plan for each shape, and the workspace that Reel gives.
#include <cufft.h>

#include <reel/backends/cuda/runtime/plans.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/backends/shared/library.hpp>

namespace reel::cuda {
namespace {

using Kind = call::Fourier::Kind;

const Library& cufft() {
  static const Library library(message("libcufft.so.", CUFFT_VER_MAJOR),
                               "fft needs cuFFT on a GPU");
  return library;
}

void check_fft(cufftResult status, const char* action) {
  if (status != CUFFT_SUCCESS)
    fail("cuFFT failed to ", action, ": status ", static_cast<int>(status));
}

struct Handle {
  cudaStream_t stream = nullptr;

  void use(cudaStream_t given) { stream = given; }
};

class Plan {
 public:
  Plan(const Handle& /*handle*/, const call::Fourier& call) {
    const bool is_wide = call.x.dtype() == DType::float64;
    cufftType type = is_wide ? CUFFT_Z2Z : CUFFT_C2C;
    if (call.kind == Kind::from_real) type = is_wide ? CUFFT_D2Z : CUFFT_R2C;
    if (call.kind == Kind::to_real) type = is_wide ? CUFFT_Z2D : CUFFT_C2R;
    long long length = call.length();
    check_fft(REEL_FIND(cufft(), cufftCreate)(&own_.plan), "make a plan");
    check_fft(REEL_FIND(cufft(), cufftSetAutoAllocation)(own_.plan, 0), "make a plan");
    check_fft(REEL_FIND(cufft(), cufftMakePlanMany64)(own_.plan, 1, &length, nullptr, 1, 0, nullptr,
                                                      1, 0, type, call.x.size(0), &workspace_bytes),
              "make a plan");
  }

  static bool is_gradient(const call::Fourier& /*call*/) { return false; }

  void run(const Handle& handle, const call::Fourier& call) const {
    check_fft(REEL_FIND(cufft(), cufftSetStream)(own_.plan, handle.stream), "take a stream");
    if (workspace_bytes > 0)
      check_fft(REEL_FIND(cufft(), cufftSetWorkArea)(own_.plan, call.workspace.data()),
                "take a workspace");
    using Execute = cufftResult(cufftHandle, void*, void*, int);
    check_fft(cufft().find<Execute>("cufftXtExec")(
                  own_.plan, call.x.data(), call.y.data(),
                  call.kind == Kind::forward || call.kind == Kind::from_real ? CUFFT_FORWARD
                                                                             : CUFFT_INVERSE),
              "transform");
  }

  size_t workspace_bytes = 0;

 private:
  struct Own {
    cufftHandle plan = 0;
    decltype(&cufftDestroy) destroy = REEL_FIND(cufft(), cufftDestroy);

    Own() = default;
    Own(const Own&) = delete;
    Own& operator=(const Own&) = delete;
    ~Own() { destroy(plan); }
  } own_;
};

template <class Use>
auto with_plan(const call::Fourier& call, Use use) {
  return Plans<Handle, Plan>::with(
      call.x.device(),
      {static_cast<int64_t>(call.kind), size_of(call.x.dtype()), call.x.size(0), call.length()},
      call, use);
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Fourier>() = {
      .run =
          [](const call::Fourier& call) {
            with_plan(call, [&](const Handle& handle, const Plan* plan) {
              planned(plan).run(handle, call);
            });
          },
      .declines =
          [](const call::Fourier& call) {
            return unless(call.x.rank() < 4, "cuFFT needs a copy in which the signals are rows");
          },
      .workspace =
          [](const call::Fourier& call) {
            return with_plan(call, [](const Handle&, const Plan* plan) {
              return static_cast<int64_t>(planned(plan).workspace_bytes);
            });
          },
      .has_plan =
          [](const call::Fourier& call) {
            return with_plan(call, [](const Handle&, const Plan* plan) { return plan != nullptr; });
          }};
});

}  // namespace reel::cuda
