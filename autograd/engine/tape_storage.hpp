// The tape's storage, shared by the files that implement it.
#pragma once

#include <map>
#include <memory>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/parameter.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/dispatch/lineage.hpp>
#include <reel/core/random.hpp>
#include <string>
#include <utility>
#include <vector>

namespace reel {

class Tape;

namespace detail {
struct Evidence;
struct Replay;
struct TapeStorage;
}  // namespace detail
using detail::GradientSums, detail::Link, detail::Node, detail::NodeHandle, detail::TapeStorage,
    detail::Replay, detail::Evidence;

/// What a call of a checkpointed function did, to tell whether another does the same.
struct detail::Evidence {
  Lineage lineage;  // signed by the operations that were recorded
  std::vector<std::pair<Parameter, uint64_t>> parameters;  // that were read, with their versions
};

/// How to make a checkpointed function's nodes again.
struct detail::Replay {
  std::function<void()> call;
  RandomState random;
  DType precision;
  std::optional<Fp8> fp8;
  Evidence evidence;
};

/// One recorded operation. Nodes refer to each other by slot numbers and never own each other, so
/// neither walking nor destroying a long chain recurses.
struct detail::Node {
  struct Edge {
    Edge(Link from, const Shape& sizes, DType dtype) : link(from), shape(sizes), type(dtype) {}

    Link link;  // constant if the input is not tracked
    Shape shape;
    DType type;
  };

  const char *name = nullptr, *composite = nullptr;
  std::vector<Edge> edges;
  std::vector<Tensor> saved_inputs, saved_outputs;
  BackwardFunction backward;
  // Only for a checkpoint, whose outputs are all of its slots and whose edges are to parameters.
  std::unique_ptr<Replay> replay;
  int64_t first_slot = 0, outputs = 0;
  bool watched = false;
};

NodeHandle new_node(const char* name);
using Nodes = std::vector<NodeHandle>;

/// x as the result of an operation without inputs, if a tape is recording and does not know it.
/// Unlike a constant it can be differentiated, which gives zeros unless `backward` throws.
Tensor on_tape(Tensor x, BackwardFunction backward = [](Backward&) {});

/// The nodes that a checkpoint stands for.
Nodes recompute(const Node& node, uint64_t tape_number);

/// The operations of a thread's outermost tape. A tape nested in it is a suffix of the list.
struct detail::TapeStorage : std::enable_shared_from_this<TapeStorage> {
  uint64_t number = 0;
  Nodes nodes;
  int64_t slots = 0;  // one for each output so far
  std::vector<const Tape*> open;

  bool tracks(const Tensor& x) const {
    return x.link().source == number || x.link().source == Link::parameter;
  }
};

/// Where this thread's operations go. Null if they are not recorded.
extern thread_local constinit TapeStorage* current_tape;

/// What else looks at this thread's operations.
struct Observers {
  bool checks_results = false, checks_gradients = false;  // for NaN
  const char* composite = nullptr;                        // the outermost
  Evidence* evidence = nullptr;                           // of the innermost checkpoint
};
extern thread_local constinit Observers observers;

/// Results are not checked for NaN while this is in scope.
class Unobserved {
 public:
  Unobserved() : outer_(std::exchange(observers.checks_results, false)) {}
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;
  ~Unobserved() { observers.checks_results = outer_; }

 private:
  bool outer_;
};

bool has_nan(const Array& x);
/// Throws if x, which is `what` of that operation, has a NaN.
void refuse_nan(const char* composite, const char* name, const Array& x, const std::string& what,
                const std::string& note = "");

/// The gradients gathered so far in one backward, for the slots from `first_slot` on.
class detail::GradientSums {
 public:
  GradientSums(int64_t first_slot, int64_t end_slot)
      : first_slot_(first_slot), slots_(end_slot - first_slot) {}

  bool wants(Link link) const {
    return link.source == Link::parameter ||
           (link.source != Link::constant && link.slot >= first_slot_);
  }
  Tensor& total_of(Link link);
  /// Returns the sum so far.
  const Tensor& add(Link link, Tensor gradient);
  bool has_any(int64_t first_slot, int64_t count) const;
  /// Not defined if nothing was added.
  Tensor take(int64_t slot);
  std::map<int64_t, Tensor>& parameters() { return parameters_; }
  /// What has been given as rows, to be added to those.
  std::map<int64_t, SparseRows>& rows() { return rows_; }

 private:
  int64_t first_slot_;
  std::vector<std::unique_ptr<Tensor>> slots_;
  std::map<int64_t, Tensor> parameters_;
  std::map<int64_t, SparseRows> rows_;
};

}  // namespace reel
