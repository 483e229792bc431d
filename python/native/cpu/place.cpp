// The CPU as a place to work. Its threads are the host program's OpenMP team, which is left as it
// is.
#include <omp.h>

#include <reel/backends/cpu/runtime/contention.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/python/native/job.hpp>

namespace reel {

int num_threads() { return omp_get_max_threads(); }
void cpu::watch_contention() {}

CudaBackend& cuda_backend() { fail("this library has no GPU's kernels"); }

Table& table(Device /*device*/) {
  static Table filled = [] {
    Table entries;
    Installer::run_all(entries);
    return entries;
  }();
  return filled;
}

void python::enter(const ReelPlace& /*place*/, const std::function<void(Device)>& body) {
  body(Device::cpu());
}

}  // namespace reel
