// `map`, bound by bytes. The elements are cut into tiles of one block, and the program is run a
// step at a time over each tile. Contiguous arrays of a lane type are read and written in place,
// but a result too large for the cache is streamed past it.
#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <reel/backends/cpu/backend.hpp>
#include <reel/backends/cpu/lanes.hpp>
#include <reel/backends/cpu/parallel.hpp>
#include <reel/core/layout.hpp>

namespace reel::cpu {
namespace {

constexpr int64_t least_streamed_bytes = 16 << 20;

class Interpreter {
 public:
  explicit Interpreter(const call::Map& call)
      : program_(call.program), call_(call), layout_(layout_of(call, 2)) {
    int64_t widest = 1;
    for (int i = 0; i < program_.step_count; ++i) {
      widest = std::max(widest, size_of(lane_of(program_.steps[i].type)));
    }
    const int64_t capacity = block_bytes >> std::countr_zero(static_cast<uint64_t>(widest));
    columns_ = std::min(layout_.sizes[0], has_transposed_operand() ? 32 : capacity);
    for (int axis = 2; axis < layout_.rank; ++axis) planes_ *= layout_.sizes[axis];
    rows_ = layout_.sizes[1];
    if (layout_.sizes[0] * rows_ <= columns_) return;  // one tile, without the cost of dividing
    rows_ = std::min(rows_, capacity / columns_);
    across_ = ceil_div(layout_.sizes[0], columns_);
    down_ = ceil_div(layout_.sizes[1], rows_);
    const Array& first = call.outputs[0];
    streams_ =
        first.bytes() >= least_streamed_bytes &&
        std::ranges::none_of(call.inputs, [&](const Array& x) { return x.data() == first.data(); });
  }

  void run() const {
    if (planes_ * down_ * across_ == 1) return run_tiles(0, 1);
    parallel_for(planes_ * down_ * across_, rows_ * columns_,
                 [this](int64_t begin, int64_t end) { run_tiles(begin, end); });
  }

 private:
  struct Place {
    int64_t plane, row, column;  // of the tile's first element
    int64_t rows, columns;
  };
  using Values = std::array<const void*, Program::max_steps>;

  // Such an operand is read down its columns, so tiles are made tall to use its cache lines whole.
  bool has_transposed_operand() const {
    for (int i = 0; i < layout_.operands && layout_.sizes[1] >= 8; ++i) {
      if (std::abs(layout_.strides[i][0]) > 8 && std::abs(layout_.strides[i][1]) == 1) return true;
    }
    return false;
  }

  void run_tiles(int64_t begin, int64_t end) const {
    std::array<std::byte*, Program::max_steps> blocks;
    Values values;
    std::byte* const first_block = scratch_block(0);
    for (int i = 0; i < program_.step_count; ++i) {
      blocks[i] = first_block + i * block_spacing;
      const Program::Step& step = program_.steps[i];
      if (step.op != Scalar::constant) continue;
      lanes_[lane_of(step.type)].load(blocks[i], &program_.constants[step.a],
                                      {1, rows_ * columns_, 0, 0});
    }
    Place at{};
    if (begin > 0)
      at = {begin / across_ / down_, begin / across_ % down_ * rows_, begin % across_ * columns_};
    for (int64_t tile = begin; tile < end; ++tile, advance(at)) {
      at.rows = std::min(rows_, layout_.sizes[1] - at.row);
      at.columns = std::min(columns_, layout_.sizes[0] - at.column);
      run_tile(at, blocks.data(), values);
    }
    if (streams_) lanes_.finish_streams();
  }

  void advance(Place& at) const {
    at.column += columns_;
    if (at.column < layout_.sizes[0]) return;
    at.column = 0;
    at.row += rows_;
    if (at.row < layout_.sizes[1]) return;
    at.row = 0;
    ++at.plane;
  }

  void run_tile(const Place& at, std::byte* const* blocks, Values& values) const {
    const int last = program_.step_count - 1;
    const int first_output = program_.input_count;
    const bool alone = program_.output_count == 1;
    const bool direct = alone && is_direct(first_output, at);
    for (int i = 0; i <= last; ++i) {
      const Program::Step& step = program_.steps[i];
      // Only a lone output is computed in place, and inputs are then read in place: with several,
      // storing one could overwrite an input that another still needs.
      const bool stored = direct && !streams_ && i == last && program_.results[0] == last &&
                          step.op != Scalar::constant;
      void* out = stored ? address(first_output, at) : blocks[i];
      if (step.op == Scalar::load && alone && !stored && is_direct(step.a, at)) {
        values[i] = address(step.a, at);
        continue;
      }
      run_step(step, at, values, out);
      if (stored) return;
      values[i] = out;
    }
    if (direct && streams_) {
      return lanes_.stream(address(first_output, at), values[program_.results[0]],
                           at.rows * at.columns * size_of(call_.outputs[0].dtype()));
    }
    for (int k = 0; k < program_.output_count; ++k) {
      lanes_[call_.outputs[k].dtype()].store(
          address(first_output + k, at), values[program_.results[k]], tile(first_output + k, at));
    }
  }

