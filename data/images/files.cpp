// JPEG by libjpeg-turbo, PNG by libpng, and the orientation by libexif.
#include <cstdio>
// They need that first:
#include <jerror.h>
#include <jpeglib.h>
#include <libexif/exif-data.h>
#include <png.h>

#include <algorithm>
#include <array>
#include <reel/autograd/operations.hpp>
#include <reel/core/files.hpp>
#include <reel/data/images.hpp>

namespace reel::images {
namespace {

constexpr int64_t most_pixels = 1 << 27, most_bytes = 1 << 30, most_scans = 500;
constexpr std::string_view exif_mark("Exif\0\0", 6);

Array empty_image(int64_t height, int64_t width, int64_t channels) {
  if (height * width > most_pixels)
    fail("it has ", width, " by ", height, " pixels, past the limit of ", most_pixels, " in all");
  return Array::empty({height, width, channels}, DType::uint8, Device::cpu());
}

// EXIF numbers the eight ways in which a camera may have been held.
Tensor upright(Tensor image, const std::string& tags) {
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(tags.data()), tags.size()),
      exif_data_unref);
  const ExifEntry* entry =
      exif ? exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION) : nullptr;
  if (entry == nullptr || entry->size < 2) return image;
  const int way = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  if (way >= 5 && way <= 8) image = image.transpose(0, 1);
  if (way == 2 || way == 3 || way == 6 || way == 7) image = image.flip(1);
  if (way == 3 || way == 4 || way == 7 || way == 8) image = image.flip(0);
  return image.contiguous();
}

[[noreturn]] void refuse_jpeg(j_common_ptr jpeg) {
  char reason[JMSG_LENGTH_MAX];
  jpeg->err->format_message(jpeg, +reason);
  fail("cannot read it as JPEG: ", +reason);
}

// Many whole files have stray bytes or odd markers. Any other warning means that pixels are lost.
void judge_warning(j_common_ptr jpeg, int level) {
  constexpr std::array harmless{JWRN_EXTRANEOUS_DATA, JWRN_ADOBE_XFORM, JWRN_JFIF_MAJOR,
                                JWRN_NOT_SEQUENTIAL};
  if (level < 0 && std::ranges::count(harmless, jpeg->err->msg_code) == 0) refuse_jpeg(jpeg);
}

void limit_scans(j_common_ptr jpeg) {
  if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number > most_scans)
    fail("it has more than ", most_scans, " scans");
}

Tensor decode_jpeg(const std::string& file) {
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{.progress_monitor = limit_scans};
  jpeg_decompress_struct jpeg{.err = jpeg_std_error(&errors)};
  errors.error_exit = refuse_jpeg;
  errors.emit_message = judge_warning;
  jpeg_create_decompress(&jpeg);
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> owner(
      &jpeg, jpeg_destroy_decompress);
  jpeg.progress = &progress;
  jpeg_mem_src(&jpeg, reinterpret_cast<const unsigned char*>(file.data()), file.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xffff);
  jpeg_read_header(&jpeg, TRUE);
  std::string tags;
  for (const auto* marker = jpeg.marker_list; marker != nullptr && !tags.starts_with(exif_mark);
       marker = marker->next)
    tags.assign(reinterpret_cast<const char*>(marker->data), marker->data_length);
  const bool is_ink = jpeg.num_components == 4;
  jpeg.out_color_space = is_ink ? JCS_CMYK : JCS_RGB;
  const Array pixels = empty_image(jpeg.image_height, jpeg.image_width, is_ink ? 4 : 3);
  jpeg_start_decompress(&jpeg);
  while (jpeg.output_scanline < jpeg.output_height) {
    JSAMPROW row = pixels.data<uint8_t>() + jpeg.output_scanline * pixels.stride(0);
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  Tensor image(pixels);
  if (is_ink)  // which is stored inverted
    image = round(image.slice(2, 0, 3) * (image.slice(2, 3) / 255.0)).to(DType::uint8);
  return upright(image, tags);
}

struct PngReader {
  std::string_view rest;
  png_structp png = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr,
      [](png_structp, const char* reason) { fail("PNG: ", reason); },
      [](png_structp, const char*) {});
  png_infop info = png_create_info_struct(png);

  explicit PngReader(std::string_view file) : rest(file) {
    png_set_read_fn(png, &rest, [](png_structp reader, png_bytep to, size_t count) {
      auto& bytes = *static_cast<std::string_view*>(png_get_io_ptr(reader));
      if (bytes.copy(reinterpret_cast<char*>(to), count) < count) fail("PNG: it is cut short");
      bytes.remove_prefix(count);
    });
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }
};

// libpng's simple reader applies gamma, which image libraries do not, and misplaces the rows of
// interlaced 16-bit files.
Tensor decode_png(const std::string& file) {
  PngReader reader(file);  // NOLINT(misc-const-correctness): libpng advances it
  auto& [rest, png, info] = reader;
  png_read_info(png, info);
  png_set_expand(png);
  png_set_scale_16(png);
  png_set_gray_to_rgb(png);
  png_set_interlace_handling(png);
  png_read_update_info(png, info);
  const Array pixels = empty_image(png_get_image_height(png, info), png_get_image_width(png, info),
                                   png_get_channels(png, info));
  std::vector<png_bytep> rows(pixels.size(0));
  for (int64_t i = 0; i < std::ssize(rows); ++i)
    rows[i] = pixels.data<uint8_t>() + i * pixels.stride(0);
  png_read_image(png, rows.data());
  png_read_end(png, info);
  Tensor image(pixels);
  if (image.size(2) == 4)
    image =
        round(255 - (255 - image.slice(2, 0, 3)) * (image.slice(2, 3) / 255.0)).to(DType::uint8);
  png_uint_32 size = 0;
  png_bytep tags = nullptr;
  if (png_get_eXIf_1(png, info, &size, &tags) == 0) return image;
  return upright(image, std::string(exif_mark).append(reinterpret_cast<const char*>(tags), size));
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
