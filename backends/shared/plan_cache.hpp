#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <vector>

namespace reel {

/// A library's plans, one for each shape. When it is full, the least recently used goes, so
/// ever-changing shapes take no more memory.
template <class Plan>
class PlanCache {
 public:
  using Key = std::vector<int64_t>;

  explicit PlanCache(size_t capacity) : capacity_(capacity) {}

  /// Makes the plan from `arguments` if it must. It stays valid until the next call.
  template <class... Arguments>
  const Plan& get(const Key& key, const Arguments&... arguments) {
    if (const auto found = places_.find(key); found != places_.end()) {
      plans_.splice(plans_.begin(), plans_, found->second);
      return found->second->plan;
    }
    if (plans_.size() == capacity_) {
      places_.erase(plans_.back().key);
      plans_.pop_back();
    }
    plans_.emplace_front(key, arguments...);
    places_.emplace(key, plans_.begin());
    return plans_.front().plan;
  }

 private:
  struct Entry {
    template <class... Arguments>
    explicit Entry(Key name, const Arguments&... arguments)
        : key(std::move(name)), plan(arguments...) {}
    Key key;
    Plan plan;
  };

  size_t capacity_;
  std::list<Entry> plans_;  // the most recent first
  std::map<Key, typename std::list<Entry>::iterator> places_;
};

}  // namespace reel
