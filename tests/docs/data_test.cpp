#include <filesystem>
#include <reel/data/images.hpp>
#include <reel/data/numpy.hpp>

#include "support/test.hpp"

using namespace test;
namespace fs = std::filesystem;

namespace {

// The pages name their files by relative paths.
struct InFolder {
  Folder folder;
  fs::path before = fs::current_path();

  InFolder() { fs::current_path(folder.path("")); }
  ~InFolder() { fs::current_path(before); }
};

}  // namespace

TEST_CASE_FIXTURE(InFolder, "the page on data: images") {
  for (const std::string name : {"photos/cat", "photos/dog"}) {
    fs::create_directories(name);
    images::write_png(rand({30, 40, 3}), name + "/1.png");
  }
  int64_t seen = 0;
  const auto step = [&](const Tensor& pixels, const Tensor& labels) {
    CHECK(pixels.shape() == Shape{2, 224, 224, 3});
    seen += sum(labels + 1).item<int64_t>();
  };
#include "data-1.inc"
  CHECK(seen == 3);
}

TEST_CASE_FIXTURE(InFolder, "the page on data: NumPy") {
  const Tensor x = make({1, 2}), labels = tensor({3, 4});
#include "data-2.inc"
  CHECK(both[0].name == "inputs");
  CHECK(both[0].tensor.to_vector<float>() == std::vector<float>{1, 2});
  CHECK(both[1].tensor.to_vector<int>() == std::vector{3, 4});
}
