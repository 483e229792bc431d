#include <algorithm>
#include <atomic>
#include <optional>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/creation.hpp>
#include <reel/autograd/engine/tape_storage.hpp>
#include <reel/autograd/engine/usage.hpp>
#include <reel/autograd/tape.hpp>
#include <reel/core/dispatch/watchers.hpp>
#include <unordered_map>

namespace reel {
namespace {

Tensor first_gradient(const Tensor& output, const Tensor& upstream) {
  if (!upstream.defined()) {
    if (output.numel() != 1) {
      fail("backward: the output has the shape ", output.shape(),
           "; reduce it to one number, or give its gradient as `upstream`");
    }
    return ones_like(output);
  }
  if (upstream.shape() != output.shape() || upstream.device() != output.device()) {
    fail("backward: the output is ", output.shape(), " on ", output.device(),
         ", but `upstream` is ", upstream.shape(), " on ", upstream.device());
  }
  return upstream.to(output.dtype());
}

// Names the kernels of a backward after its operation, for a profile.
class Attribution {
 public:
  explicit Attribution(const char* name) : outer_(std::exchange(watchers.backward_of, name)) {}
  Attribution(const Attribution&) = delete;
  Attribution& operator=(const Attribution&) = delete;
  ~Attribution() { watchers.backward_of = outer_; }

 private:
  const char* outer_;
};

// Hands each hooked parameter's gradient over once the walk has passed its earliest use.
class Hooks {
 public:
  Hooks(const BackwardOptions& options, const Nodes& nodes, int64_t first, GradientSums& sums)
      : options_(options), sums_(sums) {
    if (options.hooked.empty()) return;
    if (!options.hook) fail("backward: there are `hooked` parameters, but no `hook`");
    std::unordered_map<int64_t, int64_t> earliest;
    for (int64_t i = first; i < std::ssize(nodes); ++i) {
      for (const Node::Edge& edge : nodes[i]->edges) {
        if (edge.link.source == Link::parameter) earliest.try_emplace(edge.link.slot, i);
      }
    }
    for (size_t i = 0; i < options.hooked.size(); ++i) {
      const Link link = options.hooked[i].link();
      if (link.source != Link::parameter && link.source != Link::frozen)
        fail("backward: hooked[", i, "] is not a Parameter");
      const auto use = earliest.find(link.slot);
      waiting_.emplace_back(use != earliest.end() ? use->second : std::ssize(nodes), i);
    }
    std::ranges::sort(waiting_);
  }

  /// The nodes from this one on are done.
  void reach(int64_t node) {
    for (; !waiting_.empty() && waiting_.back().first >= node; waiting_.pop_back()) {
      const size_t i = waiting_.back().second;
      const int64_t identity = options_.hooked[i].link().slot;
      auto sum = sums_.parameters().extract(identity);
      if (const auto rows = sums_.rows().extract(identity))
        sum.mapped() = rows.mapped().dense(std::move(sum.mapped()));
      options_.hook(i, sum.empty() ? Tensor() : std::move(sum.mapped()));
    }
  }

 private:
  const BackwardOptions& options_;
  GradientSums& sums_;
  std::vector<std::pair<int64_t, size_t>> waiting_;  // a node, and a place in `hooked`
};

// One backward pass.
struct Walk {
  uint64_t tape_number;
  GradientSums& sums;
  Hooks& hooks;
  std::vector<std::pair<Link, Tensor>> watched{};

