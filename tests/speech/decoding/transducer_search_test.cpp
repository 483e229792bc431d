#include <reel/speech/transducer.hpp>

#include "support/test.hpp"

using namespace test;
using namespace reel::speech;

namespace {

using Labels = std::vector<int64_t>;

Transducer model_of(const std::string& type, uint64_t seed) {
  manual_seed(seed);
  Transducer model(3, {.type = type, .width = 8, .durations = {0, 1}, .sigma = 0});
  model.joiner.weight.assign(model.joiner.weight * 5);
  nn::set_training(model, false);
  nn::move_to(model, device());
  return model;
}

Labels labels_of(const std::vector<Emission>& emissions) {
  Labels labels;
  for (const Emission& each : emissions) labels.push_back(each.label);
  return labels;
}

// One sample, with the choices made on the host. Returns each label and its frame.
Labels plain_greedy(const Transducer& model, const Tensor& encoded) {
  Labels found;
  Labels history{0, 0};
  for (int64_t t = 0, here = 0; t < encoded.size(0);) {
    const Tensor last = integers({history.end() - 2, history.end()});
    int64_t repeats = 0;
    while (history.back() != 0 && history.end()[-2 - repeats] == history.back()) ++repeats;
    const Tensor logits =
        model.join(encoded[t], model.predict(last[0], last[1], integers({repeats})[0]));
    const auto label = argmax(logits.slice(0, 0, 3), 0).item<int64_t>();
    int64_t advance = logits.numel() > 3 ? argmax(logits.slice(0, 3), 0).item<int64_t>() : 0;
    if (label != 0) {
      found.insert(found.end(), {label, t});
      history.push_back(label);
    }
    if (label == 0 || ++here == Transducer::most_labels_at_frame) advance = 1;
    if (advance > 0) here = 0;
    t += advance;
  }
  return found;
}

}  // namespace

TEST_CASE("a transducer's greedy search gives each sample of a batch its best steps") {
  for (const char* type : {"rnnt", "tdt"}) {
    const Transducer model = model_of(type, 1);
    const Labels frames{40, 0, 7};
    const Tensor encoded = make(random_values(960, 1), {3, 40, 8});
    const auto results = model.greedy(encoded, tensor(frames));
    for (int64_t n = 0; n < 3; ++n) {
      Labels found;
      for (const Emission& each : results[n]) found.insert(found.end(), {each.label, each.frame});
      CHECK(found == plain_greedy(model, encoded[n].slice(0, 0, frames[n])));
    }
    CHECK(!results[0].empty());
  }
}

TEST_CASE("a wide beam finds the labels whose loss is least") {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    const Transducer model = model_of("rnnt", seed);
    const Tensor encoded = make(random_values(48, seed), {2, 3, 8});
    const Labels frames{3, 2};
    const auto results = model.beam(encoded, tensor(frames), 256);
    for (int64_t n = 0; n < 2; ++n) {
      const auto loss_of = [&](const Labels& labels) {
        const int64_t count = std::ssize(labels);
        return model
            .loss(encoded.slice(0, n, n + 1), integers({frames[n]}),
                  integers(labels).reshape({1, count}), integers({count}))
            .item<double>();
      };
      const double found = loss_of(labels_of(results[n]));
      for (int code = 1; code < 32; ++code) {  // every text of up to four labels
        Labels other;
        for (int rest = code; rest > 1; rest /= 2) other.push_back(1 + rest % 2);
        CHECK(found <= loss_of(other) + 1e-4);
      }
    }
  }
}

TEST_CASE("where TDT is sure of each step, its beam gives what the greedy search does") {
  Transducer model = model_of("tdt", 2);
  model.joiner.weight.assign(model.joiner.weight * 1000);
  model.joiner.bias.assign(make({0, 0, 0, -1e6, 0}));
  const Tensor encoded = make(random_values(320, 1), {2, 20, 8});
  const auto greedy = model.greedy(encoded, tensor({20, 9}));
  const auto beam = model.beam(encoded, tensor({20, 9}), 4);
  for (size_t n = 0; n < 2; ++n) CHECK(labels_of(beam[n]) == labels_of(greedy[n]));
  CHECK(throws([&] { model.beam(encoded * not_a_number, tensor({20, 9}), 4); }, "not numbers"));
  CHECK(throws([&] { model.greedy(encoded, tensor({21, 9})); }, "longer than"));
}

TEST_CASE("CTC's greedy decoding of a batch stops at each sample's length") {
  const Tensor logits =
      one_hot(integers({1, 1, 0, 1, 2, 2, 0, 1}).reshape({2, 4}), 3).to(DType::float32);
  CHECK(greedy_decode(logits, tensor({4, 3})) == std::vector<std::vector<int32_t>>{{1, 1}, {2}});
}
