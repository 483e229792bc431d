// Against `ctc_from_logits` of `linear` in float64, which runs none of the kernels.
#include "support/test.hpp"

using namespace test;

namespace {

struct Problem {
  std::vector<Tensor> inputs;
  Tensor targets, frames, labels;

  Problem(int64_t classes, const std::vector<int64_t>& lengths, const std::vector<int64_t>& counts)
      : frames(tensor(lengths, device())), labels(tensor(counts, device())) {
    const int64_t batch = std::ssize(lengths);
    for (const Shape& shape : {Shape{lengths[0], batch, 16}, Shape{classes, 16}, Shape{classes}})
      inputs.push_back(make(random_values(shape.product(), inputs.size()), shape) / 2);
    const Tensor places = arange(batch * counts[0], device()).reshape({batch, counts[0]});
    targets = places * places % 13 % (classes - 1) + 1;
  }

  // Each sample's loss, and the gradients.
  std::vector<Tensor> results(std::vector<Tensor> x, DType type, bool is_fused) const {
    const Autocast precision(size_of(type) == 2 ? type : DType::float32);
    const losses::CtcOptions options{
        .zero_infinity = true, .reduction = losses::Reduction::none, .memory_budget = 1};
    Tape tape;
    for (Tensor& each : x) each = tape.watch(each.to(lane_of(type)));
    const Tensor live = length_mask(frames, x[0].size(0)).transpose(0, 1).unsqueeze(2);
    std::vector<Tensor> all{is_fused ? losses::linear_ctc(where(live, x[0], not_a_number), x[1],
                                                          x[2], targets, frames, labels, options)
                                     : losses::ctc_from_logits(linear(x[0], x[1], x[2]), targets,
                                                               frames, labels, options)};
    const Gradients gradients = tape.backward(sum(all[0] * (1 + arange(frames.size(0), device()))));
    for (const Tensor& each : x) all.push_back(gradients[each]);
    return all;
  }

  void check() const {
    const std::vector<Tensor> expected = results(inputs, DType::float64, false);
    for (const auto& [type, most] : {std::pair{DType::float32, 1e-5}, {DType::bfloat16, 3e-2}}) {
      const auto run = [&, own = type](const std::vector<Tensor>& x) {
        return results(x, own, true);
      };
      for (const std::vector<Tensor>& got : {run(inputs), compile(run)(inputs)}) {
        for (size_t i = 0; i < got.size(); ++i) {
          INFO(to_string(type), ", result ", i);
          CHECK(norm(got[i] - expected[i]).item<double>() <=
                most * norm(expected[i]).item<double>());
        }
      }
    }
  }
};

}  // namespace

TEST_CASE("linear_ctc takes samples that end anywhere in a segment, or have no alignment") {
  // The segments are of 10 frames.
  for (const int64_t classes : {5, 67})
    Problem(classes, {97, 90, 91, 10, 11, 1, 0, 0, 30, 45}, {40, 0, 7, 3, 5, 1, 0, 2, 31, 22})
        .check();
}

TEST_CASE("linear_ctc takes a long target, and a single segment") {
  Problem(29, {700, 520}, {300, 33}).check();
  Problem(6, {2, 1}, {1, 1}).check();
}

TEST_CASE("linear_ctc names a bad argument") {
  const Problem p(5, {30, 20}, {4, 2});
  const auto loss = [&](const Tensor& x, const Tensor& targets) {
    losses::linear_ctc(x, p.inputs[1], {}, targets, p.frames, p.labels, {.memory_budget = 1})
        .item<double>();
  };
  CHECK(throws([&] { loss(p.inputs[0][0], p.targets); }, "linear_ctc: x is [2, 16]"));
  CHECK(throws([&] { loss(p.inputs[0], p.targets * 0 + 5); }, "but there are 5 classes"));
}
