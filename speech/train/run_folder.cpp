#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <reel/autograd/operations.hpp>
#include <reel/core/files.hpp>
#include <reel/speech/models/settings_json.hpp>
#include <reel/speech/train/run_folder.hpp>
#include <reel/state/weights.hpp>

namespace reel::speech {
namespace {

constexpr const char* checkpoint_name = "checkpoint.safetensors";

bool are_same(const Recognizer& a, const Recognizer& b) {
  const auto same_weight = [](const nn::NamedTensor& x, const nn::NamedTensor& y) {
    return x.tensor.shape() == y.tensor.shape() &&
           all(x.tensor == y.tensor.to(x.tensor.device())).item<bool>();
  };
  return a.alphabet().tokens() == b.alphabet().tokens() &&
         json_of(a.settings().features) == json_of(b.settings().features) &&
         json_of(a.settings().model) == json_of(b.settings().model) &&
         std::ranges::equal(nn::state_dict(a), nn::state_dict(b), same_weight);
}

}  // namespace

// A file system without locks is used without one.
RunFolder::Lock::Lock(const std::filesystem::path& folder) {
  make_folder(folder);
  if (access(folder.c_str(), W_OK) != 0) fail(folder, ": cannot write in the folder");
  descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
  close(descriptor);
  fail(folder, ": another process is training in it");
}

RunFolder::Lock::~Lock() { close(descriptor); }

RunFolder::RunFolder(std::filesystem::path path, bool resume, double checkpoint_seconds)
    : path_(std::move(path)), checkpoint_seconds_(checkpoint_seconds) {
  group_.on_first([&] { claim(resume); });
}

void RunFolder::claim(bool resume) {
  lock_.emplace(path_);
  std::error_code ignored;
  const bool has_run = std::filesystem::exists(path_ / checkpoint_name, ignored);
  if (Recognizer::is_saved_in(path_) && !(resume && has_run)) {
    fail(path_, ": it already holds a model", resume ? ", and no checkpoint to resume" : "",
         "; remove it, or choose another folder");
  }
  for (const char* name : {"metrics.jsonl", "curves.svg"}) {
    const bool has_text = std::filesystem::exists(path_ / name, ignored) &&
                          !std::filesystem::is_empty(path_ / name, ignored);
    if (has_text && !has_run) fail(path_, ": it already holds a ", name, "; choose another folder");
  }
  if (has_run && !resume)
    fail(path_, ": it already holds a run; go on with --resume, or choose another folder");
}

std::string RunFolder::saved_setting(const std::string& name) const {
  std::string text;
  group_.on_first([&] {
    std::error_code ignored;
    if (std::filesystem::exists(path_ / checkpoint_name, ignored))
      text = nn::SafetensorsFile(path_ / checkpoint_name).metadata("setting." + name).value_or("");
  });
  return group_.broadcast(text);
}

void RunFolder::begin(nn::ModuleRef run) {
  metrics_ = std::make_unique<training::Metrics>(path_ / "metrics.jsonl",
                                                 training::MetricsOptions{.tensorboard = true});
  checkpoint_ = std::make_unique<training::Checkpoint>(
      path_ / checkpoint_name, training::CheckpointOptions{checkpoint_seconds_});
  checkpoint_->add("", run).add("metrics", *metrics_);
  if (!checkpoint_->resume()) checkpoint_->save();
}

void RunFolder::log(int64_t step, const std::vector<training::Metric>& values) {
  metrics_->log(step, values);
}

void RunFolder::after_step(int64_t step, const std::vector<training::Metric>& values) {
  log(step, values);
  checkpoint_->tick();
}

void RunFolder::end() {
  std::error_code ignored;
  const bool has_ended_before = std::filesystem::exists(path_ / "model.json", ignored);
  if (group_.broadcast(tensor(has_ended_before)).item<bool>()) return;
  checkpoint_->save();
  group_.on_first([&] {
    remove_partial_files(path_ / "curves.svg");
    metrics_->plot(path_ / "curves.svg");
  });
}

void RunFolder::save_model(const Recognizer& recognizer) {
  group_.on_first([&] {
    std::error_code ignored;
    if (!std::filesystem::exists(path_ / "model.json", ignored) ||
        !std::filesystem::exists(path_ / "model.safetensors", ignored))
      return recognizer.save(path_);
    try {
      if (!are_same(Recognizer::load(path_), recognizer))
        fail(path_, ": its model is not the one that the run ended with");
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      fail(error.what(),
           ". Move model.json and model.safetensors away, and --resume writes the model again");
    }
  });
}

int saved_number(const RunFolder* folder, const std::string& name, int otherwise) {
  const std::string saved = folder != nullptr ? folder->saved_setting(name) : "";
  int number = 0;
  std::from_chars(saved.data(), saved.data() + saved.size(), number);
  return number > 0 && number < 1'000'000 ? number : otherwise;
}

}  // namespace reel::speech
