#include <reel/backends/cuda/neural/matmul_form.hpp>

namespace reel::cuda {
namespace {

std::string field(const char* name, int64_t value) {
  return message("static constexpr int ", name, " = ", value, ";\n");
}

}  // namespace

std::string matmul_source(const call::Matmul& call, const std::string& fields, const char* more,
                          const char* finish) {
  return message(
      "using namespace reel;\nusing namespace reel::cuda;\nstruct Form {\nusing Type = ",
      call.a.dtype() == DType::float16 ? "Float16" : "BFloat16", ";\n",
      field("a_by_terms", call.a_form.transposed), field("b_by_terms", !call.b_form.transposed),
      field("has_bias", call.bias.defined()), field("is_wide", call.wide), fields,
      "};\nextern \"C\" __global__ void __cluster_dims__(2, 1, 1) __launch_bounds__(512, 1)\n"
      "kernel(const __grid_constant__ MatmulArguments a, const __grid_constant__ ",
      more, " more) {\nmatmul::run<Form>(a, [&](const matmul::Product& product) { ", finish,
      "; });\n}\n");
}

std::string matmul_signature(const call::Matmul& call) {
  const auto bytes = [](auto... fields) { return std::string{static_cast<char>(fields)...}; };
  return "matmul" + bytes(call.a.dtype(), call.a_form.transposed, call.b_form.transposed,
                          call.bias.defined(), call.wide);
}

std::string MatmulForm::source() const {
  const std::string fields =
      field("rank", map.form.rank) + field("ahead", map.form.ahead) + field("sums", map.form.sums) +
      field("first_sum", std::ssize(call.epilogue.inputs) + std::ssize(call.epilogue.outputs));
  return "#include <reel/backends/cuda/neural/matmul_program.cuh>\n" + map.body() +
         matmul_source(call.matmul, fields, "MapArguments",
                       call.matmul.wide ? "" : "matmul::run_program<Form, Body>(a, more, product)");
}

}  // namespace reel::cuda
