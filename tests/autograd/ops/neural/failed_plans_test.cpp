// A call that a vendor's library accepts and then cannot plan takes its composed form.
#include <reel/core/dispatch/calls/neural.hpp>

#include "support/entries.hpp"

using namespace test;

namespace {

// The result, and the gradients of its squares, against those in float64.
void check_against_float64(const std::function<Tensor(const Tensor&, const Tensor&)>& f,
                           const Shape& first, const Shape& second, DType type, double tolerance) {
  const auto results = [&](DType as) {
    Tape tape;
    const Tensor a = tape.watch(make(random_values(first.product(), 1, -0.5, 0.5), first, as));
    const Tensor b = tape.watch(make(random_values(second.product(), 2, -0.5, 0.5), second, as));
    const Tensor y = f(a, b);
    const Gradients gradients = tape.backward(sum(y * y));
    return std::array{y, gradients[a], gradients[b]};
  };
  const auto got = results(type), expected = results(DType::float64);
  for (size_t i = 0; i < got.size(); ++i) CHECK(close(got[i], values_of(expected[i]), tolerance));
}

// While it lives, the device has no plan for the call, and must not be given it.
template <class Call>
class Unplanned {
 public:
  Unplanned() {
    Entry<Call>& entry = table(device()).entry<Call>();
    entry.has_plan = [](const Call&) { return false; };
    entry.run = [](const Call&) { fail("a call without a plan was run"); };
  }

 private:
  Without<Call> restorer_{false};
};

}  // namespace

TEST_CASE("a convolution without a plan is composed") {
  const Unplanned<call::Convolution> unplanned;
  check_against_float64(
      [](const Tensor& x, const Tensor& weight) {
        return conv2d(x, weight, weight.flatten(1).select(1, 0),
                      {.stride = 2, .padding = 1, .groups = 2});
      },
      {2, 7, 6, 4}, {6, 2, 3, 3}, DType::float32, 1e-5);
  check_against_float64(
      [](const Tensor& x, const Tensor& weight) {
        return conv_transpose1d(x, weight, {}, {.stride = 2});
      },
      {2, 5, 4}, {4, 3, 3}, DType::float32, 1e-5);
}
