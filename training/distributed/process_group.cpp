#include <algorithm>
#include <reel/autograd/operations.hpp>
#include <reel/core/dispatch/calls/collective.hpp>
#include <reel/core/dispatch/watchers.hpp>
#include <reel/training/distributed/weighting.hpp>
#include <reel/training/process_group.hpp>

namespace reel::training {
namespace {

using Kind = Exchange::Kind;

Tensor exchanged(Transport& transport, Exchange exchange, const Array& x) {
  exchange.type = x.dtype();
  exchange.count = x.numel();
  return Tensor(PendingExchange(transport, exchange, x).finish());
}

// A copy, since the result must outlive an update of a parameter that `x` views.
Tensor constant(const Tensor& x) { return Tensor(x.array().clone()); }

void check_defined(const char* who, const Tensor& x) {
  if (!x.defined()) fail(who, ": the tensor is not defined");
}

void check_root(int root, int size) {
  if (root < 0 || root >= size)
    fail("broadcast: the root is ", root, ", but the ranks are 0 to ", size - 1);
}

void refuse_in_step(const char* who) {
  if (watchers.tracer != nullptr)
    fail(who, ": a compiled step can exchange only tensors, since its code runs only once");
}

}  // namespace

int ProcessGroup::rank() const { return transport_ != nullptr ? transport_->rank : 0; }
int ProcessGroup::size() const { return transport_ != nullptr ? transport_->size : 1; }

Tensor ProcessGroup::all_reduce(const Tensor& x, Fold fold) const {
  check_defined("all_reduce", x);
  if (transport_ == nullptr) return constant(x);
  constexpr Scalar operations[] = {Scalar::add, Scalar::mul, Scalar::minimum, Scalar::maximum};
  const DType lane = x.dtype() == DType::boolean ? DType::int32 : lane_of(x.dtype());
  const Exchange exchange{.kind = Kind::all_reduce, .op = operations[static_cast<int>(fold)]};
  return exchanged(*transport_, exchange, x.array().to(lane)).to(x.dtype());
}

Tensor ProcessGroup::all_gather(const Tensor& x) const {
  check_defined("all_gather", x);
  if (transport_ == nullptr) return constant(x).unsqueeze(0);
  return exchanged(*transport_, {.kind = Kind::all_gather}, x.array());
}

Tensor ProcessGroup::broadcast(const Tensor& x, int root) const {
  check_defined("broadcast", x);
  check_root(root, size());
  if (transport_ == nullptr) return constant(x);
  return exchanged(*transport_, {.kind = Kind::broadcast, .root = root}, x.array());
}

void ProcessGroup::barrier() const {
  refuse_in_step("barrier");
  const int32_t here = 1;
  int32_t all = 0;
  if (transport_ != nullptr) transport_->run({Kind::all_reduce, DType::int32, 1}, &here, &all);
}

Tensor ProcessGroup::mean(const Tensor& own_mean, const Operand& count) const {
  check_defined("mean", own_mean);
  const Tensor weight = checked_weight("mean", count, own_mean.device());
  const Tensor values = own_mean.detach();
  const DType type = is_floating(values.dtype()) ? values.dtype() : DType::float32;
  if (transport_ == nullptr) return Tensor(values.array().to(type).clone());
  const Tensor weighted = where(weight > 0, values.to(DType::float64) * weight, 0);
  const Tensor sums = all_reduce(cat({weight.reshape({1}), weighted.reshape({values.numel()})}));
  return (sums.slice(0, 1, sums.size(0)) / sums[0]).reshape(values.shape()).to(type);
}

std::vector<std::string> ProcessGroup::all_gather(const std::string& text) const {
  refuse_in_step("all_gather");
  if (transport_ == nullptr) return {text};
  const int64_t length = std::ssize(text);
  std::vector<int64_t> lengths(size());
  transport_->run({Kind::all_gather, DType::int64, 1}, &length, lengths.data());
  const int64_t longest = std::ranges::max(lengths);
  const std::string padded = text + std::string(longest - length, ' ');
  std::string joined(longest * size(), ' ');
  transport_->run({Kind::all_gather, DType::uint8, longest}, padded.data(), joined.data());
  std::vector<std::string> texts;
  texts.reserve(size());
  for (int i = 0; i < size(); ++i) texts.push_back(joined.substr(i * longest, lengths[i]));
  return texts;
}

std::string ProcessGroup::broadcast(const std::string& text, int root) const {
  refuse_in_step("broadcast");
  check_root(root, size());
  if (transport_ == nullptr) return text;
  const int64_t own = std::ssize(text);
  int64_t length = 0;
  transport_->run({.kind = Kind::broadcast, .type = DType::int64, .count = 1, .root = root}, &own,
                  &length);
  std::string result(length, ' ');
  transport_->run({.kind = Kind::broadcast, .count = length, .root = root}, text.data(),
                  result.data());
  return result;
}

void ProcessGroup::on_first(const std::function<void()>& work) const {
  refuse_in_step("on_first");
  try {
    if (size() > 1) transport_->is_alone = true;
    const std::unique_ptr<Transport, void (*)(Transport*)> rejoin(
        transport_, [](Transport* used) { used->is_alone = false; });
    if (is_first()) work();
  } catch (const std::exception& error) {
    broadcast(message("!", error.what()));
    throw;
  }
  const std::string failure = broadcast(std::string());
  if (!failure.empty()) fail(failure.substr(1));
}

}  // namespace reel::training
