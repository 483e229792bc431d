// Tells audio formats apart, and finds the faults in them that libsndfile passes over.
#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstring>
#include <fstream>
#include <reel/core/error.hpp>
#include <reel/speech/audio/decoder.hpp>

namespace reel::speech {
namespace {

using namespace std::string_view_literals;

class Bytes {
 public:
  explicit Bytes(const std::filesystem::path& path) : file_(path, std::ios::binary) {
    if (!file_) fail("cannot read: ", std::strerror(errno));
  }

  // Zeros past the end.
  std::string at(int64_t offset, size_t count) {
    std::string bytes(count, '\0');
    file_.clear();
    file_.seekg(offset).read(bytes.data(), static_cast<std::streamsize>(count));
    return bytes;
  }

 private:
  std::ifstream file_;
};

unsigned byte_at(std::string_view bytes, size_t i) { return static_cast<unsigned char>(bytes[i]); }

// Past any ID3 tags, whose size has 7 bits to a byte.
std::string head_of(Bytes& file, bool& tagged) {
  int64_t offset = 0;
  std::string head = file.at(0, 1024);
  for (; head.starts_with("ID3"); head = file.at(offset, 1024), tagged = true) {
    int64_t size = 0;
    for (size_t i = 6; i < 10; ++i) size = size << 7 | (byte_at(head, i) & 0x7fU);
    offset += 10 + size;
  }
  return head;
}

const char* unsupported_format(std::string_view head) {
  if (head.substr(4, 4) == "ftyp") return "M4A (MP4)";
  if (head.starts_with("\x1A\x45\xDF\xA3")) return "WebM (Matroska)";
  if (head.starts_with("\x30\x26\xB2\x75")) return "WMA";
  if (head.starts_with("OggS") && head.substr(29, 4) == "FLAC") return "FLAC inside Ogg";
  if (head.starts_with("#!AMR")) return "AMR";
  if (byte_at(head, 0) == 0xFF && (byte_at(head, 1) & 0xF6U) == 0xF0) return "AAC";
  if (head.starts_with("NIST_1A") && head.find("embedded-shorten") != std::string_view::npos)
    return "SPHERE compressed with Shorten";
  return nullptr;
}

// One word to a shell, and a file to ffmpeg, whatever it holds.
std::string as_argument(const std::filesystem::path& path) {
  std::string word = path.is_absolute() ? "'" : "'./";
  for (const char c : path.string()) word += c == '\'' ? "'\\''"sv : std::string_view(&c, 1);
  return word + "'";
}

int64_t little_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = bytes.size(); i-- > 0;) value = value << 8 | byte_at(bytes, i);
  return static_cast<int64_t>(value);
}

[[noreturn]] void ask_to_convert(const std::filesystem::path& path, const char* format) {
  std::filesystem::path target = path;
  target.replace_extension(path.extension() == ".flac" ? ".wav" : ".flac");
  fail("it is ", format, ", which Reel does not read; convert it with: ffmpeg -i ",
       as_argument(path), " -vn ", as_argument(target));
}

// A recorder that writes to a pipe leaves a size near 2^31 or 2^32, which promises nothing. RF64
// has the size in its first chunk.
std::string wav_warning(Bytes& file, const std::filesystem::path& path, std::string_view head,
                        int64_t file_bytes) {
  for (int64_t offset = 12; offset + 8 <= file_bytes;) {
    const std::string chunk = file.at(offset, 8);
    int64_t size = little_endian(chunk.substr(4));
    const int64_t left = file_bytes - offset - 8;
    if (chunk.starts_with("data")) {
      if (size == 0 && left > 1024) ask_to_convert(path, "a WAV whose header was never finished");
      const bool streamed =
          head.starts_with("RIFF") && ((size & 0x7FFFFFFF) >= 0x7FFF0000 || size == 0x80000000);
      if (head.starts_with("RF64")) size = little_endian(head.substr(28, 8));
      return size <= left + 1 || streamed ? ""
                                          : message("it is cut short: its header promises ", size,
                                                    " bytes of audio, but ", left, " are there");
    }
    offset += 8 + size + size % 2;
  }
  return "";
}

// A page names its stream, and the last one says that it is.
std::string ogg_warning(Bytes& file, std::string_view head, int64_t file_bytes) {
  constexpr int64_t longest_page = 65307;
  const std::string tail =
      file.at(std::max<int64_t>(0, file_bytes - longest_page), longest_page + 27);
  const size_t last = tail.rfind("OggS\0"sv, longest_page);
  if (last == std::string::npos) return "";
  if (tail.substr(last + 14, 4) != head.substr(14, 4))
    return "it is several Ogg files joined, of which only the first is read; convert it with "
           "ffmpeg";
  return (byte_at(tail, last + 5) & 4U) != 0 ? "" : "it may be cut short: its last page is missing";
}

std::string sphere_warning(std::string_view head, int64_t frames) {
  constexpr std::string_view field = "sample_count -i ";
  const size_t at = head.find(field);
  int64_t promised = 0;
  if (at != std::string_view::npos)
    std::from_chars(head.begin() + at + field.size(), head.end(), promised);
  return promised <= frames ? "" : cut_short(promised, frames);
}

}  // namespace

std::string cut_short(int64_t promised, int64_t found) {
  return message("it is cut short: its header promises ", promised, " samples, but ", found,
                 " are there");
}

std::unique_ptr<AudioDecoder> open_audio(const std::filesystem::path& path) {
  std::error_code problem;
  if (std::filesystem::is_directory(path, problem)) fail("it is a folder");
  if (std::filesystem::is_fifo(path, problem))
    return open_with_sndfile(path);  // it can be read only once
  Bytes file(path);
  bool tagged = false;
  const std::string head = head_of(file, tagged);
  if (const char* format = unsupported_format(head)) ask_to_convert(path, format);
  const bool has_mpeg_frame = byte_at(head, 0) == 0xFF && byte_at(head, 1) >= 0xE0;
  const bool may_be_padded = (tagged || path.extension() == ".mp3") && head[0] == 0;
  if (has_mpeg_frame || may_be_padded ||
      (tagged && !head.starts_with("fLaC") && !head.starts_with("RIFF")))
    return open_mp3(path, head.substr(0, 48).find("Xing") != std::string::npos ||
                              head.substr(0, 48).find("Info") != std::string::npos);
  std::unique_ptr<AudioDecoder> decoder = open_with_sndfile(path);
  const auto bytes = static_cast<int64_t>(std::filesystem::file_size(path, problem));
  if (tagged || problem) return decoder;
  if (head.starts_with("RIFF") || head.starts_with("RF64"))
    decoder->warning = wav_warning(file, path, head, bytes);
  if (head.starts_with("OggS")) decoder->warning = ogg_warning(file, head, bytes);
  if (head.starts_with("NIST_1A"))
    decoder->warning = sphere_warning(head, decoder->frames.value_or(INT64_MAX));
  return decoder;
}

}  // namespace reel::speech
