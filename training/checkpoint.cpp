// A checkpoint is a safetensors file. docs/formats.md describes its names.
#include <chrono>
#include <filesystem>
#include <reel/autograd/operations.hpp>
#include <reel/core/files.hpp>
#include <reel/core/log.hpp>
#include <reel/core/random.hpp>
#include <reel/nn/stored_state.hpp>
#include <reel/training/checkpoint.hpp>
#include <reel/training/interrupts.hpp>

namespace reel::training {
namespace {

using Clock = std::chrono::steady_clock;

constexpr const char* version_key = "reel_checkpoint";
constexpr const char* format_version = "1";

// The random state as one buffer with a row for the CPU and for each GPU that there could be, so
// that a checkpoint fits any machine.
struct StoredRandom {
  static constexpr int64_t rows = 2 + Device::max_gpus;  // the first has the seed

  void visit(nn::Visitor& v) {
    const RandomState state = random_state();
    std::vector<uint64_t> words(2 * rows);
    for (int64_t row = 0; row < rows; ++row) words[2 * row] = state.seed;
    for (size_t i = 0; i < state.streams.size(); ++i) {
      if (state.streams[i].defined()) state.streams[i].to_host(&words[2 * (i + 1)]);
    }
    table = Parameter::buffer(tensor(words, {rows, 2}));
    v("streams", table);
    v.after_load([this] {
      RandomState loaded{table.value()[0][0].item<uint64_t>()};
      for (int64_t row = 1; row < rows; ++row)
        loaded.streams.push_back(table.array().select(0, row));
      set_random_state(loaded);
    });
  }

  Parameter table;
};

}  // namespace

struct Checkpoint::State {
  std::string path;
  CheckpointOptions options;
  std::vector<std::function<void(nn::Visitor&)>> parts;
  StoredRandom random;
  DeferredInterrupts interrupts;
  Clock::time_point saved_at = Clock::now();

  void visit(nn::Visitor& v) {
    for (const auto& part : parts) part(v);
    v("random", random);
  }
};

Checkpoint::Checkpoint(const std::string& path, const CheckpointOptions& options) {
  if (!(options.every_seconds >= 0)) fail("Checkpoint: every_seconds is ", options.every_seconds);
  make_folder(folder_of(path));
  state_ = std::make_unique<State>();
  state_->path = path;
  state_->options = options;
}

Checkpoint::~Checkpoint() = default;

Checkpoint& Checkpoint::add(const std::string& name, nn::ModuleRef part) {
  state_->parts.emplace_back([name, part](nn::Visitor& v) { v(name, part); });
  return *this;
}

Checkpoint& Checkpoint::add(const std::string& name, int64_t& number) {
  state_->parts.emplace_back([name, &number](nn::Visitor& v) { v(name, number); });
  return *this;
}

Checkpoint& Checkpoint::add(const std::string& name, double& number) {
  state_->parts.emplace_back([name, &number](nn::Visitor& v) { v(name, number); });
  return *this;
}

Checkpoint& Checkpoint::expect(const std::string& name, const std::string& value) {
  state_->parts.emplace_back([name, value](nn::Visitor& v) { v.setting(name, value); });
  return *this;
}

bool Checkpoint::exists() const {
  std::error_code problem;
  const bool found = std::filesystem::exists(state_->path, problem);
  if (problem) fail(state_->path, ": cannot read: ", problem.message());
  return found;
}

bool Checkpoint::resume() {
  if (!exists()) return false;
  nn::SafetensorsFile file(state_->path);
  const std::optional<std::string> version = file.metadata(version_key);
  if (!version)
    fail(state_->path, ": it has tensors, but is not a checkpoint; nn::load reads weights");
  if (*version != format_version) {
    fail(state_->path, ": it has format version ", version->substr(0, 20),
         ", but this Reel reads version ", format_version);
  }
  nn::Inventory inventory(*state_);
  nn::restore(inventory, file, {});
  state_->options.overwrite = true;
  return true;
}

void Checkpoint::save() {
  if (!state_->options.overwrite && exists()) {
    fail(state_->path, ": it holds an earlier run; call resume first, or set the option overwrite");
  }
  const nn::Inventory inventory(*state_);
  nn::Metadata metadata = nn::metadata_of(inventory);
  metadata.emplace_back(version_key, format_version);
  remove_partial_files(state_->path);
  nn::save_safetensors(nn::tensors_of(inventory), state_->path, metadata);
  state_->options.overwrite = true;
  state_->saved_at = Clock::now();
}

bool Checkpoint::tick() {
  const int signal = DeferredInterrupts::take();
  const std::chrono::duration<double> waited = Clock::now() - state_->saved_at;
  if (signal != 0 || waited.count() >= state_->options.every_seconds) save();
  if (signal == 0) return true;
  logging::info("Interrupted. Saved ", state_->path);
  if (state_->options.exit_on_signal) DeferredInterrupts::die_of(signal);
  return false;
}

}  // namespace reel::training
