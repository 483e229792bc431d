// Writes a program as CUDA C++, to go with map_support.cuh.
#include <array>
#include <reel/backends/cuda/codegen/map.hpp>
#include <reel/backends/cuda/codegen/narrow_math.hpp>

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

std::string value_of(const Program& program, int number) {
  const Program::Step& step = program.steps[number];
  const auto [stored, lane] = names_of(step.type);
  const std::string a = message("v", step.a, "[i]");
  const std::string b = message("v", step.b, "[i]");
  if (has_narrow_form(step.op, step.type))
    return message("narrow(Scalar::", info_of(step.op).name, ", ", a, ")");
  switch (step.op) {
    case Scalar::load:
      return message("in.x", step.a, "[i]");
    case Scalar::constant:
      return message("constant<", lane, ">(map, ", step.a, ")");
    case Scalar::position:
      return "place.position() + i";
    case Scalar::cast:
      // An FP8 number's byte need not pass through a float.
      if (const Program::Step& from = program.steps[step.a];
          step.type == DType::uint8 &&
          (from.op == Scalar::e4m3_code || from.op == Scalar::e5m2_code))
        return message("fp8_byte<", from.op == Scalar::e4m3_code ? 3 : 2, ">(v", from.a, ", i)");
      return message("rounded<", stored, ">(scalar::convert<", lane, ">(", a, "))");
    case Scalar::where:
      return message("v", step.c, "[i] ? ", a, " : ", b);
    case Scalar::gather:
      return message("gathered<", stored, ">(map, ", step.a,
                     ", place.template offset<Access::strided>(", step.a, "), i, ", b, ")");
    case Scalar::row_total:
      return message("sums.template across<Scalar::", info_of(static_cast<Scalar>(step.c)).name,
                     ">(v", step.a, ", place.live)");
    case Scalar::uniform:
      return message("uniform<N>(", a, ", ", b, ", place.position(), i)");
    default:
      return message("scalar::", info_of(step.op).name, "(", a, ", ", b, ")");
  }
}

}  // namespace

std::string MapLaunch::body() const {
  const auto access = [&](int k) {
    return std::array{"Access::packed", "Access::repeated",
                      "Access::strided"}[static_cast<size_t>(form.operands[k].access)];
  };
  const auto address = [&](int k) {
    return message("place.map, ", k, ", place.template offset<", access(k), ">(",
                   form.operands[k].like, ")");
  };
  const auto per_row =
      program.per_row([&](int k) { return form.operands[k].access == Access::repeated; });
  std::string members;
  std::string fetches;
  std::string prefetches;
  std::string steps;
  for (int i = 0; i < program.step_count; ++i) {
    const Program::Step& step = program.steps[i];
    const auto [stored, lane] = names_of(step.type);
    steps += message(per_row[i] ? "REEL_ROW_STEP(" : "REEL_STEP(", lane, ", v", i, ", ",
                     value_of(program, i), ");\n");
    if (step.op != Scalar::load) continue;
    members += message("Loaded<", access(step.a), ", ", stored, ", N> x", step.a, ";\n");
    if (std::cmp_equal(step.a, form.product)) continue;
    if (form.product >= 0 && !form.operands[step.a].fixed)
      prefetches += message("in.x", step.a, ".prefetch(", address(step.a), ", count);\n");
    fetches += message("if (", form.operands[step.a].fixed ? "" : "!", "fixed) in.x", step.a,
                       ".fetch(", address(step.a), ");\n");
  }
  const int outputs = program.output_count - form.sums;
  for (int k = 0; k < program.output_count; ++k) {
    const int result = program.results[k];
    const Program::Step& step = program.steps[result];
    const bool store_rounds = step.op == Scalar::cast && is_floating(step.type) &&
                              lane_of(program.steps[step.a].type) == lane_of(step.type);
    const int operand = program.input_count + k;
    steps += k < outputs
                 ? message("store<", access(operand), ", ", names_of(step.type).stored, ">(v",
                           store_rounds ? step.a : result, ", ", address(operand), ", place);\n")
                 : message("sums.add(", k - outputs, ", v", result, ", place.live);\n");
  }
  const std::string product =
      form.product < 0
          ? ""
          : message("__device__ static auto& product(Inputs<8>& in) { return in.x", form.product,
                    "; }\ntemplate <class Where> __device__ static void prefetch(Inputs<8>& in, "
                    "const Where& place, int count) {\n",
                    prefetches, "}\n");
  return message(
      "using namespace reel;\nusing namespace reel::cuda;\n"
      "struct Body {\ntemplate <int N> struct Inputs {\n",
      members, "};\n", product,
      "template <bool fixed, int N, class Where>\n__device__ static void fetch(Inputs<N>& in, "
      "const Where& place) {\n",
      fetches,
      "}\n"
      "template <int N, class Where, class Totals>\n__device__ static void run(const Inputs<N>& "
      "in, const Where& place, Totals& sums) {\n"
      "const MapArguments& map = place.map;\n",
      steps, "}\n};\n");
}

std::string MapLaunch::source() const {
  const int threads = form.rows_warps > 0 ? 32 * form.rows_warps : 256;
  const std::string shape = message("<Body, ", form.wide_index ? "long long" : "unsigned", ", ",
                                    form.rank, ", ", form.count);
  return message("#include <reel/backends/cuda/codegen/map_support.cuh>\n", body(),
                 "extern \"C\" __global__ void __launch_bounds__(", threads,
                 ") kernel(const __grid_constant__ MapArguments map) {\n",
                 form.rows_warps > 0
                     ? message("run_rows", shape, ", ", threads, ", ", form.across, ", ",
                               form.ahead, ", ", form.sums, ">(map, ",
                               program.input_count + program.output_count - form.sums, ")")
                     : message(form.is_tiled ? "run_tiles" : "run_map", shape, ">(map)"),
                 ";\n}\n");
}

std::string MapLaunch::signature() const {
  std::string bytes{static_cast<char>(program.step_count)};
  const auto add = [&](const auto* items, size_t count) {
    bytes.append(reinterpret_cast<const char*>(items), count * sizeof(*items));
  };
  add(&form, 1);
  add(program.steps, program.step_count);
  add(program.results, program.output_count);
  return bytes;
}

}  // namespace reel::cuda
