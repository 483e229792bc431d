// How long a user waits for the compiler. It needs the source tree and the compiler of this build.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <reel/core/error.hpp>

#include "bench.hpp"

namespace bench {
namespace {

void compile_mlp() {
  const std::array<const char*, 10> command{
      REEL_COMPILER, "-std=c++20",    "-O2", "-I",        REEL_INCLUDE_FOLDER,
      "-c",          REEL_MLP_SOURCE, "-o",  "/dev/null", nullptr};
  pid_t child = 0;
  int status = 0;
  if (posix_spawn(&child, command[0], nullptr, nullptr, const_cast<char* const*>(command.data()),
                  environ) != 0 ||
      waitpid(child, &status, 0) != child || status != 0) {
    reel::fail("cannot compile " REEL_MLP_SOURCE " with " REEL_COMPILER);
  }
}

}  // namespace

std::vector<Workload> compiling_workloads() {
  return {{.name = "build-mlp", .make = [](reel::Device) { return compile_mlp; }, .slow = true}};
}

}  // namespace bench
