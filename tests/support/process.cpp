#include "support/process.hpp"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bit>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <reel/core/files.hpp>
#include <thread>
#include <utility>

namespace test {
namespace {

// Found before any test changes folder, and without /proc, which a bare chroot lacks.
const std::filesystem::path programs =
    std::filesystem::canonical(std::bit_cast<const char*>(getauxval(AT_EXECFN))).parent_path();

}  // namespace

Process::Process(const Folder& folder, const std::string& program,
                 std::vector<std::string> arguments)
    : out_(folder.write("out", "")), err_(folder.write("err", "")) {
  arguments.insert(arguments.begin(), program_path(program));
  std::vector<char*> words(arguments.size() + 1);
  for (size_t i = 0; i < arguments.size(); ++i) words[i] = arguments[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out_.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err_.c_str(), O_WRONLY, 0);
  // As from a terminal, even if the tests are a background job that ignores Ctrl-C.
  posix_spawnattr_t attributes;
  sigset_t all;
  sigfillset(&all);
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &all);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
  const int problem = posix_spawn(&child_, words[0], &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  if (problem != 0) fail("cannot start ", arguments[0]);
}

Process::~Process() {
  if (child_ == 0) return;
  send(SIGKILL);
  waitpid(child_, nullptr, 0);
}

void Process::send(int signal) const {
  if (child_ != 0) kill(child_, signal);
}

Run Process::wait() {
  int status = 0;
  waitpid(std::exchange(child_, 0), &status, 0);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, WIFSIGNALED(status) ? WTERMSIG(status) : 0,
          read_file(out_), read_file(err_)};
}

std::string program_path(const std::string& program) { return programs / program; }

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof(cores), &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

Process launch(const Folder& folder, int ranks, const std::string& program,
               const std::vector<std::string>& arguments, std::vector<std::string> variables) {
  std::vector<std::string> words = std::move(variables);
  // Containers have only root, and often fewer cores than a test has ranks.
  words.insert(words.end(),
               {"mpirun", "--allow-run-as-root", "--timeout", "60", "--stdin", "none", "--host",
                message("localhost:", ranks), "-n", message(ranks), program_path(program)});
  words.insert(words.end(), arguments.begin(), arguments.end());
  return {folder, "/usr/bin/env", words};
}

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (std::chrono::steady_clock::now() < deadline) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return false;
}

}  // namespace test
