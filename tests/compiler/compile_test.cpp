// The rules of compiled steps. fusion_test.cpp has what they compute, and tracing_test.cpp what may
// change between their calls.
#include <future>
#include <thread>

#include "support/golden.hpp"

using namespace test;

namespace {

struct Net {
  nn::Conv1d conv{4, 8, 3, {.padding = 1}};
  nn::BatchNorm norm{8};
  nn::Conformer conformer{8, 2, 1, {.kernel = 3, .dropout = 0.2}};
  nn::LSTM lstm{8, 8, {.bidirectional = true}};
  nn::Linear head{16, 5};

  Net() { nn::move_to(*this, device()); }
  Tensor operator()(const Tensor& x, const Tensor& lengths) const {
    const Tensor frames = relu(norm(conv(mask_padding(x, lengths)), lengths));
    const Tensor logits =
        head(lstm(checkpoint(std::cref(conformer), frames, lengths), lengths).output);
    return losses::ctc_from_logits(logits.transpose(0, 1), (lengths % 4 + 1).unsqueeze(1), lengths,
                                   ones_like(lengths));
  }
  void visit(nn::Visitor& v) {
    v("conv", conv);
    v("norm", norm);
    v("conformer", conformer);
    v("lstm", lstm);
    v("head", head);
  }
};

// Two shapes take turns, and the lengths change at each step.
std::pair<Tensor, Tensor> batch(int i) {
  const int64_t time = 6 + i % 2;
  return {make(random_values(3 * time * 4, i), {3, time, 4}),
          integers({time, 2 + i % 3, 5 - i % 4})};
}

struct Run {
  Net net;
  optim::AdamW adamw{nn::parameters(net),
                     {.lr = 0.01,
                      .eps = 1e-3,
                      .max_grad_norm = 1,
                      .schedule = optim::warmup(3, optim::linear_decay(9))}};
  DType precision = DType::float32;

  Tensor step(const Tensor& x, const Tensor& lengths) {
    const Autocast mixed(precision);
    Tape tape;
    Tensor loss = net(x, lengths);
    adamw.step(tape.backward(loss));
    return loss;
  }
  auto compiled() {
    return compile([this](const Tensor& x, const Tensor& lengths) { return step(x, lengths); });
  }
  Tensor state() {
    Tensors parts{net.norm.running_var, rand({3}, {.device = device()})};
    for (const Parameter& weight : nn::parameters(net)) parts.push_back(weight);
    return joined(parts);
  }
  void visit(nn::Visitor& v) {
    v("net", net);
    v("adamw", adamw);
  }
};

}  // namespace

TEST_CASE("a compiled step trains as the plain one does, with dropout, a schedule and lengths") {
  for (const auto& [precision, tolerance] :
       {std::pair{DType::float32, 1e-4}, {DType::bfloat16, 2e-2}}) {
    const auto train = [&](bool compiled) {
      manual_seed(1);
      Run run{.precision = precision};
      auto step = run.compiled();
      Tensors results;
      for (int i = 0; i < 8; ++i) {
        const auto [x, lengths] = batch(i);
        results.push_back(compiled ? step(x, lengths) : run.step(x, lengths));
      }
      CHECK(step.statistics().recorded == (compiled ? 2 : 0));
      results.push_back(run.state());
      return joined(results);
    };
    CHECK(close(train(true), values_of(train(false)), tolerance));
  }
}

TEST_CASE("a compiled run that is resumed keeps its bits") {
  for (const DType precision : {DType::float32, DType::bfloat16}) {
    const Folder folder;
    const auto train = [&](Run& run, auto& step, int first, int end) {
      for (int i = first; i < end; ++i) std::apply(step, batch(i));
      return run.state();
    };
    Run whole{.precision = precision};
    auto step = whole.compiled();
    train(whole, step, 0, 5);
    nn::save(whole, folder.path("state"));
    const RandomState random = random_state();
    const Values expected = values_of(train(whole, step, 5, 9));

    Run resumed{.precision = precision};
    auto fresh = resumed.compiled();
    for (const auto& [run, used] : {std::pair{&resumed, &fresh}, {&whole, &step}}) {
      nn::load(*run, folder.path("state"));
      set_random_state(random);
      CHECK(close(train(*run, *used, 5, 9), expected));
    }
  }
}

