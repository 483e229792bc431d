#include <algorithm>
#include <cstring>
#include <reel/onnx/graph/merge.hpp>
#include <reel/onnx/graph/sizes.hpp>

namespace reel::onnx {
namespace {

bool is_same_weight(const Array& a, const Array& b) {
  return a.shape() == b.shape() &&
         (a.data() == b.data() || std::memcmp(a.data(), b.data(), a.bytes()) == 0);
}

bool is_alike(const Node& a, const Node& b) {
  return a.op == b.op && a.inputs == b.inputs && a.attributes == b.attributes && a.type == b.type &&
         a.shape.size() == b.shape.size() && a.integers.size() == b.integers.size();
}

class Merger {
 public:
  Merger(const std::vector<Graph>& traces, const std::vector<FreeAxis>& axes)
      : traces_(traces), axes_(axes), nodes_(traces[0].nodes), places_(nodes_.size(), absent) {
    for (Value i = 0; i < std::ssize(nodes_); ++i) {
      if (nodes_[i].op == kind::input) inputs_.push_back(i);
    }
  }

  Graph run() {
    for (size_t k = 1; k < traces_.size(); ++k) check_alike(k);
    for (Value i = 0; i < std::ssize(nodes_); ++i) same_as_.push_back(simplified(i));
    for (const Value input : inputs_) places_[input] = copy(input);
    for (const FreeAxis& each : axes_) {
      sizes_.add_axis(sizes_of(inputs_[each.input], each.axis), each.input, each.axis, true);
      if (each.least > 1 || each.most < INT64_MAX) guard(each);
    }
    const std::vector<bool> live = live_nodes();
    for (Value i = 0; i < std::ssize(nodes_); ++i) {
      if (live[i] && places_[i] == absent && nodes_[i].op != kind::number) places_[i] = copy(i);
    }
    for (const Value output : traces_[0].outputs)
      result_.outputs.push_back(place_of(same_as_[output]));
    return result_;
  }

 private:
  Series series(Value i, auto field) const {
    Series values;
    for (const Graph& trace : traces_) values.push_back(field(trace[i]));
    return values;
  }
  Series sizes_of(Value i, int axis) const {
    return series(i, [&](const Node& node) { return node.shape[axis]; });
  }
  bool always(auto holds) const { return std::ranges::all_of(traces_, holds); }
  bool is_fixed(Value i) const {
    return always([&](const Graph& trace) {
      return trace[i].integers == nodes_[i].integers &&
             bits_as<uint64_t>(trace[i].real) == bits_as<uint64_t>(nodes_[i].real);
    });
  }

  std::string sizes_text(size_t k) const {
    std::string text;
    for (const FreeAxis& each : axes_)
      text += message(text.empty() ? "" : ", ", each.name, " = ",
                      sizes_of(inputs_[each.input], each.axis)[k]);
    return text;
  }

  // ONNX has no assertion. So the input is repeated once along each axis, by a count that is looked
  // up past the end of its list if the size is wrong.
  void guard(const FreeAxis& axis) {
    Graph& g = result_;
    Value& x = places_[inputs_[axis.input]];
    const Shape shape = g[x].shape;
    const auto number = [&](int64_t value) { return g.list(Integers{value}); };
    const Value size = sizes_.find(sizes_of(inputs_[axis.input], axis.axis));
    const Value is_wrong = g.apply("Or", {g.test("Less", {size, number(axis.least)}),
                                          g.test("Less", {number(axis.most), size})});
    const Value one = g.shaped("Gather", {number(1), g.cast(is_wrong, DType::int64)}, {1});
    g.nodes[one].name = message("the axis '", axis.name, "' must have a size from ", axis.least,
                                axis.most < INT64_MAX ? message(" to ", axis.most) : "");
    x = g.shaped("Tile", {x, g.expand(one, {shape.size()})}, shape);
  }

  void check_alike(size_t k) const {
    if (are_alike(traces_[0], traces_[k])) return;
    const auto a = std::ranges::mismatch(nodes_, traces_[k].nodes, is_alike).in1;
    fail(who, ": the function does other work at ", sizes_text(0), " than at ", sizes_text(k),
         ", from ", (a != nodes_.end() ? *a : nodes_.back()).origin,
         " on. It must not loop or branch by a free size. If an example is so small that some axis "
         "shrinks to 1, give a larger one");
  }

  // Returns the node that can stand for this one.
  Value simplified(Value i) {
    Node& node = nodes_[i];
    for (Value& input : node.inputs) input = input == absent ? absent : same_as_[input];
    if (node.op == "Concat") {
      std::erase_if(node.inputs, [&](Value x) {
        return always([&](const Graph& g) { return g[x].shape.product() == 0; });
      });
      return node.inputs.size() == 1 ? node.inputs[0] : i;
    }
    if (node.op == "Reshape" && nodes_[node.inputs[0]].op == "Reshape")
      node.inputs[0] = nodes_[node.inputs[0]].inputs[0];
    const bool is_view = node.op == "Reshape" || node.op == "Expand" ||
                         (node.op == "Slice" && node.inputs.size() == 4);
    if (is_view && always([&](const Graph& g) { return g[i].shape == g[node.inputs[0]].shape; }))
      return node.inputs[0];
    if (node.op == "Reshape" || node.op == "Transpose") fold_into_weight(i);
    return i;
  }

