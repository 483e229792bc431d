// Running a whole step faster. docs/performance.md has the rules.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <reel/autograd/parameter.hpp>
#include <reel/autograd/tape.hpp>
#include <string>
#include <tuple>
#include <vector>

namespace reel {

struct CompileOptions {
  /// The most traces that are kept. The one that was used longest ago makes room.
  int capacity = 64;
  /// The most bytes of working memory, which holds a step's activations and gradients, but not its
  /// weights or optimizer state. To stay within it, the step recomputes the activations that are
  /// cheapest for their size, which changes no bit. It throws if it cannot. 0 is no limit.
  int64_t memory_limit = 0;
};

struct CompileStatistics {
  int64_t recorded = 0;  // calls whose operations, shapes or weights were those of no kept trace
  int64_t widened = 0;   // calls in which a number or a captured tensor was first seen to vary
  int64_t kept = 0;      // traces in the cache
  // Of the last call:
  int64_t calls = 0;          // of the dispatch table, after fusing
  int64_t working_bytes = 0;  // of the memory that the traces share
};

namespace detail {

/// The tensors in some values. To a compiled step, any that it misses are as if captured or stored.
struct REEL_API Leaves {
  std::vector<Tensor*> tensors;

  void add(Tensor& x) {
    if (x.defined()) tensors.push_back(&x);
  }
  void add(Gradients& gradients);
  template <class T>
  void add(T& value) {
    if constexpr (requires { value.has_value(), *value; }) {
      if (value) add(*value);
    } else if constexpr (requires { value.push_back(*value.begin()), &*value.begin(); }) {
      for (auto& item : value) add(item);
    } else if constexpr (requires { std::tuple_size<T>::value; }) {
      add_items(value, std::make_index_sequence<std::tuple_size_v<T>>());
    }
  }
  // What a tuple only refers to belongs to the caller.
  template <class T, size_t... i>
  void add_items([[maybe_unused]] T& tuple, std::index_sequence<i...> /*places*/) {
    using std::get;
    ((std::is_reference_v<std::tuple_element_t<i, T>> ? void() : add(get<i>(tuple))), ...);
  }
};

/// A function's compiled traces.
class REEL_API Steps {
 public:
  explicit Steps(const CompileOptions& options);
  Steps(Steps&&) noexcept;
  Steps& operator=(Steps&&) noexcept;
  ~Steps();

  /// Whether the function must run as it is.
  static bool are_bypassed();

  /// `run` calls the function, keeps what it gives, and lists the leaves of that.
  void call(const Leaves& arguments, const std::function<void(Leaves& results)>& run);
  CompileStatistics statistics() const;
  std::string explain() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

template <class T>
using Argument = std::conditional_t<
    std::same_as<T, Parameter>, Tensor,
    std::conditional_t<std::is_convertible_v<const T&, const char*>, std::string, T>>;

}  // namespace detail

/// What `compile` returns.
template <class Function>
class Compiled {
 public:
  Compiled(Function function, const CompileOptions& options)
      : function_(std::move(function)), steps_(options) {}

  template <class... Given>
  auto operator()(const Given&... given) {
    std::tuple<detail::Argument<Given>...> arguments(given...);
    const auto run = [&] { return std::apply(function_, std::as_const(arguments)); };
    using Result = decltype(run());
    if (detail::Steps::are_bypassed()) return run();
    detail::Leaves leaves;
    leaves.add(arguments);
    if constexpr (std::is_void_v<Result>) {
      steps_.call(leaves, [&](detail::Leaves& /*results*/) { run(); });
    } else {
      std::optional<Result> result;
      steps_.call(leaves, [&](detail::Leaves& results) { results.add(result.emplace(run())); });
      return *std::move(result);  // NOLINT(bugprone-unchecked-optional-access)
    }
  }

  CompileStatistics statistics() const { return steps_.statistics(); }
  /// What the last call ran: each kernel with its bytes, and each operation that the device
  /// declined to fuse, with the reason.
  std::string explain() const { return steps_.explain(); }

 private:
  Function function_;
  detail::Steps steps_;
};

/// A function that does what `step` does, to rounding. Each call runs `step`'s code, but only to
/// trace its operations. A trace that has not been seen is fused and laid out in memory, and then
/// it runs, on a GPU as one graph.
///
/// So the code in `step` cannot read a tensor. What it gives are constants, which later calls leave
/// alone. Under a `Tape` or `DetectNaN`, or within another compiled step, it runs as if it were not
/// compiled.
template <class Function>
Compiled<Function> compile(Function step, const CompileOptions& options = {}) {
  return {std::move(step), options};
}

}  // namespace reel
