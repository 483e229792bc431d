#include <zip.h>

#include <filesystem>
#include <list>
#include <reel/core/files.hpp>
#include <reel/core/printable.hpp>
#include <reel/data/arrays/npy.hpp>
#include <reel/data/numpy.hpp>

namespace reel {
namespace {

constexpr std::string_view suffix = ".npy";

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Archive open_archive(const std::string& path, int flags) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code), zip_discard);
  if (archive) return archive;
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::string reason = zip_error_strerror(&error);
  zip_error_fini(&error);
  fail(path, ": cannot open it as a .npz file: ", reason);
}

nn::NamedTensor read_entry(const std::string& path, zip_t* archive, int64_t i) {
  zip_stat_t entry;
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(archive, i, 0),
                                                               zip_fclose);
  if (!file || zip_stat_index(archive, i, 0, &entry) != 0) fail(path, ": ", zip_strerror(archive));
  const std::string name = entry.name;
  return naming_errors(message(path, ": ", printable(name)), [&] {
    const auto read = [&](void* to, int64_t count) { return zip_fread(file.get(), to, count); };
    const Tensor x = detail::read_npy(read, static_cast<int64_t>(entry.size));
    if (char more = 0; read(&more, 1) != 0) fail("it is damaged");  // by its checksum or its size
    return nn::NamedTensor{
        name.substr(0, name.size() - (name.ends_with(suffix) ? suffix.size() : 0)), x};
  });
}

}  // namespace

std::vector<nn::NamedTensor> load_npz(const std::string& path,
                                      const std::vector<std::string>& names) {
  const Archive archive = open_archive(path, ZIP_RDONLY);
  std::vector<nn::NamedTensor> tensors;
  for (const std::string& name : names) {
    const int64_t i = zip_name_locate(archive.get(), (name + std::string(suffix)).c_str(), 0);
    if (i < 0) fail(path, ": it has no array '", printable(name), "'");
    tensors.push_back(read_entry(path, archive.get(), i));
  }
  for (int64_t i = 0; names.empty() && i < zip_get_num_entries(archive.get(), 0); ++i)
    tensors.push_back(read_entry(path, archive.get(), i));
  return tensors;
}

// libzip writes under a temporary name too, but it would write no file for no arrays.
void save_npz(const std::vector<nn::NamedTensor>& tensors, const std::string& path,
              bool compresses) {
  if (tensors.empty()) fail(path, ": there are no tensors to save");
  std::list<std::string> contents;
  std::error_code no_file;
  const std::string linked = std::filesystem::canonical(path, no_file);
  Archive archive = open_archive(no_file ? path : linked, ZIP_CREATE | ZIP_TRUNCATE);
  for (const auto& [name, x] : tensors) {
    const std::string& bytes = contents.emplace_back(detail::npy_bytes(x));
    zip_source_t* source = zip_source_buffer(archive.get(), bytes.data(), bytes.size(), 0);
    const int64_t i =
        zip_file_add(archive.get(), (name + std::string(suffix)).c_str(), source, ZIP_FL_ENC_UTF_8);
    if (i < 0) zip_source_free(source);
    if (i < 0 || zip_set_file_compression(archive.get(), i,
                                          compresses ? ZIP_CM_DEFLATE : ZIP_CM_STORE, 6) != 0)
      fail(path, ": cannot add '", printable(name), "': ", zip_strerror(archive.get()));
  }
  if (zip_close(archive.get()) != 0) fail(path, ": cannot write: ", zip_strerror(archive.get()));
  std::ignore = archive.release();
}

}  // namespace reel
