// Recording a whole step once, and replaying it faster. docs/performance.md has the rules.
#pragma once

#include <functional>
#include <memory>
#include <reel/autograd/parameter.hpp>
#include <reel/autograd/tape.hpp>
#include <string>
#include <tuple>
#include <typeinfo>
#include <vector>

namespace reel {

struct CompileOptions {
  /// The most recordings that are kept. The one that was used longest ago makes room.
  int capacity = 64;
};

struct CompileStatistics {
  int64_t recorded = 0;  // the times that the function has run
  int64_t kept = 0;      // recordings in the cache
  // Of the last call:
  int64_t calls = 0;          // of the dispatch table, after fusing
  int64_t working_bytes = 0;  // of the memory that the recordings share
};

namespace detail {

/// The tensors in some values, and the rest of those values as bytes.
struct Leaves {
  std::vector<Tensor*> tensors;
  std::string plain;

  void add(Tensor& x) { tensors.push_back(&x); }
  void add(Gradients& gradients);
  void add(std::string& text) {
    add_plain(text.size());
    plain += text;
  }
  template <class T>
  void add(T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T> || std::same_as<T, Device>) {
      add_plain(value);
    } else if constexpr (requires { value.has_value(); }) {
      add_plain(value.has_value());
      if (value) add(*value);
    } else if constexpr (requires { value.push_back(*value.begin()); }) {
      add_plain(value.size());
      for (auto& item : value) add(item);
    } else if constexpr (requires { std::tuple_size<T>::value; }) {
      std::apply([&](auto&... items) { (this->add(items), ...); }, value);
    } else {
      static_assert(sizeof(T) == 0,
                    "a compiled step takes and gives tensors, gradients, numbers and strings, and "
                    "vectors, tuples and optionals of those");
    }
  }

  template <class T>
  void add_plain(const T& value) {
    plain.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }
};

class Recordings {
 public:
  explicit Recordings(const CompileOptions& options);
  Recordings(Recordings&&) noexcept;
  Recordings& operator=(Recordings&&) noexcept;
  ~Recordings();

  /// Whether the function must run as it is.
  static bool are_bypassed();

  /// Runs the function, keeps what it gives, and lists the leaves of that.
  using Record = std::function<std::shared_ptr<void>(Leaves& results)>;
  struct Outcome {
    std::shared_ptr<const void> frame;  // what `Record` kept, without its tensors
    std::vector<Tensor> tensors;
  };
  Outcome call(Leaves& arguments, const Record& record);
  CompileStatistics statistics() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Tells recorded steps that a flag that they depend on has changed. Changing it back finds the
/// earlier recordings again.
void flag_changed(const void* flag);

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
      : function_(std::move(function)), recordings_(options) {}

  template <class... Given>
  auto operator()(const Given&... given) {
    std::tuple<detail::Argument<Given>...> arguments(given...);
    const auto run = [&] { return std::apply(function_, std::as_const(arguments)); };
    using Result = decltype(run());
    if (detail::Recordings::are_bypassed()) return run();
    detail::Leaves leaves{{}, typeid(arguments).name()};
    leaves.add(arguments);
    detail::Recordings::Outcome outcome =
        recordings_.call(leaves, [&](detail::Leaves& results) -> std::shared_ptr<void> {
          if constexpr (std::is_void_v<Result>) {
            run();
            return nullptr;
          } else {
            auto frame = std::make_shared<Result>(run());
            results.add(*frame);
            return frame;
          }
        });
    if constexpr (!std::is_void_v<Result>) {
      Result result = *static_cast<const Result*>(outcome.frame.get());
      detail::Leaves places;
      places.add(result);
      for (size_t i = 0; i < places.tensors.size(); ++i)
        *places.tensors[i] = std::move(outcome.tensors[i]);
      return result;
    }
  }

  CompileStatistics statistics() const { return recordings_.statistics(); }

 private:
  Function function_;
  detail::Recordings recordings_;
};

/// A function that does what `step` does, to rounding. The first call with given shapes and plain
/// values runs `step` only to record its operations. They are fused, laid out in memory, and run;
/// later calls just run them again, on a GPU as one graph.
///
/// So the host code in `step` does not run at each call, and cannot read a tensor. What it captures
/// is fixed when it is recorded, apart from the values of parameters. What it gives are constants,
/// which later calls leave alone. Under a `Tape` or `DetectNaN`, or within another compiled step,
/// it runs as if it were not compiled.
template <class Function>
Compiled<Function> compile(Function step, const CompileOptions& options = {}) {
  return {std::move(step), options};
}

}  // namespace reel
