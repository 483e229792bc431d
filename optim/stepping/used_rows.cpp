#include <reel/autograd/operations.hpp>
#include <reel/core/algorithms/indexed.hpp>
#include <reel/optim/stepping/used_rows.hpp>

namespace reel::optim {

UsedRows::UsedRows(const SparseRows& rows) : ids_(rows.ids), groups_(rows.ids) {
  if (ids_.numel() > 0) {
    const auto [sorted, order] = sort(ids_);
    groups_ = scatter(ids_, 0, order, pad(cumsum(diff(sorted) != 0, 0), 0, 1, 0));
  }
  totals_ = index_add(zeros_like(rows.values), 0, groups_, rows.values);
}

Update::Item UsedRows::take(const Update::Item& table) {
  const auto copy = [&](const Array& whole) {
    return copies_.emplace_back(whole, index_select(Tensor(whole), 0, ids_).release()).second;
  };
  Update::Item item{
      copy(table.weight), index_select(totals_, 0, groups_).release(), {}, table.column};
  for (const Array& state : table.state) item.state.push_back(copy(state));
  return item;
}

void UsedRows::put_back() const {
  for (const auto& [whole, rows] : copies_) {
    const Array index = ids_.array().reshape(Dims::filled(rows.rank(), 1).with(0, ids_.numel()));
    scatter_into("Embedding", Scalar::load, whole, 0, index.expand(rows.shape()), rows);
  }
}

}  // namespace reel::optim
