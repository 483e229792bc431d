#include <algorithm>
#include <list>
#include <mutex>
#include <reel/autograd/compile.hpp>
#include <reel/autograd/engine/tape_storage.hpp>
#include <reel/compiler/run/step.hpp>
#include <reel/compiler/trace/trace_writer.hpp>
#include <reel/core/arrays/shards.hpp>
#include <reel/core/log.hpp>

namespace reel::detail {
namespace {

using compiler::Step;

void release(const Leaves& leaves) {
  for (Tensor* x : leaves.tensors) *x = Tensor();
}

// What a result views is copied out whole, so a small part of something large gets its own buffer.
Tensor as_result(const Array& x) {
  const bool is_own = x.buffer().is_planned() && x.buffer().role == Buffer::Role::value;
  return Tensor(is_own && 2 * x.bytes() > x.buffer().bytes() ? x : x.clone());
}

// Whether the trace is to blame, and the plain function would have gone on.
bool is_refusal(const std::exception_ptr& thrown) try {
  std::rethrow_exception(thrown);
} catch (const Error& error) {
  return std::string_view(error.what()).find("compile: ") != std::string_view::npos;
} catch (...) {
  return false;
}

// A weight is used where it lies, since the step may update it. Other arguments are copied in, so
// that neither their place nor their strides matter.
bool is_copied(const Tensor& x) { return x.array().buffer().role == Buffer::Role::value; }

// Returns what the step's code has thrown, if the calls before that should run all the same.
std::exception_ptr trace_call(compiler::Trace& trace, const Leaves& arguments, Leaves& results,
                              const std::function<void(Leaves&)>& run) {
  forget_gathered();
  compiler::TraceWriter tracer(trace);
  std::exception_ptr thrown;
  try {
    for (Tensor* x : arguments.tensors) {
      if (is_copied(*x)) *x = Tensor(tracer.argument(x->array()), x->link());
    }
    run(results);
    for (Tensor* x : results.tensors) *x = as_result(x->array());
  } catch (...) {
    thrown = std::current_exception();
    release(results);
  }
  forget_gathered();
  settle_random_streams();  // into the trace, so that a refusal forgets the draws
  if (thrown && is_refusal(thrown)) std::rethrow_exception(thrown);
  release(arguments);
  tracer.finish();
  return thrown;
}

}  // namespace

void Leaves::add(Gradients& gradients) {
  for (auto& [link, gradient, presence, rows] : gradients.items_) {
    for (Tensor* x : {&gradient, &presence, &rows.ids, &rows.values}) add(*x);
  }
}

struct Steps::State {
  size_t capacity;
  int64_t memory_limit;
  std::mutex mutex;
  compiler::Trace trace;  // of the call at hand
  compiler::Arena arena;
  std::list<Step> kept;  // the most recent first
  CompileStatistics statistics;
  size_t misses = 0;  // in a row

  // The step that last took such arguments.
  struct Guess {
    Step* step = nullptr;
    bool has_started = false;
  };

  Guess guess(const Leaves& arguments) {
    std::vector<Array> copied;
    for (const Tensor* x : arguments.tensors) {
      if (is_copied(*x)) copied.push_back(x->array());
    }
    const auto found =
        std::ranges::find_if(kept, [&](const Step& step) { return step.takes(copied); });
    return found == kept.end() ? Guess{} : Guess{&*found, found->start(copied, arena)};
  }

  bool is_right(const Guess& guess) const {
    return guess.step != nullptr && !trace.has_refreshed && guess.step->has_form_of(trace) &&
           guess.step->serves(trace);
  }

  Step& step_for_trace() {
    const auto found =
        std::ranges::find_if(kept, [&](const Step& step) { return step.has_form_of(trace); });
    if (found == kept.end()) return add_step();
    misses = 0;
    if (found->serves(trace)) {
      kept.splice(kept.begin(), kept, found);
    } else {
      ++statistics.widened;
      kept.emplace_front(trace, memory_limit, &*found);
      kept.erase(found);
    }
    return kept.front();
  }

  Step& add_step() {
    ++statistics.recorded;
    if (++misses == std::max<size_t>(capacity, 32)) {
      logging::warn(
          "compile: ", misses,
          " calls in a row have had new shapes, operations or weights, which is slow: pad "
          "to fewer shapes");
    }
    std::erase_if(kept, [](const Step& old) { return !old.is_current(); });
    if (kept.size() == capacity) kept.pop_back();
    return kept.emplace_front(trace, memory_limit);
  }
};

Steps::Steps(const CompileOptions& options)
    : state_(std::make_unique<State>(options.capacity, options.memory_limit)) {
  if (options.capacity < 1)
    fail("compile: the capacity is ", options.capacity, ", but must be at least 1");
  if (options.memory_limit < 0) fail("compile: the memory limit is ", options.memory_limit);
}
Steps::Steps(Steps&&) noexcept = default;
Steps& Steps::operator=(Steps&&) noexcept = default;
Steps::~Steps() = default;

bool Steps::are_bypassed() {
  return is_recording() || observers.checks_results || observers.checks_gradients ||
         observers.evidence != nullptr || watchers.tracer != nullptr;
}

void Steps::call(const Leaves& arguments, const std::function<void(Leaves&)>& run) {
  const std::lock_guard lock(state_->mutex);
  const std::unique_ptr<compiler::Trace, void (*)(compiler::Trace*)> trace(
      &state_->trace, [](compiler::Trace* used) { used->clear(); });
  Leaves results;
  std::exception_ptr thrown;
  try {
    settle_random_streams();
    const State::Guess guess = state_->guess(arguments);
    thrown = trace_call(*trace, arguments, results, run);
    const bool is_right = state_->is_right(guess);
    if (guess.step != nullptr) guess.step->score_guess(is_right, guess.has_started);
    Step& step = state_->step_for_trace();
    state_->statistics.calls = static_cast<int64_t>(step.calls());
    state_->statistics.working_bytes = step.working_bytes();
    step.run(*trace, state_->arena, is_right && guess.has_started);
  } catch (...) {
    release(arguments);
    release(results);
    abandon(*trace);
    throw;
  }
  if (thrown) std::rethrow_exception(thrown);
}

std::string Steps::explain() const {
  const std::lock_guard lock(state_->mutex);
  return state_->kept.empty() ? "no call has been compiled yet\n" : state_->kept.front().explain();
}

CompileStatistics Steps::statistics() const {
  const std::lock_guard lock(state_->mutex);
  CompileStatistics result = state_->statistics;
  result.kept = std::ssize(state_->kept);
  return result;
}

}  // namespace reel::detail
