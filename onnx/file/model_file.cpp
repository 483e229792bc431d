// Writes a graph with ONNX's own schema.
#include <onnx.pb-c.h>

#include <filesystem>
#include <reel/core/files.hpp>
#include <reel/core/map.hpp>
#include <reel/core/version.hpp>
#include <reel/onnx/file/model_file.hpp>

namespace reel::onnx {
namespace {

constexpr int64_t opset = 18, ir_version = 8;

int32_t type_of(DType type) {
#define REEL_TYPE(name) ONNX__TENSOR_PROTO__DATA_TYPE__##name
  constexpr std::array types{REEL_TYPE(BOOL),    REEL_TYPE(UINT8),    REEL_TYPE(INT8),
                             REEL_TYPE(UINT16),  REEL_TYPE(INT16),    REEL_TYPE(UINT32),
                             REEL_TYPE(INT32),   REEL_TYPE(UINT64),   REEL_TYPE(INT64),
                             REEL_TYPE(FLOAT16), REEL_TYPE(BFLOAT16), REEL_TYPE(FLOAT),
                             REEL_TYPE(DOUBLE)};
  return static_cast<int32_t>(types[static_cast<size_t>(type)]);
}

// Owns what protobuf-c's messages point to.
class Arena {
 public:
  template <class T>
  T* keep(T value) {
    return static_cast<T*>(kept_.emplace_back(std::make_shared<T>(std::move(value))).get());
  }
  char* text(std::string value) { return keep(std::move(value))->data(); }
  ProtobufCBinaryData bytes(std::string value) {
    const size_t size = value.size();
    return {size, reinterpret_cast<uint8_t*>(text(std::move(value)))};
  }

  template <class Message>
  Message* make(void (*init)(Message*)) {
    Message* made = keep(Message());
    init(made);
    return made;
  }

  /// To a repeated field.
  template <class T>
  T& append(size_t& count, T*& items, std::type_identity_t<T> item) {
    if (count == 0) lists_[&count] = keep(std::vector<T>());
    auto& list = *static_cast<std::vector<T>*>(lists_[&count]);
    list.push_back(item);
    items = list.data();
    return items[count++];
  }

