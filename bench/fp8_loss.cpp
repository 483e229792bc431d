// Trains a small Llama on the bytes of a text for 1,000 steps, from the same start, in bfloat16, in
// FP8, and with its optimizer's state in bfloat16. It prints each loss on the text's last 5%.
//
//     reel-fp8-loss TEXT_FILE [SEED]
#include <iostream>
#include <reel/core/files.hpp>

#include "models/llama.hpp"

using namespace reel;

namespace {

double final_loss(const Tensor& text, uint64_t seed, const std::optional<Fp8>& fp8,
                  bool bfloat16_state) {
  constexpr int64_t steps = 1000;
  const Device device = text.device();
  const auto [width, layers, batch, context] =
      device.is_cuda() ? std::array{768, 4, 32, 256} : std::array{128, 2, 16, 64};
  manual_seed(seed);
  bench::Llama llama(width, layers, std::max(width / 64, 4), 256);
  nn::move_to(llama, device);
  optim::AdamW adamw(nn::parameters(llama),
                     {.lr = 0.5 / width,
                      .beta2 = 0.95,
                      .max_grad_norm = 1,
                      .schedule = optim::warmup(100, optim::cosine_decay(steps - 100)),
                      .bfloat16_state = bfloat16_state});
  const auto loss_of = [&](const Tensor& rows) {
    const Autocast precision(DType::bfloat16, fp8);
    return llama.loss(rows.slice(1, 0, -1), rows.slice(1, 1));
  };
  const int64_t cut = text.size(0) * 19 / 20;
  const Tensor windows = text.slice(0, 0, cut).unfold(0, context + 1);
  auto step = compile([&](const Tensor& rows) {
    Tape tape;
    adamw.step(tape.backward(loss_of(rows)));
  });
  for (int64_t i = 0; i < steps; ++i)
    step(index_select(windows, 0, randint(0, windows.size(0), {batch}, device)));
  return loss_of(text.slice(0, cut).unfold(0, context + 1, context).slice(0, 0, 800)).item();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 2) fail("usage: reel-fp8-loss TEXT_FILE [SEED]");
  const uint64_t seed = argc > 2 ? std::stoull(argv[2]) : 0;
  const std::string file = read_file(argv[1]);
  const Tensor text =
      tensor(std::vector<uint8_t>(file.begin(), file.end()), Device::best()).to(DType::int64);
  std::cout << "bfloat16: " << final_loss(text, seed, {}, false) << '\n' << std::flush;
  std::cout << "FP8 in every layer: " << final_loss(text, seed, Fp8{0, 0}, false) << '\n'
            << std::flush;
  std::cout << "bfloat16, with its state too: " << final_loss(text, seed, {}, true) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
