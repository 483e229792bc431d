// Saves a function of tensors as an ONNX model. Link `reel::onnx`. docs/export.md has the limits.
#pragma once

#include <functional>
#include <map>
#include <reel/autograd/tensor.hpp>
#include <string>
#include <tuple>
#include <vector>

namespace reel::onnx {

struct Input {
  std::string name;
  /// A name for each of the first axes that may have any size, or "" for one that may not. Axes of
  /// one name have one size.
  std::vector<std::string> axes{};
};

struct Options {
  /// Those that are left out are "input0", "output0" and so on, and have fixed sizes.
  std::vector<Input> inputs{};
  std::vector<std::string> outputs{};
  std::map<std::string, std::string> metadata{};
  /// Weights of more bytes go into a file beside the model, whose name ends in ".data".
  int64_t most_inline_bytes = 2'000'000'000;
};

using Function = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// The `examples` give the inputs' types and sizes; their values are not read. The function is
/// traced at several sizes, and must not be training. Its tensors must be on the CPU.
REEL_API void save(const std::string& path, const Function& function,
                   const std::vector<Tensor>& examples, const Options& options = {});

namespace detail {

template <class F, size_t... I>
std::vector<Tensor> call_with(F& function, const std::vector<Tensor>& x,
                              std::index_sequence<I...> /*places*/) {
  if constexpr (requires { function(x[I]...); }) {
    if (x.size() == sizeof...(I)) {
      auto result = function(x[I]...);
      if constexpr (requires { std::get<0>(result); }) {
        return std::apply([](const auto&... each) { return std::vector<Tensor>{each...}; }, result);
      } else {
        return std::vector<Tensor>{std::move(result)};
      }
    }
  }
  if constexpr (sizeof...(I) < 8)
    return call_with(function, x, std::make_index_sequence<sizeof...(I) + 1>());
  fail("onnx::save: the function does not take ", x.size(), " tensors");
}

}  // namespace detail

/// For a module or a function that takes up to 8 tensors, and gives one, or a pair, tuple or
/// vector.
template <class F>
  requires(!std::is_convertible_v<F, Function>)
void save(const std::string& path, F&& function, const std::vector<Tensor>& examples,
          const Options& options = {}) {
  const Function listed = [&](const std::vector<Tensor>& x) {
    return detail::call_with(function, x, std::make_index_sequence<1>());
  };
  save(path, listed, examples, options);
}

}  // namespace reel::onnx
