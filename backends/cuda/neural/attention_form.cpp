#include <array>
#include <reel/backends/cuda/neural/attention_form.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/error.hpp>

namespace reel::cuda {
namespace {

constexpr int tile_bytes = 64 * 64 * 2;

const char* name_of(DType type) {
  return type == DType::float32 ? "float" : (type == DType::float16 ? "Float16" : "BFloat16");
}

}  // namespace

// Registers decide: a tile of sums takes 32 of a thread's 255.
AttentionForm::AttentionForm(Pass which, const call::Attention& call, int most_shared)
    : pass(which),
      size(static_cast<int>(call.q.size(3))),
      panels(static_cast<int>(ceil_div(size, 64))),
      result_panels(pass == Pass::key_gradient && panels > 2 ? panels - 2 : panels),
      type(call.q.dtype()),
      has_bias(call.bias.defined()),
      has_mask(call.mask.defined()),
      has_dropout(call.dropout > 0),
      has_bias_gradient(call.dbias.defined() && pass == Pass::query_gradient),
      bias_step(has_bias && call.bias.stride(3) != 0),
      mask_step(has_mask && call.mask.stride(3) != 0) {
  if (has_bias) bias_type = call.bias.dtype();
  if (panels == 1) {
    groups = pass == Pass::forward ? 2 : 1;
    blocks = pass == Pass::query_gradient ? 3 : 2;
    slots = pass == Pass::query_gradient ? 3 : 4;
    ahead = 2;
  } else if (panels == 2) {
    groups = 2;
    slots = 3;
  }
  // What a bias or a mask takes must not crowd out a block.
  const int sharers = has_bias || has_mask ? blocks : 1;
  while (slots > 2 && sharers * shared_bytes() > most_shared) {
    --slots;
    ahead = 1;
  }
  if (shared_bytes() > most_shared) groups = 1;
}

int AttentionForm::own_bytes() const {
  return (pass == Pass::forward ? 1 : 2) * groups * panels * tile_bytes;
}

int AttentionForm::slot_bytes() const {
  return 2 * panels * tile_bytes + (pass == Pass::key_gradient ? 2048 : 0);
}

// Of a `Staged` for each warp.
int AttentionForm::staged_bytes(bool is_there, int64_t element) const {
  const int rows = pass == Pass::key_gradient ? 64 : 16;
  return is_there ? 4 * groups * (16 * 64 * static_cast<int>(element) + 16 * rows) : 0;
}

// With room to align it.
int AttentionForm::shared_bytes() const {
  return dbias_at() + staged_bytes(has_bias_gradient, 2) + 1024;
}

std::string AttentionForm::source() const {
  constexpr std::array passes{"forward", "query_gradient", "key_gradient"};
#define REEL_FIELD(name) "static constexpr int " #name " = ", static_cast<int>(name), ";\n"
  return message(
      "#include <reel/backends/cuda/neural/attention_kernels.cuh>\n"
      "using namespace reel;\nusing namespace reel::cuda;\n"
      "struct Form {\nusing Type = ",
      name_of(type), ";\nusing Bias = ", name_of(bias_type), ";\n", REEL_FIELD(size),
      REEL_FIELD(panels), REEL_FIELD(result_panels), REEL_FIELD(groups), REEL_FIELD(slots),
      REEL_FIELD(ahead), REEL_FIELD(has_bias), REEL_FIELD(has_mask), REEL_FIELD(has_dropout),
      REEL_FIELD(has_bias_gradient), REEL_FIELD(bias_step), REEL_FIELD(mask_step),
      "static constexpr unsigned own_bytes = ", own_bytes(), ", slot_bytes = ", slot_bytes(),
      ", bias_at = ", bias_at(), ", mask_at = ", mask_at(), ", dbias_at = ", dbias_at(),
      ";\n};\nextern \"C\" __global__ void __launch_bounds__(", 128 * groups, ", ", blocks,
      ") kernel(const __grid_constant__ AttentionArguments a) {\nawait_turn();\nattention::",
      passes[static_cast<size_t>(pass)], "<Form>(a);\n}\n");
#undef REEL_FIELD
}

std::string AttentionForm::signature() const {
  const auto bytes = [](auto... fields) { return std::string{static_cast<char>(fields)...}; };
  return "attention" + bytes(pass, size / 8, groups, blocks, slots, ahead, type, bias_type,
                             has_bias, has_mask, has_dropout, has_bias_gradient, bias_step,
                             mask_step);
}

}  // namespace reel::cuda
