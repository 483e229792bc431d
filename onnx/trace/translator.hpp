#pragma once

#include <reel/core/dispatch/exporter.hpp>
#include <reel/onnx/trace/buffers.hpp>

namespace reel::onnx {

/// While it is in scope, the thread's calls do not run, but become a graph for their sizes.
class Translator final : public Exporter {
 public:
  Translator(Graph& graph, Irregularities& irregular);
  Translator(const Translator&) = delete;
  Translator& operator=(const Translator&) = delete;
  ~Translator() override;

  Array input(const Shape& shape, DType type);
  void output(const Array& x);

  void reduce(Scalar op, const Array& x, const Dims& axes, const Array& out) override;
  void scan(Scalar op, const Array& x, int axis, const Array& out) override;
  void softmax(const Array& x, int axis, bool logarithm, const Array& out) override;
  void layer_norm(const Array& x, const Array& weight, const Array& bias, double eps,
                  const Array& out) override;
  void recur(const Recurrence& layer) override;

#define REEL_TAKE(Name, label)                             \
  void take(call::Name& call, const char* name) override { \
    graph_.origin = name != nullptr ? name : (label);      \
    translate(call);                                       \
  }
  REEL_CALLS(REEL_TAKE)
#undef REEL_TAKE

  std::shared_ptr<Buffer> new_buffer(Device device, int64_t bytes) override;
  void depends_on(const Array& /*weight*/) override {}
  void refreshed_copy() override {}
  void declined(const char* /*who*/, const char* /*reason*/) override {}
  bool writes(const Buffer& buffer) const override { return buffers_.has(buffer); }

 private:
  void translate(const auto& /*call*/) { fail(who, ": ", graph_.origin, " cannot be exported"); }
  void translate(const call::RaiseFault& /*call*/) {}
  void translate(const call::Reduce& call);
  void translate(const call::Random& call);
  void translate(const call::Custom& call);
  void translate(const call::Map& call);
  void translate(const call::Copy& call);
  void translate(const call::Sort& call);
  void translate(const call::Gather& call);
  void translate(const call::Scatter& call);
  void translate(const call::Matmul& call);
  // In layers.cpp:
  void translate(const call::Convolution& call);
  void translate(const call::MaxPool& call);
  void translate(const call::Resample& call);
  Value read_channels_first(const Array& x);
  void write_channels_last(const Array& out, Value value);

  Graph& graph_;
  Buffers buffers_;
  std::vector<std::weak_ptr<Buffer>> made_;
};

}  // namespace reel::onnx
