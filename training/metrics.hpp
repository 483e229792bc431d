#pragma once

#include <memory>
#include <optional>
#include <reel/autograd/operand.hpp>
#include <reel/state/module.hpp>

namespace reel::training {

/// A number, or a tensor of one element on any device.
struct Metric {
  std::string name;
  Operand value;
};

struct MetricsOptions {
  /// Also writes an event file for TensorBoard, in the same folder.
  bool tensorboard = false;
};

/// Appends lines such as `{"step": 40, "loss": 1.25}` to a JSON Lines file. A value that is not
/// finite is null. Add it to a checkpoint, and a resumed run drops the lines from after that
/// checkpoint. In a job that has been joined, only the first rank writes.
///
/// A run that has not resumed may come to steps that the file has already, as when it was killed
/// before its first checkpoint. It then keeps the file as `NAME.1.jsonl`, or under the next free
/// number, and drops the lines from there on.
class REEL_API Metrics {
 public:
  /// Makes the file and its folder if it must.
  explicit Metrics(const std::string& path, const MetricsOptions& options = {});
  ~Metrics();

  /// It does not wait for the device: the line is written by a later call, once its values have
  /// come.
  void log(int64_t step, const std::vector<Metric>& values);
  /// The newest value of that name that has come.
  std::optional<double> latest(const std::string& name) const;
  /// Waits for all values, and writes them.
  void flush();
  /// Flushes, and calls `plot_metrics`.
  void plot(const std::string& svg_path);

  void visit(nn::Visitor& v);

 private:
  class State;
  std::unique_ptr<State> state_;
};

/// Draws each metric of such a file against the step, as one SVG. A line that is cut is passed
/// over.
REEL_API void plot_metrics(const std::string& path, const std::string& svg_path);

}  // namespace reel::training
