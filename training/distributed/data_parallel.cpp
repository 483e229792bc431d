// A step's exchanges are the counts, the buffers, and then the buckets of gradients from the last
// weight to the first. That order and the buckets' layout depend on the model alone. So ranks with
// other shapes or other unused weights stay in step, and a resumed run adds in the same order.
#include <algorithm>
#include <cmath>
#include <reel/autograd/engine/usage.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/dispatch/calls/collective.hpp>
#include <reel/core/dispatch/fault.hpp>
#include <reel/core/map.hpp>
#include <reel/core/random.hpp>
#include <reel/state/visiting/inventory.hpp>
#include <reel/training/data_parallel.hpp>
#include <reel/training/distributed/weighting.hpp>

namespace reel::training {
namespace {

// Tensors of one type, side by side in one array.
struct Bucket {
  DType type;
  std::vector<size_t> members{};
  std::vector<int64_t> offsets{};
  int64_t count = 0;
  std::unique_ptr<PendingExchange> exchange{};
  Array result{};

  const Array& finish() { return result.defined() ? result : result = exchange->finish(); }
  void add(size_t member, int64_t elements) {
    members.push_back(member);
    offsets.push_back(count);
    count += round_up(elements, 64);  // as aligned as an array of its own
  }
  Array part(const Array& flat, size_t i, const Shape& shape) const {
    return flat.slice(0, offsets[i], offsets[i] + shape.product()).reshape(shape);
  }
};

// Nothing is left to overlap with the first weights' exchange, so their bucket is the smallest. A
// small remainder joins the bucket before it, since each exchange makes the ranks meet.
std::vector<Bucket> buckets_for(const std::vector<Tensor>& weights, double most_mib,
                                const Sharding& sharding) {
  const int64_t runs = sharding ? sharding.transport->size : 1;
  std::vector<Bucket> buckets;
  double mib = std::min(most_mib, 0.5);
  int64_t left = 0;
  for (const Tensor& weight : weights) left += weight.numel();
  for (size_t i = 0; i < weights.size(); left -= weights[i++].numel()) {
    const DType type = lane_of(weights[i].dtype());
    const auto mib_with = [&](int64_t elements) {
      return static_cast<double>((runs * buckets.back().count + elements) * size_of(type)) /
             (1 << 20);
    };
    if (buckets.empty() || buckets.back().type != type ||
        (mib_with(weights[i].numel()) > mib && mib_with(left) > std::min(most_mib, 1.25 * mib))) {
      mib = std::min(most_mib, 2 * mib);
      buckets.push_back({type});
    }
    buckets.back().add(i, sharding ? sharding.run_length(weights[i].numel()) : weights[i].numel());
  }
  return buckets;
}

std::vector<Tensor> trained(const std::vector<Parameter>& weights) {
  std::vector<Tensor> values;
  for (const Parameter& weight : weights) {
    if (!weight.is_frozen()) values.push_back(weight);
  }
  if (values.empty()) fail("DataParallel: the model has no weights that are not frozen");
  for (const Tensor& value : values)
    check_same_device("DataParallel", values[0].array(), value.array());
  return values;
}

}  // namespace

// One step's exchanges.
class DataParallel::Reduction {
 public:
  Reduction(const DataParallel& owner, const Operand& count, const Gradients& earlier)
      : weights(trained(owner.weights_)),
        owner_(owner),
        transport_(*owner.group_.transport_),
        sharding_{owner.options_.shard != Shard::nothing ? &transport_ : nullptr},
        earlier_(earlier),
        count_(checked_weight("DataParallel", count, weights[0].device()).array()),
        total_(transport_, {.type = DType::float64, .count = 1}, count_),
        buckets_(buckets_for(weights, owner.options_.bucket_mib, sharding_)),
        unsent_(buckets_.size()),
        gradients_(weights.size()),
        is_complete_(weights.size()),
        is_used_(weights.size()) {
    send_buffers();
  }

  /// The gradient, if there is one, is all that this backward gives to that weight.
  void take(size_t i, Tensor gradient) {
    gradients_[i] = std::move(gradient);
    is_complete_[i] = true;
    while (unsent_ > 0 && std::ranges::all_of(buckets_[unsent_ - 1].members, [&](size_t member) {
             return is_complete_[member];
           })) {
      // A bucket that has arrived takes only this rank's part of the memory.
      if (sharding_ && unsent_ + 1 < buckets_.size()) buckets_[unsent_ + 1].finish();
      send(buckets_[--unsent_]);
    }
  }