TEST_CASE("every optimizer can be compiled, with a loss scale and an average") {
  const auto check = [](const auto& make_optimizer) {
    const auto train = [&](bool compiled) {
      manual_seed(2);
      nn::Linear layer(4, 3);
      auto optimizer = make_optimizer(layer.weight);
      optim::GradScaler scaler({.init_scale = 4, .growth_interval = 2});
      optim::MovingAverage average(nn::parameters(layer), {.decay = 0.5});
      nn::move_to(layer, device());
      const auto plain = [&](const Tensor& x) {
        const Autocast mixed(DType::float16);
        Tape tape;
        scaler.step(optimizer, tape.backward(scaler.scale(mean(square(layer(x))))));
        average.update();
        return layer(x);
      };
      auto step = compile(plain);
      Tensors results;
      for (int i = 0; i < 6; ++i) {
        const Tensor x = make(random_values(8, i), {2, 4}) * (i == 3 ? inf : 1);
        const Tensor y = compiled ? step(x) : plain(x);
        if (i != 3) results.push_back(y.to(DType::float32));
      }
      CHECK(step.statistics().recorded == (compiled ? 1 : 0));
      CHECK(close(optimizer.steps(), {5}));
      average.swap();
      results.insert(results.end(), {layer.weight, scaler.factor()});
      return joined(results);
    };
    CHECK(close(train(true), values_of(train(false)), 2e-3));
  };
  check([](const Parameter& w) { return optim::SGD({w}, {.lr = 0.1, .momentum = 0.9}); });
  check([](const Parameter& w) { return optim::Adam({w}, {.lr = 0.1}); });
  check([](const Parameter& w) { return optim::RMSprop({w}, {.lr = 0.01}); });
  check([](const Parameter& w) { return optim::Muon({w}, {.lr = 0.1}); });
}

TEST_CASE("a step's code runs at each call, and its operations take effect once") {
  Parameter total = Parameter::buffer(make({0, 0}));
  int runs = 0;
  auto step = compile(
      [&](const Tensor& x, double factor) {
        ++runs;
        total.assign(total + factor * sum(x) + tensor({0.F, 100.F}).to(device()));
      },
      {.capacity = 2});
  for (int i = 0; i < 3; ++i) step(make({1, 2}), 1.0);
  CHECK(close(total, {9, 309}));
  step(make({1, 5, 2}).slice(0, 0, 3, 2), 1.0);  // other strides
  CHECK(step.statistics().widened == 0);
  step(make({1, 2}), 2.0);
  CHECK(step.statistics().recorded == 1);
  step(make({1, 2, 3}), 1.0);
  step(make({1, 1, 1, 1}), 1.0);
  CHECK(step.statistics().kept == 2);
  step(make({1, 2}), 1.0);  // it has made room
  CHECK(step.statistics().recorded == 4);
  CHECK(runs == 8);
  CHECK(close(total, {31, 831}));
  CHECK(throws([] { compile([] {}, {.capacity = 0}); }, "the capacity is 0"));
}

TEST_CASE("a step leaves its arguments and its earlier results alone") {
  auto step = compile([](Tensor x, const Tensors& more, std::optional<Tensor> none) {
    return std::tuple(exp(std::move(x)) * 0 + more[0], more[0].flip(0), 7, std::move(none),
                      Tensor());
  });
  const Tensor x = make({1, 2});
  const auto [first, view, number, none, undefined] =
      step(x, Tensors{make({3, 4})}, std::optional<Tensor>());
  for (int i = 0; i < 2; ++i)
    CHECK(close(std::get<0>(step(x, Tensors{make({5, 6})}, std::optional<Tensor>())), {5, 6}));
  CHECK(close(joined({x, first, view}), {1, 2, 3, 4, 4, 3}));
  CHECK((number == 7 && !none && !undefined.defined()));
  CHECK(std::get<0>(step(make({}), Tensors{make({})}, std::optional<Tensor>())).shape() ==
        Shape{0});
}

TEST_CASE("gradients pass from one compiled step to another") {
  const Parameter w(make({1, 2}));
  optim::SGD sgd({w}, {.lr = 1});
  auto differentiate = compile([](const Tensor& weight, const Tensor& x) {
    Tape tape;
    return tape.backward(sum(weight * x));
  });
  auto update = compile([&](const Gradients& gradients) { sgd.step(gradients); });
  for (int i = 0; i < 3; ++i) {
    Gradients total = differentiate(w, make({1, 0}));
    update(total += differentiate(w, make({1, 3})));
  }
  CHECK(close(w, {-5, -7}));
  CHECK(differentiate.statistics().recorded + update.statistics().recorded == 2);
}

