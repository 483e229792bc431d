#include <algorithm>
#include <reel/onnx/graph/outline.hpp>
#include <reel/onnx/graph/sizes.hpp>
#include <set>

namespace reel::onnx {
namespace {

using Reals = std::vector<double>;

// Copies are left out, since they depend on the layout.
bool is_work(const View& view) { return view.is_written && view.origin != "copy"; }

std::vector<std::string_view> work_of(const Graph& graph) {
  std::vector<std::string_view> names;
  for (const View& view : graph.views) {
    if (is_work(view)) names.push_back(view.origin);
  }
  return names;
}

// The views that have a size of 0 or 1, with every larger size as 2.
std::multiset<std::pair<std::string_view, Integers>> thin_views(const Graph& graph) {
  std::multiset<std::pair<std::string_view, Integers>> forms;
  for (const View& view : graph.views) {
    Integers form(view.shape.begin(), view.shape.end());
    for (int64_t& size : form) size = std::min<int64_t>(size, 2);
    if (std::ranges::count(form, 2) < std::ssize(form)) forms.emplace(view.origin, form);
  }
  return forms;
}

Integers written_sizes(const Graph& graph) {
  Integers sizes;
  for (const View& view : graph.views) {
    if (is_work(view)) sizes.insert(sizes.end(), view.shape.begin(), view.shape.end());
  }
  return sizes;
}

Integers result_sizes(const Graph& graph) {
  Integers sizes;
  for (const Value output : graph.outputs)
    sizes.insert(sizes.end(), graph[output].shape.begin(), graph[output].shape.end());
  return sizes;
}

// Zeros also fill buffers, and so depend on the layout.
Reals reals_of(const Graph& graph) {
  Reals reals;
  for (const Node& node : graph.nodes) {
    if (node.op == kind::number && node.real != 0) reals.push_back(node.real);
  }
  return reals;
}

// Looks for each number's formula in all traces but the last, and then in all.
class Formulas {
 public:
  Formulas(std::vector<const Graph*> traces, const std::vector<FreeAxis>& axes)
      : traces_(std::move(traces)) {
    for (const FreeAxis& each : axes) {
      Series sizes;
      for (const Graph* trace : traces_) sizes.push_back(trace->views[each.input].shape[each.axis]);
      add_known(sizes, true);
    }
  }

  template <class List>
  bool is_broken_by(List (*numbers_of)(const Graph&)) {
    std::vector<List> columns(numbers_of(*traces_[0]).size());
    for (const Graph* trace : traces_) {
      const List numbers = numbers_of(*trace);
      if (numbers.size() != columns.size()) return false;
      for (size_t i = 0; i < numbers.size(); ++i) columns[i].push_back(numbers[i]);
    }
    std::set<List> seen;
    return std::ranges::any_of(
        columns, [&](const List& column) { return seen.insert(column).second && breaks(column); });
  }

 private:
  void add_known(const Series& sizes, bool is_free) {
    before_.add_axis({sizes.begin(), sizes.end() - 1}, absent, 0, is_free);
    after_.add_axis(sizes, absent, 0, is_free);
  }

  bool breaks(const Series& sizes) {
    try {
      if (before_.find({sizes.begin(), sizes.end() - 1}) != absent)
        return after_.find(sizes) == absent;
    } catch (const Undecided&) {  // NOLINT(bugprone-empty-catch): several formulas fit
    }
    add_known(sizes, false);
    return false;
  }

  bool breaks(const Reals& reals) {
    try {
      return before_.find_real({reals.begin(), reals.end() - 1}, DType::float32) != absent &&
             after_.find_real(reals, DType::float32) == absent;
    } catch (const Undecided&) {
      return false;
    }
  }

  std::vector<const Graph*> traces_;
  Graph unused_;
  Sizes before_{unused_}, after_{unused_};
};

}  // namespace

bool is_shrunk_case(const Graph& trace, const std::vector<Graph>& usual,
                    const std::vector<FreeAxis>& axes) {
  if (work_of(trace) != work_of(usual[0]) ||
      std::ranges::includes(thin_views(usual[0]), thin_views(trace)))
    return false;
  std::vector<const Graph*> all(usual.size() + 1, &trace);
  std::ranges::transform(usual, all.begin(), [](const Graph& each) { return &each; });
  Formulas formulas(all, axes);
  return !formulas.is_broken_by(written_sizes) && !formulas.is_broken_by(result_sizes) &&
         !formulas.is_broken_by(reals_of);
}

}  // namespace reel::onnx
