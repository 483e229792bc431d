#include <reel/autograd/operations.hpp>
#include <reel/autograd/ops/linalg/array_matmul.hpp>
#include <reel/core/dispatch/table.hpp>
#include <reel/core/map.hpp>
#include <reel/losses/transducer/cells.hpp>

namespace reel::losses {
namespace {

constexpr const char* who = transducer_name;

Array part(const Array& cells, int64_t i) { return cells.slice(3, i, i + 1); }

// The kernel of the cross-entropy finds them in one pass, and does not read a row that is ignored.
Array norms_of(const Array& logits, int64_t classes, const Tensor& live) {
  const Device device = logits.device();
  Array rows = logits.reshape({-1, logits.size(3)});
  if (refusal(device, call::CrossEntropy{.logits = rows}) != nullptr)
    rows = rows.to(DType::float32);
  if (rows.stride(1) != 1 || rows.stride(0) < rows.size(1)) rows = rows.clone();
  const auto for_rows = [&](int64_t each) {
    return Array::empty({rows.size(0), each}, DType::float32, device);
  };
  const call::CrossEntropy call{.logits = rows.slice(1, 0, classes),
                                .targets = where(live.flatten(), 0, -1).array(),
                                .ignore_index = -1,
                                .losses = for_rows(1),
                                .weights = for_rows(1),
                                .saved = for_rows(2)};
  dispatch(device, call, who);
  return call.saved.reshape(logits.shape().with(3, 2));
}

}  // namespace

void Cells::score(const Array& arcs, const Array& norms) const {
  const Array found =
      norms_of(logits, lattice.classes, lattice.live(first, first + logits.size(1)));
  const Tensor index =
      Tensor(lattice.batch.labels).unsqueeze(1).unsqueeze(3).expand(logits.shape().with(3, 1));
  Map map(who);
  const Expr peak = map.read(part(found, 0));
  const Expr scale = map.read(part(found, 1));
  const Expr shift = peak - log(scale.to(DType::float64));
  map.write(part(own(arcs), 0), map.read(part(logits, lattice.batch.blank)) - shift);
  map.write(part(own(arcs), 1), map.read(gather(Tensor(logits), 3, index).release()) - shift);
  map.write(part(own(norms), 0), peak);
  map.write(part(own(norms), 1), scale);
  map.run();
  if (lattice.batch.durations.empty()) return;
  copy_into(own(arcs).slice(3, 2, INT64_MAX),
            log_softmax(Tensor(logits).slice(3, lattice.classes).to(DType::float64)).array());
}

// Each softmax, times the cell's share of the posterior, less the shares of its arcs.
Array Cells::gradient(const Array& norms, const Array& shares, const Array& upstream) const {
  const Device device = logits.device();
  const int64_t classes = lattice.classes;
  const Array out =
      detail::empty_rows({logits.numel() / logits.size(3), logits.size(3)}, logits.dtype(), device)
          .reshape(logits.shape());
  const Tensor weighted = Tensor(own(shares)) * Tensor(upstream.reshape({-1, 1, 1, 1}));
  const Tensor mass = weighted.slice(3, 0, 1) + weighted.slice(3, 1, 2);
  Map map(who);
  const Expr total = map.read(mass.array());
  const Expr softmax = exp(map.read(logits.slice(3, 0, classes)) - map.read(part(own(norms), 0))) *
                       map.read(part(own(norms), 1));
  const Expr column = map.read(positions(classes, device).to(DType::int32));
  const Expr label = map.read(lattice.batch.labels.to(DType::int32).unsqueeze(1).unsqueeze(3));
  const Expr taken = where(column == lattice.batch.blank, map.read(part(weighted.array(), 0)),
                           where(column == label, map.read(part(weighted.array(), 1)), 0));
  map.write(out.slice(3, 0, classes), mul_or_zero(total, softmax) - taken);
  map.run();
  if (lattice.batch.durations.empty()) return out;
  const Tensor spans = reel::softmax(Tensor(logits).slice(3, classes).to(DType::float32));
  copy_into(out.slice(3, classes, INT64_MAX),
            (where(mass == 0, 0, mass * spans) - weighted.slice(3, 2)).array());
  return out;
}

}  // namespace reel::losses
