// `sort`, a row for each thread, bound by mispredicted comparisons or by scattered stores. A few
// elements of many are picked with a heap, a short row is sorted by comparisons, and a long one by
// its keys' bytes, after dropping most of those that are not wanted.
#include <algorithm>
#include <array>
#include <numeric>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/backends/shared/lane_types.hpp>
#include <utility>

namespace reel::cpu {
namespace {

using Item = std::pair<uint64_t, int64_t>;  // a key and its position

// Returns whichever of the two buffers holds the result.
Item* radix_sort(Item* items, Item* spare, int64_t count, int64_t key_bytes) {
  for (int shift = 0; shift < 8 * key_bytes; shift += 8) {
    std::array<int64_t, 256> starts{};
    for (int64_t i = 0; i < count; ++i) ++starts[items[i].first >> shift & 255];
    if (starts[items[0].first >> shift & 255] == count) continue;
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), int64_t{0});
    for (int64_t i = 0; i < count; ++i) spare[starts[items[i].first >> shift & 255]++] = items[i];
    std::swap(items, spare);
  }
  return items;
}

// Copies the items up to a bound that a sample suggests, which are likely to be `wanted` or more,
// and returns their number.
int64_t shortlist(const Item* items, Item* chosen, int64_t count, int64_t wanted) {
  constexpr int64_t size = 64, margin = 8;
  std::array<uint64_t, size> sample;
  for (int64_t i = 0; i < size; ++i) sample[i] = items[i * count / size].first;
  const int64_t rank = wanted * size / count + margin;
  std::ranges::nth_element(sample, sample.begin() + rank);
  int64_t taken = 0;
  for (int64_t i = 0; i < count; ++i) {
    chosen[taken] = items[i];
    taken += items[i].first <= sample[rank] ? 1 : 0;
  }
  return taken;
}

void sort_row(const call::Sort& call, int64_t row, Item* items) {
  const int64_t length = call.x.size(1);
  const int64_t kept = call.order.size(1);
  with_lane(call.x.dtype(), [&](auto zero) {
    const auto* x = call.x.data<decltype(zero)>() + row * length;
    for (int64_t i = 0; i < length; ++i) items[i] = {sort_key(x[i], call.descending), i};
  });
  if (kept * 32 <= length) {
    std::partial_sort(items, items + kept, items + length);
  } else if (length < 128) {
    std::sort(items, items + length);
  } else {
    Item* const spare = items + length;
    const int64_t listed = kept * 2 <= length ? shortlist(items, spare, length, kept) : 0;
    items = listed >= kept ? radix_sort(spare, items, listed, size_of(call.x.dtype()))
                           : radix_sort(items, spare, length, size_of(call.x.dtype()));
  }
  int64_t* order = call.order.data<int64_t>() + row * kept;
  for (int64_t i = 0; i < kept; ++i) order[i] = items[i].second;
}

int64_t workers_for(const call::Sort& call) {
  return std::min<int64_t>(call.x.size(0), num_threads());
}

void sort(const call::Sort& call) {
  const int64_t rows = call.x.size(0);
  const int64_t workers = workers_for(call);
  parallel_each(workers, 8 * call.x.numel() / workers, [&](int64_t worker) {
    Item* items = call.workspace.data<Item>() + worker * 2 * call.x.size(1);
    for (int64_t row = rows * worker / workers; row < rows * (worker + 1) / workers; ++row) {
      sort_row(call, row, items);
    }
  });
}

int64_t item_bytes(const call::Sort& call) {
  return workers_for(call) * 2 * call.x.size(1) * static_cast<int64_t>(sizeof(Item));
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Sort>() = {sort, nullptr, item_bytes};
});

}  // namespace reel::cpu
