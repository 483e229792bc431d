#include <reel/speech/beam_search.hpp>
#include <reel/speech/transducer.hpp>

#include "support/test.hpp"

using namespace test;
using namespace reel::speech;

TEST_CASE("a hotword earns only when it is finished, and only from the start of a word") {
  const Hotwords hotwords({"Ann Lee", "bob", "好人"});
  const auto after = [&](const char* text) { return hotwords.after({}, text); };
  CHECK(after("ann l").pending == 5);
  CHECK(after("ann lee,").earned == 7);
  CHECK(after("ann law").score() == 0);
  CHECK(after("ann bob and BOB").score() == 6);
  CHECK(after("bobbin").score() == 0);
  CHECK(after("kabob").score() == 0);
  CHECK(after("是好人吗").earned == 6);
}

TEST_CASE("CTC's beam sums over alignments, in batches, and prefers a hotword where it is close") {
  const Alphabet alphabet({"ab"});
  // The best path is two blanks, at 0.36, but "a" has 0.64 in all.
  const Tensor spread = log(make({0.6, 0.4, 0, 0.6, 0.4, 0, 0, 0, 1}, {3, 3}));
  CHECK(BeamSearch(alphabet)(stack({spread, spread}), integers({2, 3})) ==
        std::vector<std::vector<int32_t>>{{1}, {1, 2}});
  const BeamSearch biased(alphabet, {.hotwords = Hotwords({"b"})});
  CHECK(biased(log(make({0, 0.6, 0.4}, {1, 3}))) == std::vector{2});
  CHECK(biased(log(make({0, 0.99, 0.01}, {1, 3}))) == std::vector{1});
}

TEST_CASE("a transducer's beam prefers a hotword where it is close") {
  const Alphabet alphabet({"ab"});
  Transducer model(3, {.type = "tdt", .width = 2, .durations = {1}, .sigma = 0});
  nn::move_to(model, device());
  nn::init::constant(model.joiner.weight, 0);
  model.joiner.bias.assign(log(make({0.1, 0.5, 0.4, 1})));
  const Tensor encoded = zeros({1, 1, 2}, {.device = device()});
  CHECK(model.beam(encoded, integers({1}), 4)[0].at(0).label == 1);
  CHECK(model.beam(encoded, integers({1}), 4, Hotwords({"b"}), &alphabet)[0].at(0).label == 2);
}