  void run_step(const Program::Step& step, const Place& at, const Values& values, void* out) const {
    const int64_t count = at.rows * at.columns;
    const auto arguments = [&]() -> const Lanes::ForType& {
      return lanes_[lane_of(program_.steps[step.a].type)];
    };
    switch (step.op) {
      case Scalar::constant:
        return;
      case Scalar::load:
        return lanes_[step.type].load(out, address(step.a, at), tile(step.a, at));
      case Scalar::position:
        for (int64_t row = 0; row < at.rows; ++row) {
          const int64_t line = at.plane * layout_.sizes[1] + at.row + row;
          int64_t* to = static_cast<int64_t*>(out) + row * at.columns;
          std::iota(to, to + at.columns, line * layout_.sizes[0] + at.column);
        }
        return;
      case Scalar::cast:
        arguments().convert_to[static_cast<int>(step.type)](out, values[step.a], values[step.a],
                                                            nullptr, count);
        if (const auto narrow = lanes_[step.type].narrow) narrow(out, out, out, nullptr, count);
        return;
      case Scalar::where:
        return arguments().where(out, values[step.a], values[step.b], values[step.c], count);
      default:
        return arguments().scalar[static_cast<int>(step.op)](out, values[step.a], values[step.b],
                                                             nullptr, count);
    }
  }

  const Array& array(int operand) const {
    const int inputs = program_.input_count;
    return operand < inputs ? call_.inputs[operand] : call_.outputs[operand - inputs];
  }

  Tile tile(int operand, const Place& at) const {
    return {at.rows, at.columns, layout_.strides[operand][1], layout_.strides[operand][0]};
  }

  bool is_direct(int operand, const Place& at) const {
    const DType type = array(operand).dtype();
    return type == lane_of(type) && tile(operand, at).is_contiguous();
  }

  std::byte* address(int operand, const Place& at) const {
    const int64_t offset = layout_.offset(operand, at.plane, 2) +
                           at.row * layout_.strides[operand][1] +
                           at.column * layout_.strides[operand][0];
    return array(operand).data() + offset * size_of(array(operand).dtype());
  }

  const Lanes& lanes_ = lanes();
  const Program& program_;
  const call::Map& call_;
  Layout layout_;
  int64_t rows_, columns_;  // of a whole tile
  int64_t across_ = 1, down_ = 1,
          planes_ = 1;  // tiles along the two inner axes, and all other positions
  bool streams_ = false;
};

// Most small operations are one step of arithmetic on contiguous arrays of one lane type, or on one
// of those and a number. Planning tiles would cost them more than their work. Returns whether it
// ran.
bool run_if_small(const call::Map& call) {
  const Program& program = call.program;
  const Array& out = call.outputs[0];
  const int last = program.step_count - 1;
  const Program::Step& step = program.steps[last];
  const int64_t count = out.numel();
  if (program.output_count != 1 || program.results[0] != last || step.op >= Scalar::load ||
      step.type != lane_of(step.type) || count > block_bytes / 8 || !out.is_contiguous()) {
    return false;
  }
  const Lanes::ForType& kernels = lanes()[program.steps[step.a].type];
  const auto values_of = [&](int which, int block) -> const void* {
    const Program::Step& source = program.steps[which];
    if (source.type != lane_of(source.type)) return nullptr;
    if (source.op == Scalar::load)
      return call.inputs[source.a].is_contiguous() ? call.inputs[source.a].data() : nullptr;
    if (source.op != Scalar::constant) return nullptr;
    std::byte* repeated = scratch_block(block);
    kernels.load(repeated, &program.constants[source.a], {1, count, 0, 0});
    return repeated;
  };
  const void* a = values_of(step.a, 0);
  const void* b = step.b == step.a ? a : values_of(step.b, 1);
  if (a == nullptr || b == nullptr) return false;
  kernels.scalar[static_cast<int>(step.op)](out.data(), a, b, nullptr, count);
  return true;
}

}  // namespace

void install_map(Table& table) {
  table.entry<call::Map>().run = [](const call::Map& call) {
    if (!run_if_small(call)) Interpreter(call).run();
  };
}

}  // namespace reel::cpu