  void finish(Gradients& result) {
    receive_buffers();
    for (size_t b = buckets_.size(); b-- > 0;) {
      const Bucket& bucket = buckets_[b];
      const Array sums = buckets_[b].finish();
      for (size_t i = 0; i < bucket.members.size(); ++i) {
        const Tensor& weight = weights[bucket.members[i]];
        const Array users = sums.select(0, bucket.count + static_cast<int64_t>(i));
        const Shape own = sharding_ ? Shape{sharding_.run_length(weight.numel())} : weight.shape();
        const Array gradient = bucket.part(sums, i, own).to(weight.dtype());
        result.set(weight,
                   Tensor(sharding_ ? sharding_.around(gradient, weight.shape()) : gradient),
                   is_used_[bucket.members[i]] ? Tensor() : Tensor(users));
      }
    }
  }

  const std::vector<Tensor> weights;

 private:
  // A bucket has a row for each rank if it is scattered, and otherwise one. Behind the gradients
  // stands a 1 for each weight that this rank has used.
  void send(Bucket& bucket) {
    if (!share_.defined()) share_ = (Tensor(count_) / Tensor(total_.finish())).array();
    const Factor factor{share_.to(bucket.type), (Tensor(share_) > 0).array()};
    const int64_t count = bucket.count + std::ssize(bucket.members);
    const Array flat = Array::empty(sharding_ ? Shape{transport_.size, count} : Shape{count},
                                    bucket.type, count_.device());
    std::vector<bool> used;
    for (size_t i = 0; i < bucket.members.size(); ++i) {
      const size_t member = bucket.members[i];
      const Shape& shape = weights[member].shape();
      std::vector<std::vector<Array>> terms;
      const Tensor own = std::move(gradients_[member]);
      for (const Tensor* term : {earlier_.find(weights[member]), &own}) {
        if (term == nullptr || !term->defined()) continue;
        terms.push_back(sharding_ ? sharding_.pieces_of(term->array())
                                  : std::vector{term->array()});
      }
      used.push_back(is_used_[member] = !terms.empty());
      const int64_t first = bucket.offsets[i];
      fill(sharding_ ? Sharding::places_in(
                           flat.slice(1, first, first + sharding_.run_length(shape.product())),
                           shape.product())
                     : std::vector{bucket.part(flat, i, shape)},
           terms, factor, i == 0);
    }
    copy_into(flat.slice(-1, bucket.count, count), tensor(used, flat.device()).array());
    const auto kind = sharding_ ? Exchange::Kind::reduce_scatter : Exchange::Kind::all_reduce;
    bucket.exchange = std::make_unique<PendingExchange>(
        transport_, Exchange{kind, bucket.type, flat.numel()}, flat);
  }

  struct Factor {
    Array share, has_items;
  };

  // With the sum of the terms, scaled by this rank's share of the items. A fault on this GPU is
  // told by NaN, so that all ranks skip the step.
  static void fill(const std::vector<Array>& places, const std::vector<std::vector<Array>>& terms,
                   const Factor& factor, bool tells_faults) {
    for (size_t k = 0; k < places.size(); ++k) {
      Map map("gradient bucket");
      const auto read = [&](size_t i) { return map.read(terms[i][k]).to(places[k].dtype()); };
      const Expr sum = terms.empty() ? Expr(0) : (terms.size() == 1 ? read(0) : read(0) + read(1));
      Expr scaled = where(map.read(factor.has_items), sum * map.read(factor.share), 0);
      if (tells_faults) scaled = where(map.read(fault_flag(places[k].device())) == 0, scaled, NAN);
      map.write(places[k], scaled);
      map.run();
    }
  }

  void send_buffers() {
    const std::vector<Parameter>& buffers = owner_.buffers_;
    for (size_t i = 0; i < buffers.size(); ++i) {
      check_same_device("DataParallel", count_, buffers[i].array());
      const auto same = std::ranges::find(shared_, buffers[i].dtype(), &Bucket::type);
      (same != shared_.end() ? *same : shared_.emplace_back(buffers[i].dtype()))
          .add(i, buffers[i].numel());
    }
    for (Bucket& bucket : shared_) {
      const Array flat = Array::empty({bucket.count}, bucket.type, count_.device());
      for (size_t i = 0; i < bucket.members.size() && transport_.rank == 0; ++i) {
        const Array& buffer = buffers[bucket.members[i]].array();
        copy_into(bucket.part(flat, i, buffer.shape()), buffer);
      }
      bucket.exchange = std::make_unique<PendingExchange>(
          transport_, Exchange{Exchange::Kind::broadcast, bucket.type, bucket.count}, flat);
    }
  }

