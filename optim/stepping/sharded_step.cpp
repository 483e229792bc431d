#include <reel/core/arrays/lowered.hpp>
#include <reel/optim/stepping/sharded_step.hpp>

namespace reel::optim {

void ShardedStep::add(const Update::Item& whole, const Sharding& sharding) {
  sharding_ = sharding;
  Update::Item part{.weight = sharding.part_of(whole.weight),
                    .gradient = sharding.part_of(whole.gradient),
                    .column = whole.column,
                    .first = sharding.first(whole.weight.numel())};
  for (const Array& state : whole.state) part.state.push_back(sharding.part_of(state));
  weights_.push_back({whole.weight, whole.lowered, std::move(part)});
}

std::vector<Array> ShardedStep::gradients() const {
  std::vector<Array> parts;
  for (const Weight& weight : weights_) {
    if (weight.part.gradient.numel() > 0) parts.push_back(weight.part.gradient);
  }
  return parts;
}

Array ShardedStep::total(const Array& own) const {
  return PendingExchange(*sharding_.transport, {.type = own.dtype(), .count = 1}, own).finish();
}

void ShardedStep::run(const Rule& rule, const Update& settings) const {
  constexpr int64_t bucket_bytes = 16 << 20;
  const auto update = [&](Bucket bucket) {
    Update own = settings;
    own.items.clear();
    for (const Weight& weight : bucket) {
      if (weight.part.weight.numel() > 0) own.items.push_back(weight.part);
    }
    if (!own.items.empty()) rule.update(own);
  };
  std::vector<Weight> gathered, sharded;
  for (const Weight& weight : weights_)
    (is_sharded(weight.whole) ? sharded : gathered).push_back(weight);
  Bucket sent;
  std::optional<PendingExchange> exchange;
  for (Bucket rest = gathered; !rest.empty(); rest = rest.subspan(sent.size())) {
    size_t count = 0;
    for (int64_t bytes = 0; count < rest.size() && bytes < bucket_bytes &&
                            rest[count].whole.dtype() == rest[0].whole.dtype();)
      bytes += rest[count++].whole.bytes();
    update(rest.first(count));
    PendingExchange next = send(rest.first(count));
    if (exchange) receive(sent, exchange->finish());
    exchange.emplace(std::move(next));
    sent = rest.first(count);
  }
  update(sharded);
  if (exchange) receive(sent, exchange->finish());
  forget_gathered();
}

PendingExchange ShardedStep::send(Bucket bucket) const {
  int64_t count = 0;
  for (const Weight& weight : bucket) count += sharding_.run_length(weight.whole.numel());
  const Array own = Array::empty({count}, bucket[0].whole.dtype(), bucket[0].whole.device());
  int64_t first = 0;
  for (const Weight& weight : bucket) {
    copy_into(own.slice(0, first, first + weight.part.weight.numel()), weight.part.weight);
    first += sharding_.run_length(weight.whole.numel());
  }
  return {*sharding_.transport, {Exchange::Kind::all_gather, own.dtype(), count}, own};
}

void ShardedStep::receive(Bucket bucket, const Array& runs) const {
  int64_t end = 0;
  for (const auto& [whole, lowered, part] : bucket) {
    const int64_t first = std::exchange(end, end + sharding_.run_length(whole.numel()));
    const std::vector<Array> places = Sharding::places_in(runs.slice(1, first, end), whole.numel());
    for (size_t k = 0; k < places.size(); ++k) {
      Map map("gathered weights");
      const Expr value = map.read(places[k]);
      map.write(sharding_.pieces_of(whole)[k], value);
      if (lowered.defined()) map.write(sharding_.pieces_of(lowered)[k], value);
      map.run();
    }
    if (lowered.defined()) finish_lowered_update(whole);
  }
}

}  // namespace reel::optim
