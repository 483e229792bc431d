#include <filesystem>
#include <reel/core/files.hpp>
#include <reel/data/images.hpp>

#include "support/test.hpp"

using namespace test;

namespace {

std::string given(const std::string& name) { return test_file("golden/data/" + name); }

// Each of the files has these six colours, in squares of 8.
const Values colours{1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0.5, 0.5, 0.5};

}  // namespace

TEST_CASE("images as cameras and editors save them") {
  std::vector<std::string> names{"palette.png",     "cmyk.jpg",         "cmyk420.jpg",
                                 "progressive.jpg", "interlaced16.png", "turned8.png"};
  for (int way = 2; way <= 8; ++way) names.push_back(message("turned", way, ".jpg"));
  for (const std::string& name : names) {
    INFO(name);
    const Tensor image = images::read(given(name));
    REQUIRE(image.shape() == Shape{16, 24, 3});
    CHECK(close(image.slice({{4, {}, 8}, {4, {}, 8}}) / 255.0, colours, 0.02));
  }
  CHECK(close(images::read(given("grey16.png")).select(2, 1), {0, 128, 255}));
  const Folder folder;
  images::write_png(make({1, 0.2, 0, 1, 0, 0, 0, 0}, {1, 2, 4}), folder.path("misnamed.jpg"));
  CHECK(close(images::read(folder.path("misnamed.jpg")), {255, 51, 0, 255, 255, 255}));
}

TEST_CASE("a bad or oversized image is refused by name") {
  const Folder folder;
  const auto refuses = [&](const std::string& bytes, const char* reason) {
    return throws([&] { images::read(folder.write("x", bytes)); }, message("/x: ", reason));
  };
  std::string jpeg = read_file(given("turned2.jpg"));
  const std::string png = read_file(given("palette.png"));
  for (size_t size = 0; size < jpeg.size() - 2; size += 7) CHECK(refuses(jpeg.substr(0, size), ""));
  CHECK(refuses(png.substr(0, png.size() - 30), "PNG"));
  CHECK(refuses("GIF89a", "it is neither JPEG nor PNG"));
  const std::string stray = std::string(jpeg).insert(jpeg.find("\xFF\xDB"), "stray");
  CHECK(images::read(folder.write("x", stray)).size(0) == 16);
  const std::string comment("\xFF\xFE\0\4hi", 6);
  CHECK(
      images::read(folder.write("x", read_file(given("turned6.jpg")).insert(2, comment))).size(0) ==
      16);
  CHECK(refuses(jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\xEA\x60\xEA\x60"),
                "it has 60000 by 60000 pixels"));
}

TEST_CASE("augmentations") {
  const Tensor image = images::read(given("palette.png")).to(device());
  CHECK(close(images::center_crop(image, 2, 0.5),
              {0, 0.857, 0, 0, 0.857, 0, 0, 0.143, 0, 0, 0.143, 0}, 1e-3));
  CHECK(close(images::normalize(image, {0.5F}, {0.25F})[0][0], {2, -2, -2}));
  Random random(1);
  double flips = 0;
  for (int i = 0; i < 40; ++i) {
    flips += images::random_flip(image, random)[0][0][2].item();
    CHECK(images::random_crop(image, 20, random, 2).shape() == Shape{20, 20, 3});
    const Tensor jittered =
        images::color_jitter(images::random_resized_crop(image, 5, random), random);
    CHECK(jittered.shape() == Shape{5, 5, 3});
    CHECK(all((jittered >= 0) & (jittered <= 1)).item<bool>());
  }
  CHECK(std::abs(flips - 20) < 10);
  CHECK(close(images::color_jitter(image, random, 0), values_of(image / 255.0), 1e-6));
}

TEST_CASE("a folder of images keeps its training set's labels") {
  const Folder folder;
  for (const char* name : {"train/cat/old", "train/dog", "train/.thumbnails", "test/dog"})
    make_folder(folder.path(name));
  for (const auto& [name, grey] :
       {std::pair{"train/cat/old/a.PNG", 0.0}, {"train/dog/b.jfif", 1}, {"test/dog/c.png", 1}})
    images::write_png(full({3, 4, 1}, grey), folder.path(name));
  for (const char* litter : {"train/dog/._b.png", "train/dog/Thumbs.db", "train/notes.txt"})
    folder.write(litter, "x");
  const images::Folder train(folder.path("train")), test(folder.path("test"), train.classes());
  CHECK(train.classes() == std::vector<std::string>{"cat", "dog"});
  int64_t seen = 0;
  for (const images::Folder& set : {train, test}) {
    auto loader = set.loader([](const Tensor& x, Random&) { return images::center_crop(x, 2); },
                             {.batch_size = 2, .shuffle = true});
    for (const auto& [pixels, labels] : loader) {
      CHECK(close(mean(pixels, {1, 2, 3}), values_of(labels), 1e-6));
      seen += labels.numel();
    }
  }
  CHECK(seen == 3);
  CHECK(throws([&] { images::Folder(folder.path("train"), {"dog"}); },
               "cat: it is not one of the 1 classes"));
  CHECK(throws([&] { images::Folder(folder.path("test/dog")); },
               "a subfolder of images for each class"));
  auto too_large = test.loader(
      [](const Tensor& x, Random& random) { return images::random_crop(x, 20, random); }, {});
  CHECK(throws([&] { too_large.begin(); }, "c.png: random_crop"));
  std::filesystem::create_symlink("unmounted", folder.path("train/bird"));
  CHECK(throws([&] { images::Folder(folder.path("train")); }, "bird: cannot open it"));
}
