#include <sstream>

#include "support/check_op.hpp"

using namespace test;

TEST_CASE("tensors of every type are made, moved and read back") {
  for (const DType type : all_types()) {
    INFO(to_string(type));
    const TensorOptions options{type, device()};
    CHECK(empty({2, 3}, options).shape() == Shape{2, 3});
    CHECK(empty_like(ones({2}, options)).dtype() == type);
    CHECK(close(zeros({2}, options), {0, 0}));
    CHECK(close(ones({2}, options), {1, 1}));
    CHECK(close(full_like(zeros({1}, options), 7), {type == DType::boolean ? 1.0 : 7.0}));
    CHECK(close(eye(2, options), {1, 0, 0, 1}));
    for (const std::string& layout : layouts) {
      const Values pattern{1, 0, 0, 1, 1, 0};
      const Tensor x = laid_out(make(pattern, {2, 3}, type), layout);
      CHECK(close(laid_out(x.to(Device::cpu()), layout).to(device()), pattern));
      for (const DType other : all_types()) CHECK(close(x.to(other), pattern));
    }
  }
}

TEST_CASE("arange and linspace") {
  CHECK(close(arange(2, 5, device()), {2, 3, 4}));
  CHECK(close(arange(5, -2, -3, device()), {5, 2, -1}));
  CHECK(arange(5, 2).shape() == Shape{0});
  CHECK(arange(INT64_MAX - 2, INT64_MAX, device()).to_vector<int64_t>() ==
        std::vector{INT64_MAX - 2, INT64_MAX - 1});
  CHECK(close(arange(0, 0.3, 0.1, device()), {0, 0.1, 0.2}, 1e-7));
  CHECK(arange(0, 1, 0.1).numel() == 10);
  CHECK(arange(0, 1.0).dtype() == DType::float32);
  CHECK(throws([] { arange(0, 1, 0); }, "in steps of 0"));
  CHECK(close(linspace(-1, 0.5, 4, {.device = device()}), {-1, -0.5, 0, 0.5}));
  CHECK(close(linspace(0.1, 0.7, 50, {DType::float64, device()}).slice(0, 0, 50, 49), {0.1, 0.7}));
  CHECK(close(linspace(3, 4, 1), {3}));
}

TEST_CASE("a tensor lends its memory, and wraps memory without copying or writing it") {
  const Tensor owner = make({1, 2, 3, 4, 5, 6});
  const auto* data = owner.data<float>();
  const auto wrap = [&] { return from_blob(data, {2, 3}, {.device = device()}); };
  CHECK(wrap().data<float>() == data);
  CHECK(close(wrap() * 2, {2, 4, 6, 8, 10, 12}));
  CHECK(close(slice_scatter(wrap(), 0, 0, 1), {1, 2, 3, 0, 0, 0}));
  CHECK(close(owner, {1, 2, 3, 4, 5, 6}));
  CHECK(
      close(from_blob(data + 5, {2, 2}, {.device = device(), .strides = {-1, -3}}), {6, 3, 5, 2}));
  CHECK(owner.flip(0).data<float>() == data + 5);
  CHECK(owner.flip(0).strides() == Dims{-1});
  CHECK(throws([&] { owner.data<double>(); }, "holds float32, not float64"));
}

TEST_CASE("wrapped memory is kept alive by its owner, and checked") {
  auto values = std::make_shared<std::vector<int>>(3, 7);
  const std::weak_ptr<std::vector<int>> alive = values;
  const int* data = values->data();
  Tensor view = from_blob(data, {3}, {.owner = std::move(values)}).slice(0, 1);
  CHECK(close(view, {7, 7}));
  CHECK(throws([&] { from_blob(data, {3}, {.strides = {1, 1}}); }, "do not match"));
  CHECK(throws([] { from_blob<float>(nullptr, {3}); }, "not to memory of cpu"));
  if (device().is_cuda())
    CHECK(throws([&] { from_blob(data, {3}, {.device = device()}); }, "not to memory of cuda"));
  CHECK(!alive.expired());
  view = Tensor();
  CHECK(alive.expired());
}

