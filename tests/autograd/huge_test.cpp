// Tensors with more elements than 32 bits can count. They need about 5 GB of memory.
#include "support/test.hpp"

using namespace test;

namespace {

constexpr int64_t columns = (int64_t{1} << 16) + 1;
constexpr int64_t rows = (int64_t{1} << 15) + 1;
constexpr int64_t count = rows * columns;
static_assert(count > int64_t{1} << 31);

using Integers = std::vector<int64_t>;

}  // namespace

TEST_CASE("a mask of more than 2^31 elements" * doctest::test_suite("long")) {
  Tensor mask = ones({count}, {DType::boolean, device()});
  mask = logical_not(index_copy(std::move(mask), 0, integers({5, count - 2}), false));
  CHECK(sum(mask).item<int64_t>() == 2);
  CHECK(argwhere(mask).to_vector<int64_t>() == Integers{5, count - 2});
  CHECK(argmax(mask.slice(0, 6)).item<int64_t>() == count - 8);
  CHECK(close(gather(mask, 0, integers({count - 2, count - 1})), {1, 0}));
  CHECK(close(mask.clone().slice(0, -3), {0, 1, 0}));

  const Tensor table = mask.reshape({rows, columns});
  CHECK(argwhere(any(table, 1)).to_vector<int64_t>() == Integers{0, rows - 1});
  CHECK(argwhere(any(table, 0)).to_vector<int64_t>() == Integers{5, columns - 2});
  const Tensor last_row = arange(rows, device()).unsqueeze(1) == rows - 1;
  CHECK(count_nonzero(table.flip(1) ^ last_row).item<int64_t>() == columns);
}

TEST_CASE("sums past 2^32 elements" * doctest::test_suite("long")) {
  CHECK(sum(ones({}, {DType::uint8, device()}).expand({2 * count})).item<int64_t>() == 2 * count);
  empty_cache(device());
}
