#include <reel/autograd/debugging.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/dispatch/fault.hpp>

namespace reel {

Tensor SparseRows::dense(Tensor total) const {
  if (!total.defined()) total = zeros(values.shape().with(0, size), options_of(values));
  return index_add(std::move(total), 0, ids, values);
}

SparseRows& SparseRows::operator+=(const SparseRows& more) {
  return *this =
             defined() ? SparseRows{cat({ids, more.ids}), cat({values, more.values}), size} : more;
}

Tensor detail::sparse_rows(const char* who, const Tensor& table, const Tensor& ids) {
  return record(
      who, index_select_for(who, table.detach(), 0, ids).release(), {table}, [ids](Backward& b) {
        b.give_rows(0, {ids.flatten().to(DType::int64),
                        b.upstream().reshape(b.shape(0).with(0, ids.numel())), b.shape(0)[0]});
      });
}

Tensor embedding_bag(const Tensor& ids, const Tensor& table, const BagOptions& options) {
  constexpr const char* who = "embedding_bag";
  const Composite composite(who);
  const auto& [combine, offsets, weights, sparse] = options;
  if (table.rank() != 2 ||
      (offsets.defined() ? ids.rank() != 1 || offsets.rank() != 1 : ids.rank() != 2))
    fail(who, ": the table is ", table.shape(), " and the ids ", ids.shape(),
         ", but they must be [count, width] and [bags, size], or flat with a list of offsets");
  if (offsets.defined() && !is_integer(offsets.dtype()))
    fail(who, ": the offsets must be integers, not ", offsets.dtype());
  if (weights.defined() && (weights.shape() != ids.shape() || combine != Combine::sum))
    fail(who, ": weights need the shape of the ids, and Combine::sum");
  Tensor rows =
      sparse ? detail::sparse_rows(who, table, ids) : detail::index_select_for(who, table, 0, ids);
  if (weights.defined()) rows = std::move(rows) * weights.unsqueeze(-1);
  const Shape shape{(offsets.defined() ? offsets : ids).size(0), table.size(1)};
  if (ids.numel() == 0 || shape[0] == 0)
    return sum(rows.flatten(), 0).to(rows.dtype()).expand(shape);
  if (!offsets.defined()) {
    if (combine == Combine::amax) return max(rows, 1).values;
    if (combine == Combine::amin) return min(rows, 1).values;
    return combine == Combine::sum ? sum(rows, 1) : mean(rows, 1);
  }
  const Tensor starts = offsets.to(DType::int64);
  const Tensor sizes = diff(pad(starts, 0, 0, 1, ids.numel()));
  fail_if(((sizes < 0) | (starts[0] != 0)).array(),
          "embedding_bag: the offsets must ascend from 0, and stay within the ids");
  const Tensor bags = cumsum(bincount(starts, ids.numel() + 1), 0).slice(0, 0, -1) - 1;
  const Tensor none = zeros(shape, options_of(rows));
  if (combine == Combine::amax || combine == Combine::amin)
    return scatter_reduce(none, 0, bags.unsqueeze(1).expand(rows.shape()), rows, combine,
                          {.include_self = false});
  if (combine == Combine::sum) return index_add(none, 0, bags, rows);
  const DType wide = lane_of(rows.dtype());  // a sum may overflow where the mean does not
  const Tensor means =
      index_add(none.to(wide), 0, bags, rows.to(wide)) / maximum(sizes, 1).unsqueeze(1);
  return is_floating(wide) ? means.to(rows.dtype()) : means;
}

}  // namespace reel
