#include <algorithm>
#include <atomic>
#include <list>
#include <mutex>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/compile.hpp>
#include <reel/autograd/recording.hpp>
#include <reel/core/compiled/step.hpp>
#include <reel/core/log.hpp>
#include <reel/core/map.hpp>

namespace reel::detail {
namespace {

// The exclusive or of a hash for each change of a flag.
std::atomic<uint64_t> flags{0};

// An argument that is a parameter keeps its gradient.
Link lasting_link(const Tensor& x) {
  return x.link().source <= Link::parameter ? x.link() : Link();
}

// Arguments are copied in, so their strides do not matter.
std::string key_of(Leaves& arguments) {
  for (const Tensor* x : arguments.tensors) {
    arguments.add_plain(x->defined() ? x->rank() : -1);
    if (!x->defined()) continue;
    for (const int64_t size : x->shape()) arguments.add_plain(size);
    arguments.add_plain(x->dtype());
    arguments.add_plain(x->device());
    arguments.add_plain(lasting_link(*x));
  }
  arguments.add_plain(flags.load());
  arguments.add_plain(Autocast::type());
  arguments.add_plain(tuning());
  arguments.add_plain(num_threads());
  arguments.add_plain(settle_random_streams());
  return std::move(arguments.plain);
}

struct Recorded {
  std::string key;
  std::unique_ptr<compiled::Step> step;
  std::shared_ptr<const void> frame;
  std::vector<bool> defined;  // for each of the frame's tensors
  /// Buffers that the function made and has kept. Their values are the step's last results.
  std::vector<std::shared_ptr<Buffer>> survivors;
};

Recorded record_step(Leaves& arguments, const Recordings::Record& record) {
  compiled::Recorder recorder;
  try {
    std::vector<Array> inputs;
    for (Tensor* x : arguments.tensors) {
      if (!x->defined()) continue;
      *x = Tensor(Array::empty(x->shape(), x->dtype(), x->device()), lasting_link(*x));
      inputs.push_back(recorder.stand_in(x->array()));
    }
    Leaves results;
    Recorded recorded{.frame = record(results)};
    settle_random_streams();
    std::vector<Array> outputs;
    for (Tensor* x : results.tensors) {
      recorded.defined.push_back(x->defined());
      if (x->defined()) outputs.push_back(recorder.stand_in(x->array()));
      *x = Tensor();
    }
    for (Tensor* x : arguments.tensors) *x = Tensor();
    for (compiled::Recorder::Survivor& survivor : recorder.survivors()) {
      recorded.survivors.push_back(survivor.buffer);
      outputs.push_back(survivor.value);
    }
    recorded.step =
        std::make_unique<compiled::Step>(recorder, std::move(inputs), std::move(outputs));
    return recorded;
  } catch (...) {
    settle_random_streams();  // into the recorder, so that the draws are forgotten
    for (Tensor* x : arguments.tensors) *x = Tensor();
    recorder.abandon();
    throw;
  }
}

}  // namespace

void flag_changed(const void* flag) {
  uint64_t hash = reinterpret_cast<uintptr_t>(flag);
  for (int round = 0; round < 3; ++round) hash = (hash ^ hash >> 31) * 0x9e3779b97f4a7c15;
  flags ^= hash;
}

void Leaves::add(Gradients& gradients) {
  add_plain(gradients.items_.size());
  for (auto& [link, gradient, presence] : gradients.items_) {
    add_plain(link.source <= Link::parameter ? link : Link());
    add(gradient);
    add(presence);
  }
}

struct Recordings::State {
  size_t capacity;
  std::mutex mutex;
  compiled::Arena arena;
  std::list<Recorded> kept;  // the most recent first
  CompileStatistics statistics;
  int unkept = 0;     // recordings in a row that had survivors
  size_t misses = 0;  // in a row

  Outcome run(const Recorded& recorded, const std::vector<Array>& arguments) {
    statistics.calls = static_cast<int64_t>(recorded.step->calls());
    statistics.working_bytes = recorded.step->working_bytes();
    const std::vector<Array> arrays = recorded.step->run(arguments, arena);
    auto next = arrays.begin();
    Outcome outcome{recorded.frame};
    for (const bool defined : recorded.defined)
      outcome.tensors.push_back(defined ? Tensor(*next++) : Tensor());
    for (const std::shared_ptr<Buffer>& survivor : recorded.survivors) {
      survivor->allocate();
      copy_into(Array::whole(survivor, DType::uint8), *next++);
    }
    return outcome;
  }

  // A function that keeps a tensor of its own making has changed something on the host, which a
  // replay would not do. Mostly that is state, set up on first use.
  Outcome run_once(const Recorded& recorded, const std::vector<Array>& arguments) {
    if (++unkept == 3) {
      logging::warn(
          "compile: the step stores a tensor outside itself at each call, so it is recorded each "
          "time, which is slow: return the tensor, or assign it to a Parameter::buffer");
    }
    try {
      return run(recorded, arguments);
    } catch (...) {
      for (const std::shared_ptr<Buffer>& survivor : recorded.survivors)
        compiled::retire_unwritten(*survivor);
      throw;
    }
  }
};

Recordings::Recordings(const CompileOptions& options)
    : state_(std::make_unique<State>(options.capacity)) {
  if (options.capacity < 1)
    fail("compile: the capacity is ", options.capacity, ", but must be at least 1");
}
Recordings::Recordings(Recordings&&) noexcept = default;
Recordings& Recordings::operator=(Recordings&&) noexcept = default;
Recordings::~Recordings() = default;

bool Recordings::are_bypassed() {
  return is_recording() || observers.checks_results || observers.checks_gradients ||
         observers.trace != nullptr || watchers.recorder != nullptr;
}

Recordings::Outcome Recordings::call(Leaves& arguments, const Record& record) {
  const std::lock_guard lock(state_->mutex);
  std::list<Recorded>& kept = state_->kept;
  std::vector<Array> arrays;
  for (const Tensor* x : arguments.tensors) {
    if (x->defined()) arrays.push_back(x->array());
  }
  std::string key = key_of(arguments);
  const auto found = std::ranges::find(kept, key, &Recorded::key);
  if (found != kept.end() && found->step->is_current()) {
    state_->misses = 0;
    kept.splice(kept.begin(), kept, found);
    return state_->run(kept.front(), arrays);
  }
  std::erase_if(kept, [](const Recorded& old) { return !old.step->is_current(); });
  ++state_->statistics.recorded;
  Recorded recorded = record_step(arguments, record);
  if (!recorded.survivors.empty()) return state_->run_once(recorded, arrays);
  state_->unkept = 0;
  if (++state_->misses == std::max<size_t>(state_->capacity, 32)) {
    logging::warn("compile: ", state_->misses,
                  " calls in a row have needed a new recording, which is slow: pad to fewer "
                  "shapes, and pass numbers that vary as tensors");
  }
  if (kept.size() == state_->capacity) kept.pop_back();
  recorded.key = std::move(key);
  return state_->run(kept.emplace_front(std::move(recorded)), arrays);
}

CompileStatistics Recordings::statistics() const {
  const std::lock_guard lock(state_->mutex);
  CompileStatistics result = state_->statistics;
  result.kept = std::ssize(state_->kept);
  return result;
}

}  // namespace reel::detail
