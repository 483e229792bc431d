#include <algorithm>
#include <reel/autograd/elementwise.hpp>
#include <reel/autograd/engine/tape_storage.hpp>
#include <reel/autograd/reductions.hpp>
#include <reel/core/algorithms/reduce.hpp>

namespace reel {

namespace {

// The adjoint of broadcasting.
Tensor sum_to(const Tensor& x, const Shape& shape) {
  const int added = x.rank() - shape.size();
  Dims axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis < added || shape[axis - added] != x.size(axis)) axes.push_back(axis);
  }
  // Unless it is recorded, a sum of 16-bit floats stays in float32, which a weight's gradient is.
  if (!is_recording()) return Tensor(reduce(Scalar::add, x.array(), axes).reshape(shape));
  return sum(x, axes).reshape(shape);
}

template <class T>
const T& numbered(const Node& node, const std::vector<T>& items, int index, const char* what) {
  if (index < 0 || index >= std::ssize(items)) {
    fail(node.name, ": the backward asks for ", what, " ", index, ", which the tape does not have");
  }
  return items[index];
}

}  // namespace

bool is_recording() { return current_tape != nullptr; }

bool needs_second_derivative() { return is_recording() && current_tape->open.size() > 1; }

Tensor& GradientSums::total_of(Link link) {
  if (link.source == Link::parameter) return parameters_[link.slot];
  std::unique_ptr<Tensor>& slot = slots_[link.slot - first_slot_];
  if (!slot) slot = std::make_unique<Tensor>();
  return *slot;
}

const Tensor& GradientSums::add(Link link, Tensor gradient) {
  Tensor& total = total_of(link);
  total = total.defined() ? std::move(total) + std::move(gradient) : std::move(gradient);
  return total;
}

bool GradientSums::has_any(int64_t first_slot, int64_t count) const {
  const auto first = slots_.begin() + (first_slot - first_slot_);
  return std::any_of(first, first + count, [](const auto& slot) { return slot != nullptr; });
}

Tensor GradientSums::take(int64_t slot) {
  const std::unique_ptr<Tensor> total = std::move(slots_[slot - first_slot_]);
  return total ? std::move(*total) : Tensor();
}

Tensor Backward::take_given(int input) {
  return wants(input) ? std::exchange(sums_.total_of(node_.edges[input].link), {}) : Tensor();
}

bool Backward::wants(int input) const {
  return sums_.wants(numbered(node_, node_.edges, input, "input").link);
}

const Shape& Backward::shape(int input) const {
  return numbered(node_, node_.edges, input, "input").shape;
}

const Tensor& Backward::input(int input) const {
  return numbered(node_, node_.saved_inputs, input, "saved input");
}

const Tensor& Backward::output(int output) const {
  return numbered(node_, node_.saved_outputs, output, "saved output");
}

void Backward::give(int input, Tensor gradient) {
  if (!wants(input)) return;
  const Node::Edge& edge = node_.edges[input];
  if (!gradient.defined() || !expands_to(edge.shape, gradient.shape())) {
    fail(node_.name, ": the backward gives a gradient of shape ", gradient.shape(), " to input ",
         input, ", of shape ", edge.shape);
  }
  // An enclosing tape knows the upstream gradient, and so all that tensor operations make of it.
  if (is_recording() && gradient.numel() > 0) {
    gradient = on_tape(std::move(gradient), [name = node_.name](Backward&) {
      fail(name,
           ": it has no second derivative, since its backward does not compute the gradient "
           "from `upstream` with tensor operations");
    });
  }
  if (gradient.shape() != edge.shape) gradient = sum_to(gradient, edge.shape);
  if (gradient.dtype() != edge.type) gradient = gradient.to(edge.type);
  const Tensor& total = sums_.add(edge.link, std::move(gradient));
  if (observers.checks_gradients) {
    refuse_nan(node_.composite, node_.name, total.array(),
               message("the gradient that its backward gives to input ", input));
  }
}

