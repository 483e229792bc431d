#include <reel/backends/cuda/codegen/map.hpp>
#include <reel/backends/cuda/codegen/nvrtc.hpp>
#include <reel/backends/cuda/losses/joiner_form.hpp>
#include <reel/backends/cuda/neural/attention_form.hpp>
#include <reel/backends/cuda/neural/matmul_form.hpp>
#include <reel/core/map.hpp>

#include "support/entries.hpp"

using namespace test;

namespace {

constexpr int hopper = 90;

// The CUDA source of the one map that `action` makes on the CPU.
std::string source_of(const std::function<void()>& action) {
  static std::string source;
  const Without<call::Map> restore(false);
  table(device()).entry<call::Map>().run = [](const call::Map& call) {
    source = cuda::MapLaunch(call).source();
  };
  action();
  return source;
}

bool compiles(const std::string& source, int architecture = hopper) {
  return cuda::compile_cached(source, architecture).starts_with("\177ELF");
}

Array blank(const Shape& shape, DType type = DType::float32) {
  return Array::empty(shape, type, device());
}

}  // namespace

TEST_CASE("every scalar operation compiles for every type") {
  for (int type = 0; type <= static_cast<int>(DType::float64); ++type) {
    constexpr int group = 10;
    for (int first = 0; first < static_cast<int>(Scalar::load); first += group) {
      const Array x = blank({64}, static_cast<DType>(type));
      CHECK(compiles(source_of([&] {
        Map map("all");
        const Expr value = map.read(x);
        for (int op = first; op < std::min(first + group, static_cast<int>(Scalar::load)); ++op) {
          const bool defined =
              scalar::computes_in(info_of(static_cast<Scalar>(op)).domain, is_floating(x.dtype()),
                                  x.dtype() == DType::boolean);
          map.write(x, defined ? Expr::apply(static_cast<Scalar>(op), value, value) : value);
        }
        map.run();
      })));
    }
  }
}

TEST_CASE("a divisor gives exact quotients, up to the largest index") {
  for (const unsigned size : {1U, 2U, 3U, 7U, 641U, 4096U, 4097U, 128256U, 1U << 30, 0x7fffffffU}) {
    const cuda::Divisor divisor = cuda::Divisor::of(size);
    const unsigned last = INT32_MAX / size * size;
    for (const unsigned x : {0U, size - 1, size, last - 1, last, 0x7fffffffU})
      CHECK(divisor.quotient(x) == x / size);
  }
}

TEST_CASE("an FP8 number's byte is made without a float between") {
  for (const DType type : {DType::float32, DType::float64}) {
    const std::string source = source_of([=] {
      Map map("to fp8");
      map.result(e5m2_code(map.read(blank({64}, type))).to(DType::uint8));
    });
    CHECK(source.find("fp8_byte<2>") != std::string::npos);
    CHECK(compiles(source));
  }
}

TEST_CASE("every kind of step and of access compiles, and sizes are not in the source") {
  const auto mixed = [](int64_t rows) {
    return source_of([=] {
      Map map("mixed");
      const Expr strided = map.read(blank({8, rows, 3}).transpose(0, 2));
      const Expr repeated = map.read(blank({rows, 1}, DType::bfloat16));
      map.result(where(map.position() < 5, strided * 2, repeated));
    });
  };
  CHECK(compiles(mixed(5)));
  const std::string turned = source_of([] { blank({64, 64}).transpose(0, 1).clone(); });
  CHECK(turned.find("run_tiles") != std::string::npos);
  CHECK(compiles(turned));
  CHECK(mixed(5) == mixed(700));
}

TEST_CASE("fused programs compile: sums down and across, and random numbers") {
  static std::vector<std::string> sources;
  const Tensor rows = arange(2000);
  const Without<call::Fused> restore(false);
  table(device()).entry<call::Fused>() = {
      [](const call::Fused& call) { sources.push_back(cuda::MapLaunch(call).source()); }};
  for (const int64_t width : {6, 768, 4104}) {
    const Tensor weight(blank({width}));
    compile([&](const Tensor& x) {
      Tape tape;
      const Tensor w = tape.watch(weight);
      const Tensor y =
          softmax(index_select(x, 0, rows) + x.reshape({width, 2000}).transpose(0, 1).contiguous());
      return tape.backward(batch_norm(layer_norm(dropout(silu(y), 0.1), w, w), w, w).output,
                           {.upstream = x})[w];
    })(Tensor(blank({2000, width}, DType::bfloat16)));
  }
  CHECK(sources.size() >= 9);
  for (const std::string& source : sources) CHECK(compiles(source));
  for (const std::string& source : sources) {
    if (source.find("across<Scalar::maximum>") != std::string::npos) CHECK(compiles(source, 75));
  }
}

TEST_CASE("attention's kernels compile for Ampere and Hopper, and fit their shared memory") {
  using Pass = cuda::AttentionForm::Pass;
  for (const auto& [architecture, size, shared] :
       {std::array{80, 128, 162 << 10}, {hopper, 40, 226 << 10}, {hopper, 256, 226 << 10}}) {
    const Array q =
        blank({1, 1, 2, size}, architecture == hopper ? DType::bfloat16 : DType::float16);
    const call::Attention call{.q = q, .mask = q, .bias = q, .dropout = 0.1, .dbias = q};
    for (const Pass pass : {Pass::forward, Pass::query_gradient, Pass::key_gradient}) {
      const cuda::AttentionForm form(pass, call, shared);
      CHECK(form.shared_bytes() <= shared);
      CHECK(cuda::compile_cached(form.source(), architecture).starts_with("\177ELF"));
    }
  }
}

TEST_CASE("the joiner's matmuls compile") {
  const Array x = blank({1, 8, 8}, DType::float16);
  for (const std::string finish : {"score", "differentiate", "deactivate", ""})
    CHECK(compiles(cuda::joiner_source({.a = x, .bias = x, .wide = finish.empty()}, finish)));
}

TEST_CASE("a matmul with a program compiles, and takes the activations of a layer's two passes") {
  static std::vector<std::string> sources;
  const Without<call::MatmulEpilogue> restore(false);
  const Without<call::Matmul> restore_plain(false);
  table(device()).entry<call::Matmul>() = {[](const call::Matmul&) {}};
  table(device()).entry<call::MatmulEpilogue>() = {
      [](const call::MatmulEpilogue& call) { sources.push_back(cuda::MatmulForm(call).source()); }};
  nn::Sequential net(nn::Linear(64, 256), gelu, nn::Linear(256, 64));
  compile([&](const Tensor& x) {
    const Autocast mixed;
    Tape tape;
    return tape.backward(net(x), {.upstream = x});
  })(Tensor(blank({128, 64}, DType::bfloat16)));
  CHECK(sources.size() == 2);
  for (const std::string& source : sources) CHECK(compiles(source));
}
