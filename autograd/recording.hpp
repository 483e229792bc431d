// The tape's storage, shared by tape.cpp and record.cpp. Not a public header.
#pragma once

#include <map>
#include <memory>
#include <reel/autograd/record.hpp>
#include <vector>

namespace reel {

class Tape;

/// One recorded operation. Nodes refer to each other by slot numbers and never own each other, so
/// neither walking nor destroying a long chain recurses.
struct Node {
  struct Edge {
    Link link;  // constant if the input is not tracked
    Shape shape;
    DType type;
  };

  const char* name = nullptr;
  std::vector<Edge> edges;
  std::vector<Tensor> saved_inputs, saved_outputs;
  BackwardFunction backward;
  int64_t first_slot = 0;
  int outputs = 0;
  bool watched = false;
};

/// The operations of a thread's outermost tape. A tape nested in it is a suffix of the list.
struct Recording : std::enable_shared_from_this<Recording> {
  uint64_t number = 0;
  std::vector<std::unique_ptr<Node>> nodes;
  int64_t slots = 0;  // one for each output so far
  std::vector<const Tape*> open;

  bool tracks(const Tensor& x) const {
    return x.link().source == number || x.link().source == Link::parameter;
  }
};

/// Where this thread's operations go. Null if they are not recorded.
extern thread_local constinit Recording* current_recording;

/// The gradients gathered so far in one backward, for the slots from `first_slot` on.
class GradientSums {
 public:
  GradientSums(int64_t first_slot, int64_t end_slot)
      : first_slot_(first_slot), slots_(end_slot - first_slot) {}

  bool wants(Link link) const {
    return link.source == Link::parameter ||
           (link.source != Link::constant && link.slot >= first_slot_);
  }
  void add(Link link, Tensor gradient);
  /// Not defined if nothing was added.
  Tensor take(int64_t slot);
  std::map<int64_t, Tensor>& parameters() { return parameters_; }

 private:
  int64_t first_slot_;
  std::vector<std::unique_ptr<Tensor>> slots_;
  std::map<int64_t, Tensor> parameters_;
};

}  // namespace reel