  // So that a runtime finds a layer's weight as it needs it.
  void fold_into_weight(Value i) {
    Node& node = nodes_[i];
    const Value source = node.inputs[0];
    if (nodes_[source].op != kind::weight ||
        !always([&](const Graph& g) { return g[i].shape == node.shape; }))
      return;
    const Array& weight = nodes_[source].weight;
    std::optional<Array> view;
    if (node.op == "Reshape") {
      view = weight.try_view(node.shape);
    } else {
      Dims order;
      for (const int64_t axis : std::get<Integers>(node.attributes["perm"])) order.push_back(axis);
      view = weight.permute(order);
    }
    if (!view) return;
    check_weight(source);
    node = {.op = kind::weight, .type = node.type, .shape = node.shape, .weight = *view};
  }

  void check_weight(Value i) const {
    if (traces_[0][i].weight.defined() &&
        !always([&](const Graph& g) { return is_same_weight(g[i].weight, traces_[0][i].weight); }))
      fail(who, ": ", nodes_[i].origin,
           " reads a tensor that is made on the host, and differs from call to call; "
           "make it with tensor operations, such as arange");
  }

  std::vector<bool> live_nodes() const {
    std::vector<bool> live(nodes_.size());
    for (const Value output : traces_[0].outputs) live[same_as_[output]] = true;
    for (auto i = static_cast<Value>(nodes_.size()); i-- > 0;) {
      for (const Value input : nodes_[i].inputs) {
        if (live[i] && input != absent) live[input] = true;
      }
    }
    return live;
  }

  // A number is made when it is first needed, by when most sizes are known.
  Value place_of(Value i, bool is_new_shape = false) {
    if (i == absent || places_[i] != absent) return i == absent ? absent : places_[i];
    const Node& node = nodes_[i];
    if (is_fixed(i)) return places_[i] = result_.add(node);
    if (is_floating(node.type)) return places_[i] = real_formula(i);
    std::vector<Value> items;
    for (size_t k = 0; k < node.integers.size(); ++k) {
      items.push_back(sizes_.find(series(i, [&](const Node& each) { return each.integers[k]; })));
      if (items.back() == absent && !std::exchange(is_new_shape, false)) refuse_number(i);
      if (items.back() == absent) items.back() = result_.list(Integers{-1});
    }
    const Value all = items.size() == 1
                          ? items[0]
                          : result_.shaped("Concat", items, node.shape, {{"axis", int64_t{0}}});
    return places_[i] = node.shape.empty() ? result_.scalar_of(all, node.type) : all;
  }

  Value real_formula(Value i) {
    std::vector<double> reals(traces_.size());
    std::ranges::transform(traces_, reals.begin(), [&](const Graph& g) { return g[i].real; });
    const Value found = sizes_.find_real(reals, nodes_[i].type);
    if (found == absent) refuse_number(i);
    return found;
  }

  [[noreturn]] void refuse_number(Value i) const {
    fail(who, ": ", nodes_[i].origin,
         " has a number that depends on the free sizes in a way that cannot be "
         "exported. It may be a sum, product or rounded quotient of sizes");
  }

  Value copy(Value i) {
    Node node = nodes_[i];
    if (node.op == kind::weight) check_weight(i);
    for (Value& input : node.inputs) input = place_of(input, node.op == "Reshape");
    const Value place = result_.add(node);
    for (int axis = 2; axis < node.shape.size() && node.op.starts_with("Conv"); ++axis)
      sizes_.add_axis(sizes_of(i, axis), place, axis, false);
    for (int axis = 0; axis < node.shape.size(); ++axis) {
      if (!always([&](const Graph& g) { return g[i].shape[axis] == node.shape[axis]; }))
        result_.nodes[place].shape[axis] = -1;
    }
    return place;
  }

  const std::vector<Graph>& traces_;
  const std::vector<FreeAxis>& axes_;
  std::vector<Node> nodes_;  // the first trace's, simplified
  std::vector<Value> inputs_, same_as_, places_;
  Graph result_;
  Sizes sizes_{result_};
};

}  // namespace

bool are_alike(const Graph& a, const Graph& b) {
  return a.outputs == b.outputs && std::ranges::equal(a.nodes, b.nodes, is_alike);
}

Graph merged(const std::vector<Graph>& traces, const std::vector<FreeAxis>& axes) {
  return Merger(traces, axes).run();
}

}  // namespace reel::onnx
