// A checkpoint is a safetensors file. docs/formats.md describes its names.
#include <algorithm>
#include <chrono>
#include <filesystem>
#include <reel/autograd/operations.hpp>
#include <reel/core/arrays/shards.hpp>
#include <reel/core/dispatch/watchers.hpp>
#include <reel/core/files.hpp>
#include <reel/core/log.hpp>
#include <reel/core/random.hpp>
#include <reel/state/files/stored_state.hpp>
#include <reel/training/checkpoint.hpp>
#include <reel/training/process_group.hpp>
#include <reel/training/run/interrupts.hpp>

namespace reel::training {
namespace {

using Clock = std::chrono::steady_clock;

constexpr const char* version_key = "reel_checkpoint";
constexpr const char* format_version = "1";
constexpr const char* random_name = "random.streams";

// A random state has a row for the CPU and for each GPU that there could be, so that it fits any
// machine. The first row has the seed.
constexpr int64_t random_rows = 2 + Device::max_gpus;
constexpr int64_t random_words = 2 * random_rows;

Tensor stored_random_state() {
  const RandomState state = random_state();
  std::vector<uint64_t> words(random_words);
  for (int64_t row = 0; row < random_rows; ++row) words[2 * row] = state.seed;
  for (size_t i = 0; i < state.streams.size(); ++i) {
    if (state.streams[i].defined()) state.streams[i].to_host(&words[2 * (i + 1)]);
  }
  return tensor(words, {random_rows, 2});
}

// A rank that the saved run did not have gets a new seed.
void restore_random_state(const Tensor& states, int rank) {
  if (rank >= states.size(0)) {
    const std::vector<uint64_t> first = states[0].to_vector<uint64_t>();
    const std::string_view bytes(reinterpret_cast<const char*>(first.data()),
                                 states[0].array().bytes());
    return manual_seed(Random(fnv1a(bytes), rank).bits());
  }
  RandomState loaded{states[rank][0][0].item<uint64_t>()};
  for (int64_t row = 1; row < random_rows; ++row)
    loaded.streams.push_back(states[rank][row].array());
  set_random_state(loaded);
}

void check_version(const nn::SafetensorsFile& file) {
  const std::optional<std::string> version = file.metadata(version_key);
  if (!version)
    fail(file.path(), ": it has tensors, but is not a checkpoint; nn::load reads weights");
  if (*version != format_version) {
    fail(file.path(), ": it has format version ", version->substr(0, 20),
         ", but this Reel reads version ", format_version);
  }
}

Tensor read_random_states(nn::SafetensorsFile& file) {
  const auto& tensors = file.tensors();
  const auto stored = std::ranges::find(tensors, random_name, &nn::StoredTensor::name);
  if (stored == tensors.end() || stored->dtype != DType::uint64 || stored->shape.size() != 3 ||
      stored->shape != Shape{std::max<int64_t>(stored->shape[0], 1), random_rows, 2}) {
    fail(file.path(), ": it needs ", random_name, ", as uint64 [ranks, ", random_rows, ", 2]");
  }
  return file.read(stored - tensors.begin());
}

bool is_there(const std::string& path) {
  std::error_code problem;
  const bool found = std::filesystem::exists(path, problem);
  if (problem) fail(path, ": cannot read: ", problem.message());
  return found;
}

// One at a time, so that only the first rank's host ever holds them all.
void gather_to_first(std::vector<nn::NamedTensor>& tensors, const ProcessGroup& group) {
  for (auto& [name, tensor] : tensors) {
    if (!is_sharded(tensor.array())) continue;
    const Tensor whole = tensor.clone();
    forget_gathered();
    if (group.is_first()) tensor = whole.to(Device::cpu());
  }
}

// The first rank has checked the file, and has taken its own shards from it.
void send_shards(nn::Inventory inventory, nn::SafetensorsFile* file, const ProcessGroup& group) {
  for (auto& [names, parameter] : inventory.items) {
    if (!is_sharded(parameter.array())) continue;
    Tensor whole = empty(parameter.shape(), {parameter.dtype()});
    if (file != nullptr) {
      const auto& all = file->tensors();
      const auto stored = std::ranges::find_first_of(all, names, {}, &nn::StoredTensor::name);
      whole = file->read(stored - all.begin()).to(parameter.dtype());
    }
    parameter.assign(group.broadcast(whole));
  }
}

}  // namespace

struct Checkpoint::State {
  std::string path;
  CheckpointOptions options;
  std::vector<std::function<void(nn::Visitor&)>> parts;
  DeferredInterrupts interrupts;
  Clock::time_point saved_at = Clock::now();

