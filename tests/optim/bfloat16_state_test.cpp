#include <algorithm>
#include <reel/core/map.hpp>

#include "support/test.hpp"

using namespace test;

TEST_CASE("dithering goes to a neighbour, in proportion to its nearness") {
  for (const DType type : {DType::float32, DType::float64}) {
    Map map("dither");
    const Tensor x = make({1 + 0x1p-9, -1 - 0x1p-9, 1.5, inf, not_a_number}, {5, 1}, type);
    const Tensor keys = arange(100'000, device()).to(type);
    const Tensor y(map.result(dither(map.read(x.array()), map.read(keys.array()))));
    CHECK(close(amin(y, 1), {1, -1 - 0x1p-7, 1.5, inf, not_a_number}));
    CHECK(close(amax(y, 1), {1 + 0x1p-7, -1, 1.5, inf, not_a_number}));
    CHECK(close(mean(abs(y.slice(0, 0, 2)) > 1, 1), {0.25, 0.25}, 0.005));
  }
}

TEST_CASE("state in bfloat16 goes with every type of weight, and with clipping") {
  for (const DType type : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    Parameter weight(make({1, 2}, {2}, type));
    optim::AdamW adamw({weight}, {.lr = 0.25,
                                  .weight_decay = 2,
                                  .max_grad_norm = 1,
                                  .max_grad_value = 1,
                                  .bfloat16_state = true});
    Tape tape;
    adamw.step(tape.backward(sum(weight * 3)));
    CHECK(close(weight, {0.25, 0.75}, 1e-6));
  }
}

// Rounding to the nearest would leave the second moment stuck at a quarter of its value.
TEST_CASE("Adam's moments in bfloat16 follow their formulas on average") {
  constexpr int steps = 1500;
  Parameter weight(zeros({2048}, {.device = device()}));
  optim::Adam adam({weight}, {.lr = 1e-3, .beta1 = 0.999, .bfloat16_state = true});
  auto step = compile([&] {
    Tape tape;
    adam.step(tape.backward(sum(weight * 3)));
  });
  for (int i = 0; i < steps; ++i) step();
  int moments = 0;
  for (const auto& [name, tensor] : nn::state_dict(adam)) {
    if (name.find("exp_avg") == std::string::npos) continue;
    ++moments;
    const double wanted = (name.ends_with("_sq") ? 9 : 3) * (1 - std::pow(0.999, steps));
    CHECK(tensor.dtype() == DType::bfloat16);
    CHECK(close(mean(tensor.to(DType::float32)) / wanted, {1}, 5e-3));
  }
  CHECK(moments == 2);
  CHECK(close(mean(weight), {-1e-3 * steps}, 5e-3));
}

TEST_CASE("a checkpoint opens with the state in either type") {
  const Folder folder;
  nn::Linear layer(3, 2);
  nn::move_to(layer, device());
  for (const bool is_narrow : {false, true, false}) {
    optim::AdamW adamw(nn::parameters(layer), {.bfloat16_state = is_narrow});
    training::Checkpoint saved(folder.path("run"));
    saved.add("model", layer).add("optimizer", adamw).resume();
    Tape tape;
    adamw.step(tape.backward(sum(layer(make({1, 2, 3})))));
    saved.save();
  }
  const std::vector<nn::NamedTensor> all = nn::load_safetensors(folder.path("run"));
  const auto mean = std::ranges::find(all, "optimizer.1.exp_avg", &nn::NamedTensor::name);
  CHECK(close(mean->tensor, {0.271, 0.271}, 2e-3));
}
