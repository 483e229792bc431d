// Reel's calls read and write strided views of buffers, and ONNX has only whole values.
#pragma once

#include <reel/onnx/graph/graph.hpp>
#include <set>
#include <unordered_map>

namespace reel::onnx {

/// A view may happen to be simple at one size, such as by filling its buffer. So that all traces
/// reach it alike, they share what any has found: by the view's number, an axis that it does not
/// fill, or -1 if it must be reached by index.
using Irregularities = std::set<std::pair<int, int>>;

class Buffers {
 public:
  Buffers(Graph& graph, Irregularities& irregular) : graph_(graph), irregular_(irregular) {}

  /// An axis along which it only repeats itself has size 1.
  Value read_distinct(const Array& given);
  Value read(const Array& x) { return graph_.expand(read_distinct(x), x.shape()); }
  /// The value is broadcast and cast.
  void write(const Array& x, Value value);

  bool has(const Buffer& buffer) const { return contents_.contains(buffer.serial()); }

 private:
  // The same columns of each row, if the buffer is seen as so many `rows`.
  struct Part {
    int64_t rows, first, count;
    Value value;
  };
  struct Content {
    Value whole = absent;
    std::map<int64_t, Part> parts;  // by `first`; written since
  };

  Value whole_of(const Array& x);
  Value places_of(const Array& x);
  bool ever(int which, bool here);

  Graph& graph_;
  Irregularities& irregular_;
  int views_ = 0;
  std::unordered_map<uint64_t, Content> contents_;
};

}  // namespace reel::onnx
