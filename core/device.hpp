#pragma once

#include <cstdint>
#include <reel/export.hpp>
#include <string>
#include <string_view>

namespace reel {

/// Where a tensor lives and is computed. The default is the CPU.
class REEL_API Device {
 public:
  Device() = default;
  static Device cpu() { return {}; }
  /// Throws, saying what is missing, unless that GPU can be used.
  static Device cuda(int index = 0);
  /// A usable GPU if there is one, and otherwise the CPU, with a warning if a GPU is there but
  /// cannot be used. It is the first, unless `mpirun` or `srun` has started several processes on
  /// this machine, which take its GPUs in turn.
  static Device best();
  /// From "cpu", "cuda", "cuda:1" or "auto". "cuda" is the GPU that `best` would take.
  static Device parse(std::string_view name);

  bool is_cpu() const { return index_ < 0; }
  bool is_cuda() const { return index_ >= 0; }
  /// Which GPU; 0 for the CPU.
  int index() const { return is_cpu() ? 0 : index_; }

  bool operator==(const Device&) const = default;

  static constexpr int max_gpus = 64;

 private:
  int16_t index_ = -1;
};

REEL_API std::string to_string(Device device);

/// The number of usable GPUs: 0 without the CUDA backend, a driver or a GPU.
REEL_API int cuda_device_count();

/// Waits for the device's work, and throws if a kernel has met a bad index or label.
REEL_API void synchronize(Device device);

/// The threads that operations called from this thread use on the CPU. The default is
/// `OMP_NUM_THREADS`, or else one for each core that the process may use, up to its CPU quota.
REEL_API int num_threads();
REEL_API void set_num_threads(int count);

/// Speed that can be had on a GPU by giving up determinism or precision.
struct alignas(4) Tuning {
  /// Chooses matrix products and convolutions by timing them, so another run may choose otherwise.
  bool by_timing = false;
  /// Allows kernels whose sums have no fixed order.
  bool unordered_sums = false;
  /// float32 matmuls and convolutions round their inputs to TF32, with 10 bits after the point.
  bool tf32 = false;
};

/// For the whole process.
REEL_API Tuning tuning();
REEL_API void set_tuning(const Tuning& choice);

}  // namespace reel