  // `nodes` may grow meanwhile, if the backward is itself recorded.
  void run(Nodes& nodes, int64_t first, int64_t end, bool consume, bool inside_checkpoint = false) {
    std::vector<Tensor> upstream;
    for (int64_t i = end - 1; i >= first; --i) {
      Node& node = *nodes[i];
      if (!node.replay) {
        for (int k = 0; k < node.outputs; ++k) upstream.push_back(sums.take(node.first_slot + k));
        if (node.watched && !inside_checkpoint) {
          watched.emplace_back(Link{tape_number, node.first_slot}, upstream[0]);
        }
        if (std::ranges::any_of(upstream, &Tensor::defined)) {
          const Attribution attribution(node.name);
          Backward b(node, upstream, sums);
          node.backward(b);
        }
        upstream.clear();
      } else if (sums.has_any(node.first_slot, node.outputs)) {
        Nodes again = recompute(node, tape_number);
        run(again, 0, std::ssize(again), true, true);
      }
      if (consume) nodes[i].reset();
      if (!inside_checkpoint) hooks.reach(i);
    }
  }
};

}  // namespace

Tape::Tape() {
  static std::atomic<uint64_t> next_number{Link::parameter + 1};
  if (current_tape == nullptr) {
    storage_ = std::make_shared<TapeStorage>();
    storage_->number = next_number++;
  } else {
    storage_ = current_tape->shared_from_this();
  }
  storage_->open.push_back(this);
  first_node_ = std::ssize(storage_->nodes);
  first_slot_ = storage_->slots;
  current_tape = storage_.get();
}

Tape::~Tape() { finish(); }

void Tape::finish() {
  if (!storage_) return;
  std::erase(storage_->open, this);
  if (storage_->open.empty()) {
    if (current_tape == storage_.get()) current_tape = nullptr;
    storage_->nodes.clear();
  }
  storage_.reset();
}

void Tape::check_innermost(const char* who) const {
  if (!storage_) fail(who, ": this tape is finished; make a new one, or pass {.keep = true}");
  if (storage_->open.back() != this) fail(who, ": a tape made after this one is still open");
}

Tensor Tape::watch(const Tensor& x) {
  if (!storage_) check_innermost("watch");
  if (!is_floating(x.dtype())) fail("watch: a tensor of type ", x.dtype(), " has no gradient");
  Tensor watched(x.array(), {storage_->number, storage_->slots});
  NodeHandle node = new_node("watch");
  node->edges = {{storage_->tracks(x) ? x.link() : Link(), x.shape(), x.dtype()}};
  node->backward = [](Backward& b) { b.give(0, b.upstream()); };
  node->first_slot = storage_->slots++;
  node->outputs = 1;
  node->watched = true;
  storage_->nodes.push_back(std::move(node));
  return watched;
}

Gradients Tape::backward(const Tensor& output, const BackwardOptions& options) {
  check_innermost("backward");
  const std::shared_ptr<TapeStorage> storage = storage_;
  GradientSums sums(first_slot_, storage->slots);
  if (!storage->tracks(output) || !sums.wants(output.link())) {
    fail("backward: the output was not computed on this tape from a Parameter or a watched tensor");
  }
  const auto end = std::ssize(storage->nodes);
  const bool nested = storage->open.size() > 1;
  // Everything that follows from a seed on the tape is recorded, so a gradient that is constant, as
  // relu's is between its kinks, can be differentiated like any other.
  Tensor seed = first_gradient(output, options.upstream);
  sums.add(output.link(), nested ? on_tape(std::move(seed)) : std::move(seed));
  Hooks hooks(options, storage->nodes, first_node_, sums);

  // From here saved values are freed, so the tape is finished even if a backward throws. An
  // enclosing tape still needs the nodes, and records what their backwards compute.
  Nodes owned;
  const bool consume = !nested && !options.keep;
  if (consume) owned = std::move(storage->nodes);
  if (!options.keep) finish();
  std::optional<NoGrad> unrecorded;
  if (!nested) unrecorded.emplace();

  Gradients gradients;
  const Autocast off(DType::float32);  // each backward runs in the types of its forward
  const Unobserved unobserved;         // a backward's own steps may pass through NaN unharmed
  Walk walk{storage->number, sums, hooks};
  hooks.reach(end);
  walk.run(consume ? owned : storage->nodes, first_node_, end, consume);
  for (auto& [link, gradient] : walk.watched)
    gradients.items_.push_back({link, std::move(gradient)});
  detail::Usage::note_gradients(sums.parameters());
  for (auto& [identity, gradient] : sums.parameters()) {
    Gradients::Item item{{Link::parameter, identity}, std::move(gradient)};
    if (const auto rows = sums.rows().extract(identity)) item.add(rows.mapped());
    gradients.items_.push_back(std::move(item));
  }
  std::ranges::sort(gradients.items_, {}, &Gradients::Item::link);
  return gradients;
}

NoGrad::NoGrad() {
  if (current_tape != nullptr) suspended_ = current_tape->shared_from_this();
  current_tape = nullptr;
}

NoGrad::~NoGrad() {
  current_tape = suspended_ && !suspended_->open.empty() ? suspended_.get() : nullptr;
}

}  // namespace reel