  void visit(nn::Visitor& v) {
    for (const auto& part : parts) part(v);
  }
};

Checkpoint::Checkpoint(const std::string& path, const CheckpointOptions& options) {
  if (!(options.every_seconds >= 0)) fail("Checkpoint: every_seconds is ", options.every_seconds);
  if (ProcessGroup::current().is_first()) make_folder(folder_of(path));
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
  const ProcessGroup group = ProcessGroup::current();
  bool found = false;
  group.on_first([&] { found = is_there(state_->path); });
  return group.broadcast(tensor(found)).item<bool>();
}

bool Checkpoint::resume() {
  if (!exists()) return false;
  const ProcessGroup group = ProcessGroup::current();
  Tensor random = zeros({0, random_rows, 2}, {DType::uint64});
  std::unique_ptr<nn::SafetensorsFile> opened;
  group.on_first([&] {
    opened = std::make_unique<nn::SafetensorsFile>(state_->path);
    nn::SafetensorsFile& file = *opened;
    check_version(file);
    random = read_random_states(file);
    nn::Inventory inventory(*state_);
    const auto rename = [](const std::string& name) { return name == random_name ? "" : name; };
    nn::restore(inventory, file, {.rename = rename});
  });
  group.broadcast_state(*state_);
  if (has_shards) send_shards(nn::Inventory(*state_), opened.get(), group);
  const auto ranks = group.broadcast(tensor(random.size(0))).item<int64_t>();
  if (!group.is_first()) random = zeros({ranks, random_rows, 2}, {DType::uint64});
  restore_random_state(group.broadcast(random), group.rank());
  state_->options.overwrite = true;
  return true;
}

void Checkpoint::save() {
  const ProcessGroup group = ProcessGroup::current();
  const Tensor random = group.all_gather(stored_random_state());
  std::vector<nn::NamedTensor> tensors;
  if (has_shards) gather_to_first(tensors = nn::tensors_of(nn::Inventory(*state_)), group);
  group.on_first([&] {
    if (!state_->options.overwrite && is_there(state_->path))
      fail(state_->path,
           ": it holds an earlier run; call resume first, or set the option overwrite");
    const nn::Inventory inventory(*state_);
    if (tensors.empty()) tensors = nn::tensors_of(inventory);
    tensors.push_back({random_name, random});
    nn::Metadata metadata = nn::metadata_of(inventory);
    metadata.emplace_back(version_key, format_version);
    remove_partial_files(state_->path);
    nn::save_safetensors(tensors, state_->path, metadata);
  });
  state_->options.overwrite = true;
  state_->saved_at = Clock::now();
}

// All ranks save if any has a reason to.
bool Checkpoint::tick() {
  const std::chrono::duration<double> waited = Clock::now() - state_->saved_at;
  const int is_due = waited.count() >= state_->options.every_seconds ? 1 : 0;
  const std::vector<int> reasons =
      ProcessGroup::current()
          .all_reduce(tensor(std::vector{DeferredInterrupts::take(), is_due}), Fold::maximum)
          .to_vector<int>();
  const int signal = reasons[0];
  if (signal != 0 || reasons[1] != 0) save();
  if (signal == 0) return true;
  logging::info("Interrupted. Saved ", state_->path);
  if (state_->options.exit_on_signal) DeferredInterrupts::die_of(signal);
  return false;
}

}  // namespace reel::training
