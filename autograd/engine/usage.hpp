// What modules and optimizers have done with a weight.
#pragma once

#include <atomic>
#include <map>
#include <reel/autograd/parameter.hpp>
#include <reel/core/arrays/shards.hpp>
#include <string>
#include <vector>

namespace reel::detail {

/// A weight that a module holds, but that its `visit` does not name.
struct LeftOut {
  Parameter weight;
  std::string module;  // its type
  bool is_inside;      // if not, the module only points to it
};

struct Usage {
  /// The parameter must be defined.
  static Usage& of(const Parameter& parameter) { return *parameter.state_->usage; }
  /// Every handle on a weight that is neither visited nor frozen, by its address.
  static std::map<uintptr_t, Parameter> unvisited();
  /// Takes a backward's gradients, by the identities of their weights.
  static void note_gradients(const std::map<int64_t, Tensor>& gradients);
  /// Gives a weight another array of the same values, such as a sharded one.
  static void move_into(Parameter& parameter, Array moved) {
    parameter.move_into(std::move(moved));
  }
  /// Keeps only this rank's part.
  static void shard(Parameter& parameter, const Sharding& sharding);

  std::atomic<bool> visited = false;       // by any `nn::Visitor`
  std::atomic<bool> had_gradient = false;  // before it was visited
  std::atomic<bool> optimized = false;     // an optimizer has been given it
  std::atomic<bool> averaged = false;      // its gradient is, over several ranks
  Sharding sharding;                       // of its gradient and its optimizer state

  // From `nn::named_parameters`: the first name that it gave, and what its last module left out.
  std::string name;
  std::shared_ptr<const std::vector<LeftOut>> left_out;
};

}  // namespace reel::detail