TEST_CASE("tensors print in aligned rows") {
  const auto text = [](const Tensor& x) {
    std::ostringstream stream;
    stream << x;
    return stream.str().substr(0, stream.str().rfind(" ("));
  };
  CHECK(to_string(tensor({1, -20})) == "[  1, -20] (int32 [2] on cpu)");
  CHECK(text(make({0.5, -1, not_a_number, inf}, {2, 2})) ==
        "[[ 0.5000, -1.0000],\n [    nan,     inf]]");
  CHECK(text(make({1, 2}, {2, 1, 1}, DType::bfloat16)) == "[[[1.]],\n\n [[2.]]]");
  CHECK(text(make({1e-6, 1})) == "[1.0000e-06, 1.0000e+00]");
  CHECK(text(make({1, 0}, {2}, DType::boolean)) == "[ true, false]");
  CHECK(text(integers({-1}).to(DType::uint64)[0]) == "18446744073709551615");
  CHECK(text(zeros({2, 0})) == "[]");
  CHECK(text(arange(2000, device())) == "[   0,    1,    2, ..., 1997, 1998, 1999]");
  CHECK(to_string(arange(9).reshape({3, 3}), {.threshold = 4, .edge_items = 1}) ==
        "[[0, ..., 2],\n ...,\n [6, ..., 8]] (int64 [3, 3] on cpu)");
  CHECK(to_string(Tensor()) == "(no tensor)");
}

TEST_CASE("randint, randperm and bernoulli have their distributions") {
  manual_seed(2);
  CHECK(close(bincount(randint(-1, 2, {90'000}, device()) + 1, 3) / 90'000, Values(3, 1.0 / 3),
              0.01));
  CHECK(close(mean(randint(INT64_MIN, INT64_MAX, {90'000}, device()) < 0), {0.5}, 0.01));
  const Tensor order = randperm(1000, device());
  CHECK(equal(sort(order).values, arange(1000, device())));
  CHECK(sum(order == arange(1000, device())).item<int>() < 10);
  CHECK(close(mean(bernoulli(make({0, 0.3, 1}).expand({50'000, 3})), 0), {0, 0.3, 1}, 0.01));
  CHECK(throws([] { bernoulli(make({1.5})); }, "not in [0, 1]"));
  CHECK(throws([] { randint(1, 1, {1}); }, "is empty"));
}

TEST_CASE("random float64 has more bits than float32") {
  const Tensor x = rand({50'000}, {DType::float64, device()});
  CHECK(mean(x == x.to(DType::float32)).item() < 0.001);
  CHECK(close(stack({mean(x), var(x), stddev(randn_like(x))}), {0.5, 1.0 / 12, 1}, 0.015));
}

TEST_CASE("multinomial draws in proportion to the weights") {
  manual_seed(4);
  constexpr int64_t trials = 40'000;
  const Tensor weights = make({1, 0, 3, 4});
  const auto shares = [](const Tensor& drawn) { return bincount(drawn, 4) / trials; };
  CHECK(close(shares(multinomial(weights, trials, {.replacement = true})), {0.125, 0, 0.375, 0.5},
              0.01));
  const auto draws = [](const Values& given) {
    return multinomial(make(given, {3}, DType::float64), 20, {.replacement = true});
  };
  CHECK(close(draws({0, 5e-324, 0}), Values(20, 1)));
  CHECK(throws([&] { draws({1e308, 1e308, 0}); }, "their sum overflows"));
  const Tensor pairs = multinomial(weights.expand({trials, 4}), 2);
  CHECK(close(shares(pairs.select(1, 0)), {0.125, 0, 0.375, 0.5}, 0.01));
  CHECK(close(shares(pairs.select(1, 1)).slice(0, 0, 2), {0.375 / 5 + 0.5 / 4, 0}, 0.01));
  CHECK(!any(pairs.select(1, 0) == pairs.select(1, 1)).item<bool>());
  CHECK(throws([&] { multinomial(weights, 4); }, "too few of a row's weights"));
  CHECK(throws([] { multinomial(make({1, not_a_number}), 1); }, "negative or not finite"));
}

TEST_CASE("the random state is saved and restored") {
  rand({3}, {.device = device()});
  const RandomState state = random_state();
  const Values first = values_of(rand({3}, {.device = device()}));
  manual_seed(99);
  set_random_state(state);
  CHECK(close(rand({3}, {.device = device()}), first));
}
