// Traces the function at several sizes, until they determine one graph.
#include <algorithm>
#include <reel/core/random.hpp>
#include <reel/onnx/file/model_file.hpp>
#include <reel/onnx/graph/outline.hpp>
#include <reel/onnx/graph/sizes.hpp>
#include <reel/onnx/trace/translator.hpp>

namespace reel::onnx {
namespace {

constexpr size_t usual_traces = 17, most_traces = 200;
constexpr int most_attempts = 4000;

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
      axes_[i].least = limit(i, 1, 1);
      axes_[i].most = limit(i, std::max<int64_t>(64 * given_[i], 4096), INT64_MAX);
    }
    check_corners();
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
        add(with(wanted.axis, wanted.size));
      }
    }
  }

  Integers with(size_t axis, int64_t size) const {
    Integers sizes = given_;
    sizes[axis] = size;
    return sizes;
  }

  // Nothing if the function refuses those sizes.
  std::optional<Graph> try_trace(const Integers& sizes) {
    try {
      Irregularities irregular = irregular_;
      return trace(sizes, irregular);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  // Whether one graph can serve those sizes too.
  bool serves(const Integers& sizes) {
    std::optional<Graph> graph = try_trace(sizes);
    if (!graph) return false;
    if (!are_alike(*graph, graphs_[0])) return is_shrunk_case(*graph, graphs_, axes_);
    const size_t count = graphs_.size();
    graphs_.push_back(std::move(*graph));
    sizes_.push_back(sizes);
    try {
      settled();
      return true;
    } catch (const Error&) {
      graphs_.resize(count);
      sizes_.resize(count);
      return false;
    }
  }

  // Each axis has a range of its own, which cannot say that one must be the shorter.
  void check_corners() {
    for (size_t i = 0; i < axes_.size(); ++i) {
      for (size_t j = 0; j < axes_.size(); ++j) {
        Integers sizes = with(i, std::max<int64_t>(axes_[i].least, 2));
        sizes[j] = std::min(axes_[j].most, std::max(given_[j], 2 * given_[i]));
        if (i == j || !try_trace(sizes) || serves(sizes)) continue;
        fail(who, ": the function does other work at ", axes_[i].name, " = ", sizes[i], ", ",
             axes_[j].name, " = ", sizes[j], ". It must not depend on which axis is the longer");
      }
    }
  }

  // The last size that the graph serves on the way from the example's to `end`, or else `none`.
  int64_t limit(size_t axis, int64_t end, int64_t none) {
    for (int64_t good = given_[axis]; good != end;) {
      int64_t bad = end < good ? (good > 4 ? good / 2 : good - 1) : std::min(good * 8, end);
      if (serves(with(axis, bad))) {
        good = bad;
        continue;
      }
      while (std::abs(bad - good) > 1) {
        const int64_t middle = (good + bad) / 2;
        (serves(with(axis, middle)) ? good : bad) = middle;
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
    for (const Tensor& result : function_(inputs)) {
      if (!result.defined()) fail(who, ": result ", graph.outputs.size(), " is not defined");
      translator.output(result.array());
    }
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
