// A few vectors times a 16-bit matrix. Small whole numbers make every sum exact.
#include "support/check_op.hpp"

using namespace test;

namespace {

Host whole_numbers(const Shape& shape, uint64_t seed) {
  Host host{shape, random_values(shape.product(), seed, -1, 1)};
  for (double& value : host.values) value = std::round(value);
  return host;
}

Tensor on_device(const Host& x, DType type, bool transposed) {
  const Tensor plain = make(x.values, x.shape, type);
  return transposed ? plain.transpose(-1, -2).clone().transpose(-1, -2) : plain;
}

}  // namespace

TEST_CASE("16-bit matmuls with few rows or columns are exact at the edges of their tiles") {
  for (const auto& [batch, m, k, n] : std::vector<std::array<int64_t, 4>>{{1, 1, 33, 1025},
                                                                          {1, 5, 131, 37},
                                                                          {3, 6, 32, 33},
                                                                          {1, 7, 47, 65},
                                                                          {1, 33, 35, 34},
                                                                          {1, 67, 49, 1},
                                                                          {2, 35, 33, 3}}) {
    const Host a = whole_numbers({batch, m, k}, 1);
    const Host b = whole_numbers({batch, k, n}, 2);
    const Host bias = whole_numbers({n}, 3);
    const Host product = matrix_product({a, b});
    const Host affine = each_pair([](double x, double y) { return x + y; })({product, bias});
    for (const DType type : {DType::bfloat16, DType::float16}) {
      for (int form = 0; form < 4; ++form) {
        INFO(message(type, " ", a.shape, " by ", b.shape, ", form ", form));
        const Tensor left = on_device(a, type, form / 2 == 1);
        const Tensor right = on_device(b, type, form % 2 == 1);
        CHECK(close(matmul(left, right), product.values));
        if (batch > 1) continue;
        CHECK(close(linear(left, right[0].transpose(0, 1), make(bias.values, {n}, type)),
                    affine.values));
      }
    }
  }
}

TEST_CASE("an infinity in a 16-bit matrix stays in its own row") {
  for (const DType type : {DType::bfloat16, DType::float16}) {
    Values weight(66, 1);
    weight[33] = inf;
    CHECK(close(linear(ones({1, 33}, {type, device()}), make(weight, {2, 33}, type)), {33, inf}));
  }
}
