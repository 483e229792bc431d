#include <hwy/targets.h>
#include <malloc.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/core/log.hpp>
#include <reel/core/runtime/host_memory.hpp>
#include <string_view>

namespace reel {
namespace {

// Tensors leave some memory for all else, much of which cannot fail cleanly. Asking takes a while,
// so it is done once for every few MiB.
bool leaves_room(int64_t bytes) {
  constexpr int64_t spare = 64 << 20, most_unasked = 8 << 20;
  static std::atomic<int64_t> unasked{0};
  if (unasked.fetch_add(bytes) + bytes < most_unasked) return true;
  if (!has_host_memory(spare, bytes)) {
    malloc_trim(0);
    if (!has_host_memory(spare, bytes)) return false;
  }
  unasked = 0;
  return true;
}

void* allocate(Device /*device*/, int64_t bytes) {
  // Huge pages make the first touch of a large array, and every later sweep, cheaper.
  constexpr int64_t huge_page = 2 << 20;
  const bool large = bytes >= 2 * huge_page;
  void* data = nullptr;
  if (posix_memalign(&data, large ? huge_page : 64, bytes) != 0) return nullptr;
  if (!leaves_room(bytes)) {
    std::free(data);
    return nullptr;
  }
  if (large) madvise(data, bytes / huge_page * huge_page, MADV_HUGEPAGE);
  return data;
}

void copy_bytes(Device /*device*/, void* to, const void* from, int64_t bytes) {
  std::memcpy(to, from, bytes);
}

void copy(const call::Copy& call) {
  cpu::parallel_for(call.from.bytes(), 1, [&](int64_t begin, int64_t end) {
    std::memcpy(call.to.data() + begin, call.from.data() + begin, end - begin);
  });
}

// REEL_SIMD limits our own kernels, so that each target can be tested on one machine.
void limit_simd() {
  const char* variable = std::getenv("REEL_SIMD");
  const std::string_view limit = variable != nullptr ? variable : "";
  if (limit == "avx2") {
    hwy::DisableTargets(HWY_AVX3);
  } else if (limit == "none") {
    hwy::DisableTargets(HWY_AVX3 | HWY_AVX2);
  } else if (!limit.empty()) {
    logging::warn("REEL_SIMD is '", variable, "': use avx2 or none");
  }
}

}  // namespace

void fill_cpu_table(Table& table) {
  table.allocate = allocate;
  table.free_bytes = [](Device) { return free_host_memory(); };
  table.release = [](Device, void* data) { std::free(data); };
  table.upload = copy_bytes;
  table.download = copy_bytes;
  table.wait = table.drain = [](Device) {};
  table.reaches = [](Device, const void*) { return true; };
  table.entry<call::Copy>().run = copy;
  table.entry<call::Collective>().run = run_through_host;
  // CPU kernels throw their faults, so the flag is never raised.
  table.take_fault = [](Device) { return Fault(); };
  table.fault_flag = [](Device) {
    static int32_t flag = 0;
    return &flag;
  };
  table.entry<call::RaiseFault>().run = [](const call::RaiseFault& call) {
    const Fault fault = Fault::of_numbers(call.fault.data<int64_t>(), call.who);
    if (fault.kind != Fault::Kind::none) throw_fault(fault);
  };

  limit_simd();
  Installer::run_all(table);
}

}  // namespace reel