  void receive_buffers() {
    for (Bucket& bucket : shared_) {
      const Array flat = bucket.exchange->finish();
      for (size_t i = 0; i < bucket.members.size() && transport_.rank > 0; ++i) {
        Parameter buffer = owner_.buffers_[bucket.members[i]].share();
        buffer.assign(Tensor(bucket.part(flat, i, buffer.shape())));
      }
    }
  }

  const DataParallel& owner_;
  Transport& transport_;
  Sharding sharding_;
  const Gradients& earlier_;
  Array count_, share_;
  PendingExchange total_;
  std::vector<Bucket> buckets_, shared_;
  size_t unsent_;
  std::vector<Tensor> gradients_;
  std::vector<bool> is_complete_, is_used_;
};

DataParallel::DataParallel(nn::ModuleRef model, const DataParallelOptions& options)
    : group_(ProcessGroup::join()), options_(options) {
  if (!(options.bucket_mib > 0))
    fail("DataParallel: bucket_mib is ", options.bucket_mib, ", but must be above 0");
  group_.broadcast_state(model);
  for (nn::Inventory::Item& item : nn::Inventory(model).items) {
    if (!item.parameter.is_buffer()) {
      if (group_.size() > 1) detail::Usage::of(item.parameter).averaged = true;
      weights_.push_back(std::move(item.parameter));
    } else if (options.share_buffers) {
      buffers_.push_back(std::move(item.parameter));
    }
  }
  for (size_t i = 0; i < weights_.size() && group_.transport_ != nullptr; ++i) {
    const Sharding sharding{group_.transport_, static_cast<int>(i) + 1};
    detail::Usage::of(weights_[i]).sharding =
        options.shard != Shard::nothing ? sharding : Sharding();
    if (options.shard == Shard::weights && weights_[i].numel() >= options.least_sharded)
      detail::Usage::shard(weights_[i], sharding);
  }
  const uint64_t seed = random_state().seed;
  if (group_.broadcast(tensor(seed)).item<uint64_t>() == seed && !group_.is_first())
    manual_seed(Random(seed, group_.rank()).bits());
}

Gradients DataParallel::backward(Tape& tape, const Tensor& loss, const Operand& count,
                                 const Gradients& earlier) const {
  Gradients result = earlier;
  if (group_.transport_ == nullptr) return result += tape.backward(loss);
  Reduction reduction(*this, count, earlier);
  const auto take = [&](size_t i, Tensor gradient) { reduction.take(i, std::move(gradient)); };
  result += tape.backward(loss, {.hooked = reduction.weights, .hook = take});
  reduction.finish(result);
  return result;
}

// They return to the same shards, so compiled steps stay valid.
void DataParallel::with_whole_weights(const std::function<void()>& work) const {
  std::vector<std::pair<Parameter, Array>> sharded;
  for (const Parameter& weight : weights_) {
    if (!is_sharded(weight.array())) continue;
    Parameter& handle = sharded.emplace_back(weight.share(), weight.array()).first;
    detail::Usage::move_into(handle, weight.array().clone());
  }
  forget_gathered();
  std::exception_ptr thrown;
  try {
    work();
  } catch (...) {
    thrown = std::current_exception();
  }
  for (auto& [weight, shards] : sharded) {
    const Tensor own = weight.value().detach().to(shards.dtype()).to(shards.device());
    const Tensor first = thrown ? own : group_.broadcast(own);
    if (weight.device() == shards.device() && weight.dtype() == shards.dtype()) {
      copy_into(shards, first.array());
      detail::Usage::move_into(weight, shards);
    } else {
      detail::Usage::shard(weight, shards.buffer().shard->sharding);
    }
  }
  if (thrown) std::rethrow_exception(thrown);
}

Gradients DataParallel::average(const Gradients& own, const Operand& count) const {
  Gradients result = own;
  if (group_.transport_ == nullptr) return result;
  Reduction reduction(*this, count, own);
  for (size_t i = reduction.weights.size(); i-- > 0;) reduction.take(i, {});
  reduction.finish(result);
  return result;
}

}  // namespace reel::training
