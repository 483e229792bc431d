// Traces the function at several sizes, until they determine one graph.
#include <algorithm>
#include <reel/core/random.hpp>
#include <reel/onnx/file/model_file.hpp>
#include <reel/onnx/graph/merge.hpp>
#include <reel/onnx/graph/sizes.hpp>
#include <reel/onnx/trace/translator.hpp>

namespace reel::onnx {
namespace {

constexpr size_t usual_traces = 17, most_traces = 200;
constexpr int most_attempts = 4000;

// Copies are left out, since they depend on the layout.
std::vector<std::string_view> operations_of(const Graph& graph) {
  std::vector<std::string_view> names;
  for (const Node& node : graph.nodes) {
    const std::string_view name = node.origin;
    if (name != "copy" && (names.empty() || names.back() != name)) names.push_back(name);
  }
  return names;
}

// Its inputs, with its real numbers as the results. Of those, only zeros depend on the layout.
Graph reals_of(const Graph& graph) {
  Graph reals;
  for (const Node& node : graph.nodes) {
    if (node.op == kind::input) reals.add(node);
    if (node.op == kind::number && node.real != 0) reals.outputs.push_back(reals.add(node));
  }
  return reals;
}

class Traces {
 public:
  Traces(const Function& function, const std::vector<Tensor>& examples, const Options& options)
      : function_(function), examples_(examples), options_(options) {
    for (int i = 0; i < std::ssize(examples); ++i) {
      const auto& [name, names] = options.inputs[i];
      if (!examples[i].defined() || std::ssize(names) > examples[i].rank())
        fail(who, ": the input '", name, "' has ", names.size(), " named axes, but its example is ",
             examples[i].shape());
      for (int axis = 0; axis < std::ssize(names); ++axis) {
        if (names[axis].empty()) continue;
        const int64_t size = std::max<int64_t>(examples[i].size(axis), 2);  // 1 would broadcast
        if (number_of(names[axis]) == axes_.size()) {
          axes_.push_back({names[axis], i, axis});
          given_.push_back(size);
        }
        if (given_[number_of(names[axis])] != size)
          fail(who, ": the examples have different sizes for the axis '", names[axis], "'");
      }
    }
  }

  Graph generalised() {
    add(given_);
    if (axes_.empty()) return settled();
    add_others();
    settled();
    for (size_t i = 0; i < axes_.size(); ++i) {
      axes_[i].least = limit(i, 2, 1);
      if (axes_[i].least == 1 && breaks_formula(i, 1)) axes_[i].least = 2;
      axes_[i].most = limit(i, std::max<int64_t>(64 * given_[i], 4096), INT64_MAX);
    }
    return settled();
  }

 private:
  Graph settled() {
    for (;;) {
      try {
        return merged(graphs_, axes_);
      } catch (const Undecided& wanted) {
        if (graphs_.size() == most_traces)
          fail(who, ": a size depends on '", axes_[wanted.axis].name,
               "' in a way that cannot be exported");
        Integers sizes = given_;
        sizes[wanted.axis] = wanted.size;
        add(sizes);
      }
    }
  }

  // Whether a real number leaves its formula at that size, as 1 / max(size - 1, 1) does at 1.
  bool breaks_formula(size_t axis, int64_t size) {
    std::vector<Graph> reals;
    std::ranges::transform(graphs_, std::back_inserter(reals), reals_of);
    if (!can_merge(reals, axes_)) return false;
    Integers sizes = given_;
    sizes[axis] = size;
    try {
      Irregularities irregular = irregular_;
      reals.push_back(reals_of(trace(sizes, irregular)));
    } catch (const Error&) {
      return false;
    }
    return are_alike(reals.back(), reals[0]) && !can_merge(reals, axes_);
  }

  // Whether one graph can serve that size of an axis too. Where a tensor shrinks to one position
  // its views are simpler, so there it is enough that the operations are the same.
  bool serves(size_t axis, int64_t size) {
    Integers sizes = given_;
    sizes[axis] = size;
    const size_t count = graphs_.size();
    try {
      Irregularities irregular = irregular_;
      Graph graph = trace(sizes, irregular);
      if (!are_alike(graph, graphs_[0]))
        return operations_of(graph) == operations_of(graphs_[0]) && !breaks_formula(axis, size);
      graphs_.push_back(std::move(graph));
      sizes_.push_back(sizes);
      settled();
      return true;
    } catch (const Error&) {
      graphs_.resize(count);
      sizes_.resize(count);
      return false;
    }
  }

