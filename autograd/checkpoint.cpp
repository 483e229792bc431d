// The second call takes the same slots as the first, so its nodes stand in for those that were
// dropped, and tensors from the first call keep their links.
#include <reel/autograd/checkpoint.hpp>
#include <reel/autograd/recording.hpp>
#include <utility>

namespace reel {
namespace {

thread_local bool recomputing = false;

// Puts the thread back as it was at the first call, while it is in scope.
class Rewound {
 public:
  Rewound(Recording& recording, const Replay& replay, uint64_t& signature)
      : random_(random_state()),
        observers_(observers),
        recording_(std::exchange(current_recording, &recording)),
        recomputing_(std::exchange(recomputing, true)) {
    observers.signature = &signature;
    set_random_state(replay.random);
  }
  Rewound(const Rewound&) = delete;
  Rewound& operator=(const Rewound&) = delete;
  ~Rewound() {
    observers = observers_;
    current_recording = recording_;
    recomputing = recomputing_;
  }

  // Not in the destructor, since it may throw.
  void restore_random() const { set_random_state(random_); }

 private:
  RandomState random_;
  Observers observers_;
  Recording* recording_;
  bool recomputing_;
};

}  // namespace

bool is_recomputing() { return recomputing; }

detail::Segment::Segment() {
  if (!is_recording() || needs_second_derivative()) return;
  replay_ = std::make_unique<Replay>(Replay{.random = random_state()});
  first_node_ = current_recording->nodes.size();
  first_slot_ = current_recording->slots;
  outer_signature_ = std::exchange(observers.signature, &replay_->signature);
}

detail::Segment::~Segment() {
  if (replay_) observers.signature = outer_signature_;
}

void detail::Segment::finish(std::function<void()> again) {
  if (!replay_ || !is_recording() || needs_second_derivative()) return;
  observers.signature = outer_signature_;
  if (outer_signature_ != nullptr) mix(*outer_signature_, replay_->signature);
  replay_->call = std::move(again);
  NodeHandle node = new_node("checkpoint");
  node->first_slot = first_slot_;
  node->outputs = current_recording->slots - first_slot_;
  node->replay = std::move(replay_);
  current_recording->nodes.resize(first_node_);
  if (node->outputs > 0) current_recording->nodes.push_back(std::move(node));
}

Nodes recompute(const Node& node, uint64_t recording_number) {
  const auto recording = std::make_shared<Recording>();
  recording->number = recording_number;
  recording->slots = node.first_slot;
  recording->open = {nullptr};
  uint64_t signature = 0;
  {
    const Rewound rewound(*recording, *node.replay, signature);
    try {
      node.replay->call();
    } catch (...) {
      rewound.restore_random();
      throw;
    }
    rewound.restore_random();
  }
  if (signature != node.replay->signature) {
    fail(
        "checkpoint: the function did not repeat itself in the backward. Either a Parameter that "
        "it "
        "uses has been updated since, or it depends on other state that has changed");
  }
  return std::move(recording->nodes);
}

}  // namespace reel
