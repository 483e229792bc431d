#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <reel/backends/cuda/context.hpp>
#include <type_traits>
#include <vector>

namespace reel::cuda {

/// Owns one of a library's opaque handles.
template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>,
                              std::integral_constant<decltype(destroy), destroy>>;

/// A library's handle and its plans on one GPU. `Plan` is made from the `Handle` and a call.
template <class Handle, class Plan>
class Plans {
 public:
  /// Returns `use(handle, plan)`. One thread at a time uses a handle.
  template <class Call, class Use>
  static auto with(Device device, std::vector<int64_t> key, const Call& call, Use use) {
    constexpr size_t most_plans = 8192;
    const Context& gpu = context(device);
    auto& self = for_device<Plans>(device);
    const std::lock_guard lock(self.mutex_);
    if (!self.handle_) self.handle_ = std::make_unique<Handle>(gpu);
    if (self.plans_.size() == most_plans && !self.plans_.contains(key)) self.plans_.clear();
    return use(*self.handle_,
               self.plans_.try_emplace(std::move(key), *self.handle_, call).first->second);
  }

 private:
  std::mutex mutex_;
  std::unique_ptr<Handle> handle_;
  std::map<std::vector<int64_t>, Plan> plans_;
};

}  // namespace reel::cuda
