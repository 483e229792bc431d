#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <iostream>

#include "support/coverage.hpp"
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
  // All of reel-tests, or a part given this flag, must reach every entry of the dispatch table.
  const bool reach_all = argc == 1 ? std::string_view(argv[0]).ends_with("reel-tests")
                                   : std::string_view(argv[1]) == "--reach-all";
  test::watch_table();
  const int status = doctest::Context(argc, argv).run();
  if (status != 0 || !reach_all) return status;
  for (const std::string& name : test::unreached()) std::cout << "never reached: " << name << '\n';
  return test::unreached().empty() ? 0 : 1;
}
