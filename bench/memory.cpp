// Memory over a long run whose batches never repeat their shapes for long.
#include <unistd.h>

#include <fstream>
#include <reel/reel.hpp>

#include "bench.hpp"

namespace bench {

using namespace reel;

namespace {

constexpr int steps = 10'000;
constexpr int64_t features = 16, width = 32, classes = 20;

struct Model {
  nn::Conv1d front{features, width, 3, {.stride = 2, .padding = 1}};
  nn::Conformer body{width, 2, 1, {.kernel = 7, .dropout = 0.1}};
  nn::Linear head{width, classes};

  void visit(nn::Visitor& v) {
    v("front", front);
    v("body", body);
    v("head", head);
  }
};

int64_t resident_mib() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE) >> 20;
}

// Returns the process's resident memory and the device's reserved memory at each 1,000 steps.
std::string train(Device device) {
  Model model;
  nn::move_to(model, device);
  optim::AdamW adamw(nn::parameters(model));
  const auto make = [](const training::Indices& /*items*/, Random& random) {
    const int64_t batch = random.integer(2, 9);
    const int64_t frames = random.integer(20, 501);
    const Tensor lengths = randint(frames / 4, frames / 2 + 1, {batch});
    return std::array{randn({batch, frames, features}), lengths,
                      randint(1, classes, {batch, frames / 8}), floor_divide(lengths, 4)};
  };
  training::DataLoader loader(steps, make, {.device = device});
  training::Metrics metrics("/dev/null");
  std::vector<int64_t> resident;
  std::vector<int64_t> reserved;
  for (const auto& [x, lengths, targets, target_lengths] : loader) {
    Tape tape;
    const Tensor logits = model.head(model.body(model.front(x), lengths)).transpose(0, 1);
    const Tensor loss = losses::ctc_from_logits(logits, targets, lengths, target_lengths);
    adamw.step(tape.backward(loss));
    metrics.log(loader.step(), {{"loss", loss}});
    if (loader.step() % (steps / 10) != 0) continue;
    resident.push_back(resident_mib());
    reserved.push_back(memory_use(device).reserved >> 20);
  }
  return message(R"(, "resident_mib": )", Dims(resident), R"(, "reserved_mib": )", Dims(reserved));
}

}  // namespace

std::vector<Workload> memory_workloads() {
  const auto figures = std::make_shared<std::string>();
  return {{.name = "varying-lengths",
           .make = [figures](Device device) -> Unit { return [=] { *figures = train(device); }; },
           .slow = true,
           .more_fields = [figures] { return *figures; }}};
}

}  // namespace bench
