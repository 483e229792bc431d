// A GPT over bytes. It learns any text file, and then writes more of it.
//
//     reel-example-gpt FILE [STEPS]
#include <cstdio>
#include <cstdlib>
#include <reel/core/files.hpp>
#include <reel/reel.hpp>

using namespace reel;

constexpr int64_t context = 64, width = 128, batch_size = 16;

struct Gpt {
  nn::Embedding bytes{256, width};
  nn::TransformerEncoder body{width,
                              4,
                              3,
                              {.dropout = 0,
                               .activation = gelu,
                               .norm_first = true,
                               .rotary = RotaryOptions{},
                               .final_norm = true}};

  Gpt() { nn::init::normal(bytes.weight, 0, 0.05); }

  // From bytes [batch, time] to logits for the byte after each. The table serves both ends.
  Tensor operator()(const Tensor& x) const {
    return linear(body(bytes(x), {.causal = true}), bytes.weight);
  }
  void visit(nn::Visitor& v) {
    v("bytes", bytes);
    v("body", body);
  }
};

void train(Gpt& gpt, const Tensor& text, int64_t steps) {
  optim::AdamW adamw(
      optim::decay_only_matrices(nn::parameters(gpt)),
      {.lr = 3e-3,
       .beta2 = 0.95,
       .weight_decay = 0.1,
       .max_grad_norm = 1,
       .schedule = optim::warmup(steps / 10, optim::cosine_decay(steps - steps / 10, 0.1))});
  const Tensor windows = text.unfold(0, context + 1);  // a view of every stretch of the text
  training::Progress progress(steps);
  for (int64_t step = 1; step <= steps; ++step) {
    const Tensor batch =
        index_select(windows, 0, randint(0, windows.size(0), {batch_size}, text.device()));
    const Autocast precision(text.device().is_cuda() ? DType::bfloat16 : DType::float32);
    Tape tape;
    const Tensor loss = losses::cross_entropy(gpt(batch.slice(1, 0, -1)), batch.slice(1, 1));
    adamw.step(tape.backward(loss));
    progress.advance();
    if (step % 100 == 0)
      progress.print(message("step ", step, ": ", training::fixed_text(loss.item() / 0.693, 2),
                             " bits a byte"));
  }
}

// Draws a byte at a time, from the last bytes so far.
std::vector<uint8_t> sample(const Gpt& gpt, Tensor text, int count) {
  constexpr double temperature = 0.7;
  for (int i = 0; i < count; ++i) {
    const Tensor logits = gpt(text.slice(0, -context).unsqueeze(0))[0][-1];
    text = cat({text, multinomial(softmax(logits / temperature), 1)});
  }
  return text.slice(0, -count).to_vector<uint8_t>();
}

int main(int argc, char** argv) try {
  char* end = nullptr;
  const int64_t steps = argc > 2 ? std::strtoll(argv[2], &end, 10) : 1000;
  if (argc < 2 || steps < 1 || (end != nullptr && *end != '\0'))
    fail("usage: reel-example-gpt FILE [STEPS]");
  const std::string file = read_file(argv[1]);
  if (file.size() <= context) fail(argv[1], ": it needs more than ", context, " bytes");
  const Tensor text = tensor(std::vector<uint8_t>(file.begin(), file.end()), Device::best());

  Gpt gpt;
  nn::move_to(gpt, text.device());
  train(gpt, text, steps);
  // Control bytes are left out, so that what it writes cannot drive the terminal.
  for (const uint8_t byte : sample(gpt, text.slice(0, 0, 16), 300)) {
    if (byte >= ' ' || byte == '\n' || byte == '\t') std::putchar(byte);
  }
  std::putchar('\n');
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
