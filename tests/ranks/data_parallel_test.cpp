// The reference is one process that takes each whole batch, which every rank runs for itself.
#include <reel/core/dispatch/table.hpp>
#include <reel/core/files.hpp>

#include "ranks/ranks.hpp"

using namespace test;

namespace {

struct Net {
  nn::Linear first{6, 40}, middle{40, 40}, again{40, 40}, frozen{40, 40}, out{40, 3};
  nn::Linear rare{40, 3}, never{40, 3};

  explicit Net(DType type = DType::float32) {
    again.weight = middle.weight.share();
    nn::freeze(frozen);
    nn::move_to(*this, device());
    nn::cast_to(*this, type);
  }
  Tensor hidden(const Tensor& x) const {
    const Tensor weight = middle.weight;
    const auto block = [this](const Tensor& h, const Tensor& w) {
      return tanh(again(matmul(h, w)));
    };
    return frozen(checkpoint(block, tanh(middle(tanh(first(x)))), weight));
  }
  void visit(nn::Visitor& v) {
    v("first", first);
    v("middle", middle);
    v("again", again);
    v("frozen", frozen);
    v("out", out);
    v("rare", rare);
    v("never", never);
  }
};

// The sum of the rows' losses. `rare` serves only a batch's first row, if `with_rare`.
Tensor summed_loss(const Net& net, const Tensor& x, const Tensor& y, bool with_rare) {
  const Tensor hidden = net.hidden(x);
  const Tensor loss = sum(square(net.out(hidden) - y));
  return with_rare ? loss + sum(square(net.rare(hidden[0]))) : loss;
}

Tensor weights_of(nn::ModuleRef module) {
  std::vector<Tensor> parts;
  for (const Parameter& weight : nn::parameters(module)) parts.push_back(weight.value().flatten());
  return cat(parts);
}

// 30 rows in batches of 7, so that the shards are uneven, and of the last batch some are empty.
template <class Step>
void train(bool shard, DType type, Step& step) {
  auto loader = training::tensor_loader(
      {make(random_values(180, 1), {30, 6}, type), make(random_values(90, 2), {30, 3}, type)},
      {.batch_size = 7, .shuffle = true, .shard = shard});
  while (loader.epoch() < 3) {
    for (const auto& [x, y] : loader)
      step(x, y, loader.step() % 3 == 0 && (!shard || world().is_first()));
  }
}

optim::SGD sgd_for(Net& net) {
  return optim::SGD(nn::parameters(net),
                    {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1, .max_grad_norm = 2});
}

optim::AdamW adamw_for(Net& net) {
  return optim::AdamW(nn::parameters(net),
                      {.lr = 0.01, .eps = 1e-3, .weight_decay = 0.1, .max_grad_norm = 2});
}

using Method = std::function<Gradients(const training::DataParallel&, const Net&, const Tensor& x,
                                       const Tensor& y, bool with_rare)>;

Gradients plainly(const training::DataParallel& parallel, const Net& net, const Tensor& x,
                  const Tensor& y, bool with_rare) {
  Tape tape;
  return parallel.backward(tape, summed_loss(net, x, y, with_rare) / x.size(0), x.size(0));
}

void check_training(const std::function<optim::Optimizer(Net&)>& optimizer_for,
                    const Method& exchange, bool compiled, DType type = DType::float32,
                    training::Shard shard = training::Shard::nothing) {
  manual_seed(0);
  Net alone(type);
  const Values start = values_of(weights_of(alone));
  const Values untouched = values_of(alone.never.weight);
  optim::Optimizer reference = optimizer_for(alone);
  auto whole = [&](const Tensor& x, const Tensor& y, bool with_rare) {
    Tape tape;
    reference.step(tape.backward(summed_loss(alone, x, y, with_rare) / x.size(0)));
  };
  train(false, type, whole);

  manual_seed(world().rank());
  Net net(type);
  const training::DataParallel parallel(net, {.bucket_mib = 0.004, .shard = shard});
  optim::Optimizer optimizer = optimizer_for(net);
  auto shared = [&](const Tensor& x, const Tensor& y, bool with_rare) {
    optimizer.step(exchange(parallel, net, x, y, with_rare));
  };
  auto recorded = compile(shared);
  compiled ? train(true, type, recorded) : train(true, type, shared);

  CHECK(
      close(weights_of(net), values_of(weights_of(alone)), type == DType::float32 ? 1e-5 : 1e-13));
  CHECK(!close(weights_of(net), start, 1e-2));
  CHECK(close(net.never.weight, untouched));
  CHECK(is_same_on_all_ranks(weights_of(net)));
}

}  // namespace

