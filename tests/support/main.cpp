#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <iostream>

#include "support/test.hpp"

int main(int argc, char** argv) {
  try {
    std::cout << "device: " << to_string(test::device()) << '\n';
  } catch (const reel::Error& error) {
    std::cout << "skipped: " << error.what() << '\n';
    return 77;
  }
  // A test's kernels stay out of the user's own cache.
  const test::Folder cache;
  setenv("XDG_CACHE_HOME", cache.path("").c_str(), 1);
  return doctest::Context(argc, argv).run();
}
