#include <filesystem>
#include <iostream>
#include <sstream>

#include "support/tones.hpp"

using namespace test;
namespace fs = std::filesystem;

TEST_CASE("the page on published models, with tiny ones in folders of their names") {
  const Folder folder;
  for (const fs::path name : {"openai/whisper-base", "distilbert/distilgpt2"}) {
    fs::create_directories(folder.path(name));
    fs::copy(published_folder("whisper"), folder.path(name));
  }
  say(folder, "memo.m4a", "low high");
  const fs::path before = fs::current_path();
  fs::current_path(folder.path(""));
  const std::ostringstream printed;
  std::streambuf* const terminal = std::cout.rdbuf(printed.rdbuf());
  const auto block = [] {
#include "pretrained-1.inc"
  };
  CHECK_NOTHROW(block());
  std::cout.rdbuf(terminal);
  fs::current_path(before);
  CHECK(printed.str() == "low high\nHello, world\n");
}
