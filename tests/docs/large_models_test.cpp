#include "support/test.hpp"

using namespace test;

// Its `DataParallel` joins no job here, since there is no launcher.
TEST_CASE("the page on larger models") {
  nn::Sequential net(nn::Linear(4, 16), relu, nn::Linear(16, 2));
  nn::move_to(net, device());
#include "large-models-1.inc"
  step(make({1, 2, 3, 4}, {1, 4}), integers({1}));
  CHECK(close(adamw.steps(), {1}));
}
