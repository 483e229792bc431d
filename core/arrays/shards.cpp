#include <algorithm>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/arrays/shards.hpp>
#include <reel/core/dispatch/task.hpp>
#include <reel/core/map.hpp>

namespace reel {
namespace {

constexpr size_t most_kept = 3;

struct Gathered {
  uint64_t serial, version;
  Array whole;
};
thread_local std::vector<Gathered> kept;  // the last to be used comes last

// The ranks take the same turns here as long as they use the same arrays in the same order, however
// many calls each makes with one.
Array gathered(const Buffer& buffer) {
  const auto& [sharding, own] = *buffer.shard;
  const auto found = std::ranges::find_if(kept, [&](const Gathered& each) {
    return each.serial == buffer.serial() && each.version == buffer.version() &&
           each.whole.buffer().is_planned() == (watchers.tracer != nullptr);
  });
  if (sharding.transport->is_alone) {
    fail(
        "a sharded tensor is used by the first rank alone; do that inside "
        "DataParallel::with_whole_weights, and save optimizers with a Checkpoint");
  }
  if (found != kept.end()) {
    std::rotate(found, found + 1, kept.end());
  } else {
    if (kept.size() == most_kept) kept.erase(kept.begin());
    const Exchange exchange{.kind = Exchange::Kind::all_gather,
                            .type = own.dtype(),
                            .count = own.numel(),
                            .root = sharding.weight};
    Array whole = PendingExchange(*sharding.transport, exchange, own).finish().reshape({-1});
    kept.push_back({buffer.serial(), buffer.version(), std::move(whole)});
  }
  return kept.back().whole;
}

}  // namespace

int64_t Sharding::run_length(int64_t elements) const {
  constexpr int64_t aligned = 8;
  return round_up(ceil_div(std::max<int64_t>(elements, 1), transport->size), aligned);
}

int64_t Sharding::first(int64_t elements) const {
  return std::min(transport->rank * run_length(elements), elements);
}

Array Sharding::around(const Array& own, const Shape& shape) const {
  const auto buffer = std::make_shared<Buffer>(own.device(), shape.product() * size_of(own.dtype()),
                                               std::make_shared<detail::Shard>(*this, own));
  return Array::whole(buffer, own.dtype()).reshape(shape);
}

Array Sharding::empty(const Shape& shape, DType type, Device device) const {
  const Array own = Array::empty({run_length(shape.product())}, type, device);
  own.buffer().role = Buffer::Role::weight;
  return around(own, shape);
}

Array Sharding::part_of(const Array& x) const {
  const int64_t begin = first(x.numel());
  const int64_t count = std::min(run_length(x.numel()), x.numel() - begin);
  return is_sharded(x) && fills_buffer(x) ? held_of(x).slice(0, 0, count)
                                          : x.reshape({x.numel()}).slice(0, begin, begin + count);
}

std::vector<Array> Sharding::pieces_of(const Array& x) const {
  const int64_t length = run_length(x.numel()), whole = x.numel() / length;
  const Array flat = x.reshape({x.numel()});
  return {flat.slice(0, 0, whole * length).reshape({whole, length}),
          flat.slice(0, whole * length, x.numel())};
}

std::vector<Array> Sharding::places_in(const Array& runs, int64_t elements) {
  const int64_t whole = elements / runs.size(1);
  return {runs.slice(0, 0, whole),
          runs.select(0, std::min(whole, runs.size(0) - 1)).slice(0, 0, elements % runs.size(1))};
}

// So that compiled steps let go of it.
detail::Shard::~Shard() {
  if (own.buffer().role == Buffer::Role::weight) own.buffer().role = Buffer::Role::retired;
}

Array held_of(const Array& x) {
  return is_sharded(x) ? x.buffer().shard->own : Array::whole(x.shared_buffer(), x.dtype());
}

void forget_gathered() { kept.clear(); }

void Gatherer::on_array(Array& x, bool reads, bool writes) {
  if (!is_sharded(x)) return;
  auto same = std::ranges::find(used_, &x.buffer(),
                                [](const Used& each) { return &each.sharded.buffer(); });
  if (same == used_.end())
    same = used_.insert(same, {Array::whole(x.shared_buffer(), held_of(x).dtype()), {}});
  same->views.push_back(&x);
  same->needs_values |= reads || !fills_buffer(x);
  same->is_written |= writes;
}

void Gatherer::gather() {
  for (auto& [sharded, whole, views, needs_values, is_written] : used_) {
    whole = needs_values ? gathered(sharded.buffer()).slice(0, 0, sharded.numel())
                         : Array::empty(sharded.shape(), sharded.dtype(), sharded.device());
    for (Array* view : views) *view = view->in_buffer(whole.shared_buffer(), view->dtype());
  }
}

void Gatherer::keep_own_parts() const {
  for (const Used& used : used_) {
    if (!used.is_written) continue;
    const Sharding& sharding = used.sharded.buffer().shard->sharding;
    copy_into(sharding.part_of(used.sharded), sharding.part_of(used.whole));
    std::erase_if(
        kept, [&](const Gathered& each) { return each.serial == used.sharded.buffer().serial(); });
  }
}

}  // namespace reel