void Backward::give_rows(int input, SparseRows rows) {
  if (!wants(input)) return;
  const Node::Edge& edge = node_.edges[input];
  if (edge.link.source != Link::parameter || is_recording() || observers.checks_gradients)
    return give(input, rows.dense(take_given(input)));
  rows.values = rows.values.to(edge.type);
  sums_.rows()[edge.link.slot] += rows;
  sums_.total_of(edge.link);
}

Operation::Operation(const char* name, std::span<const Input> inputs, Save save)
    : name_(name), save_(save) {
  if (observers.checks_results || observers.evidence != nullptr) observe(inputs);
  const TapeStorage* storage = current_tape;
  if (storage == nullptr) return;
  const auto tracked =
      std::ranges::count_if(inputs, [&](Input input) { return storage->tracks(*input.tensor); });
  if (tracked == 0) return;

  node_ = new_node(name);
  node_->edges.reserve(inputs.size());
  if (save == Save::inputs || save == Save::others) node_->saved_inputs.reserve(inputs.size());
  for (const Input input : inputs) {
    const Tensor& x = *input.tensor;
    const bool tracks = storage->tracks(x);
    node_->edges.emplace_back(tracks ? x.link() : Link(), x.shape(), x.dtype());
    if (save == Save::inputs || (save == Save::others && tracked > (tracks ? 1 : 0))) {
      node_->saved_inputs.push_back(x);
    } else if (save == Save::others) {
      node_->saved_inputs.emplace_back();
    }
  }
}

Operation::~Operation() = default;

void Operation::observe(std::span<const Input> inputs) {
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Tensor& x = *inputs[i].tensor;
    if (!x.defined()) continue;
    if (observers.checks_results && nan_input_ < 0 && has_nan(x.array())) nan_input_ = i;
  }
  const auto tracks = [](Input input) { return current_tape->tracks(*input.tensor); };
  if (observers.evidence == nullptr || !is_recording() || std::ranges::none_of(inputs, tracks))
    return;
  Lineage& lineage = observers.evidence->lineage;
  lineage.sign(reinterpret_cast<uintptr_t>(name_));
  for (const Input input : inputs) {
    const Tensor& x = *input.tensor;
    if (!x.defined()) continue;
    if (tracks(input)) lineage.sign(x.link().slot);
    lineage.sign(x.array());
  }
}

void Operation::check(const Array& output) const {
  if (!observers.checks_results) return;
  refuse_nan(observers.composite, name_, output, "its result",
             nan_input_ < 0 ? "" : message("; input ", nan_input_, " already had one"));
}

Tensor Operation::add_output(Array&& output) {
  if (node_->outputs++ == 0) node_->first_slot = current_tape->slots;
  const Link link{current_tape->number, current_tape->slots++};
  if (observers.evidence != nullptr) observers.evidence->lineage.sign(output);
  const bool floating = is_floating(output.dtype());
  Tensor result(std::move(output), floating ? link : Link());
  if (save_ == Save::output) node_->saved_outputs.push_back(result);
  return result;
}

void Operation::append(BackwardFunction&& backward) {
  node_->backward = std::move(backward);
  current_tape->nodes.push_back(std::move(node_));
}

Tensor Operation::finish(Array output, BackwardFunction backward) {
  check(output);
  if (!recorded() || !is_recording() || !is_floating(output.dtype()))
    return Tensor(std::move(output));
  Tensor result = add_output(std::move(output));
  append(std::move(backward));
  return result;
}

std::vector<Tensor> Operation::finish(std::vector<Array> outputs, BackwardFunction backward) {
  for (const Array& output : outputs) check(output);
  const bool live = recorded() && is_recording();
  std::vector<Tensor> results;
  results.reserve(outputs.size());
  for (Array& output : outputs) {
    results.push_back(live ? add_output(std::move(output)) : Tensor(std::move(output)));
  }
  if (live) append(std::move(backward));
  return results;
}

Tensor record(const char* name, Array output, std::initializer_list<Operation::Input> inputs,
              BackwardFunction backward, Save save) {
  return Operation(name, inputs, save).finish(std::move(output), std::move(backward));
}

}  // namespace reel