TEST_CASE("the ranks train as one process does on the joined batch") {
  for (const bool compiled : {false, true}) {
    CAPTURE(compiled);
    check_training(sgd_for, plainly, compiled);
    check_training(adamw_for, plainly, compiled);
    check_training(adamw_for, plainly, compiled, DType::float64);
    check_training(sgd_for, plainly, compiled, DType::float64, training::Shard::state);
  }
}

TEST_CASE("gradients accumulate before they are exchanged, or after") {
  const auto in_halves = [](bool before) -> Method {
    return [before](const training::DataParallel& parallel, const Net& net, const Tensor& x,
                    const Tensor& y, bool with_rare) {
      const int64_t rows = x.size(0);
      const auto loss = [&](int64_t first, int64_t end, bool rare) {
        return summed_loss(net, x.slice(0, first, end), y.slice(0, first, end), rare) / rows;
      };
      const int64_t half = (rows + 1) / 2;
      Tape tape;
      Gradients total = before ? tape.backward(loss(0, half, with_rare))
                               : parallel.backward(tape, loss(0, half, with_rare), rows);
      Tape last;
      if (!before) return total += parallel.backward(last, loss(half, rows, false), rows);
      if (world().is_first()) return parallel.backward(last, loss(half, rows, false), rows, total);
      return parallel.average(total += last.backward(loss(half, rows, false)), rows);
    };
  };
  for (const bool compiled : {false, true}) {
    for (const bool before : {false, true}) {
      for (const auto shard : {training::Shard::nothing, training::Shard::state})
        check_training(adamw_for, in_halves(before), compiled, DType::float32, shard);
    }
  }
}

TEST_CASE("gradients set off while the backward is still running" *
          doctest::skip(launched_ranks() == 0)) {
  nn::Sequential net(nn::Linear(8, 64), nn::Linear(64, 64), nn::Linear(64, 64), nn::Linear(64, 64));
  nn::move_to(net, device());
  const training::DataParallel parallel(net, {.bucket_mib = 0.02});
  auto step = [&](const Tensor& x) {
    Tape tape;
    return parallel.backward(tape, mean(net(x)), 5);
  };
  for (const bool compiled : {false, true}) {
    const Folder folder;
    const Profile profile;
    const Tensor x = ones({5, 8}, {.device = device()});
    compiled ? compile(step)(x) : step(x);
    profile.save_trace(folder.path("trace.json"));
    const std::string trace = read_file(folder.path("trace.json"));
    const size_t first_bucket = trace.find("exchange: begin", trace.find("gradient bucket"));
    const size_t last_product = trace.rfind("matmul");
    REQUIRE(last_product != std::string::npos);
    CHECK(first_bucket < last_product);
    CHECK(trace.find("exchange: wait", first_bucket) > last_product);
  }
}

