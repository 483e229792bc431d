// A training program as a user would write it, with a fault on request.
//
//     reel-test-job FOLDER FAULT DEVICE
//
// The fault strikes the last rank at step 12. With "plain" there is none, and no dropout either.
// The variable SHARD may be "nothing", "state" or "weights".
#include <csignal>
#include <iostream>
#include <reel/reel.hpp>

using namespace reel;

namespace {

int run(const std::string& folder, const std::string& fault, Device device) {
  manual_seed(1);
  const char* shard = std::getenv("SHARD");
  const Tensor inputs =
      randn({shard != nullptr ? 52 : 50, 8});  // sharded weights need no empty part
  nn::Sequential net(nn::Linear(8, 300), relu, nn::Dropout{fault == "plain" ? 0 : 0.2},
                     nn::Linear(300, 300), relu, nn::Linear(300, 8));
  nn::move_to(net, device);
  training::DataParallelOptions options{.bucket_mib = 0.1};
  if (shard != nullptr && std::string(shard) != "nothing")
    options.shard =
        std::string(shard) == "state" ? training::Shard::state : training::Shard::weights;
  const training::DataParallel parallel(net, options);
  const training::ProcessGroup& group = parallel.group();
  std::cout << message("threads: ", num_threads(), "\n") << std::flush;

  optim::SGD sgd(nn::parameters(net), {.lr = 0.02, .momentum = 0.9});
  auto loader = training::tensor_loader({inputs, tanh(inputs)},
                                        {.batch_size = 8, .shuffle = true, .device = device});
  training::Metrics metrics(folder + "/metrics.jsonl");
  training::Checkpoint saved(folder + "/checkpoint.safetensors", {.every_seconds = 1e9});
  saved.add("model", net).add("optimizer", sgd).add("loader", loader).add("metrics", metrics);
  if (saved.resume()) logging::info("resumed at step ", loader.step());

  auto step = compile([&](const Tensor& x, const Tensor& y) {
    Tape tape;
    const Tensor loss = losses::mse(net(x), y);
    sgd.step(parallel.backward(tape, loss, x.size(0)));
    return group.mean(loss, x.size(0));
  });
  while (loader.epoch() < 3) {
    for (const auto& [x, y] : loader) {
      metrics.log(loader.step(), {{"loss", step(x, y)}});
      if (loader.step() % 5 == 0) saved.save();
      if (loader.step() == 12 && group.rank() == group.size() - 1) {
        if (fault == "throw" || fault == "catch") fail("the twelfth batch is cursed");
        if (fault == "kill") std::raise(SIGKILL);
        if (fault == "stop") std::raise(SIGSTOP);
        if (fault == "term") std::raise(SIGTERM);
        if (fault == "stray") group.all_gather(x);
        if (fault == "alone") net(x);
        if (fault == "return") return 0;
      }
      saved.tick();
    }
  }
  nn::save(net, message(folder, "/rank", group.rank(), ".safetensors"));
  return 0;
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): one fault is just that
  if (argc != 4) return 2;
  const std::string fault = argv[2];
  if (fault != "catch") return run(argv[1], fault, Device::parse(argv[3]));
  try {
    return run(argv[1], fault, Device::parse(argv[3]));
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 3;
  }
}
