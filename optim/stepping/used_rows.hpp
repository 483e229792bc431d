#pragma once

#include <reel/optim/rule.hpp>

namespace reel::optim {

/// The rows of a table that have a gradient, which a rule steps as a copy. Only the device knows
/// how many differ, so a row that was used twice is stepped twice, alike.
class UsedRows {
 public:
  explicit UsedRows(const SparseRows& rows);

  /// Each distinct row's gradient once, and then zeros.
  const Array& totals() const { return totals_.array(); }

  /// From an item for the whole table, which needs no gradient.
  Update::Item take(const Update::Item& table);
  /// After the rule.
  void put_back() const;

 private:
  Tensor ids_, groups_, totals_;
  std::vector<std::pair<Array, Array>> copies_;  // of a whole array, and its rows
};

}  // namespace reel::optim
