#pragma once

#include <reel/core/arrays/shards.hpp>
#include <reel/optim/rule.hpp>
#include <span>

namespace reel::optim {

/// The weights of one step of which each rank updates only its shard.
class ShardedStep {
 public:
  /// From an item for the whole weight.
  void add(const Update::Item& whole, const Sharding& sharding);

  bool is_empty() const { return weights_.empty(); }
  /// This rank's parts of the gradients that are not empty.
  std::vector<Array> gradients() const;
  /// A number's sum over the ranks.
  Array total(const Array& own) const;

  /// Updates the shards, and gathers those of the weights that every rank holds whole. Each bucket
  /// of them travels while the next is updated. It takes all but its items from `settings`.
  void run(const Rule& rule, const Update& settings) const;

 private:
  struct Weight {
    Array whole, lowered;
    Update::Item part;
  };
  using Bucket = std::span<const Weight>;

  PendingExchange send(Bucket bucket) const;
  void receive(Bucket bucket, const Array& runs) const;

  Sharding sharding_;
  std::vector<Weight> weights_;
};

}  // namespace reel::optim