TEST_CASE("an overflow on one rank makes all skip the step") {
  nn::Linear net(2, 2);
  nn::move_to(net, device());
  const training::DataParallel parallel(net);
  optim::AdamW adamw(nn::parameters(net));
  optim::GradScaler scaler({.init_scale = 8});
  for (const double factor : {world().rank() == world().size() - 1 ? inf : 1, 1.0}) {
    Tape tape;
    const Tensor loss = factor * sum(net(make({1, 2})));
    scaler.step(adamw, parallel.backward(tape, scaler.scale(loss), 1));
  }
  CHECK(close(adamw.steps(), {1}));
  CHECK(close(scaler.factor(), {4}));
  CHECK(is_same_on_all_ranks(weights_of(net)));
}

TEST_CASE("ranks share the first one's running statistics, and draw their own dropout") {
  manual_seed(3);
  nn::BatchNorm norm(2);
  nn::move_to(norm, device());
  const training::DataParallel parallel(norm);
  auto step = compile([&](const Tensor& x) {
    Tape tape;
    parallel.backward(tape, sum(norm(x)), 2);
  });
  for (int i = 0; i < 3; ++i) step(make({0, 2, 2, 6}, {2, 2}) + world().rank());
  CHECK(close(norm.running_mean, {0.271, 4 * 0.271}, 1e-6));
  for (const nn::NamedTensor& state : nn::state_dict(norm))
    CHECK(is_same_on_all_ranks(state.tensor));
  const Tensor draws = world().all_gather(rand({}, {.device = device()}));
  CHECK(sum(draws == draws.unsqueeze(1)).item<int>() == world().size());
}

TEST_CASE("models that differ are refused on every rank" * doctest::skip(launched_ranks() < 2)) {
  const bool is_odd = world().rank() == world().size() - 1;
  nn::Linear wider(4, is_odd ? 3 : 2);
  CHECK(throws([&] { training::DataParallel parallel(wider); },
               message("rank 0 has 'weight: float32 [2, 4] on the CPU', but rank ",
                       world().size() - 1, " has 'weight: float32 [3, 4] on the CPU'")));
  nn::Linear shorter(4, 2, {.bias = !is_odd});
  CHECK(throws([&] { training::DataParallel parallel(shorter); }, "has nothing more"));
  nn::Linear frozen(4, 2);
  nn::freeze(frozen, is_odd);
  CHECK(throws([&] { training::DataParallel parallel(frozen); }, "not trained"));
}

TEST_CASE("GPUs exchange through NCCL, unless ranks share one" *
          doctest::skip(on_cpu() || launched_ranks() == 0)) {
  static bool through_host = false;
  Entry<call::Collective>& entry = table(device()).entry<call::Collective>();
  static const auto run = entry.run;
  entry.run = [](const call::Collective& call) {
    through_host = call.needs_host();
    run(call);
  };
  CHECK(close(world().all_reduce(make({1})), {1.0 * world().size()}));
  entry.run = run;
  CHECK(through_host == (world().size() > cuda_device_count()));
}

TEST_CASE("a weight outside the model needs an optimizer of its own" *
          doctest::skip(launched_ranks() < 2)) {
  nn::Linear net(1, 1);
  nn::move_to(net, device());
  const Parameter local(make({1}));
  const training::DataParallel parallel(net);
  Tape tape;
  const Gradients gradients = parallel.backward(tape, sum(net(make({1})) + local), 1);
  CHECK(throws([&] { optim::SGD({net.weight, local}).step(gradients); },
               "is not in DataParallel's model"));
  optim::SGD({local}, {.lr = 0.5}).step(gradients);
  CHECK(close(local, {0.5}));
}

TEST_CASE("NaN on one rank makes every rank throw at the same step") {
  nn::Linear net(1, 1);
  nn::move_to(net, device());
  const training::DataParallel parallel(net);
  optim::SGD sgd(nn::parameters(net));
  const auto step = [&] {
    Tape tape;
    sgd.step(parallel.backward(tape, sum(net(make({world().is_first() ? not_a_number : 1}))), 1));
  };
  for (int i = 0; i < 50; ++i) step();
  CHECK(throws(step, "50 steps in a row were skipped"));
}
