#pragma once

#include <memory>
#include <reel/state/module.hpp>

namespace reel::training {

struct CheckpointOptions {
  /// The time between the saves that `tick` makes. With 0, it saves each time.
  double every_seconds = 300;
  /// Whether `tick` ends the program after Ctrl-C or SIGTERM. If not, it returns false.
  bool exit_on_signal = true;
  /// Whether a save may replace a file that this run has not resumed from.
  bool overwrite = false;
};

/// One file with all that a run needs to go on as if it had never stopped: the parts that are
/// added, and this thread's random state. A crash or a full disk leaves the last one whole.
///
///     training::Checkpoint saved("run/checkpoint.safetensors");
///     saved.add("model", net).add("optimizer", adamw).add("loader", loader);
///     saved.resume();
///     for (const auto& [x, y] : loader) { step(x, y); saved.tick(); }
///
/// While it lives, Ctrl-C and SIGTERM wait for the next `tick`. A second Ctrl-C does not wait.
///
/// In a job that has been joined, every rank makes the same calls, but only the first uses the
/// file. It holds that rank's parts, sharded tensors whole, and every rank's random state. Any
/// number of ranks can resume it.
class REEL_API Checkpoint {
 public:
  /// Makes the file's folder if it must.
  explicit Checkpoint(const std::string& path, const CheckpointOptions& options = {});
  ~Checkpoint();

  /// Anything with a `visit`, or a plain number. It must outlive this.
  Checkpoint& add(const std::string& name, nn::ModuleRef part);
  Checkpoint& add(const std::string& name, int64_t& number);
  Checkpoint& add(const std::string& name, double& number);
  /// A value that the run depends on. A checkpoint that was saved with another is refused.
  Checkpoint& expect(const std::string& name, const std::string& value);

  bool exists() const;
  /// Loads the file if there is one, and says whether there was. One that is damaged or does not
  /// fit throws, and changes nothing.
  bool resume();
  void save();
  /// Call it between steps. It saves if the time has come or a signal has arrived.
  bool tick();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace reel::training
