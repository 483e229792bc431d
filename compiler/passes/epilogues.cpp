#include <algorithm>
#include <reel/compiler/passes/epilogues.hpp>
#include <reel/compiler/passes/joining.hpp>
#include <reel/compiler/passes/programs.hpp>
#include <reel/compiler/passes/views.hpp>
#include <reel/core/dispatch/task.hpp>

namespace reel::compiler {

std::optional<call::Matmul> with_epilogue(call::Matmul matmul, const call::Fused& after) {
  if (after.outputs.size() != 1 || after.has_rows() || matmul.relu || !matmul.out.is_contiguous() ||
      (matmul.limit.defined() && !matmul.limits_terms))
    return std::nullopt;
  const auto as_out = [&](const Array& x) {
    return x.numel() == matmul.out.numel() && x.is_contiguous() ? x.reshape(matmul.out.shape())
                                                                : Array();
  };
  const Program::Step* steps = after.program.steps;
  const auto loaded = [&](const Program::Step& step) {
    return step.op == Scalar::load ? as_out(after.inputs[step.a]) : Array();
  };
  const auto is_matmul = [&](const Array& x) { return x.defined() && same_view(x, matmul.out); };
  const DType type = matmul.out.dtype();
  const Array out = as_out(after.outputs[0]);
  Program::Step step = steps[after.program.results[0]];
  if (step.op == Scalar::cast && step.type == DType::float32 && size_of(type) == 2 &&
      !matmul.bias.defined() && !matmul.addend.defined()) {
    matmul.wide = true;
    if (!is_matmul(loaded(steps[step.a]))) return std::nullopt;
  } else {
    matmul.relu = step.op == Scalar::relu;
    if (matmul.relu) step = steps[step.a];
    if (step.op == Scalar::cast && step.type == type) step = steps[step.a];
    Array source = loaded(step);
    if (step.op == Scalar::add && !matmul.addend.defined()) {
      source = loaded(steps[step.a]);
      matmul.addend = loaded(steps[step.b]);
      if (!is_matmul(source)) std::swap(source, matmul.addend);
      if (!matmul.addend.defined() || matmul.addend.dtype() != type ||
          &matmul.addend.buffer() == &matmul.out.buffer())
        return std::nullopt;
    }
    if (!is_matmul(source) || after.outputs[0].dtype() != type) return std::nullopt;
  }
  if (!out.defined() || !out.buffer().is_planned() || !fills_buffer(out)) return std::nullopt;
  matmul.out = out;
  return matmul;
}

std::optional<call::MatmulEpilogue> with_program(const call::Matmul& matmul,
                                                 const call::Fused& after, bool is_wanted) {
  const auto is_in = [](const Array& other) {
    return [&other](const Array& x) {
      return x.defined() && other.defined() && &x.buffer() == &other.buffer();
    };
  };
  for (const Array* operand : {&matmul.a, &matmul.b, &matmul.bias, &matmul.out}) {
    if (std::ranges::any_of(after.outputs, is_in(*operand))) return std::nullopt;
  }
  // The program is joined to a copy of the result, which gives it the matmul's order of elements.
  const Array product = planned_array(matmul.out.shape(), matmul.out.dtype(), matmul.out.device());
  std::optional<call::Fused> both =
      joined(call::Fused::copying(product, matmul.out), after,
             [&](const Array& x) { return is_wanted || !is_in(matmul.out)(x); });
  if (both && both->first().numel() == product.numel() && both->shape().back() != product.size(2))
    both = reshaped(*both, product.shape());
  if (!both || both->first().numel() != product.numel() ||
      std::ranges::any_of(both->inputs, is_in(matmul.out)))
    return std::nullopt;
  const auto input = std::ranges::find_if(both->inputs, is_in(product));
  if (input == both->inputs.end() || !input->is_contiguous()) return std::nullopt;
  return call::MatmulEpilogue{matmul, *both, static_cast<int>(input - both->inputs.begin())};
}

std::optional<call::Attention> with_destination(call::Attention attention,
                                                const call::Fused& after) {
  if (after.program.step_count != 1 || after.inputs.size() != 1 || after.outputs.size() != 1 ||
      !after.sums.empty() || after.program.steps[0].op != Scalar::load)
    return std::nullopt;
  for (const Array* operand : {&attention.q, &attention.k, &attention.v, &attention.out,
                               &attention.dout, &attention.bias}) {
    if (operand->defined() && &operand->buffer() == &after.outputs[0].buffer()) return std::nullopt;
  }
  for (Array* result : {&attention.dq, &attention.dk, &attention.dv}) {
    if (!result->defined() || &result->buffer() != &after.inputs[0].buffer() ||
        result->numel() != after.first().numel())
      continue;
    const call::Fused own = call::Fused::copying(*result, *result);
    const Fit found = fit_of(own, own.inputs[0], after, after.inputs[0]);
    const auto* inside = std::get_if<fit::Inside>(&found);
    if (inside == nullptr || inside->guest.shape() != result->shape() ||
        !call::Attention::suits(inside->guest.outputs[0]))
      continue;
    *result = inside->guest.outputs[0];
    return attention;
  }
  return std::nullopt;
}

}  // namespace reel::compiler
