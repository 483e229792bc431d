// Writes a graph with ONNX's own schema.
#include <onnx/onnx_pb.h>

#include <filesystem>
#include <reel/core/files.hpp>
#include <reel/core/map.hpp>
#include <reel/core/version.hpp>
#include <reel/onnx/file/model_file.hpp>

namespace reel::onnx {
namespace {

namespace proto = ::onnx;

constexpr int64_t opset = 18, ir_version = 8;

int type_of(DType type) {
  using T = proto::TensorProto;
  constexpr std::array types{T::BOOL,     T::UINT8, T::INT8,   T::UINT16, T::INT16,
                             T::UINT32,   T::INT32, T::UINT64, T::INT64,  T::FLOAT16,
                             T::BFLOAT16, T::FLOAT, T::DOUBLE};
  return types[static_cast<size_t>(type)];
}

struct AttributeWriter {
  proto::AttributeProto& to;

  void operator()(int64_t value) const { to.set_type(proto::AttributeProto::INT), to.set_i(value); }
  void operator()(DType type) const { (*this)(int64_t{type_of(type)}); }
  void operator()(float value) const { to.set_type(proto::AttributeProto::FLOAT), to.set_f(value); }
  void operator()(const std::string& text) const {
    to.set_type(proto::AttributeProto::STRING), to.set_s(text);
  }
  void operator()(const Integers& values) const {
    to.set_type(proto::AttributeProto::INTS);
    for (const int64_t value : values) to.add_ints(value);
  }
  void operator()(const std::vector<std::string>& texts) const {
    to.set_type(proto::AttributeProto::STRINGS);
    for (const std::string& text : texts) to.add_strings(text);
  }
};

void describe(proto::ValueInfoProto& port, const Input& names, const Node& node) {
  port.set_name(names.name);
  proto::TypeProto::Tensor& type = *port.mutable_type()->mutable_tensor_type();
  type.set_elem_type(type_of(node.type));
  proto::TensorShapeProto& shape = *type.mutable_shape();
  for (int axis = 0; axis < node.shape.size(); ++axis) {
    if (node.shape[axis] >= 0) {
      shape.add_dim()->set_dim_value(node.shape[axis]);
    } else {
      shape.add_dim()->set_dim_param(
          axis < std::ssize(names.axes) ? names.axes[axis] : message(names.name, "_", axis));
    }
  }
}

void set_entry(proto::StringStringEntryProto& entry, const std::string& key,
               const std::string& value) {
  entry.set_key(key);
  entry.set_value(value);
}

std::string bytes_of(const Array& x) {
  std::string bytes(x.bytes(), '\0');
  x.to_host(bytes.data());
  return bytes;
}

Array array_of(const Node& node) {
  if (node.op == kind::weight) return node.weight;
  if (is_floating(node.type)) return filled({}, node.real, node.type, Device::cpu());
  return Array::from_host(node.integers.data(), node.shape, DType::int64, Device::cpu())
      .to(node.type);
}

// Equal nodes are written once. Values are named by number after a colon, which no port's name has.
class GraphWriter {
 public:
  GraphWriter(proto::GraphProto& to, const Graph& graph, const Options& options) : to_(to) {
    to.set_name("reel");
    for (const Node& node : graph.nodes) {
      if (node.op == kind::input) {
        describe(*to.add_input(), options.inputs[names_.size()], node);
        names_.push_back(options.inputs[names_.size()].name);
      } else {
        names_.push_back(node.op == kind::weight || node.op == kind::number ? constant(node)
                                                                            : operation(node));
      }
    }
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      proto::NodeProto& copy = *to.add_node();
      copy.set_op_type("Identity");
      copy.add_input(names_[graph.outputs[i]]);
      copy.add_output(options.outputs[i]);
      describe(*to.add_output(), {options.outputs[i]}, graph[graph.outputs[i]]);
    }
  }

  std::vector<Array> constants;  // of the initializers, which have no data yet

 private:
  std::string constant(const Node& node) {
    const Array x = array_of(node);
    const std::string key =
        message(x.dtype(), x.shape(), x.strides(), " ") +
        (node.op == kind::weight ? message(reinterpret_cast<uintptr_t>(x.data()))
                                 : ":" + bytes_of(x));
    const auto [known, is_new] = written_.try_emplace(key, message(":", names_.size()));
    if (!is_new) return known->second;
    proto::TensorProto& tensor = *to_.add_initializer();
    tensor.set_name(known->second);
    tensor.set_data_type(type_of(x.dtype()));
    for (const int64_t size : x.shape()) tensor.add_dims(size);
    constants.push_back(x);
    return known->second;
  }

  std::string operation(const Node& node) {
    proto::NodeProto made;
    made.set_op_type(node.op);
    for (const Value input : node.inputs) made.add_input(input == absent ? "" : names_[input]);
    for (const auto& [name, value] : node.attributes) {
      proto::AttributeProto& attribute = *made.add_attribute();
      attribute.set_name(name);
      std::visit(AttributeWriter{attribute}, value);
    }
    const auto [known, is_new] =
        written_.try_emplace(made.SerializeAsString(), message(":", names_.size()));
    if (!is_new) return known->second;
    proto::NodeProto* maker =
        node.op == kind::output ? makers_[made.input(0)] : &(*to_.add_node() = made);
    maker->add_output(known->second);
    makers_[known->second] = maker;
    return known->second;
  }

  proto::GraphProto& to_;
  std::vector<std::string> names_;
  std::map<std::string, std::string> written_;
  std::map<std::string, proto::NodeProto*> makers_;
};

}  // namespace

void write_model(const std::string& path, const Graph& graph, const Options& options) {
  proto::ModelProto model;
  model.set_ir_version(ir_version);
  model.add_opset_import()->set_version(opset);
  model.set_producer_name("Reel");
  model.set_producer_version(version());
  for (const auto& [key, value] : options.metadata)
    set_entry(*model.add_metadata_props(), key, value);
  const std::vector<Array> constants =
      GraphWriter(*model.mutable_graph(), graph, options).constants;

  int64_t total = 0;
  for (const Array& x : constants) total += x.bytes();
  std::optional<AtomicFile> data;
  if (total > std::min(options.most_inline_bytes, Options().most_inline_bytes))
    data.emplace(path + ".data");
  // Runtimes read small constants while they infer shapes, and map large ones by the page.
  constexpr int64_t least_external = 1024, page = 4096;
  int64_t offset = 0;
  for (int i = 0; i < std::ssize(constants); ++i) {
    proto::TensorProto& tensor = *model.mutable_graph()->mutable_initializer(i);
    std::string bytes = bytes_of(constants[i]);
    if (!data || std::ssize(bytes) < least_external) {
      tensor.set_raw_data(std::move(bytes));
      continue;
    }
    tensor.set_data_location(proto::TensorProto::EXTERNAL);
    set_entry(*tensor.add_external_data(), "location",
              std::filesystem::path(path + ".data").filename());
    set_entry(*tensor.add_external_data(), "offset", message(offset));
    set_entry(*tensor.add_external_data(), "length", message(bytes.size()));
    bytes.resize((bytes.size() + page - 1) / page * page);
    data->write(bytes);
    offset += std::ssize(bytes);
  }
  AtomicFile file(path);
  file.write(model.SerializeAsString());
  file.flush();
  if (data) data->commit();
  file.commit();
}

}  // namespace reel::onnx