TEST_CASE("a change of mode, freezing, precision or type is followed") {
  nn::Sequential net(nn::Linear(2, 2), nn::Dropout{1});
  nn::move_to(net, device());
  std::vector<Parameter> weights = nn::parameters(net);
  const auto set = [&](double value) {
    for (Parameter& w : weights) nn::init::constant(w, value);
  };
  auto step = compile([&](const Tensor& x) {
    Tape tape;
    const Tensor y = net(tape.watch(x.to(weights[0].dtype())));
    return std::pair(y, tape.backward(sum(y))[weights[1]]);
  });
  const Tensor x = make({1, 2}, {1, 2});
  set(1);
  for (int round = 0; round < 2; ++round) {
    nn::set_training(net, true);
    CHECK(close(step(x).first, {0, 0}));
    nn::set_training(net, false);
    CHECK(close(step(x).first, {4, 4}));
  }
  CHECK(step.statistics().recorded == 2);
  weights[1].freeze();
  CHECK(close(step(x).second, {0, 0}));
  weights[1].freeze(false);
  CHECK(close(step(x).second, {1, 1}));
  for (const double value : {2, 3, 4}) {
    const Autocast mixed;
    set(value);  // their 16-bit copies must follow
    CHECK(step(x).first.dtype() == DType::bfloat16);
    CHECK(close(step(x).first, {4 * value, 4 * value}));
  }
  nn::cast_to(net, DType::float64);
  CHECK(step(x).first.dtype() == DType::float64);
  CHECK(step.statistics().kept == 1);
}

TEST_CASE("a replay retires the views of what it updates") {
  Parameter w(make({1}));
  auto step = compile([&] { w.assign(w + 1); });
  step();
  const Tensor view = w;
  step();
  CHECK(throws([&] { sum(view); }, "has been updated since"));
  CHECK(close(w, {3}));
}

TEST_CASE("reading on the host inside a step throws, and nothing has happened") {
  Parameter w(make({1, 2}));
  Tensor kept;
  const std::vector<std::function<void(const Tensor&)>> reads{
      [](const Tensor& x) { sum(x).item(); },
      [](const Tensor& x) { x.data<float>(); },
      [](const Tensor& x) { x[x > 1]; },
      [](const Tensor& x) { to_string(x); },
      [](const Tensor& x) { synchronize(x.device()); },
      [&](const Tensor&) { values_of(w); }};
  manual_seed(3);
  for (const auto& read : reads) {
    auto step = compile([&](const Tensor& x) {
      w.assign(w + rand_like(x));
      kept = x + 1;
      read(x);
    });
    CHECK(throws([&] { step(make({1, 2})); }, "return the tensor and read it after the call"));
  }
  CHECK(close(w, {1, 2}));
  CHECK(throws([&] { values_of(kept); }, "a compiled step that failed"));
  const Tensor next = rand({2}, {.device = device()});
  manual_seed(3);
  CHECK(close(next, values_of(rand({2}, {.device = device()}))));
}

TEST_CASE("a fault in a replay is reported, and the weights stay as they were") {
  nn::Linear layer(2, 3);
  nn::move_to(layer, device());
  optim::AdamW adamw(nn::parameters(layer));
  auto step = compile([&](const Tensor& labels) {
    Tape tape;
    adamw.step(
        tape.backward(losses::cross_entropy(layer(tensor({1.F, 2.F}, {1, 2}, device())), labels)));
  });
  for (int i = 0; i < 2; ++i) step(integers({1}));
  const Values before = values_of(layer.weight);
  CHECK(throws([&] { step(integers({3})); }, "cross_entropy: index 3"));
  CHECK(close(layer.weight, before));
  step(integers({2}));
  CHECK(close(adamw.steps(), {3}));
  auto unused = compile([](const Tensor& index) { ones({2}, {.device = device()})[index]; });
  CHECK(throws([&] { unused(integers({2})); }, "index 2"));
}

TEST_CASE("a step may keep a tensor of its own") {
  Tensor state = make({1});
  Parameter lazy;
  auto carries = compile([&] { state = state * 2; });
  auto sets_up = compile([&](const Tensor& x) {
    if (!lazy.defined()) lazy = Parameter::buffer(x * 10);
    lazy.assign(lazy + x);
  });
  for (int i = 0; i < 5; ++i) carries();
  for (int i = 0; i < 4; ++i) sets_up(make({1}));
  CHECK(close(joined({state, lazy}), {32, 14}));
  CHECK(carries.statistics().recorded == 1);
  CHECK(sets_up.statistics().recorded == 2);
}

TEST_CASE("under a tape, or in another step, a compiled function runs as it is") {
  auto square_it = compile([](const Tensor& x) { return x * x; });
  CHECK(close(gradient_of(std::ref(square_it), make({3})), {6}));
  CHECK(close(compile([&](const Tensor& x) { return square_it(x) + 1; })(make({3})), {10}));
  CHECK(square_it.statistics().recorded == 0);
}

