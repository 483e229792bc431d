#pragma once

#include <functional>
#include <reel/core/device.hpp>
#include <string>
#include <vector>

namespace bench {

/// What is timed, on data that is already on the device.
using Unit = std::function<void()>;

struct Workload {
  std::string name;
  std::function<Unit(reel::Device)> make;
  /// It takes seconds, so it runs only when it is named, and once.
  bool slow = false;
  /// It is too large for the CPU, so it too runs only when it is named.
  bool is_named_only = false;
  /// Read and written by a unit, if its bandwidth is of interest.
  int64_t bytes = 0;
  /// Is timed in turn with it, to compare their bandwidths.
  Workload (*baseline)() = nullptr;
  /// In a unit, if the time for each is of interest.
  int64_t operations = 0;
  /// For its line of JSON, once it has run. Each starts with a comma.
  std::function<std::string()> more_fields{};
  /// The same unit through `compile`, if it is a training step.
  std::function<Unit(reel::Device)> make_compiled{};
};

std::vector<Workload> step_workloads();
std::vector<Workload> hub_workloads();
std::vector<Workload> plain_workloads();
std::vector<Workload> tensor_workloads();
std::vector<Workload> memory_workloads();
std::vector<Workload> compiling_workloads();
std::vector<Workload> ctc_workloads();
std::vector<Workload> transducer_workloads();

struct Settings {
  reel::Device device;
  double seconds = 1.5;
  /// A folder for a profile of one more unit, as a table and as a trace.
  std::string profiles;
};

/// Times a workload as peer/torch_bench.py does, and returns its line of JSON. The mode is "eager",
/// or "compile" if the workload has that.
std::string measure(const Workload& workload, const std::string& mode, const Settings& settings);

}  // namespace bench
