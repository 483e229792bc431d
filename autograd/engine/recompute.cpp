// The second call takes the same slots as the first, so its nodes stand in for those that were
// dropped, and tensors from the first call keep their links.
#include <algorithm>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/engine/tape_storage.hpp>
#include <reel/autograd/recompute.hpp>
#include <reel/core/dispatch/watchers.hpp>
#include <utility>

namespace reel {
namespace {

thread_local bool recomputing = false;

// Returns the one that was followed before.
Evidence* follow(Evidence* evidence) {
  watchers.lineage = evidence != nullptr ? &evidence->lineage : nullptr;
  return std::exchange(observers.evidence, evidence);
}

// Puts the thread back as it was at the first call, while it is in scope.
class Rewound {
 public:
  Rewound(TapeStorage& storage, const Replay& replay, Evidence& evidence)
      : random_(replay.random),
        observers_(observers),
        storage_(std::exchange(current_tape, &storage)),
        recomputing_(std::exchange(recomputing, true)) {
    follow(&evidence);
  }
  Rewound(const Rewound&) = delete;
  Rewound& operator=(const Rewound&) = delete;
  ~Rewound() {
    observers = observers_;
    follow(observers_.evidence);
    current_tape = storage_;
    recomputing = recomputing_;
  }

 private:
  RandomScope random_;
  Observers observers_;
  TapeStorage* storage_;
  bool recomputing_;
};

bool has_changed(const std::pair<Parameter, uint64_t>& read) {
  return read.first.array().buffer().version() != read.second;
}

}  // namespace

bool is_recomputing() { return recomputing; }

detail::Segment::Segment() {
  if (!is_recording() || needs_second_derivative()) return;
  replay_ = std::make_unique<Replay>(
      Replay{.random = random_state(), .precision = Autocast::type(), .fp8 = Autocast::fp8()});
  first_node_ = current_tape->nodes.size();
  first_slot_ = current_tape->slots;
  replay_->evidence.lineage.outer = watchers.lineage;
  outer_evidence_ = follow(&replay_->evidence);
}

detail::Segment::~Segment() {
  if (replay_) follow(outer_evidence_);
}

void detail::Segment::finish(std::function<void()> again) {
  if (!replay_ || !is_recording() || needs_second_derivative()) return;
  follow(outer_evidence_);
  // One that the function itself updates is running state, which the second call leaves alone. The
  // lineage tells if the result came from its earlier value.
  std::erase_if(replay_->evidence.parameters, has_changed);
  if (outer_evidence_ != nullptr) {
    for (const auto& [parameter, version] : replay_->evidence.parameters)
      outer_evidence_->parameters.emplace_back(parameter.share(), version);
  }
  replay_->call = std::move(again);
  NodeHandle node = new_node("checkpoint");
  node->first_slot = first_slot_;
  node->outputs = current_tape->slots - first_slot_;
  node->replay = std::move(replay_);
  for (size_t i = first_node_; i < current_tape->nodes.size(); ++i) {
    std::ranges::copy_if(
        current_tape->nodes[i]->edges, std::back_inserter(node->edges),
        [](const Node::Edge& edge) { return edge.link.source == Link::parameter; });
  }
  current_tape->nodes.resize(first_node_);
  if (node->outputs > 0) current_tape->nodes.push_back(std::move(node));
}

Nodes recompute(const Node& node, uint64_t tape_number) {
  const Evidence& first = node.replay->evidence;
  if (std::ranges::any_of(first.parameters, has_changed)) {
    fail(
        "checkpoint: the function uses a Parameter that has been updated since: run backward "
        "before the optimizer's step");
  }
  const auto storage = std::make_shared<TapeStorage>();
  storage->number = tape_number;
  storage->slots = node.first_slot;
  storage->open = {nullptr};
  Evidence second{first.lineage.again()};
  {
    const Autocast precision(node.replay->precision, node.replay->fp8);
    const Rewound rewound(*storage, *node.replay, second);
    node.replay->call();
  }
  if (second.lineage.signature() != first.lineage.signature() ||
      storage->slots != node.first_slot + node.outputs) {
    fail(
        "checkpoint: the function did not repeat itself in the backward: a number, a tensor, a "
        "mode or a Random that it refers to has changed since; capture it by value, or pass it as "
        "an argument");
  }
  return std::move(storage->nodes);
}

}  // namespace reel
