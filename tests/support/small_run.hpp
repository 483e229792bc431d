// The run whose checkpoint is in releases/. It must not change, since those files cannot.
#pragma once

#include <reel/reel.hpp>

namespace test {

/// Fits y = 2 x + 1, in epochs of four steps.
struct SmallRun {
  explicit SmallRun(const std::string& folder)
      : metrics(folder + "/metrics.jsonl"), saved(folder + "/checkpoint.safetensors") {
    saved.add("model", net).add("optimizer", adamw).add("loader", loader).add("metrics", metrics);
  }

  /// At most that many, and none past the end of the epoch.
  void take_steps(int count) {
    for (const auto& [x, y] : loader) {
      reel::Tape tape;
      const reel::Tensor loss = reel::losses::mse(net(x), y);
      adamw.step(tape.backward(loss));
      metrics.log(loader.step(), {{"loss", loss}});
      if (--count == 0) return;
    }
  }

  reel::Tensor inputs = reel::linspace(-1, 1, 16).unsqueeze(1);
  reel::nn::Sequential net{reel::nn::Linear(1, 4), reel::nn::Dropout{0.25}, reel::nn::Linear(4, 1)};
  reel::optim::AdamW adamw{reel::nn::parameters(net),
                           {.lr = 0.05, .schedule = reel::optim::cosine_decay(40)}};
  reel::training::DataLoader<std::array<reel::Tensor, 2>> loader =
      reel::training::tensor_loader({inputs, 2 * inputs + 1}, {.batch_size = 4, .shuffle = true});
  reel::training::Metrics metrics;
  reel::training::Checkpoint saved;
};

}  // namespace test
