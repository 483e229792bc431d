#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <reel/backends/cuda/runtime/context.hpp>
#include <reel/backends/shared/plan_cache.hpp>
#include <type_traits>
#include <vector>

namespace reel::cuda {

/// Owns one of a library's opaque handles.
template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>,
                              std::integral_constant<decltype(destroy), destroy>>;

/// Returns what `make` does, or else warns and returns null. For tests of the way down,
/// `REEL_FAIL_PLANS` makes plans fail: its value is "all", or "gradients" for those of gradients.
std::shared_ptr<void> try_to_plan(bool is_gradient,
                                  const std::function<std::shared_ptr<void>()>& make);

/// A library's handle and its plans on one GPU. `Plan` is made from the `Handle` and a call, and
/// throws if the library cannot serve the call.
template <class Handle, class Plan>
class Plans {
 public:
  /// Returns `use(handle, plan)`, where the plan is null if it has failed. One thread at a time
  /// uses a handle.
  template <class Call, class Use>
  static auto with(Device device, std::vector<int64_t> key, const Call& call, Use use) {
    const Context& gpu = context(device);
    auto& self = for_device<Plans>(device);
    const std::lock_guard lock(self.mutex_);
    if (!self.handle_) self.handle_ = std::make_unique<Handle>();
    self.handle_->use(gpu.stream);
    const auto [by_timing, unordered_sums, tf32] = tuning();
    key.insert(key.end(), {by_timing, unordered_sums, tf32});
    const std::shared_ptr<void>& plan = self.plans_.get(key, *self.handle_, call).plan;
    if (Capture* capture = Capture::current()) capture->plans.push_back(plan);
    return use(*self.handle_, static_cast<const Plan*>(plan.get()));
  }

 private:
  struct Shared {
    template <class Call>
    Shared(const Handle& handle, const Call& call)
        : plan(try_to_plan(Plan::is_gradient(call),
                           [&] { return std::make_shared<Plan>(handle, call); })) {}
    std::shared_ptr<void> plan;
  };

  std::mutex mutex_;
  std::unique_ptr<Handle> handle_;
  PlanCache<Shared> plans_{1024};
};

/// For a call that `has_plan` has let through. Its plan may have left the cache since.
template <class Plan>
const Plan& planned(const Plan* plan) {
  if (plan == nullptr) fail("a vendor's library has failed to make a plan that it made before");
  return *plan;
}

}  // namespace reel::cuda
