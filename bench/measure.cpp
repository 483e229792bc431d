#include <algorithm>
#include <chrono>
#include <cmath>
#include <reel/reel.hpp>

#include "bench.hpp"

namespace bench {

using namespace reel;

namespace {

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Seconds for each of `count` units, up to the end of the device's work.
double burst(const Unit& unit, Device device, int64_t count) {
  const double start = now();
  for (int64_t i = 0; i < count; ++i) unit();
  synchronize(device);
  return (now() - start) / static_cast<double>(count);
}

// The median of bursts of about 50 ms.
double median_time(const Unit& unit, Device device, double seconds) {
  burst(unit, device, 4);
  const int64_t count = std::max<int64_t>(1, std::llround(0.05 / burst(unit, device, 1)));
  std::vector<double> times;
  for (const double deadline = now() + seconds; times.size() < 5 || now() < deadline;) {
    times.push_back(burst(unit, device, count));
  }
  std::ranges::sort(times);
  return (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
}

}  // namespace

std::string measure(const Workload& workload, Device device, double seconds) {
  manual_seed(0);
  const Unit unit = workload.make(device);
  synchronize(device);
  empty_cache(device);
  reset_peak_memory(device);
  const double first = burst(unit, device, 1);
  const double time = workload.slow || seconds == 0 ? first : median_time(unit, device, seconds);
  return message(R"({"workload": ")", workload.name, R"(", "device": ")",
                 device.is_cpu() ? "cpu" : "cuda", R"(", "mode": "eager", "ms": )",
                 training::fixed_text(time * 1e3, 4), R"(, "first_s": )",
                 training::fixed_text(first, 2), R"(, "peak_mib": )",
                 ceil_div(memory_use(device).peak, 1 << 20), "}");
}

}  // namespace bench