TEST_CASE("recordings share their working memory, and other threads go on meanwhile") {
  auto step = compile([](const Tensor& x) { return sum(cumsum(x, 0)); });
  const int64_t before = memory_use(device()).live;
  std::atomic<bool> done = false;
  std::atomic<int> wrong = 0;
  std::thread other([&] {
    for (int i = 0; !done; ++i) {
      if (values_of(make({1, 2}) * i)[1] != 2 * i) ++wrong;
      empty_cache(device());
    }
  });
  constexpr int64_t width = 1 << 16;
  for (const int64_t rows : {2, 2, 2, 8, 2, 7, 8, 6, 6, 5, 2})
    CHECK(close(step(ones({rows, width}, {.device = device()})),
                {static_cast<double>(rows * (rows + 1) * width) / 2}));
  done = true;
  other.join();
  CHECK(wrong == 0);
  constexpr int64_t largest = width * 8 * 4;
  const int64_t partial_sums = largest / (on_cpu() ? 64 : 32);
  CHECK(memory_use(device()).live - before <= 2 * largest + partial_sums + 4096);
}

TEST_CASE(
    "a checkpoint's dropout keeps its mask, even if the step draws the thread's first numbers") {
  const auto check = [](bool scoped) {
    auto step = compile([scoped](const Tensor& x) {
      std::optional<RandomScope> fixed;
      if (scoped) fixed.emplace(RandomState{3});
      Tape tape;
      const Tensor watched = tape.watch(x);
      const Tensor y = checkpoint([](const Tensor& x) { return dropout(x, 0.5); }, watched);
      return std::pair(y, tape.backward(sum(y))[watched]);
    });
    const Tensor x = ones({64}, {.device = device()});
    const Values first = values_of(step(x).first);
    for (int i = 0; i < 2; ++i) {
      const auto [y, gradient] = step(x);
      CHECK(close(gradient, values_of(y)));
      CHECK((values_of(y) == first) == scoped);
    }
  };
  for (const bool scoped : {false, true}) std::thread(check, scoped).join();
}

TEST_CASE("a new optimizer or layer in the place of an old one is used") {
  nn::Linear layer(1, 1);
  nn::move_to(layer, device());
  const Parameter w(make({0}));
  optim::SGD sgd({w}, {.lr = 1});
  auto step = compile([&](const Tensor& x) {
    Tape tape;
    sgd.step(tape.backward(sum(w * x)));
    return layer(x);
  });
  step(make({1}));
  sgd = optim::SGD({w}, {.lr = 0.25});
  step(make({1}));
  layer = nn::Linear(1, 3);
  nn::move_to(layer, device());
  CHECK(step(make({1})).numel() == 3);
  CHECK(close(w, {-1.5}));
}

TEST_CASE("what cannot be replayed is refused") {
  const auto refused = [](const std::function<void(const Tensor&)>& body, const char* words) {
    return throws([&] { compile(body)(make({1})); }, words);
  };
  CHECK(refused([](const Tensor&) { manual_seed(1); }, "cannot seed"));
  CHECK(
      refused([](const Tensor& x) { std::async([&] { return x * 2; }).get(); }, "another thread"));
  CHECK(refused([&](const Tensor& x) { (x + 1).array().data<float>(); }, "cannot read"));
  Parameter lazy;
  CHECK(refused(
      [&](const Tensor& x) {
        lazy = Parameter(x);
        x.item();
      },
      "on the host"));
  CHECK(throws([&] { lazy.value(); }, "a compiled step that failed"));
}

TEST_CASE("a step can load weights, and an average that is swapped stops it") {
  const Folder folder;
  nn::Linear layer(300, 300);
  nn::move_to(layer, device());
  const Values saved = values_of(layer.weight);
  nn::save(layer, folder.path("weights"));
  nn::init::constant(layer.weight, 0);
  compile([&] { nn::load(layer, folder.path("weights")); })();
  CHECK(close(layer.weight, saved));
  optim::MovingAverage average(nn::parameters(layer));
  auto update = compile([&] { average.update(); });
  update();
  average.swap();
  CHECK(throws([&] { update(); }, "swap them back"));
}

TEST_CASE("a step stays on one device" * doctest::skip(on_cpu())) {
  CHECK(throws([] { compile([] { return zeros({2}).to(device()); })(); }, "cannot move"));
  CHECK(throws(
      [] { compile([](const Tensor& x) { return std::pair(x + 1, ones({2})); })(make({1})); },
      "runs on one device"));
}
