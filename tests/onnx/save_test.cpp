// What `onnx::save` refuses. tests/export runs what it writes, in onnxruntime.
#include <cmath>
#include <filesystem>
#include <reel/core/files.hpp>
#include <reel/onnx/onnx.hpp>

#include "support/test.hpp"

using namespace test;

TEST_CASE("onnx::save refuses by name what it cannot export, and leaves the old file") {
  const Folder folder;
  const std::string path = folder.path("model.onnx");
  write_file(path, "old");
  const auto refuses = [&](const std::function<Tensor(const Tensor&)>& f, const char* reason) {
    return throws([&] { onnx::save(path, f, {zeros({2, 30, 4})}, {{{"x", {"batch", "time"}}}}); },
                  reason);
  };
  CHECK(refuses([](const Tensor& x) { return atan2(x, x); }, "atan2 cannot be exported"));
  CHECK(refuses([](const Tensor& x) { return cumprod(x, 1); }, "a cumulative mul cannot"));
  CHECK(refuses([](const Tensor& x) { return dropout(x, 0.5); }, "set_training(model, false)"));
  CHECK(refuses([](const Tensor& x) { return x[x > 0]; }, "a size that depends on values"));
  CHECK(refuses([](const Tensor& x) { return x * sum(x).item(); }, "on the host"));
  CHECK(refuses([](const Tensor& x) { return x.size(1) > 40 ? x : -x; },
                "other work at batch = 2, time = 30"));
  CHECK(refuses([](const Tensor& x) { return stack(unbind(x, 1)); }, "must not loop or branch"));
  CHECK(refuses([](const Tensor& x) { return x * std::log(x.size(1)); },
                "depends on the free sizes"));
  CHECK(refuses([](const Tensor& x) { return x.slice(1, 0, 50); }, "depends on the free sizes"));
  CHECK(refuses([](const Tensor& x) { return x * tensor({x.size(1)}); }, "made on the host"));
  CHECK(refuses([](const Tensor& x) { return x + zeros({2, 30, 1}); }, "too few sizes"));
  CHECK(refuses([](const Tensor& x) { return adaptive_avg_pool(x, 5); }, "windows of one size"));
  CHECK(refuses([](const Tensor& x) { return x.to(DType::bfloat16); }, "compute in bfloat16"));
  CHECK(refuses([](const Tensor&) { return Tensor(); }, "result 0 is not defined"));
  const auto by_shorter = [](const Tensor& x) { return x / std::min(x.size(0), x.size(1)); };
  CHECK(throws([&] { onnx::save(path, by_shorter, {zeros({8, 400})}, {{{"x", {"t", "s"}}}}); },
               "which axis is the longer"));
  CHECK(read_file(path) == "old");
}

TEST_CASE("onnx::save checks its names and examples") {
  const Folder folder;
  const auto refuses = [&](const onnx::Options& options, const char* reason) {
    const auto add = [](const Tensor& a, const Tensor& b) { return a + b; };
    return throws(
        [&] { onnx::save(folder.path("model.onnx"), add, {zeros({3, 4}), zeros({4})}, options); },
        reason);
  };
  CHECK(refuses({{{"a", {"n"}}, {"b", {"n"}}}}, "different sizes for the axis 'n'"));
  CHECK(refuses({{{"a"}, {"b", {"", "n"}}}}, "2 named axes, but its example is [4]"));
  CHECK(refuses({{{"a"}}, {"a"}}, "the name 'a'"));
  CHECK(refuses({.outputs = {"y", "z"}}, "names for 2 outputs, but 1 results"));
  CHECK(throws([&] { onnx::save(folder.path("model.onnx"), relu, {zeros({1}), zeros({1})}); },
               "does not take 2 tensors"));
  CHECK(!std::filesystem::exists(folder.path("model.onnx")));
}

TEST_CASE("a model that onnx::save refuses for training keeps its statistics") {
  const Folder folder;
  nn::BatchNorm norm(3);
  const Tensor x = arange(12).reshape({4, 3}).to(DType::float32);
  CHECK(throws([&] { onnx::save(folder.path("model.onnx"), norm, {x}); }, "changes a weight"));
  CHECK(close(norm.running_mean.value(), {0, 0, 0}));
  nn::set_training(norm, false);
  onnx::save(folder.path("model.onnx"), norm, {x});
  CHECK(close(norm(x), values_of(x), 1e-4));
}
