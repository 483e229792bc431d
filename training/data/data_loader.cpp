#include <algorithm>
#include <numeric>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/tape.hpp>
#include <reel/training/data_loader.hpp>
#include <reel/training/process_group.hpp>

namespace reel::training {

Epochs::Epochs(int64_t items, const DataOptions& options) : options_(options), items_(items) {
  if (options.batch_size < 1 || items < (options.drop_last ? options.batch_size : 1)) {
    fail("DataLoader: ", items, " items do not make a batch of ", options.batch_size);
  }
}

int64_t Epochs::size() const {
  return (options_.drop_last ? items_ : items_ - 1) / options_.batch_size +
         (options_.drop_last ? 0 : 1);
}

void Epochs::visit(nn::Visitor& v) {
  v.setting("items", message(items_));
  v.setting("batch_size", message(options_.batch_size));
  v.setting("drop_last", message(options_.drop_last));
  v.setting("shuffle", message(options_.shuffle));
  v.setting("seed", message(options_.seed));
  v("epoch", epoch_);
  v("batch", batch_);
}

std::function<void(int64_t, const Epochs::Work&)> Epochs::rest_of_epoch() const {
  if (batch_ < 0 || batch_ > size() || epoch_ < 0 || epoch_ > INT64_MAX / 4 / size())
    fail("DataLoader: it stands at batch ", batch_, " of ", size(), ", in epoch ", epoch_);
  // Epochs take the even streams of the seed, and batches the odd ones.
  const auto order = std::make_shared<Indices>(items_);
  std::iota(order->begin(), order->end(), 0);
  if (options_.shuffle) Random(options_.seed, 2 * epoch()).shuffle(*order);
  const ProcessGroup group = options_.shard ? ProcessGroup::current() : ProcessGroup();
  return [order, group, options = options_, position = step(), done = batch_](int64_t i,
                                                                              const Work& work) {
    const auto first = order->begin() + (done + i) * options.batch_size;
    const Indices whole(first, first + std::min(options.batch_size, order->end() - first));
    Random random(options.seed, 2 * (position + i) + 1);
    if (!group.is_first()) random = Random(random.bits(), group.rank());
    const NoGrad unrecorded;
    const RandomScope own_tensors({random.bits()});
    const Indices own = group.shard(whole);
    if (!own.empty()) return work(own, random);
    naming_errors(message("DataLoader: this rank has no items in a batch of ", whole.size(),
                          ", which drop_last or a larger batch_size would avoid"),
                  [&] { work(own, random); });
  };
}

int64_t detail::common_length(const Tensor* tensors, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if (tensors[i].rank() == 0 || tensors[i].size(0) != tensors[0].size(0)) {
      fail("tensor_loader: ", tensors[0].shape(), " and ", tensors[i].shape(),
           " do not have the same number of rows");
    }
  }
  return tensors[0].size(0);
}

Tensor detail::rows_at(const Tensor& x, const Indices& indices) {
  return index_select(x, 0, tensor(indices, x.device()));
}

}  // namespace reel::training
