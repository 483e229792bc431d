#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <limits>
#include <map>
#include <reel/core/runtime/cgroups.hpp>
#include <reel/core/runtime/host_memory.hpp>

namespace reel {
namespace {

// A thread's first `malloc` reserves 64 MiB of addresses for an arena of its own. Under `ulimit
// -v`, that can take the room that another thread has just found for a library which checks
// nothing.
[[maybe_unused]] const bool shares_one_arena = [] {
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < rlim_t{4} << 30 &&
         mallopt(M_ARENA_MAX, 1) == 1;
}();

namespace fs = std::filesystem;

constexpr int64_t unlimited = int64_t{1} << 60;

// From lines that begin with a name and a number.
std::map<std::string, int64_t> numbers_in(const fs::path& path) {
  std::map<std::string, int64_t> numbers;
  std::ifstream file(path);
  file.imbue(std::locale::classic());
  for (std::string name; file >> name >> numbers[name];)
    file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  return numbers;
}

// The names in one version of cgroups.
struct Names {
  const char *limit, *anonymous, *shared;
};
constexpr Names version1{"memory.limit_in_bytes", "total_rss", "total_shmem"};
constexpr Names version2{"memory.max", "anon", "shmem"};

int64_t free_in_group(const fs::path& group, const Names& names) {
  int64_t limit = 0;
  std::ifstream file(group / names.limit);
  if (!(file >> limit) || limit >= unlimited) return unlimited;
  auto used = numbers_in(group / "memory.stat");
  return limit - used[names.anonymous] - used[names.shared];
}

}  // namespace

int64_t free_host_memory(const std::string& root) {
  auto kib = numbers_in(root + "/proc/meminfo");
  // MemAvailable alone leaves out some caches, such as that of ZFS.
  const int64_t unheld = kib["MemTotal:"] / 16 * 15 - kib["AnonPages:"] - kib["Shmem:"];
  int64_t least = kib["MemTotal:"] > 0 ? std::max(kib["MemAvailable:"], unheld) * 1024 : unlimited;
  for (const fs::path& group : cgroup_folders("memory", root))
    least = std::min({least, free_in_group(group, version1), free_in_group(group, version2)});
  return least + kib["SwapFree:"] * 1024;
}

bool has_host_memory(int64_t bytes, int64_t unfilled) {
  void* trial = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (trial == MAP_FAILED) return false;
  munmap(trial, bytes);
  return free_host_memory() - unfilled >= bytes;
}

}  // namespace reel
