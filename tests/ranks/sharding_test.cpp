// The reference is one process that takes each whole batch, which every rank runs for itself.
#include <reel/core/files.hpp>

#include "ranks/ranks.hpp"

using namespace test;
using training::Shard;

namespace {

// With sizes that no number of ranks divides, a tied weight, a frozen one, and one element alone.
struct Net {
  nn::Embedding table{23, 14, {.sparse = true}};
  nn::GRU memory{14, 14};
  nn::Sequential middle{nn::Linear(14, 37), gelu, nn::Linear(37, 14), nn::LayerNorm(14)};
  nn::Linear frozen{14, 14};
  Parameter gain{ones({1, 1})};

  Net() {
    nn::freeze(frozen);
    nn::move_to(*this, device());
  }
  Tensor loss(const Tensor& ids) const {
    const Tensor x = frozen(memory(table(ids.slice(1, 0, -1))).output);
    const Tensor y = checkpoint([this](const Tensor& a) { return middle(a); }, x);
    return losses::cross_entropy(linear(y * gain, table.weight), ids.slice(1, 1));
  }
  void visit(nn::Visitor& v) {
    v("table", table);
    v("memory", memory);
    v("middle", middle);
    v("frozen", frozen);
    v("gain", gain);
  }
};

Tensor state_of(nn::ModuleRef module) {
  std::vector<Tensor> parts;
  for (const auto& [name, tensor] : nn::state_dict(module)) parts.push_back(tensor.flatten());
  return cat(parts);
}

using MakeOptimizer = std::function<optim::Optimizer(Net&)>;

optim::Optimizer adamw_for(Net& net) {
  return optim::AdamW(nn::parameters(net), {.lr = 0.01, .eps = 1e-3, .max_grad_norm = 0.5});
}

optim::Optimizer muon_for(Net& net) {
  std::vector<Parameter> matrices = nn::parameters(net);
  std::erase_if(matrices, [](const Parameter& weight) { return weight.rank() < 2; });
  return optim::Muon(matrices, {.lr = 0.01});
}

struct Way {
  std::optional<Shard> shard;  // none for one process
  bool compiled = false;
  DType type = DType::float32;
  MakeOptimizer optimizer = adamw_for;
};

// Up to that many steps in all, from the checkpoint at `path` if there is one.
Values train(const Way& way, int64_t steps, const std::string& path = "") {
  manual_seed(0);
  Net net;
  const Tensor ids = randint(0, 23, {42, 6});
  std::optional<training::DataParallel> parallel;
  if (way.shard)
    parallel.emplace(net, training::DataParallelOptions{
                              .bucket_mib = 0.002, .shard = *way.shard, .least_sharded = 100});
  optim::Optimizer optimizer = way.optimizer(net);
  auto loader = training::tensor_loader(
      {ids}, {.batch_size = 7, .device = device(), .shard = way.shard.has_value()});
  std::optional<training::Checkpoint> saved;
  if (!path.empty())
    saved.emplace(path)
        .add("model", net)
        .add("optimizer", optimizer)
        .add("loader", loader)
        .resume();
  auto step = [&](const Tensor& x) {
    const Autocast precision(way.type);
    Tape tape;
    const Tensor loss = net.loss(x);
    optimizer.step(parallel ? parallel->backward(tape, loss, x.size(0)) : tape.backward(loss));
  };
  auto compiled = compile(step);
  for (const auto& [x] : loader) {
    way.compiled ? compiled(x) : step(x);
    if (parallel && loader.step() == 2) parallel->with_whole_weights([] {});
    if (loader.step() == steps) break;
  }
  if (saved) saved->save();
  CHECK((!way.shard || is_same_on_all_ranks(state_of(net))));
  return values_of(state_of(net));
}

std::string shared_path(const Folder& folder, const std::string& name) {
  return world().broadcast(folder.path(name));
}

}  // namespace

TEST_CASE("sharded training gives one process's weights") {
  for (const MakeOptimizer& optimizer : {MakeOptimizer(adamw_for), MakeOptimizer(muon_for)}) {
    const Values alone = train({.optimizer = optimizer}, 5);
    CHECK(!close(alone, train({.optimizer = optimizer}, 1), 1e-3));
    for (const Shard shard : {Shard::state, Shard::weights}) {
      for (const bool compiled : {false, true}) {
        INFO("way ", static_cast<int>(shard), compiled ? ", compiled" : "");
        CHECK(close(train({shard, compiled, DType::float32, optimizer}, 5), alone, 1e-5));
      }
    }
  }
}

