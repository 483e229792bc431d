// Images as [height, width, 3], in red, green and blue. Link `reel::data`.
#pragma once

#include <array>
#include <reel/training/data_loader.hpp>

namespace reel::images {

/// A JPEG or PNG file as uint8, turned upright as its EXIF data says. What is transparent becomes
/// white. It may have 2^27 pixels.
REEL_API Tensor read(const std::string& path);
/// uint8, or floats from 0 to 1, with 1, 3 or 4 channels.
REEL_API void write_png(const Tensor& image, const std::string& path);

// These take uint8, or floats from 0 to 1, and give such floats. Resizing is bilinear and
// antialiased.

/// The middle square, whose side is that `share` of the shorter one, resized to `size`.
REEL_API Tensor center_crop(const Tensor& image, int64_t size, double share = 0.875);

struct CropOptions {
  double least_area = 0.08;  // as a share
  double most_aspect = 4.0 / 3;
};
/// A random rectangle, resized to a square.
REEL_API Tensor random_resized_crop(const Tensor& image, int64_t size, Random& random,
                                    const CropOptions& options = {});
/// A random square of the image with so many zeros around it.
REEL_API Tensor random_crop(const Tensor& image, int64_t size, Random& random, int64_t padding = 0);
/// Left and right, half of the time.
REEL_API Tensor random_flip(const Tensor& image, Random& random);
/// Scales the brightness, the contrast and the saturation, each by up to that share.
REEL_API Tensor color_jitter(const Tensor& image, Random& random, double strength = 0.4);

/// (x - mean) / stddev for each channel, of a batch too. The defaults are ImageNet's.
REEL_API Tensor normalize(const Tensor& image,
                          const std::vector<float>& mean = {0.485F, 0.456F, 0.406F},
                          const std::vector<float>& stddev = {0.229F, 0.224F, 0.225F});

/// A data set with a subfolder for each class. It takes the JPEG and PNG files at any depth, in the
/// order of their names, and passes over hidden files and folders.
class REEL_API Folder {
 public:
  /// Given the `classes` of a training set, its labels are theirs, and any other class is an error.
  explicit Folder(const std::string& path, const std::vector<std::string>& classes = {});

  const std::vector<std::string>& classes() const { return classes_; }
  int64_t size() const { return static_cast<int64_t>(items_.size()); }

  /// Batches of images, each made one size by `prepare`, and of their int64 labels.
  training::DataLoader<std::array<Tensor, 2>> loader(
      std::function<Tensor(const Tensor&, Random&)> prepare,
      const training::DataOptions& options) const;

 private:
  std::vector<std::string> classes_;
  std::vector<std::pair<std::string, int64_t>> items_;
};

}  // namespace reel::images
