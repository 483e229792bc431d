// Fine-tunes a language model on a text file, writes a little with it, and saves it for
// `transformers`. docs/large-models.md shows how to run it.
#include <CLI/CLI.hpp>
#include <iostream>
#include <reel/core/printable.hpp>
#include <reel/speech/hub.hpp>
#include <reel/speech/text.hpp>
#include <reel/speech/tokenizer.hpp>
#include <sstream>

#include "model_folder.hpp"

using namespace example;

struct Flags {
  std::string model, text, encoding, out, prompt, device = "auto";
  int64_t steps = 100, lora = 0, batch = 0, context = 0, memory_mib = 0;
  double lr = 0;
  bool shard = false, shard_weights = false, fp8 = false, bfloat16_state = false, json = false;
};

// Each paragraph is a text of its own, between the tokens that begin and end one.
struct Tokens {
  std::vector<int32_t> ids, starts;  // for each token, where its text starts
  int32_t first, last;

  Tokens(const std::string& file, const speech::Tokenizer& tokenizer, const Json& config) {
    if (!config.contains("eos_token_id")) fail("the model's config.json has no eos_token_id");
    const Json& end = config["eos_token_id"];
    last = end.is_array() ? end.at(0) : end;
    first = config.value("bos_token_id", last);
    std::string text;
    std::istringstream lines(file + "\n\n");
    for (std::string line; std::getline(lines, line);) {
      line.erase(line.find_last_not_of(" \t") + 1);
      if (!line.empty()) {
        text += (text.empty() ? "" : "\n") + line;
      } else if (!text.empty()) {
        add(tokenizer.encode(std::exchange(text, ""), {.special_tokens = true}));
      }
    }
  }

  void add(const std::vector<int32_t>& text) {
    const auto start = static_cast<int32_t>(ids.size());
    if (text.empty() || text.front() != first) ids.push_back(first);
    ids.insert(ids.end(), text.begin(), text.end());
    if (text.empty() || text.back() != last) ids.push_back(last);
    starts.resize(ids.size(), start);
  }

  // Packs the texts into rows, without padding: ids, places in their texts, segments, and targets.
  // The last row ends with the file, and so may overlap the one before.
  auto loader(int64_t context, const training::DataOptions& options) const {
    const int64_t count = std::ssize(ids) - 1;
    const Tensor row_starts = minimum(arange(0, count, context), count - context).unsqueeze(1);
    const auto rows = [&](const std::vector<int32_t>& all, int64_t skipped) {
      return index_select(tensor(all).to(DType::int64), 0, row_starts + arange(context) + skipped);
    };
    const Tensor segments = rows(starts, 0);
    const Tensor places = arange(context) - relu(segments - row_starts);
    const Tensor targets = where(rows(starts, 1) == segments, rows(ids, 1), -100);
    return training::tensor_loader({rows(ids, 0), places, segments, targets}, options);
  }
};

// Returns each step's loss.
std::vector<Tensor> train(Decoder& model, const training::DataParallel& parallel,
                          const Tokens& tokens, const Flags& flags) {
  const Device device = model.tokens.weight.device();
  const int64_t batch = std::max<int64_t>(
      flags.batch > 0 ? flags.batch : (device.is_cuda() ? 8 : 4), parallel.group().size());
  const int64_t context =
      std::min({flags.context > 0 ? flags.context : (device.is_cuda() ? 1024 : 128),
                model.sizes.positions, (std::ssize(tokens.ids) - 1) / batch});
  if (context < 2) fail(flags.text, ": it has too little text for batches of ", batch, " rows");
  auto loader = tokens.loader(
      context, {.batch_size = batch, .shuffle = true, .drop_last = true, .device = device});

  const int64_t rise = flags.steps / 10;
  optim::AdamW adamw(optim::decay_only_matrices(nn::parameters(model)),
                     {.lr = flags.lr > 0 ? flags.lr : (flags.lora > 0 ? 5e-4 : 5e-5),
                      .max_grad_norm = 1,
                      .schedule = optim::warmup(rise, optim::cosine_decay(flags.steps - rise, 0.1)),
                      .bfloat16_state = flags.bfloat16_state});
  auto step = compile(
      [&](const std::array<Tensor, 4>& rows) {
        const Autocast precision(device.is_cuda() || flags.fp8 ? DType::bfloat16 : DType::float32,
                                 flags.fp8 ? std::optional(Fp8()) : std::nullopt);
        Tape tape;
        const Tensor loss = model.loss(rows[0], rows[1], rows[2], rows[3]);
        const Tensor count = sum(rows[3] >= 0);
        adamw.step(parallel.backward(tape, loss, count));
        return parallel.group().mean(loss, count);
      },
      {.memory_limit = flags.memory_mib << 20});

  std::vector<Tensor> losses;
  training::Progress progress(flags.steps);
  while (true) {
    for (const auto& rows : loader) {
      losses.push_back(step(rows));
      progress.advance();
      if (losses.size() % 10 == 0)
        progress.set_status("loss " + training::fixed_text(losses.back().item(), 3));
      if (std::ssize(losses) == flags.steps) return losses;
    }
  }
}

