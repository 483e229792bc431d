#include <algorithm>
#include <filesystem>
#include <reel/autograd/operations.hpp>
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

void find_images(const fs::path& path, std::vector<std::string>& found, int depth = 0) {
  if (depth > 32) fail(path, ": it lies too deep, as in a loop of links");
  if (std::error_code unknown; fs::is_directory(path, unknown)) {
    for (const fs::path& inner : contents_of(path)) find_images(inner, found, depth + 1);
    return;
  }
  std::string ending = path.extension();
  std::ranges::transform(ending, ending.begin(),
                         [](char c) { return c >= 'A' && c <= 'Z' ? c + 32 : c; });
  if (ending == ".jpg" || ending == ".jpeg" || ending == ".png") found.push_back(path);
}

}  // namespace

Folder::Folder(const std::string& path, const std::vector<std::string>& classes)
    : classes_(classes) {
  for (const fs::path& inner : contents_of(path)) {
    if (std::error_code unknown; !fs::is_directory(inner, unknown)) continue;
    std::vector<std::string> files;
    find_images(inner, files);
    if (files.empty()) fail(inner, ": it has no JPEG or PNG files");
    if (classes.empty()) classes_.push_back(inner.filename());
    const auto label = std::ranges::find(classes_, inner.filename().string());
    if (label == classes_.end()) fail(inner, ": it is not one of the ", classes.size(), " classes");
    for (std::string& file : files) items_.emplace_back(std::move(file), label - classes_.begin());
  }
  if (items_.empty()) fail(path, ": it needs a subfolder of images for each class");
}

training::DataLoader<std::array<Tensor, 2>> Folder::loader(
    std::function<Tensor(const Tensor&, Random&)> prepare,
    const training::DataOptions& options) const {
  const auto make = [items = items_, prepare = std::move(prepare)](const training::Indices& indices,
                                                                   Random& random) {
    std::vector<Tensor> images;
    std::vector<int64_t> labels;
    for (const int64_t i : indices) {
      images.push_back(prepare(read(items[i].first), random));
      labels.push_back(items[i].second);
    }
    // A rank that gets no item still needs the shape.
    if (images.empty()) images.push_back(prepare(read(items[0].first), random));
    return std::array{stack(images).slice(0, 0, labels.size()), tensor(labels)};
  };
  return {size(), make, options};
}

}  // namespace reel::images
