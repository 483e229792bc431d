#include <dlpack/dlpack.h>

#include <filesystem>
#include <reel/core/files.hpp>
#include <reel/data/dlpack.hpp>
#include <reel/data/numpy.hpp>

#include "support/check_op.hpp"

using namespace test;

namespace {

const Values counted{0, 1, 2, 3, 4, 5};

std::string given(const std::string& name) { return test_file("golden/data/" + name); }

}  // namespace

TEST_CASE("NumPy's own files, in either byte order and layout") {
  CHECK(load_npy(given("plain.npy")).shape() == Shape{2, 3});
  CHECK(close(load_npy(given("plain.npy")), counted));
  std::string seen;
  for (const auto& [name, x] : load_npz(given("arrays.npz"))) {
    seen += message(name, " ", x.dtype(), x.shape(), "; ");
    if (x.numel() == 6) CHECK(close(x, name == "mask" ? Values{0, 0, 0, 1, 1, 1} : counted));
  }
  CHECK(seen == message("big int16[2, 3]; columns float64[2, 3]; half float16[2, 3]; mask ",
                        DType::boolean, "[2, 3]; scalar int64[]; none uint8[0, 2]; "));
}

TEST_CASE("every type comes back from .npy and .npz") {
  const Folder folder;
  for (const DType type : all_types()) {
    const Tensor x = make(counted, {3, 2}, type).transpose(0, 1);
    save_npy(x, folder.path("x.npy"));
    save_npz({{"a/é", x}, {"b", x[0][1]}}, folder.path("x.npz"), type == DType::int32);
    const std::vector<nn::NamedTensor> both = load_npz(folder.path("x.npz"));
    REQUIRE(both.size() == 2);
    CHECK(both[0].name == "a/é");
    for (const Tensor& back : {load_npy(folder.path("x.npy")), both[0].tensor}) {
      CHECK(back.dtype() == (type == DType::bfloat16 ? DType::float32 : type));
      CHECK(close(back, values_of(x)));
    }
  }
  const std::string before = read_file(folder.path("x.npz"));
  CHECK(throws([&] { save_npz({{"a", zeros({1})}, {"a", zeros({1})}}, folder.path("x.npz")); },
               "cannot add 'a'"));
  CHECK(read_file(folder.path("x.npz")) == before);
}

TEST_CASE("a .npz file is saved through a link, and its arrays can be read by name") {
  const Folder folder;
  std::filesystem::create_symlink(folder.write("real.npz", "old"), folder.path("link.npz"));
  save_npz({{"a", make({1})}, {"b", make({2})}}, folder.path("link.npz"));
  const std::vector<nn::NamedTensor> one = load_npz(folder.path("real.npz"), {"b"});
  REQUIRE(one.size() == 1);
  CHECK(one[0].tensor.item() == 2);
  CHECK(throws([&] { load_npz(folder.path("real.npz"), {"c"}); }, "it has no array 'c'"));
}

TEST_CASE("a bad NumPy file is refused by name, before any memory is taken for it") {
  const Folder folder;
  const std::string good = read_file(given("plain.npy"));
  const auto refuses = [&](const std::string& bytes, const char* reason) {
    return throws([&] { load_npy(folder.write("x.npy", bytes)); }, message("x.npy: ", reason));
  };
  for (size_t size = 0; size < good.size(); ++size) CHECK(refuses(good.substr(0, size), ""));
  CHECK(refuses(std::string(good).replace(good.find("(2, 3)"), 20, "(9999999999999, 3)} "),
                "it is cut short"));
  CHECK(refuses(read_file(given("complex.npy")), "its type is '<c16'"));
  CHECK(refuses(read_file(given("arrays.npz")), "it is not a .npy file; use load_npz"));
  CHECK(throws([&] { load_npz(given("plain.npy")); }, "cannot open it as a .npz file"));
  save_npz({{"x", make({1, 2, 3})}}, folder.path("x.npz"));
  std::string flipped = read_file(folder.path("x.npz"));
  flipped[flipped.find(" \n") + 4] ^= 1;
  CHECK(throws([&] { load_npz(folder.write("x.npz", flipped)); }, "damaged"));
}

TEST_CASE("DLPack shares memory both ways, and frees it once") {
  static int freed = 0;
  std::vector<int16_t> values{9, 0, 1, 2, 3};
  std::array<int64_t, 2> shape{2, 2}, strides{1, 2};
  DLManagedTensor theirs{
      {values.data(), {kDLCPU, 0}, 2, {kDLInt, 16, 1}, shape.data(), strides.data(), 2},
      nullptr,
      [](DLManagedTensor*) { ++freed; }};
  {
    const Tensor x = from_dlpack(&theirs);
    CHECK(x.data<int16_t>() == &values[1]);
    CHECK(close(x, {0, 2, 1, 3}));
    CHECK(freed == 0);
  }
  CHECK(freed == 1);
  theirs.dl_tensor.dtype.bits = 4;
  CHECK(throws([&] { from_dlpack(&theirs); }, "has no type"));
  CHECK(freed == 2);

  const Tensor ours = make(counted, {2, 3}).slice(1, 1);
  DLManagedTensor* lent = to_dlpack(ours);
  CHECK(lent->dl_tensor.data == ours.data<float>());
  CHECK(lent->dl_tensor.strides[0] == 3);
  CHECK(close(from_dlpack(lent), {1, 2, 4, 5}));
}
