#include <algorithm>
#include <reel/core/algorithms/indexed.hpp>
#include <reel/onnx/trace/buffers.hpp>

namespace reel::onnx {
namespace {

int64_t capacity_of(const Array& x) {
  if (x.buffer().bytes() > 0) return x.buffer().bytes() / size_of(x.dtype());
  int64_t last = x.offset() / size_of(x.dtype());  // of borrowed memory
  for (int axis = 0; axis < x.rank(); ++axis)
    last += (x.size(axis) - 1) * std::max<int64_t>(x.stride(axis), 0);
  return last + 1;
}

// A view as a box in a grid. The grid has an axis for each of the view's, by falling stride, and a
// last one for what lies between its elements.
struct Box {
  std::vector<int> axes;  // of the view, but for those of size 1
  Shape grid, first, counts;
  bool fits = true;

  explicit Box(const Array& x) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (x.size(axis) > 1) axes.push_back(axis);
    }
    std::ranges::stable_sort(axes, std::ranges::greater(),
                             [&](int axis) { return x.stride(axis); });
    int64_t outer = capacity_of(x);
    for (int i = 0; i <= rank() && fits; ++i) {
      const int64_t stride = i < rank() ? x.stride(axes[i]) : 1;
      fits = stride > 0 && outer % stride == 0;
      if (!fits) return;
      grid.push_back(outer / stride);
      first.push_back(x.offset() / size_of(x.dtype()) % outer / stride);
      counts.push_back(i < rank() ? x.size(axes[i]) : 1);
      fits = first[i] + counts[i] <= grid[i];
      outer = stride;
    }
  }

  int rank() const { return static_cast<int>(axes.size()); }
  // The permutation from the view's order of those axes to the grid's.
  Dims grid_order() const {
    Dims order;
    for (const int axis : axes)
      order.push_back(std::ranges::count_if(axes, [&](int other) { return other < axis; }));
    return order;
  }
};

}  // namespace

bool Buffers::ever(int which, bool here) {
  if (here) irregular_.emplace(views_, which);
  return irregular_.contains({views_, which});
}

// Of x's elements in its buffer.
Value Buffers::places_of(const Array& x) {
  Value places = graph_.integer(x.offset() / size_of(x.dtype()));
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.size(axis) == 1) continue;
    const Value steps =
        graph_.apply("Mul", {graph_.range(x.size(axis)), graph_.integer(x.stride(axis))});
    places = graph_.apply(
        "Add", {places, graph_.reshape(steps, Dims::filled(x.rank(), 1).with(axis, x.size(axis)))});
  }
  return graph_.reshape(places, x.shape());
}

Value Buffers::whole_of(const Array& x) {
  const int64_t capacity = capacity_of(x);
  if (!has(x.buffer()) && !x.buffer().is_planned()) {
    const Array all = Array::view(x.shared_buffer(), 0, {capacity}, {1}, x.dtype());
    return graph_.add({.op = kind::weight, .type = x.dtype(), .shape = {capacity}, .weight = all});
  }
  Content& content = contents_[x.buffer().serial()];
  if (content.whole == absent)
    content.whole = graph_.expand(graph_.integer(0, x.dtype()), {capacity});
  if (graph_[content.whole].type != x.dtype())
    fail(who, ": ", graph_.origin, " reads bytes as another type, which cannot be exported");
  if (content.parts.empty()) return content.whole;

  const int64_t rows = content.parts.begin()->second.rows;
  const Value old = graph_.reshape(content.whole, {rows, capacity / rows});
  std::vector<Value> columns;
  int64_t done = 0;
  for (const auto& [first, part] : std::exchange(content.parts, {})) {
    columns.insert(columns.end(), {graph_.slice(old, 1, done, first - done), part.value});
    done = first + part.count;
  }
  columns.push_back(graph_.slice(old, 1, done, capacity / rows - done));
  return content.whole =
             graph_.shaped("Concat", columns, {rows, capacity / rows}, {{"axis", int64_t{1}}});
}

Value Buffers::read_distinct(const Array& given) {
  if (!given.device().is_cpu())
    fail(who, ": ", graph_.origin, " has a tensor on ", given.device(),
         "; move the model to the CPU");
  graph_.views.push_back({graph_.origin, given.shape(), false});
  if (given.numel() == 0) return graph_.expand(graph_.integer(0, given.dtype()), given.shape());
  const Array x = without_repeats(given, -1);
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.stride(axis) >= 0 || x.size(axis) == 1) continue;
    const auto one = [&](int64_t number) { return graph_.list(Integers{number}); };
    return graph_.shaped("Slice",
                         {read_distinct(x.flip(axis)), one(-1), one(INT64_MIN), one(axis), one(-1)},
                         x.shape());
  }
  const Box box(x);
  ++views_;
  Value value = whole_of(x);
  if (ever(-1, !box.fits))
    return graph_.shaped("Gather", {graph_.reshape(value, {capacity_of(x)}), places_of(x)},
                         x.shape());
  value = graph_.reshape(value, box.grid);
  for (int i = 0; i < box.grid.size(); ++i)
    value = graph_.slice(value, i, box.first[i], box.counts[i]);
  value = graph_.reshape(value, box.counts.part(0, box.rank()));
  const Dims order = box.grid_order();
  Dims back = order;
  for (int i = 0; i < order.size(); ++i) back[static_cast<int>(order[i])] = i;
  return graph_.reshape(graph_.permute(value, back), x.shape());
}

void Buffers::write(const Array& x, Value value) {
  graph_.views.push_back({graph_.origin, x.shape(), true});
  if (x.numel() == 0) return;
  if (!x.buffer().is_planned())
    fail(who,
         ": the function changes a weight or other state. If it is training, call "
         "nn::set_training(model, false); a cache must be an input and a result");
  if (x.dtype() == DType::bfloat16)
    fail(who, ": runtimes cannot compute in bfloat16; use float32 or float16, by nn::cast_to");
  value = graph_.expand(graph_.cast(value, x.dtype()), x.shape());
  const Box box(x);
  ++views_;
  std::vector<int> partial;
  for (int i = 0; i < box.grid.size() && box.fits; ++i) {
    if (ever(i, box.counts[i] < box.grid[i])) partial.push_back(i);
  }
  Content& content = contents_[x.buffer().serial()];
  if (ever(-1, !box.fits || partial.size() > 1)) {
    const auto flat = [&](Value each) {
      return graph_.reshape(each, {graph_[each].shape.product()});
    };
    content.whole = graph_.shaped(
        "ScatterElements", {flat(whole_of(x)), flat(places_of(x)), flat(value)}, {capacity_of(x)});
    return;
  }
  Shape distinct;
  for (const int64_t size : x.shape()) {
    if (size > 1) distinct.push_back(size);
  }
  value = graph_.permute(graph_.reshape(value, distinct), box.grid_order());
  if (partial.empty()) {
    content = {value};
    return;
  }
  const int64_t rows = box.grid.part(0, partial[0]).product();
  const int64_t first = x.offset() / size_of(x.dtype());
  const int64_t count = x.numel() / rows;
  const auto is_in_way = [&](const auto& entry) {
    const Part& other = entry.second;
    return other.rows != rows || (other.first < first + count && first < other.first + other.count);
  };
  if (std::ranges::any_of(content.parts, is_in_way)) whole_of(x);
  content.parts[first] = {rows, first, count, graph_.reshape(value, {rows, count})};
}

}  // namespace reel::onnx
