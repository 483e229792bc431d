#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <memory>
#include <reel/core/error.hpp>
#include <reel/core/files.hpp>
#include <utility>

namespace reel {

std::string read_file(const std::string& path) {
  const auto close = [](std::FILE* file) { std::fclose(file); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rbe"), close);
  std::string bytes;
  std::array<char, 1 << 16> block;
  while (file && std::feof(file.get()) == 0 && std::ferror(file.get()) == 0) {
    bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
  }
  if (!file || std::ferror(file.get()) != 0) fail(path, ": cannot read: ", std::strerror(errno));
  return bytes;
}

AtomicFile::AtomicFile(std::string path) : path_(std::move(path)) {
  static std::atomic<int> count{0};
  temporary_ = message(path_, ".", getpid(), "-", count++, ".partial");
  file_ = std::fopen(temporary_.c_str(), "wbe");
  if (file_ == nullptr) fail_writing();
}

AtomicFile::~AtomicFile() {
  if (file_ != nullptr) std::fclose(file_);
  if (!temporary_.empty()) std::remove(temporary_.c_str());
}

void AtomicFile::fail_writing() const { fail(path_, ": cannot write: ", std::strerror(errno)); }

void AtomicFile::write(std::string_view bytes) {
  if (bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail_writing();
}

void AtomicFile::flush() {
  if (std::fflush(file_) != 0 || fsync(fileno(file_)) != 0) fail_writing();
}

void AtomicFile::commit() {
  flush();
  if (std::fclose(std::exchange(file_, nullptr)) != 0) fail_writing();
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail_writing();
  temporary_.clear();
}

void write_file(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace reel
