// Tensors with more elements than 32 bits can count. They need about 5 GB of memory, or else are
// for a GPU that has what they ask for.
#include "support/test.hpp"

using namespace test;

namespace {

constexpr int64_t columns = (int64_t{1} << 16) + 1;
constexpr int64_t rows = (int64_t{1} << 15) + 1;
constexpr int64_t count = rows * columns;
static_assert(count > int64_t{1} << 31);

using Integers = std::vector<int64_t>;

bool gpu_has(int64_t gibibytes) { return !on_cpu() && free_memory(device()) >= gibibytes << 30; }

// -1, 0 or 1 in float64, sparse enough that sums are exact in 16 bits.
Tensor signs(const Shape& shape) {
  const Tensor draws = randint(0, 8, shape, device());
  return (draws == 0).to(DType::float64) - (draws == 1).to(DType::float64);
}

// x at the far end of an axis of zeros.
Tensor at_end(const Tensor& x, int axis, int64_t size, DType type = DType::bfloat16) {
  return pad(x.to(type), axis, size - x.size(axis), 0);
}

bool is_at_end(const Tensor& got, const Tensor& expected, int axis) {
  return all(got.slice(axis, -expected.size(axis)) == expected).item<bool>() &&
         !any(got.slice(axis, 0, -expected.size(axis)) != 0).item<bool>();
}

// With a matrix of [height, length] on either side, each way round.
void check_long_matmuls(int64_t height, int64_t length, DType type) {
  INFO(height, " by ", length);
  const Tensor end = signs({height, 64});
  const Tensor square = signs({height, height}) + 1;
  Tensor x = at_end(end, 1, length, type);
  CHECK(is_at_end(matmul(square.to(type), x), matmul(square, end), 1));
  CHECK(is_at_end(matmul(x.transpose(0, 1), square.to(type)), matmul(end.transpose(0, 1), square),
                  0));
  CHECK(close(matmul(square.to(type), x.slice(1, -64)), values_of(matmul(square, end))));
  x = slice_scatter(std::move(x), end, 1, 0, 64);
  const Tensor bias = arange(height, device());
  CHECK(close(linear(x, x, bias.to(type)), values_of(2 * linear(end, end) + bias)));
}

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

TEST_CASE("matmuls whose rows are 2^31 bytes long" * doctest::test_suite("long")) {
  manual_seed(1);
  check_long_matmuls(1, (int64_t{1} << 29) + 8, DType::float32);
}

TEST_CASE("16-bit matmuls whose rows are 2^31 bytes long" * doctest::test_suite("long") *
          doctest::skip(!gpu_has(48))) {
  check_long_matmuls(8, (int64_t{1} << 30) - 8, DType::bfloat16);
  check_long_matmuls(8, int64_t{1} << 30, DType::bfloat16);
  check_long_matmuls(2, (int64_t{1} << 31) + 8, DType::float16);
}

TEST_CASE("matmuls of more than 2^31 elements" * doctest::test_suite("long") *
          doctest::skip(!gpu_has(24))) {
  const Tensor end = signs({64, 64});
  const Tensor weight = signs({64, rows + 7});
  const Tensor y_end = matmul(end, weight);
  for (const DType type : {DType::bfloat16, DType::float32}) {
    const Tensor x = at_end(end, 0, columns + 7, type);
    const Tensor y = matmul(x, weight.to(type));
    CHECK(is_at_end(y, y_end, 0));
    CHECK(close(matmul(x.transpose(0, 1), y), values_of(matmul(end.transpose(0, 1), y_end))));
    const Tensor last_column = at_end(ones({1}, {.device = device()}), 0, y.size(1), type);
    CHECK(is_at_end(matmul(y, last_column), y_end.select(1, -1), 0));
  }
}

TEST_CASE("convolutions of more than 2^31 elements" * doctest::test_suite("long") *
          doctest::skip(!gpu_has(32))) {
  const auto check = [](const Shape& end, int axis, const Shape& kernel) {
    INFO(to_string(end), " with ", to_string(kernel));
    const auto results = [&](Tensor x, Tensor weight, const Tensor& upstream) {
      Tape tape;
      x = tape.watch(x);
      weight = tape.watch(weight);
      const ConvOptions options{.padding = 1, .groups = end.back() / kernel[1]};
      const Tensor y =
          x.rank() == 3 ? conv1d(x, weight, {}, options) : conv2d(x, weight, {}, options);
      const Gradients gradients = tape.backward(y, {.upstream = upstream});
      return std::array{y, gradients[x], gradients[weight]};
    };
    const Tensor x = pad(signs(end), axis, 1, 0);
    const Tensor upstream = pad(signs(end), axis, 1, 0);
    const Tensor weight = signs(kernel);
    const int64_t size = count / end.with(axis, 1).product() + 1;
    const auto expected = results(x, weight, upstream);
    const auto got =
        results(at_end(x, axis, size), weight.to(DType::bfloat16), at_end(upstream, axis, size));
    CHECK(is_at_end(got[0], expected[0], axis));
    CHECK(is_at_end(got[1], expected[1], axis));
    CHECK(close(got[2], values_of(expected[2])));
  };
  check({2, 32, 32, 64}, 0, {64, 64, 3, 3});
  check({1, 100, 64}, 1, {64, 64, 3});
  check({1, 100, 64}, 1, {64, 1, 3});
}

// Repeating the samples, the heads, or the positions of an attention repeats its results.
TEST_CASE("attention over more than 2^31 elements or scores" * doctest::test_suite("long") *
          doctest::skip(!gpu_has(64))) {
  const auto check = [](const Shape& shape, int axis, int64_t times,
                        const AttentionOptions& options) {
    INFO(to_string(shape), ", ", times, " times");
    const auto results = [&](Tensor x) {
      Tape tape;
      x = tape.watch(x);
      const Tensor y = scaled_dot_product_attention(x * 0.25, x.flip(2), x, options);
      return std::array{y, tape.backward(y, {.upstream = x.detach()})[x]};
    };
    const Tensor x = randn(shape, {DType::bfloat16, device()});
    const auto expected = results(x.to(DType::float64));
    const auto got = results(cat(std::vector<Tensor>(times, x), axis));
    for (size_t i = 0; i < got.size(); ++i) {
      const Tensor once = expected[i].to(x.dtype()).unsqueeze(axis);
      const Tensor error = amax(abs(got[i].unflatten(axis, {times, -1}) - once));
      CHECK(error.item() < 0.03 * amax(abs(once)).item());
    }
  };
  check({3, 16, 128, 128}, 0, 2730, {});  // the most that one call takes
  check({3, 16, 64, 128}, 0, 5467, {});
  check({1, 3, 4224, 64}, 1, 43, {.lengths = integers({4000}), .causal = true});
  check({1, 1, 384, 64}, 2, 172, {});
  empty_cache(device());
}
