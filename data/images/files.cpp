// JPEG by libjpeg-turbo, PNG by libpng, and the orientation by libexif.
#include <libexif/exif-data.h>
#include <png.h>
#include <turbojpeg.h>

#include <reel/autograd/operations.hpp>
#include <reel/core/files.hpp>
#include <reel/data/images.hpp>

namespace reel::images {
namespace {

constexpr int64_t most_pixels = 1 << 27, most_bytes = 1 << 30;

Array empty_image(int64_t height, int64_t width, int64_t channels) {
  if (height * width > most_pixels)
    fail("it has ", width, " by ", height, " pixels, past the limit of ", most_pixels, " in all");
  return Array::empty({height, width, channels}, DType::uint8, Device::cpu());
}

// EXIF numbers the eight ways in which a camera may have been held.
Tensor upright(Tensor image, const unsigned char* bytes, size_t size) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(bytes, size), exif_data_unref);
  const ExifEntry* entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < 2) return image;
  const int way = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  if (way >= 5 && way <= 8) image = image.transpose(0, 1);
  if (way == 2 || way == 3 || way == 6 || way == 7) image = image.flip(1);
  if (way == 3 || way == 4 || way == 7 || way == 8) image = image.flip(0);
  return image.contiguous();
}

Tensor decode_jpeg(const std::string& file) {
  const std::unique_ptr<void, decltype(&tjDestroy)> decoder(tjInitDecompress(), tjDestroy);
  const auto* bytes = reinterpret_cast<const unsigned char*>(file.data());
  // Many whole files have stray bytes or odd markers, of which it only warns.
  const auto check = [&](int status) {
    if (status == 0) return;
    const std::string reason = tjGetErrorStr2(decoder.get());
    const bool is_harmless = reason.find("extraneous bytes") != std::string::npos ||
                             reason.starts_with("Warning:") || reason.starts_with("Invalid SOS") ||
                             reason.starts_with("Unknown Adobe");
    if (tjGetErrorCode(decoder.get()) == TJERR_FATAL || !is_harmless)
      fail("cannot read it as JPEG: ", reason);
  };
  int width = 0, height = 0, sampling = 0, space = 0;
  check(tjDecompressHeader3(decoder.get(), bytes, file.size(), &width, &height, &sampling, &space));
  if (width < 1 || height < 1) fail("cannot read it as JPEG: it has no picture");
  const bool is_ink = space == TJCS_CMYK || space == TJCS_YCCK;
  const Array pixels = empty_image(height, width, is_ink ? 4 : 3);
  check(tjDecompress2(decoder.get(), bytes, file.size(), pixels.data<uint8_t>(), width, 0, height,
                      is_ink ? TJPF_CMYK : TJPF_RGB, TJFLAG_LIMITSCANS));
  Tensor image(pixels);
  if (is_ink)  // which is stored inverted
    image = round(image.slice(2, 0, 3) * (image.slice(2, 3) / 255.0)).to(DType::uint8);
  return upright(image, bytes, file.size());
}

struct Png : png_image {
  Png() : png_image{.version = PNG_IMAGE_VERSION} {}
  Png(const Png&) = delete;
  Png& operator=(const Png&) = delete;
  ~Png() { png_image_free(this); }

  void check(int is_good) const {
    if (is_good == 0) fail("PNG: ", +message);
  }
};

Tensor decode_png(const std::string& file) {
  Png png;
  png.check(png_image_begin_read_from_memory(&png, file.data(), file.size()));
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  png.format = PNG_FORMAT_RGB;
  const Array pixels = empty_image(png.height, png.width, 3);
  constexpr png_color white{255, 255, 255};
  png.check(png_image_finish_read(&png, &white, pixels.data(), 0, nullptr));
  return Tensor(pixels);
}

}  // namespace

Tensor read(const std::string& path) {
  const std::string file = read_file(path, most_bytes);
  return naming_errors(path, [&] {
    if (file.starts_with("\x89PNG")) return decode_png(file);
    if (!file.starts_with("\xFF\xD8")) fail("it is neither JPEG nor PNG");
    return decode_jpeg(file);
  });
}

void write_png(const Tensor& image, const std::string& path) {
  const int64_t channels = image.rank() == 3 ? image.size(2) : 0;
  if ((channels != 1 && channels != 3 && channels != 4) || image.numel() == 0 ||
      image.numel() > channels * most_pixels ||
      (image.dtype() != DType::uint8 && !is_floating(image.dtype())))
    fail("write_png: the image is ", image.dtype(), " ", image.shape(),
         ", not uint8 or floating [height, width, 1, 3 or 4] of 1 to 2^27 pixels");
  const std::vector<uint8_t> pixels =
      (is_floating(image.dtype()) ? round(clamp(image.to(DType::float32), 0, 1) * 255) : image)
          .to_vector<uint8_t>();
  Png png;
  png.height = image.size(0);
  png.width = image.size(1);
  png.format = channels == 1 ? PNG_FORMAT_GRAY : (channels == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_RGBA);
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  std::string bytes(size, '\0');
  png.check(png_image_write_to_memory(&png, bytes.data(), &size, 0, pixels.data(), 0, nullptr));
  write_file(path, std::string_view(bytes).substr(0, size));
}

}  // namespace reel::images