TEST_CASE("sharded training keeps the 16-bit copies of its weights current") {
  for (const bool compiled : {false, true}) {
    const Values whole = train({Shard::nothing, compiled, DType::bfloat16}, 5);
    for (const Shard shard : {Shard::state, Shard::weights})
      CHECK(close(train({shard, compiled, DType::bfloat16}, 5), whole, 1e-3));
  }
}

TEST_CASE("a checkpoint resumes to the same bits when sharded, and in any other way to rounding") {
  const Folder folder;
  int runs = 0;
  for (const Shard first : {Shard::nothing, Shard::state, Shard::weights}) {
    const Values whole = train({first, true}, 5);
    for (const Shard second : {Shard::nothing, Shard::state, Shard::weights}) {
      const std::string path = shared_path(folder, message(++runs));
      train({first, true}, 3, path);
      CHECK(close(train({second, true}, 5, path), whole, first == second ? 0 : 1e-5));
    }
  }
}

TEST_CASE("a rank holds only its share of what is sharded") {
  const auto bytes_a_weight = [](Shard shard) {
    empty_cache(device());
    const int64_t before = memory_use(device()).live;
    nn::Linear net(600, 600);
    nn::move_to(net, device());
    const training::DataParallel parallel(net, {.shard = shard});
    optim::AdamW adamw(nn::parameters(net));
    Tape tape;
    const Gradients gradients =
        parallel.backward(tape, sum(net(ones({600}, {.device = device()}))), 1);
    adamw.step(gradients);
    return static_cast<double>(memory_use(device()).live - before) / 360'600;
  };
  const double share = 1.0 / world().size();
  CHECK(close({bytes_a_weight(Shard::nothing), bytes_a_weight(Shard::state),
               bytes_a_weight(Shard::weights)},
              {16, 4 + 12 * share, 16 * share}, 0.07));
}

TEST_CASE("an overflow in one rank's shard makes all skip the step") {
  nn::Linear net(40, 1, {.bias = false});
  nn::move_to(net, device());
  const training::DataParallel parallel(net, {.shard = Shard::state});
  const Values before = values_of(net.weight);
  optim::SGD sgd(nn::parameters(net));
  Tape tape;
  const Tensor x = where(arange(40, device()) == 39, inf, 1);
  sgd.step(parallel.backward(tape, sum(net(x)), 1));
  CHECK(close(sgd.steps(), {0}));
  CHECK(close(net.weight, before));
}

TEST_CASE("one rank alone can use sharded weights only while they are whole" *
          doctest::skip(launched_ranks() < 2)) {
  const Folder folder;
  nn::Linear net(300, 300);
  nn::move_to(net, device());
  const training::DataParallel parallel(net, {.shard = Shard::weights});
  const auto save = [&] { world().on_first([&] { nn::save(net, folder.path("net")); }); };
  CHECK(throws(save, "do that inside DataParallel::with_whole_weights"));
  parallel.with_whole_weights([&] {
    nn::init::constant(net.weight, 2);
    save();
  });
  CHECK(close(mean(net.weight), {2}, 1e-6));
  if (world().is_first())
    CHECK(close(mean(nn::load_safetensors(folder.path("net"))[1].tensor), {2}, 1e-6));
  parallel.with_whole_weights(
      [&] { world().on_first([&] { nn::init::constant(net.weight, 3); }); });
  CHECK(close(mean(net.weight), {3}, 1e-6));
}

TEST_CASE("a compiled step gathers a weight while it uses the one before" *
          doctest::skip(launched_ranks() == 0)) {
  nn::Sequential net(nn::Linear(300, 300), nn::Linear(300, 300));
  nn::move_to(net, device());
  const training::DataParallel parallel(net, {.shard = Shard::weights});
  auto step = compile([&](const Tensor& x) { return net(x); });
  step(ones({2, 300}, {.device = device()}));
  const std::string route = step.explain();
  CHECK(route.rfind("exchange: begin") < route.find("matmul"));
  CHECK(route.rfind("exchange: wait") > route.find("matmul"));
}
