#include <algorithm>

#include "support/golden.hpp"

using namespace test;

namespace {

Values one_epoch(auto& loader) {
  Tensors batches;
  for (const auto& [x, y] : loader) {
    CHECK(x.device() == device());
    CHECK(equal(y, -x));
    batches.push_back(x);
  }
  return values_of(cat(batches));
}

}  // namespace

TEST_CASE("each epoch has every item once, in another order, on the device") {
  const Tensor items = arange(10);
  auto loader = training::tensor_loader({items, -items},
                                        {.batch_size = 4, .shuffle = true, .device = device()});
  CHECK(loader.size() == 3);
  const Values first = one_epoch(loader);
  const Values second = one_epoch(loader);
  CHECK(std::ranges::is_permutation(first, values_of(items)));
  CHECK(std::ranges::is_permutation(second, first));
  CHECK(first != second);
  CHECK(loader.epoch() == 2);

  auto ordered = training::tensor_loader({items, -items},
                                         {.batch_size = 4, .drop_last = true, .device = device()});
  CHECK(one_epoch(ordered) == Values{0, 1, 2, 3, 4, 5, 6, 7});
  CHECK(throws([&] { training::tensor_loader({items, arange(9)}); }, "the same number of rows"));
  CHECK(throws([&] { training::tensor_loader({items}, {.batch_size = 11, .drop_last = true}); },
               "10 items do not make a batch of 11"));
}

TEST_CASE("batches do not depend on the workers, and leave the caller's random numbers alone") {
  const auto make = [](const training::Indices& items, Random& random) {
    const Tensor x = tensor(items) + rand({items.size()}) + random.uniform();
    return std::pair(x, -x);
  };
  const auto outcome = [&](int workers) {
    manual_seed(1);
    training::DataLoader loader(
        20, make, {.batch_size = 3, .shuffle = true, .device = device(), .workers = workers});
    Values values = one_epoch(loader);
    values.push_back(rand({}).item());
    return values;
  };
  CHECK(outcome(0) == outcome(3));
}

TEST_CASE("a worker's exception reaches the caller, and the next loop goes on after its batch") {
  const auto make = [](const training::Indices& items, Random& /*random*/) {
    if (items[0] == 2) fail("item 2 is unreadable");
    return std::pair(items[0], Tensor());
  };
  training::DataLoader loader(5, make, {.device = device(), .workers = 2});
  CHECK(throws(
      [&] {
        for (const auto& [item, none] : loader) CHECK(item < 2);
      },
      "item 2 is unreadable"));
  CHECK((*loader.begin()).first == 3);
}

TEST_CASE("a loader refuses a position that only a damaged checkpoint could have") {
  for (const auto& [epoch, batch] :
       {std::pair<int64_t, int64_t>{0, 6}, {0, -1}, {-1, 0}, {int64_t{1} << 62, 0}}) {
    auto loader = training::tensor_loader({arange(5), arange(5)}, {.shuffle = true});
    nn::load_state_dict(loader, {{"epoch", full({}, epoch, {DType::int64})},
                                 {"batch", full({}, batch, {DType::int64})}});
    CHECK(throws([&] { loader.begin(); }, message("batch ", batch, " of 5, in epoch ", epoch)));
  }
}
