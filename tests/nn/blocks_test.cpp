// What the twins of the published models, in tests/bench and tests/speech/models, leave unchecked.
#include "support/test.hpp"

using namespace test;

TEST_CASE("layers that are applied together give what each gives alone") {
  nn::Linear with_bias(4, 3);
  nn::Linear without(4, 5, {.bias = false});
  nn::move_to(with_bias, device());
  nn::move_to(without, device());
  const Tensor x = make(random_values(24, 1), {2, 3, 4});
  const std::vector<Tensor> both = nn::apply_together({&without, &with_bias}, x);
  CHECK(close(both.at(0), values_of(without(x)), 1e-5));
  CHECK(close(both.at(1), values_of(with_bias(x)), 1e-5));
}

TEST_CASE("grouped-query and relative attention drop weights only in training") {
  nn::RelativeAttention attention(16, 4, {.kv_heads = 2, .dropout = 0.5});
  nn::move_to(attention, device());
  const Tensor x = make(random_values(160, 1), {2, 5, 16});
  const Tensor distances = nn::relative_positions(5, 16, device());
  CHECK(!equal(attention(x, distances), attention(x, distances)));
  nn::set_training(attention, false);
  CHECK(equal(attention(x, distances), attention(x, distances)));
}

TEST_CASE("grouped-query and relative attention refuse sizes that do not fit") {
  CHECK(throws([] { return nn::GroupedQueryAttention(10, 4); }, "10 does not split into 4 heads"));
  CHECK(throws([] { return nn::GroupedQueryAttention(8, 4, {.kv_heads = 3}); },
               "4 heads do not split into 3 groups"));
  CHECK(throws([] { nn::GroupedQueryAttention(8, 4)(zeros({5, 8})); }, "has 2 axes"));
  CHECK(throws([] { nn::RelativeAttention(8, 4)(zeros({1, 5, 8}), nn::relative_positions(9, 8)); },
               "relative_positions(time, width)"));
}
