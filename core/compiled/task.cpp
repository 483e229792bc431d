// What each kind of call reads and writes. A recorded step knows nothing else about most of them.
#include <algorithm>
#include <reel/core/compiled/recorder.hpp>
#include <reel/core/profile_log.hpp>

namespace reel::compiled {
namespace {

struct Lister {
  std::vector<Use> uses;

  template <class... Arrays>
  Lister& add(bool reads, bool writes, Arrays&... arrays) {
    for (Array* array : {&arrays...}) {
      if (array->defined()) uses.push_back({array, reads, writes});
    }
    return *this;
  }
  Lister& read(auto&... arrays) { return add(true, false, arrays...); }
  Lister& write(auto&... arrays) { return add(false, true, arrays...); }
  Lister& update(auto&... arrays) { return add(true, true, arrays...); }
  Lister& write_if(bool writes, auto&... arrays) { return add(!writes, writes, arrays...); }

  void operator()(call::Map& c) {
    for (Array& x : c.inputs) read(x);
    for (Array& x : c.outputs) write(x);
  }
  void operator()(call::Fused& c) {
    for (Array& x : c.inputs) read(x);
    for (Array& x : c.outputs) write(x);
    for (Array& x : c.sums) write(x);
  }
  void operator()(call::Copy& c) { read(c.from).write(c.to); }
  void operator()(call::Reduce& c) { read(c.x).write(c.out); }
  void operator()(call::Scan& c) { read(c.x, c.totals).write(c.out); }
  void operator()(call::Sort& c) { read(c.x).write(c.order); }
  void operator()(call::Compact& c) { read(c.mask, c.ends).write(c.out); }
  void operator()(call::Gather& c) { read(c.x, c.index).write(c.out); }
  void operator()(call::Scatter& c) { read(c.source, c.index).update(c.out); }
  void operator()(call::SortedScatter& c) { read(c.order)(c.scatter); }
  void operator()(call::Random& c) { read(c.state).write(c.out); }
  void operator()(call::RaiseFault& c) { read(c.fault); }
  void operator()(call::Matmul& c) { read(c.a, c.b, c.bias, c.addend).write(c.out); }
  void operator()(call::Convolution& c) {
    using Pass = call::Convolution::Pass;
    read(c.bias).write_if(c.pass == Pass::output, c.y);
    write_if(c.pass == Pass::input_gradient, c.x)
        .write_if(c.pass == Pass::weight_gradient, c.weight);
  }
  void operator()(call::MaxPool& c) {
    write_if(c.gradient, c.x).write_if(!c.gradient, c.y, c.choices);
  }
  void operator()(call::CrossEntropy& c, bool forward = true) {
    read(c.logits, c.targets, c.class_weights).write_if(forward, c.losses, c.weights, c.saved);
  }
  void operator()(call::CrossEntropyGradient& c) {
    read(c.upstream).write(c.out)(c.forward, false);
  }
  void operator()(call::LayerNorm& c) { read(c.x, c.weight, c.bias).write(c.y, c.moments); }
  void operator()(call::LayerNormGradient& c) {
    read(c.x, c.weight, c.moments, c.dy).write(c.dx, c.dparameters);
  }
  void operator()(call::Attention& c) {
    read(c.q, c.k, c.v, c.lengths, c.seed, c.dout).write_if(!c.dout.defined(), c.out, c.log_totals);
    write(c.dq, c.dk, c.dv);
  }
  void operator()(call::Lstm& c) {
    const bool forward = !c.dgates.defined();
    add(true, forward, c.gates).read(c.weight, c.lengths, c.first_h, c.first_c);
    write_if(forward, c.y, c.previous, c.cells, c.last_h, c.last_c);
    read(c.dy, c.dlast_h, c.dlast_c).write(c.dgates, c.dfirst_h, c.dfirst_c);
  }
  void operator()(call::SumSquares& c) {
    for (Array& x : c.arrays) read(x);
    write(c.out);
  }
  void operator()(call::AdamW& c) {
    read(c.factors);
    for (auto& slot : c.slots)
      read(slot.gradient).update(slot.weight, slot.mean, slot.square, slot.lowered);
  }
  void operator()(call::CtcBatch& c) {
    read(c.scores, c.targets, c.input_lengths, c.target_lengths);
  }
  void operator()(call::CtcLattice& c, bool writes) {
    add(true, writes, c.alpha, c.beta, c.norms, c.nll, c.log_total, c.wide);
  }
  void operator()(call::CtcRecursions& c) {
    update(c.checkpoints)(c.batch);
    (*this)(c.lattice, true);
  }
  void operator()(call::CtcGradient& c) {
    read(c.upstream).write(c.gradient)(c.batch);
    (*this)(c.lattice, false);
  }
  void operator()(call::CtcAlign& c) { write(c.states, c.score)(c.batch); }
  void operator()(call::Collective& c) { read(c.from).add(c.finishes, true, c.to); }
};

template <class Call, class... Others>
constexpr bool is_one_of = (std::same_as<Call, Others> || ...);

template <class Call>
class TaskOf final : public Task {
 public:
  TaskOf(const Call& call, std::string label) : Task(std::move(label)), call_(call) {}

