#include <algorithm>
#include <cmath>
#include <reel/autograd/operations.hpp>
#include <reel/data/images.hpp>

namespace reel::images {
namespace {

void check_image(const char* who, const Tensor& image) {
  if (image.rank() != 3 || image.numel() == 0)
    fail(who, ": the image is ", image.shape(), ", not [height, width, channels]");
}

Tensor as_floats(const Tensor& image) {
  return image.dtype() == DType::uint8 ? image / 255.0 : image;
}

Tensor resized(const Tensor& image, int64_t size) {
  return interpolate(as_floats(image).unsqueeze(0), size,
                     {.mode = Interpolation::linear, .antialias = true})[0];
}

Tensor anywhere(const Tensor& image, int64_t height, int64_t width, Random& random) {
  const Tensor rows = image.narrow(0, random.integer(0, image.size(0) - height + 1), height);
  return rows.narrow(1, random.integer(0, image.size(1) - width + 1), width);
}

}  // namespace

Tensor center_crop(const Tensor& image, int64_t size, double share) {
  check_image("center_crop", image);
  if (!(share > 0 && share <= 1)) fail("center_crop: the share is ", share, ", not in (0, 1]");
  const auto shorter = static_cast<double>(std::min(image.size(0), image.size(1)));
  const int64_t side = std::max<int64_t>(std::llround(share * shorter), 1);
  return resized(
      image.narrow(0, (image.size(0) - side) / 2, side).narrow(1, (image.size(1) - side) / 2, side),
      size);
}

Tensor random_resized_crop(const Tensor& image, int64_t size, Random& random,
                           const CropOptions& options) {
  check_image("random_resized_crop", image);
  if (!(options.least_area > 0 && options.least_area <= 1 && options.most_aspect >= 1))
    fail("random_resized_crop: least_area must be in (0, 1], and most_aspect at least 1");
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area =
        random.uniform(options.least_area, 1) * static_cast<double>(image.size(0) * image.size(1));
    const double aspect = std::pow(options.most_aspect, random.uniform(-1, 1));
    const int64_t height = std::llround(std::sqrt(area / aspect)),
                  width = std::llround(std::sqrt(area * aspect));
    if (std::min(height, width) > 0 && height <= image.size(0) && width <= image.size(1))
      return resized(anywhere(image, height, width, random), size);
  }
  return center_crop(image, size, 1);
}

Tensor random_crop(const Tensor& image, int64_t size, Random& random, int64_t padding) {
  check_image("random_crop", image);
  const Tensor padded = pad(pad(image, 0, padding, padding), 1, padding, padding);
  if (size < 1 || size > std::min(padded.size(0), padded.size(1)))
    fail("random_crop: cannot take ", size, " by ", size, " from ", padded.shape());
  return as_floats(anywhere(padded, size, size, random));
}

Tensor random_flip(const Tensor& image, Random& random) {
  check_image("random_flip", image);
  return as_floats(random.integer(0, 2) == 1 ? image.flip(1) : image);
}

Tensor color_jitter(const Tensor& image, Random& random, double strength) {
  check_image("color_jitter", image);
  if (image.size(2) != 3 || !(strength >= 0 && strength <= 1))
    fail("color_jitter: it needs three channels and a strength in [0, 1], not ", image.shape(),
         " and ", strength);
  Tensor x = as_floats(image);
  const auto grey = [&] { return linear(x, tensor({0.299F, 0.587F, 0.114F}, {1, 3}, x.device())); };
  const auto move_from = [&](const Tensor& start) {
    x = clamp(lerp(start, x, 1 + strength * random.uniform(-1, 1)), 0, 1);
  };
  move_from(zeros({}, options_of(x)));
  move_from(mean(grey()));
  move_from(grey());
  return x;
}

Tensor normalize(const Tensor& image, const std::vector<float>& mean,
                 const std::vector<float>& stddev) {
  return (as_floats(image) - tensor(mean, image.device())) / tensor(stddev, image.device());
}

}  // namespace reel::images
