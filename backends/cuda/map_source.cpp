// Writes a `map` program as CUDA C++.
#include <algorithm>
#include <array>
#include <reel/backends/cuda/map.hpp>

namespace reel::cuda {
namespace {

struct TypeNames {
  const char *stored, *lane;
};

TypeNames names_of(DType type) {
#define REEL_NAMES(name, Stored, Lane) TypeNames{#Stored, #Lane},
  constexpr std::array names{REEL_DTYPES(REEL_NAMES)};
#undef REEL_NAMES
  // Booleans are always 0 or 1, so they move as plain bytes.
  return type == DType::boolean ? TypeNames{"Bit", "Bit"} : names[static_cast<size_t>(type)];
}

const char* access_of(const Array& array, const int64_t* strides, int rank, int64_t count) {
  if (strides[0] == 0) return "Access::repeated";
  const auto address = reinterpret_cast<uintptr_t>(array.data());
  const bool aligned =
      address % (count * size_of(array.dtype())) == 0 &&
      std::all_of(strides + 1, strides + rank, [=](int64_t s) { return s % count == 0; });
  return strides[0] == 1 && aligned ? "Access::packed" : "Access::strided";
}

std::string value_of(const Program::Step& step) {
  const auto [stored, lane] = names_of(step.type);
  switch (step.op) {
    case Scalar::load:
      return message("x", step.a, ".at[i]");
    case Scalar::constant:
      return message("constant<", lane, ">(map, ", step.a, ")");
    case Scalar::position:
      return "position + i";
    case Scalar::cast:
      return message("static_cast<", stored, ">(scalar::convert<", lane, ">(v", step.a, "))");
    case Scalar::where:
      return message("v", step.c, " ? v", step.a, " : v", step.b);
    default:
      return message("scalar::", info_of(step.op).name, "(v", step.a, ", v", step.b, ")");
  }
}

}  // namespace

GeneratedMap generate_map(const call::Map& call, const Layout& layout) {
  const Program& program = call.program;
  const auto operand = [&](int k) -> const Array& {
    return k < program.input_count ? call.inputs[k] : call.outputs[k - program.input_count];
  };
  int64_t widest = 1;
  for (int k = 0; k < layout.operands; ++k) widest = std::max(widest, size_of(operand(k).dtype()));
  const int64_t count = layout.sizes[0] >= 16 / widest ? 16 / widest : 1;  // 16-byte accesses

  GeneratedMap map{};
  MapArguments& arguments = map.arguments;
  arguments.items = call.outputs[0].numel() / layout.sizes[0] * ceil_div(layout.sizes[0], count);
  std::copy_n(layout.sizes, layout.rank, arguments.sizes);
  std::copy_n(program.constants, program.constant_count, arguments.constants);

  std::string before;
  std::string body;
  std::string after;
  for (int i = 0; i < program.step_count; ++i) {
    const Program::Step& step = program.steps[i];
    body += message("const ", names_of(step.type).lane, " v", i, " = ", value_of(step), ";\n");
  }
  for (int k = 0; k < layout.operands; ++k) {
    arguments.data[k] = operand(k).data();
    std::copy_n(layout.strides[k], layout.rank, arguments.strides[k]);
    const char* type = names_of(operand(k).dtype()).stored;
    const std::string access =
        message("<", type, ", N, ", access_of(operand(k), layout.strides[k], layout.rank, count),
                ">(map, ", k, ", offsets");
    if (k < program.input_count) {
      before += message("const auto x", k, " = load", access, ");\n");
    } else {
      before += message("Pack<", type, ", N> x", k, ";\n");
      body += message("x", k, ".at[i] = static_cast<", type, ">(v",
                      program.results[k - program.input_count], ");\n");
      after += message("store", access, ", x", k, ");\n");
    }
  }
  map.source = message(
      "#include <reel/backends/cuda/map_support.hpp>\n"
      "using namespace reel;\nusing namespace reel::cuda;\n"
      "struct Body {\ntemplate <int N> __device__ static void run(\n"
      "const MapArguments& map, const long long* offsets, long long position) {\n",
      before, "#pragma unroll\nfor (int i = 0; i < N; ++i) {\n", body, "}\n", after,
      "}\n};\nextern \"C\" __global__ void map(const __grid_constant__ MapArguments map) "
      "{\nrun_map<Body, ",
      arguments.items <= UINT32_MAX ? "unsigned" : "long long", ", ", layout.rank, ", ",
      layout.operands, ", ", count, ">(map);\n}\n");
  return map;
}

}  // namespace reel::cuda
