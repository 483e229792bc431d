// Our programs, run as a user would run them.
#pragma once

#include <sys/types.h>

#include "support/test.hpp"

namespace test {

struct Run {
  int status;  // -1 if a signal ended it
  int signal;
  std::string out, err;

  bool says(const std::string& words) const { return err.find(words) != std::string::npos; }
};

/// A program that lies beside the tests, with its output in `folder`. It is killed if it is
/// dropped.
class Process {
 public:
  Process(const Folder& folder, const std::string& program, std::vector<std::string> arguments);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  void send(int signal) const;
  Run wait();

 private:
  std::string out_, err_;
  pid_t child_ = 0;
};

std::string program_path(const std::string& program);
int usable_cores();

/// Such a program under `mpirun`, which is ended after a minute. `variables` are arguments of
/// `env`.
Process launch(const Folder& folder, int ranks, const std::string& program,
               const std::vector<std::string>& arguments, std::vector<std::string> variables = {});

/// Polls for at most a minute.
bool eventually(const std::function<bool()>& condition);

}  // namespace test
