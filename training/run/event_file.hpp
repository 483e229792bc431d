// TensorBoard's event files.
#pragma once

#include <fstream>
#include <string>
#include <vector>

namespace reel::training {

/// Each process writes a file of its own, from its first step on. That step is marked as a start,
/// so TensorBoard drops what an interrupted run logged from there on.
class EventFile {
 public:
  using Scalars = std::vector<std::pair<std::string, double>>;

  explicit EventFile(std::string folder) : folder_(std::move(folder)) {}
  void add(int64_t step, const Scalars& scalars);

 private:
  void write_event(int64_t step, const std::string& fields);

  std::string folder_;
  std::ofstream file_;
};

}  // namespace reel::training
