// The examples of the docs, each with what it takes for granted before it, and a check after it.
#include <filesystem>
#include <iostream>
#include <reel/core/files.hpp>
#include <reel/core/map.hpp>
#include <sstream>

#include "support/process.hpp"

using namespace test;

namespace {

// The examples write files where they stand, and print.
struct Desk {
  Desk() { std::filesystem::current_path(folder.path("")); }
  ~Desk() {
    std::cout.rdbuf(output);
    std::error_code ignored;
    std::filesystem::current_path(before, ignored);
  }

  const Folder folder;
  const std::filesystem::path before = std::filesystem::current_path();
  std::ostringstream printed;
  std::streambuf* output = std::cout.rdbuf(printed.rdbuf());
};

struct Classifier {
  Classifier() { nn::move_to(net, device); }
  double loss() const { return losses::cross_entropy(net(x), y).item(); }

  const Device device = test::device();
  const Tensor images = randn({128, 784}), labels = randint(0, 10, {128});
  const Tensor x = images.to(device), y = labels.to(device);
  nn::Linear net{784, 10};
};

#include "tensors-5.inc"
#include "training-2.inc"

}  // namespace

TEST_CASE("the README's program and the tutorial run") {
  const Folder folder;
  const auto run = [&](const char* program) {
    return Process(folder, "/usr/bin/env", {"-C", folder.path(""), program_path(program)}).wait();
  };
  CHECK(run("reel-readme").status == 0);
  CHECK(nn::load_safetensors(folder.path("net.safetensors")).size() == 4);
  const std::string out = run("reel-tutorial").out;
  CHECK(std::stoi(out.substr(out.rfind('\n', out.size() - 2))) >= 90);
}

TEST_CASE("the docs on tensors: arithmetic") {
#include "tensors-1.inc"
  const double e = std::exp(1);
  CHECK(close(values,
              {2 * (e + std::exp(4)), 2 * (e * e + std::exp(5)), 2 * (e * e * e + std::exp(6))},
              1e-6));
}

TEST_CASE("the docs on tensors: assignment") {
  Tensor x = ones({3, 2});
  const Tensor rows = tensor({2}), columns = tensor({0}), values = tensor({7.F});
#include "tensors-2.inc"
  CHECK(close(x, {1, 0, 1, 0, 1, 1}));
  CHECK(close(y, {1, 0, 1, 0, 7, 1}));
}

TEST_CASE("the docs on tensors: the tape") {
  Tensor x = make({1, 2});
  const Parameter weight(make({3, 4}));
#include "tensors-3.inc"
  CHECK(close(dx, {3, 4}));
  CHECK(close(dweight, {1, 2}));
}

TEST_CASE("the docs on tensors: accumulation") {
  using Batch = Tensor;
  const std::vector<Batch> batches{make({1}), make({5})};
  const Parameter weight(make({0}));
  optim::AdamW adamw({weight});
  const auto loss_of = [&](const Batch& batch) { return sum(batch * weight); };
#include "tensors-4.inc"
  CHECK(close(total[weight], {3}));
}

TEST_CASE("the docs on CTC") {
  const Tensor x = zeros({2, 1, 2}, {.device = device()});
  const Tensor targets = tensor({1}, {1, 1}), input_lengths = tensor({2}),
               target_lengths = tensor({1});
#include "ctc-1.inc"
  CHECK(close(loss, {-std::log(0.75)}, 1e-6));
  CHECK(close(gradient, {1 / 6.0, -1 / 6.0, 1 / 6.0, -1 / 6.0}, 1e-6));
}

TEST_CASE("the docs on training: a whole run") {
  const Desk desk;
  const Device device = test::device();
  const Tensor images = randn({128, 784}), labels = randint(0, 10, {128});
#include "training-1.inc"
  CHECK(loader.step() == 10);
  for (const char* name : {"run/checkpoint.safetensors", "run/model.safetensors", "run/curves.svg"})
    CHECK(std::filesystem::exists(name));
}

TEST_CASE("the docs on training: modules and groups") {
  Block body;
  nn::Linear head(128, 2);
#include "training-3.inc"
  Tape tape;
  adamw.step(tape.backward(sum(head(body(randn({4, 128}))))));
  CHECK(close(adamw.steps(), {1}));
}

TEST_CASE_FIXTURE(Classifier, "the docs on training: loss scaling") {
  optim::AdamW adamw(nn::parameters(net));
  const double before = loss();
  {
#include "training-4.inc"
  }
  CHECK(loss() < before);
}

TEST_CASE_FIXTURE(Classifier, "the docs on performance") {
  const Desk desk;
  optim::AdamW adamw(nn::parameters(net));
  auto loader = training::tensor_loader({images, labels},
                                        {.batch_size = 64, .shuffle = true, .device = device});
  training::Metrics metrics("metrics.jsonl");
#include "performance-1.inc"
  CHECK(step.statistics().recorded == 1);
#include "performance-2.inc"
  CHECK(desk.printed.str() == profile.table());
  CHECK(read_file("trace.json").find("traceEvents") != std::string::npos);
}

TEST_CASE("the docs on performance: a kernel") {
  const Tensor x = make({1, 2, 3});
#include "performance-3.inc"
  CHECK(close(y, {2, 4, 6}));
}

TEST_CASE("the docs on transducers") {
  const Tensor encoded = zeros({1, 1, 4});
  const Tensor predicted = zeros({1, 2, 4});
  const nn::Linear joiner(4, 3, {.bias = false});
  const Tensor targets = tensor({2}).unsqueeze(0);
  const Tensor input_lengths = tensor({1});
  const Tensor target_lengths = tensor({1});
#include "transducer-1.inc"
  CHECK(close(loss, {std::log(9)}, 1e-6));  // a label and a blank, each one of three
}

TEST_CASE("the docs on attention") {
  const Tensor all = randn({1, 4, 512});
  const Tensor prompt = all.slice(1, 0, 3);
#include "attention-1.inc"
  CHECK(close(next(all.slice(1, 3), tensor({3})[0]),
              values_of(attention(all, {.causal = true}).slice(1, 3)), 1e-5));
}

TEST_CASE_FIXTURE(Classifier, "the docs on distributed training") {
  optim::AdamW adamw(nn::parameters(net));
#include "distributed-1.inc"
  CHECK(close(adamw.steps(), {2}));
}
