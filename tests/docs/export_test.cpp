#include <filesystem>
#include <reel/onnx/onnx.hpp>

#include "support/test.hpp"

using namespace test;
namespace fs = std::filesystem;

TEST_CASE("the page on exporting") {
  const Folder folder;
  const fs::path before = fs::current_path();
  fs::current_path(folder.path(""));
  const auto block = [] {
#include "export-1.inc"
  };
  CHECK_NOTHROW(block());
  fs::current_path(before);
  CHECK(fs::file_size(folder.path("net.onnx")) > (81 * 256 + 257 * 10) * sizeof(float));
}
