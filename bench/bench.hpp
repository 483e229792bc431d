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
  /// Read and written by a unit, if its bandwidth is of interest.
  int64_t bytes = 0;
  /// Is timed in turn with it, to compare their bandwidths.
  Workload (*baseline)() = nullptr;
  /// In a unit, if the time for each is of interest.
  int64_t operations = 0;
  /// For its line of JSON, once it has run. Each starts with a comma.
  std::function<std::string()> more_fields{};
};

std::vector<Workload> step_workloads();
std::vector<Workload> tensor_workloads();
std::vector<Workload> memory_workloads();
std::vector<Workload> compiling_workloads();
std::vector<Workload> ctc_workloads();

/// Times a workload as peer/torch_bench.py does, and returns its line of JSON.
std::string measure(const Workload& workload, reel::Device device, double seconds);

}  // namespace bench
