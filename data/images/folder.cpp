#include <strings.h>

#include <algorithm>
#include <filesystem>
#include <reel/autograd/operations.hpp>
#include <reel/core/log.hpp>
#include <reel/core/printable.hpp>
#include <reel/data/images.hpp>

namespace reel::images {
namespace {

namespace fs = std::filesystem;

bool is_hidden(const fs::path& path) {
  return path.filename().string().starts_with('.') || path.filename() == "__MACOSX";
}

std::vector<fs::path> contents_of(const fs::path& folder) {
  std::error_code problem;
  std::vector<fs::path> paths(fs::directory_iterator(folder, problem), {});
  if (problem) fail(folder, ": cannot list it: ", problem.message());
  std::erase_if(paths, is_hidden);
  std::ranges::sort(paths);
  return paths;
}

bool is_folder(const fs::path& path) {
  std::error_code problem;
  const bool result = fs::is_directory(path, problem);
  if (problem) fail(path, ": cannot open it: ", problem.message());
  return result;
}

void find_files(const fs::path& path, std::vector<fs::path>& found, int depth = 0) {
  if (depth > 32) fail(path, ": it lies too deep, as in a loop of links");
  if (!is_folder(path)) return found.push_back(path);
  for (const fs::path& inner : contents_of(path)) find_files(inner, found, depth + 1);
}

bool ends_as(const fs::path& path, std::initializer_list<const char*> endings) {
  return std::ranges::any_of(
      endings, [&](const char* each) { return strcasecmp(path.extension().c_str(), each) == 0; });
}

}  // namespace

Folder::Folder(const std::string& path, const std::vector<std::string>& classes)
    : classes_(classes) {
  std::vector<fs::path> others;
  for (const fs::path& inner : contents_of(path)) {
    if (!is_folder(inner)) continue;
    std::vector<fs::path> files;
    find_files(inner, files);
    std::ranges::copy_if(files, std::back_inserter(others), [](const fs::path& file) {
      return ends_as(file, {".avif", ".bmp", ".gif", ".heic", ".ppm", ".tif", ".tiff", ".webp"});
    });
    std::erase_if(files, [](const fs::path& file) {
      return !ends_as(file, {".jpg", ".jpeg", ".jpe", ".jfif", ".png"});
    });
    if (files.empty()) fail(inner, ": it has no JPEG or PNG files");
    if (classes.empty()) classes_.push_back(inner.filename());
    const auto label = std::ranges::find(classes_, inner.filename().string());
    if (label == classes_.end()) fail(inner, ": it is not one of the ", classes.size(), " classes");
    for (const fs::path& file : files) items_.emplace_back(file, label - classes_.begin());
  }
  if (items_.empty()) fail(path, ": it needs a subfolder of images for each class");
  if (!others.empty())
    logging::warn(path, ": ", others.size(), " of its images, such as ",
                  printable(others[0].string()), ", are not JPEG or PNG; skipped");
}

training::DataLoader<std::array<Tensor, 2>> Folder::loader(
    std::function<Tensor(const Tensor&, Random&)> prepare,
    const training::DataOptions& options) const {
  const auto make = [items = items_, prepare = std::move(prepare)](const training::Indices& indices,
                                                                   Random& random) {
    const auto prepared = [&](const std::string& file) {
      const Tensor image = read(file);
      return naming_errors(file, [&] { return prepare(image, random); });
    };
    std::vector<Tensor> images;
    std::vector<int64_t> labels;
    for (const int64_t i : indices) {
      images.push_back(prepared(items[i].first));
      labels.push_back(items[i].second);
    }
    // A rank that gets no item still needs the shape.
    if (images.empty()) images.push_back(prepared(items[0].first));
    return std::array{stack(images).slice(0, 0, labels.size()), tensor(labels)};
  };
  return {size(), make, options};
}

}  // namespace reel::images
