#include <reel/backends/cuda/neural/matmul_form.hpp>

namespace reel::cuda {

std::string MatmulForm::source() const {
  const call::Matmul& matmul = call.matmul;
  const auto field = [](const char* name, int64_t value) {
    return message("static constexpr int ", name, " = ", value, ";\n");
  };
  return message(
      "#include <reel/backends/cuda/neural/matmul_kernel.cuh>\n", map.body(),
      "struct Form {\nusing Type = ", matmul.a.dtype() == DType::float16 ? "Float16" : "BFloat16",
      ";\n", field("a_by_terms", matmul.a_form.transposed),
      field("b_by_terms", !matmul.b_form.transposed), field("has_bias", matmul.bias.defined()),
      field("is_wide", matmul.wide), field("rank", map.form.rank), field("ahead", map.form.ahead),
      field("sums", map.form.sums),
      field("first_sum", std::ssize(call.epilogue.inputs) + std::ssize(call.epilogue.outputs)),
      "};\nextern \"C\" __global__ void __cluster_dims__(2, 1, 1) __launch_bounds__(512, 1)\n"
      "kernel(const __grid_constant__ MatmulArguments a) { matmul::run<Form, Body>(a); }\n");
}

std::string MatmulForm::signature() const {
  const call::Matmul& matmul = call.matmul;
  const auto bytes = [](auto... fields) { return std::string{static_cast<char>(fields)...}; };
  return "matmul" +
         bytes(matmul.a.dtype(), matmul.a_form.transposed, matmul.b_form.transposed,
               matmul.bias.defined(), matmul.wide) +
         map.signature();
}

}  // namespace reel::cuda