// It never writes into a folder that holds anything.
fs::path new_folder(const std::string& given) {
  const auto is_taken = [](const fs::path& path) {
    return fs::exists(path) && !fs::is_empty(path);
  };
  fs::path folder = given.empty() ? "finetuned" : given;
  for (int i = 2; given.empty() && is_taken(folder); ++i) folder = message("finetuned-", i);
  if (is_taken(folder)) fail(given, ": it is not empty; choose a new folder");
  make_folder(folder);
  return folder;
}

void run(const Flags& flags) {
  const auto group = training::ProcessGroup::join();
  const Device device = flags.device == "auto" ? Device::best() : Device::parse(flags.device);
  const std::string text = speech::read_text(flags.text, flags.encoding);
  const auto check = [](const fs::path& folder) { sizes_of(read_json(folder / "config.json")); };
  group.on_first([&] { speech::find_model(flags.model, check); });
  const fs::path source = speech::find_model(flags.model);
  const Json config = read_json(source / "config.json");
  Decoder model = load(source, config);
  const auto tokenizer = speech::Tokenizer::load(source);
  const Tokens tokens(text, tokenizer, config);
  std::vector<int32_t> prompt = naming_errors(
      "--prompt", [&] { return tokenizer.encode(flags.prompt, {.special_tokens = true}); });
  if (prompt.empty() || prompt[0] != tokens.first) prompt.insert(prompt.begin(), tokens.first);
  fs::path out;
  group.on_first([&] { out = new_folder(flags.out); });

  if (flags.lora > 0) nn::add_lora(model, {.rank = flags.lora});
  nn::move_to(model, device);
  using training::Shard;
  const training::DataParallel parallel(
      model, {.shard = flags.shard_weights ? Shard::weights
                                           : (flags.shard ? Shard::state : Shard::nothing)});
  const Tensor losses = stack(train(model, parallel, tokens, flags));
  const int64_t peak_mib = memory_use(device).peak >> 20;
  const double first = losses[0].item(), last = mean(losses.slice(0, -10)).item();
  if (!std::isfinite(last)) fail("training has diverged; try a smaller --lr");

  std::vector<int32_t> written;
  parallel.with_whole_weights([&] {
    group.on_first([&] {
      nn::merge_lora(model);
      save(model, source, out);
      written =
          model.generate(prompt, std::min<int64_t>(40, model.sizes.positions - std::ssize(prompt)));
    });
  });
  if (!group.is_first()) return;
  const auto is_end = [&](int32_t id) { return id == tokens.last || id >= tokenizer.size(); };
  written.erase(std::ranges::find_if(written, is_end), written.end());
  const std::string sample = flags.prompt + tokenizer.decode(written);
  if (flags.json) {
    const Json line{{"first_loss", first},
                    {"loss", last},
                    {"peak_mib", peak_mib},
                    {"folder", out},
                    {"sample", sample}};
    std::cout << line.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
  } else {
    std::cout << printable(sample) << "\nThe loss went from " << first << " to " << last
              << ". The model is in " << printable(out.string()) << ".\n";
  }
}

int main(int argc, char** argv) try {
  Flags flags;
  CLI::App app("Fine-tunes a language model of Llama's kind or GPT-2's on a text file.");
  const CLI::Range positive(1, 1'000'000'000);
  app.add_option("MODEL", flags.model, "A folder, or a name on the Hugging Face hub")->required();
  app.add_option("TEXT_FILE", flags.text, "Texts, with an empty line between two")->required();
  app.add_option("--encoding", flags.encoding, "Of a text file that is not Unicode");
  app.add_option("--out", flags.out, "A new folder for the model (default: finetuned)");
  app.add_option("--steps", flags.steps, "(default: 100)")->check(positive);
  app.add_option("--lora", flags.lora, "Train adapters of this rank")->check(CLI::Range(1, 1024));
  app.add_option("--lr", flags.lr, "(default: 5e-5, or 5e-4 with --lora)")
      ->check(CLI::PositiveNumber);
  app.add_option("--batch", flags.batch, "Rows, of all ranks together")->check(positive);
  app.add_option("--context", flags.context, "Tokens in a row")->check(CLI::Range(2, 1'000'000));
  app.add_option("--memory", flags.memory_mib, "MiB for activations and gradients")
      ->check(positive);
  app.add_option("--prompt", flags.prompt, "The start of the sample");
  app.add_option("--device", flags.device, "cpu, cuda, or auto (the default)");
  app.add_flag("--shard", flags.shard, "Split the optimizer's state between the ranks");
  app.add_flag("--shard-weights", flags.shard_weights, "Split the weights too");
  app.add_flag("--fp8", flags.fp8, "Multiply in FP8");
  app.add_flag("--bfloat16-state", flags.bfloat16_state, "Keep the optimizer's state in 16 bits");
  app.add_flag("--json", flags.json, "Print the result as a line of JSON");
  CLI11_PARSE(app, argc, argv);
  run(flags);
} catch (const std::exception& error) {
  training::ProcessGroup::current().abort(printable(error.what()));
}