  // The last size that the graph serves on the way from the example's to `end`, or else `none`.
  int64_t limit(size_t axis, int64_t end, int64_t none) {
    for (int64_t good = given_[axis]; good != end;) {
      int64_t bad = end < good ? std::max(good / 2, end) : std::min(good * 8, end);
      if (serves(axis, bad)) {
        good = bad;
        continue;
      }
      while (std::abs(bad - good) > 1) {
        const int64_t middle = (good + bad) / 2;
        (serves(axis, middle) ? good : bad) = middle;
      }
      return good;
    }
    return none;
  }

  size_t number_of(const std::string& name) const {
    return std::ranges::find(axes_, name, &FreeAxis::name) - axes_.begin();
  }

  Graph trace(const Integers& sizes, Irregularities& irregular) {
    Graph graph;
    Translator translator(graph, irregular);
    std::vector<Tensor> inputs;
    for (size_t i = 0; i < examples_.size(); ++i) {
      Shape shape = examples_[i].shape();
      const std::vector<std::string>& names = options_.inputs[i].axes;
      for (int axis = 0; axis < std::ssize(names); ++axis) {
        if (!names[axis].empty()) shape[axis] = sizes[number_of(names[axis])];
      }
      inputs.emplace_back(translator.input(shape, examples_[i].dtype()));
    }
    for (const Tensor& result : function_(inputs)) translator.output(result.array());
    return graph;
  }

  void add(const Integers& sizes) {
    const size_t known = irregular_.size();
    graphs_.push_back(trace(sizes, irregular_));
    sizes_.push_back(sizes);
    if (irregular_.size() == known) return;
    for (size_t k = 0; k + 1 < graphs_.size(); ++k) graphs_[k] = trace(sizes_[k], irregular_);
  }

  // Larger sizes with every remainder by 16, and if the function refuses those, smaller ones too.
  void add_others() {
    Random random(0);
    std::string refusal;
    for (int attempt = 1; graphs_.size() < usual_traces; ++attempt) {
      if (attempt > most_attempts)
        fail(who, ": the function takes too few sizes for its axes to be free: ", refusal);
      Integers sizes;
      for (const int64_t size : given_) {
        const int64_t remainder = attempt * (2 * std::ssize(sizes) + 1) % 16;
        sizes.push_back(attempt <= 16
                            ? size + remainder + 16 * random.integer(0, size / 8 + 3)
                            : random.integer(std::max<int64_t>(2, size / 2), 3 * size + 256));
      }
      try {
        if (std::ranges::count(sizes_, sizes) == 0) add(sizes);
      } catch (const Error& error) {
        refusal = error.what();
        if (refusal.starts_with(who)) throw;
      }
    }
  }

  const Function& function_;
  const std::vector<Tensor>& examples_;
  const Options& options_;
  std::vector<FreeAxis> axes_;
  Integers given_;
  Irregularities irregular_;
  std::vector<Integers> sizes_;
  std::vector<Graph> graphs_;
};

void check_names(const Options& options) {
  std::vector<std::string> names = options.outputs;
  for (const Input& input : options.inputs) names.push_back(input.name);
  for (const std::string& name : names) {
    if (name.empty() || name[0] == ':' || std::ranges::count(names, name) > 1)
      fail(who, ": the name '", name, "' is empty, begins with a colon, or is used twice");
  }
}

}  // namespace

void save(const std::string& path, const Function& function, const std::vector<Tensor>& examples,
          const Options& options) {
  Options named = options;
  if (named.inputs.size() > examples.size())
    fail(who, ": there are names for ", named.inputs.size(), " inputs, but ", examples.size(),
         " examples");
  while (named.inputs.size() < examples.size())
    named.inputs.push_back({message("input", named.inputs.size())});
  const Graph graph = Traces(function, examples, named).generalised();
  if (named.outputs.size() > graph.outputs.size())
    fail(who, ": there are names for ", named.outputs.size(), " outputs, but ",
         graph.outputs.size(), " results");
  while (named.outputs.size() < graph.outputs.size())
    named.outputs.push_back(message("output", named.outputs.size()));
  check_names(named);
  write_model(path, graph, named);
}

}  // namespace reel::onnx
