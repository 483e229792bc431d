#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <type_traits>

namespace reel::training {

struct LoaderOptions {
  /// Threads that make batches. With 0, each is made when it is asked for.
  int workers = 1;
  /// The most batches that wait, or are being made, at once.
  int prefetch = 8;
};

namespace detail {

/// A `Loader` without the type of its batches.
class Prefetcher {
 public:
  Prefetcher(int64_t count, std::function<std::any(int64_t)> make, const LoaderOptions& options);
  Prefetcher(Prefetcher&&) noexcept;
  Prefetcher& operator=(Prefetcher&&) noexcept;
  ~Prefetcher();

  /// Empty after the last.
  std::any next();

 private:
  class Workers;
  std::unique_ptr<Workers> workers_;
};

}  // namespace detail

/// Makes the batches `make(0)` to `make(count - 1)` in the background, and yields them once, in
/// that order. An exception from `make` is thrown to the caller in that batch's turn.
///
///     for (const auto& [x, y] : training::Loader(steps, make_batch)) step(x, y);
///
/// For the same batches with any number of workers, take random numbers from `Random(seed, index)`.
template <class Batch>
class Loader {
 public:
  template <class Make>
  Loader(int64_t count, Make make, const LoaderOptions& options = {})
      : source_(count, [make](int64_t index) { return std::any(Batch(make(index))); }, options) {}

  /// Nothing after the last.
  std::optional<Batch> next() {
    std::any batch = source_.next();
    if (!batch.has_value()) return std::nullopt;
    return std::any_cast<Batch>(std::move(batch));
  }

  struct End {};
  struct Iterator {
    Loader* loader;
    std::optional<Batch> batch;

    Batch& operator*() { return *batch; }  // NOLINT(bugprone-unchecked-optional-access)
    void operator++() { batch = loader->next(); }
    bool operator==(End /*end*/) const { return !batch; }
  };
  Iterator begin() { return {this, next()}; }
  End end() { return {}; }

 private:
  detail::Prefetcher source_;
};

template <class Make>
Loader(int64_t, Make, const LoaderOptions& = {}) -> Loader<std::invoke_result_t<Make, int64_t>>;

}  // namespace reel::training