  std::vector<Use> uses() override {
    Lister lister;
    lister(call_);
    if constexpr (requires { call_.workspace; }) lister.write(call_.workspace);
    return std::move(lister.uses);
  }
  bool reports_faults() const override {
    using namespace call;
    return is_one_of<Call, Gather, Scatter, SortedScatter, RaiseFault, CrossEntropy, CtcRecursions,
                     CtcAlign>;
  }
  void add_workspace(Device device) override { reel::add_workspace(device, call_); }
  void prepare(Device device) const override {
    if (const auto ahead = table(device).entry<Call>().prepare) ahead(call_);
  }
  void run(Device device) const override { table(device).entry<Call>().run(call_); }

 private:
  void* call_if(const std::type_info& type) override {
    return type == typeid(Call) ? &call_ : nullptr;
  }

  Call call_;
};

template <class Call>
const char* entry_name() {
#define REEL_NAME(Name, label) \
  if (std::same_as<Call, call::Name>) return label;
  REEL_CALLS(REEL_NAME)
#undef REEL_NAME
  return "";
}

std::string name_of(std::string_view own) {
  if (watchers.backward_of == nullptr) return std::string(own);
  const bool says_more = own != "backward" && own != watchers.backward_of;
  return message(watchers.backward_of, " backward", says_more ? ": " : "",
                 std::string(says_more ? own : ""));
}

call::Fused as_fused(const call::Map& map) {
  return {map.program,
          {map.inputs.begin(), map.inputs.end()},
          {map.outputs.begin(), map.outputs.end()}};
}

call::Fused as_fused(const call::Copy& copy) {
  call::Fused fused{.inputs = {copy.from}, .outputs = {copy.to}};
  fused.program.steps[0] = {Scalar::load, copy.from.dtype(), 0, 0, 0};
  fused.program.step_count = fused.program.input_count = fused.program.output_count = 1;
  return fused;
}

}  // namespace

template <class Call>
std::unique_ptr<Task> make_task(const Call& call, std::string name) {
  if constexpr (is_one_of<Call, call::Map, call::Copy>) {
    return make_task(as_fused(call), std::move(name));
  } else {
    return std::make_unique<TaskOf<Call>>(call, std::move(name));
  }
}

template std::unique_ptr<Task> make_task(const call::Fused&, std::string);
template std::unique_ptr<Task> make_task(const call::Matmul&, std::string);
template std::unique_ptr<Task> make_task(const call::Attention&, std::string);

void run_task(Device device, Task& task) {
  if (watchers.profile == nullptr) return task.run(device);
  watchers.profile->time(device, task);
}

bool same_view(const Array& a, const Array& b) {
  if (&a.buffer() != &b.buffer() || a.offset() != b.offset() || a.dtype() != b.dtype() ||
      a.shape() != b.shape()) {
    return false;
  }
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.size(axis) > 1 && a.stride(axis) != b.stride(axis)) return false;
  }
  return true;
}

bool fills_buffer(const Array& x) {
  return x.offset() == 0 && x.bytes() == x.buffer().bytes() && x.is_contiguous();
}

}  // namespace reel::compiled

namespace reel {

thread_local constinit Watchers watchers;

template <class Call>
void intercept(Device device, const Call& call, const char* who) {
  using namespace compiled;
  std::string name = name_of(who != nullptr ? who : entry_name<Call>());
  if (watchers.recorder != nullptr)
    return watchers.recorder->take(make_task(call, std::move(name)));
  TaskOf<Call> task(call, std::move(name));
  task.add_workspace(device);
  run_task(device, task);
}

#define REEL_INSTANTIATE(Name, label) \
  template void intercept(Device, const call::Name&, const char*);
REEL_CALLS(REEL_INSTANTIATE)
#undef REEL_INSTANTIATE

}  // namespace reel
