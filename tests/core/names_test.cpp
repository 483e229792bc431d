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
}  // namespace

TEST_CASE("users keep the everyday names, and can read a const module") {
  CHECK(std::tuple_size_v<
            std::tuple<Node, Input, Link, Trace, Replay, Recording, Transport, Model, Batch>> == 9);
  const nn::Linear layer(3, 2);
  CHECK(nn::parameter_count(layer) == 8);
  CHECK(nn::state_dict(layer).size() == 2);
}
