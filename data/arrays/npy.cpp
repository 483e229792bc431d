// The header is a Python dictionary, which NumPy always writes in one form.
#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <reel/core/files.hpp>
#include <reel/core/printable.hpp>
#include <reel/data/arrays/npy.hpp>
#include <reel/data/numpy.hpp>

namespace reel {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr int64_t most_header_bytes = 10'000;  // as in NumPy

// In the order of `DType`.
constexpr std::array<std::string_view, 13> codes{"b1", "u1", "i1", "u2", "i2", "u4", "i4",
                                                 "u8", "i8", "f2", "",   "f4", "f8"};

// The rest of the header, from that key's value on.
std::string_view value_of(std::string_view header, const char* key) {
  const size_t place = header.find(message("'", key, "':"));
  if (place == std::string_view::npos) fail("its header has no '", key, "'");
  header.remove_prefix(header.find(':', place) + 1);
  return header.substr(std::min(header.find_first_not_of(' '), header.size()));
}

DType type_of(std::string_view descr) {
  const bool is_plain = descr.size() > 4 && descr[0] == '\'' && descr[4] == '\'';
  const auto* code = std::ranges::find(codes, is_plain ? descr.substr(2, 2) : "?");
  if (code == codes.end())
    fail("its type is ", printable(std::string(descr.substr(0, descr.find_first_of(",}")))),
         ", but Reel reads only booleans, integers and floats; save complex values as two arrays");
  return static_cast<DType>(code - codes.begin());
}

Shape shape_of(std::string_view text) {
  if (!text.starts_with('(') || text.find(')') == std::string_view::npos)
    fail("its shape is not a tuple");
  Shape shape;
  for (const char* at = text.data(); *(at += std::strspn(at, "(, L")) != ')';) {
    int64_t size = 0;
    const auto [end, problem] = std::from_chars(at, text.data() + text.size(), size);
    if (problem != std::errc()) fail("its shape is not a tuple of sizes");
    shape.push_back(size);
    at = end;
  }
  return shape;
}

}  // namespace

Tensor detail::read_npy(const std::function<int64_t(void*, int64_t)>& read, int64_t size) {
  const auto take = [&](void* to, int64_t count) {
    if (read(to, count) != count) fail("it is cut short or damaged");
    size -= count;
  };
  std::string header(magic.size() + 2, '\0');
  size -= read(header.data(), std::ssize(header));
  if (!header.starts_with(magic))
    fail("it is not a .npy file", header.starts_with("PK") ? "; use load_npz" : "");
  if (header[6] < 1 || header[6] > 3) fail("its format has the unknown version ", int{header[6]});
  int64_t length = 0;
  take(&length, header[6] == 1 ? 2 : 4);
  if (length > most_header_bytes)
    fail("its header has ", length, " bytes, past the limit of ", most_header_bytes);
  header.resize(length);
  take(header.data(), length);

  const std::string_view descr = value_of(header, "descr");
  const DType type = type_of(descr);
  const Shape shape = shape_of(value_of(header, "shape"));
  const int64_t count = checked_count("its shape", shape), each = size_of(type);
  if (count > size / each) fail("it is cut short: it has ", size, " bytes for ", type, " ", shape);
  Dims order;
  Shape stored;
  for (int i = 0; i < shape.size(); ++i) {
    order.push_back(value_of(header, "fortran_order").starts_with("True") ? shape.size() - 1 - i
                                                                          : i);
    stored.push_back(shape[static_cast<int>(order[i])]);
  }
  const Array x = Array::empty(stored, type == DType::boolean ? DType::uint8 : type, Device::cpu());
  take(x.data(), x.bytes());
  for (int64_t i = 0; i < count && descr[1] == '>'; ++i)
    std::reverse(x.data() + i * each, x.data() + (i + 1) * each);
  return Tensor(x.permute(order).to(type).contiguous());
}

std::string detail::npy_bytes(const Tensor& x) {
  const Array values = x.array().to(x.dtype() == DType::bfloat16 ? DType::float32 : x.dtype());
  std::string header =
      message("{'descr': '<", std::string(codes[static_cast<size_t>(values.dtype())]),
              "', 'fortran_order': False, 'shape': (");
  for (const int64_t size : x.shape()) header += message(size, ", ");
  header += ")}";
  header += std::string(63 - (header.size() + 10) % 64, ' ') + '\n';
  std::string bytes = std::string(magic) + '\1' + '\0' + static_cast<char>(header.size() % 256) +
                      static_cast<char>(header.size() / 256) + header;
  bytes.resize(bytes.size() + values.bytes());
  values.to_host(bytes.data() + header.size() + 10);
  return bytes;
}

Tensor load_npy(const std::string& path) {
  return naming_errors(path, [&] {
    std::error_code problem;
    const auto size = static_cast<int64_t>(std::filesystem::file_size(path, problem));
    std::ifstream file(path, std::ios::binary);
    if (problem || !file) fail("cannot read: ", problem ? problem.message() : std::strerror(errno));
    return detail::read_npy(
        [&](void* to, int64_t count) { return file.read(static_cast<char*>(to), count).gcount(); },
        size);
  });
}

void save_npy(const Tensor& x, const std::string& path) { write_file(path, detail::npy_bytes(x)); }

}  // namespace reel