 private:
  std::vector<std::shared_ptr<void>> kept_;
  std::map<const size_t*, void*> lists_;
};

// Protobuf writes an optional field only if it is marked as there.
template <class T>
void set(protobuf_c_boolean& has, T& field, std::type_identity_t<T> value) {
  has = 1;
  field = value;
}

struct AttributeWriter {
  Arena& arena;
  Onnx__AttributeProto& to;

#define REEL_SET_TYPE(name) set(to.has_type, to.type, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##name)
  void operator()(int64_t value) const { REEL_SET_TYPE(INT), set(to.has_i, to.i, value); }
  void operator()(DType type) const { (*this)(int64_t{type_of(type)}); }
  void operator()(float value) const { REEL_SET_TYPE(FLOAT), set(to.has_f, to.f, value); }
  void operator()(const std::string& text) const {
    REEL_SET_TYPE(STRING), set(to.has_s, to.s, arena.bytes(text));
  }
  void operator()(const Integers& values) const {
    REEL_SET_TYPE(INTS);
    for (const int64_t value : values) arena.append(to.n_ints, to.ints, value);
  }
  void operator()(const std::vector<std::string>& texts) const {
    REEL_SET_TYPE(STRINGS);
    for (const std::string& text : texts) arena.append(to.n_strings, to.strings, arena.bytes(text));
  }
};

Onnx__ValueInfoProto* describe(Arena& arena, const Input& names, const Node& node) {
  auto* port = arena.make(onnx__value_info_proto__init);
  port->name = arena.text(names.name);
  port->type = arena.make(onnx__type_proto__init);
  port->type->value_case = ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE;
  auto* type = port->type->tensor_type = arena.make(onnx__type_proto__tensor__init);
  set(type->has_elem_type, type->elem_type, type_of(node.type));
  auto* shape = type->shape = arena.make(onnx__tensor_shape_proto__init);
  for (int axis = 0; axis < node.shape.size(); ++axis) {
    auto* size = arena.append(shape->n_dim, shape->dim,
                              arena.make(onnx__tensor_shape_proto__dimension__init));
    if (node.shape[axis] >= 0) {
      size->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE;
      size->dim_value = node.shape[axis];
    } else {
      size->value_case = ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_PARAM;
      size->dim_param = arena.text(axis < std::ssize(names.axes) ? names.axes[axis]
                                                                 : message(names.name, "_", axis));
    }
  }
  return port;
}

Onnx__StringStringEntryProto* entry(Arena& arena, const std::string& key,
                                    const std::string& value) {
  auto* made = arena.make(onnx__string_string_entry_proto__init);
  made->key = arena.text(key);
  made->value = arena.text(value);
  return made;
}

std::string serialised(const ProtobufCMessage& message) {
  std::string bytes(protobuf_c_message_get_packed_size(&message), '\0');
  protobuf_c_message_pack(&message, reinterpret_cast<uint8_t*>(bytes.data()));
  return bytes;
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
  GraphWriter(Arena& arena, Onnx__GraphProto& to, const Graph& graph, const Options& options)
      : arena_(arena), to_(to) {
    to.name = arena.text("reel");
    for (const Node& node : graph.nodes) {
      if (node.op == kind::input) {
        arena.append(to.n_input, to.input, describe(arena, options.inputs[names_.size()], node));
        names_.push_back(options.inputs[names_.size()].name);
      } else {
        names_.push_back(node.op == kind::weight || node.op == kind::number ? constant(node)
                                                                            : operation(node));
      }
    }
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
      auto* copy = arena.append(to.n_node, to.node, new_node("Identity", {graph.outputs[i]}));
      arena.append(copy->n_output, copy->output, arena.text(options.outputs[i]));
      arena.append(to.n_output, to.output,
                   describe(arena, {options.outputs[i]}, graph[graph.outputs[i]]));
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
    auto* tensor =
        arena_.append(to_.n_initializer, to_.initializer, arena_.make(onnx__tensor_proto__init));
    tensor->name = arena_.text(known->second);
    set(tensor->has_data_type, tensor->data_type, type_of(x.dtype()));
    for (const int64_t size : x.shape()) arena_.append(tensor->n_dims, tensor->dims, size);
    constants.push_back(x);
    return known->second;
  }

  Onnx__NodeProto* new_node(const std::string& op, const std::vector<Value>& inputs) {
    auto* made = arena_.make(onnx__node_proto__init);
    made->op_type = arena_.text(op);
    for (const Value input : inputs)
      arena_.append(made->n_input, made->input, arena_.text(input == absent ? "" : names_[input]));
    return made;
  }

  std::string operation(const Node& node) {
    auto* made = new_node(node.op, node.inputs);
    if (!node.name.empty()) made->name = arena_.text(node.name);
    for (const auto& [name, value] : node.attributes) {
      auto* attribute = arena_.append(made->n_attribute, made->attribute,
                                      arena_.make(onnx__attribute_proto__init));
      attribute->name = arena_.text(name);
      std::visit(AttributeWriter{arena_, *attribute}, value);
    }
    const auto [known, is_new] =
        written_.try_emplace(serialised(made->base), message(":", names_.size()));
    if (!is_new) return known->second;
    auto* maker = node.op == kind::output ? makers_[made->input[0]]
                                          : arena_.append(to_.n_node, to_.node, made);
    arena_.append(maker->n_output, maker->output, arena_.text(known->second));
    makers_[known->second] = maker;
    return known->second;
  }

  Arena& arena_;
  Onnx__GraphProto& to_;
  std::vector<std::string> names_;
  std::map<std::string, std::string> written_;
  std::map<std::string, Onnx__NodeProto*> makers_;
};

}  // namespace

void write_model(const std::string& path, const Graph& graph, const Options& options) {
  Arena arena;
  Onnx__ModelProto& model = *arena.make(onnx__model_proto__init);
  set(model.has_ir_version, model.ir_version, ir_version);
  auto* operators = arena.append(model.n_opset_import, model.opset_import,
                                 arena.make(onnx__operator_set_id_proto__init));
  set(operators->has_version, operators->version, opset);
  model.producer_name = arena.text("Reel");
  model.producer_version = arena.text(version());
  for (const auto& [key, value] : options.metadata)
    arena.append(model.n_metadata_props, model.metadata_props, entry(arena, key, value));
  model.graph = arena.make(onnx__graph_proto__init);
  const std::vector<Array> constants = GraphWriter(arena, *model.graph, graph, options).constants;

  int64_t total = 0;
  for (const Array& x : constants) total += x.bytes();
  std::optional<AtomicFile> data;
  if (total > std::min(options.most_inline_bytes, Options().most_inline_bytes))
    data.emplace(path + ".data");
  // Runtimes read small constants while they infer shapes, and map large ones by the page.
  constexpr int64_t least_external = 1024, page = 4096;
  int64_t offset = 0;
  for (int i = 0; i < std::ssize(constants); ++i) {
    Onnx__TensorProto& tensor = *model.graph->initializer[i];
    std::string bytes = bytes_of(constants[i]);
    if (!data || std::ssize(bytes) < least_external) {
      set(tensor.has_raw_data, tensor.raw_data, arena.bytes(std::move(bytes)));
      continue;
    }
    set(tensor.has_data_location, tensor.data_location,
        ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL);
    for (auto* each :
         {entry(arena, "location", std::filesystem::path(path + ".data").filename()),
          entry(arena, "offset", message(offset)), entry(arena, "length", message(bytes.size()))})
      arena.append(tensor.n_external_data, tensor.external_data, each);
    bytes.resize((bytes.size() + page - 1) / page * page);
    data->write(bytes);
    offset += std::ssize(bytes);
  }
  AtomicFile file(path);
  file.write(serialised(model.base));
  file.flush();
  if (data) data->commit();
  file.commit();
}

}  // namespace reel::onnx
