#include "support/test.hpp"

using namespace reel;

// After `using namespace reel`, these would be ambiguous if Reel's internals had them.
namespace {
struct Node {};
struct Input {};
struct Link {};
struct Trace {};
struct Replay {};
struct Recording {};
struct Transport {};
struct Model {};
struct Batch {};
int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
}  // namespace

TEST_CASE("users keep the everyday names, and can read a const module") {
  CHECK(std::tuple_size_v<
            std::tuple<Node, Input, Link, Trace, Replay, Recording, Transport, Model, Batch>> == 9);
  CHECK(ceil_div(7, 2) == 4);
  const nn::Linear layer(3, 2);
  CHECK(nn::parameter_count(layer) == 8);
  CHECK(nn::state_dict(layer).size() == 2);
}
