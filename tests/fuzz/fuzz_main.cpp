// reel-fuzz --target=NAME [libFuzzer's arguments]. docs/building.md shows how to run it.
#include <unistd.h>

#include <reel/core/device.hpp>
#include <reel/core/log.hpp>

#include "fuzz/readers.hpp"

namespace {

std::string target;
std::filesystem::path folder;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* argc, char*** argv) {
  for (int i = 1; i < *argc; ++i) {
    const std::string word = (*argv)[i];
    if (word.starts_with("--target=")) target = word.substr(word.find('=') + 1);
  }
  folder = std::filesystem::temp_directory_path() / ("reel-fuzz-" + std::to_string(getpid()));
  std::atexit([] { std::filesystem::remove_all(folder); });
  reel::logging::set_level(reel::logging::Level::off);
  reel::set_num_threads(1);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fuzz::try_input(target, {reinterpret_cast<const char*>(data), size}, folder);
  return 0;
}
