// What reel-asr does. Results go to standard output, and all else to standard error.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace asr {

struct Arguments {
  std::string model, corpus, valid;
  std::vector<std::string> audio;
  std::string device = "auto";
  int threads = 0;
  int epochs = 0;
  uint64_t seed = 0;
  bool resume = false;
  double save_every = 60;
  int show = 0;
  bool json = false;
};

// Each returns the exit status, or throws.
int train(const Arguments& arguments);
int evaluate(const Arguments& arguments);
int transcribe(const Arguments& arguments);

}  // namespace asr
