// `map`, bound by bytes. The elements are cut into tiles of one block, and the program is run a
// step at a time over each tile. Contiguous arrays of a lane type are read and written in place,
// but a result too large for the cache is streamed past it.
#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <reel/backends/cpu/codegen/lanes.hpp>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/dispatch/layout.hpp>

namespace reel::cpu {
namespace {

constexpr int64_t least_streamed_bytes = 16 << 20;

class Interpreter {
 public:
  Interpreter(const Program& program, std::span<const Array> inputs, std::span<const Array> outputs,
              bool by_rows = false)
      : program_(program),
        inputs_(inputs),
        outputs_(outputs),
        layout_(layout_of(inputs, outputs, by_rows, 2)) {
    int64_t widest = 1;
    for (int i = 0; i < program_.step_count; ++i) {
      widest = std::max(widest, size_of(lane_of(program_.steps[i].type)));
    }
    // A long program has more blocks in use at once, so they are smaller.
    const int64_t capacity = block_bytes >> (std::countr_zero(static_cast<uint64_t>(widest)) +
                                             (program_.step_count > 8 ? 1 : 0));
    columns_ = std::min(layout_.sizes[0], has_transposed_operand() ? 32 : capacity);
    for (int axis = 2; axis < layout_.rank; ++axis) planes_ *= layout_.sizes[axis];
    rows_ = layout_.sizes[1];
    if (layout_.sizes[0] * rows_ <= columns_) return;  // one tile, without the cost of dividing
    rows_ = std::min(rows_, capacity / columns_);
    across_ = ceil_div(layout_.sizes[0], columns_);
    down_ = ceil_div(layout_.sizes[1], rows_);
    streams_ =
        program.output_count == 1 && !by_rows && outputs[0].bytes() >= least_streamed_bytes &&
        std::ranges::none_of(inputs, [&](const Array& x) { return x.data() == outputs[0].data(); });
  }

  // Rows are added in float32 within groups of a fixed size, and the groups in float64.
  int64_t groups() const { return ceil_div(planes_ * down_, tiles_down()); }

  void run_adding(std::span<const Array> sums, float* partial) const {
    const int64_t width = layout_.sizes[0];
    const int64_t each = std::ssize(sums) * width;
    parallel_for(groups(), tiles_down() * rows_ * width, [&](int64_t begin, int64_t end) {
      std::fill(partial + begin * each, partial + end * each, 0.F);
      run_tiles(begin * tiles_down() * across_,
                std::min(end * tiles_down(), planes_ * down_) * across_, partial);
    });
    std::vector<double> totals(each);
    for (int64_t group = 0; group < groups(); ++group) {
      for (int64_t i = 0; i < each; ++i) totals[i] += partial[group * each + i];
    }
    for (int64_t k = 0; k < std::ssize(sums); ++k)
      std::copy_n(&totals[k * width], width, sums[k].data<float>());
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
  struct StepState {
    const void* values;  // for the tile at hand
    void* block;
    uint8_t last_use;
    bool fixed;
  };
  using Steps = std::array<StepState, Program::max_steps>;

  // Such an operand is read down its columns, so tiles are made tall to use its cache lines whole.
  bool has_transposed_operand() const {
    for (int i = 0; i < layout_.operands && layout_.sizes[1] >= 8; ++i) {
      if (std::abs(layout_.strides[i][0]) > 8 && std::abs(layout_.strides[i][1]) == 1) return true;
    }
    return false;
  }

  int64_t tiles_down() const { return ceil_div(64, rows_); }  // in a group

  // Whether a step has the same values in every tile.
  bool is_fixed(const Program::Step& step) const {
    return step.op == Scalar::constant ||
           (step.op == Scalar::load && across_ == 1 && layout_.is_fixed(step.a));
  }

  // A step takes the block of one that is no longer needed, so that few are in the cache.
  Steps assign_blocks() const {
    constexpr uint8_t always = Program::max_steps;
    Steps steps;
    for (uint8_t i = 0; i < program_.step_count; ++i) {
      const Program::Step& step = program_.steps[i];
      steps[i].last_use = i;
      if (step.op == Scalar::load || step.op == Scalar::constant || step.op == Scalar::position)
        continue;
      steps[step.a].last_use = steps[step.b].last_use =
          steps[step.op == Scalar::where ? step.c : step.a].last_use = i;
    }
    for (int k = 0; k < program_.output_count; ++k) steps[program_.results[k]].last_use = always;
    std::array<uint8_t, Program::max_steps> taken_until;
    uint8_t* end = taken_until.data();
    std::byte* const first_block = scratch_block(0);
    for (uint8_t i = 0; i < program_.step_count; ++i) {
      const bool fixed = steps[i].fixed = is_fixed(program_.steps[i]);
      uint8_t* place =
          fixed ? end
                : std::find_if(taken_until.data(), end, [i](uint8_t until) { return until < i; });
      if (place == end) ++end;
      *place = fixed ? always : steps[i].last_use;
      steps[i].values = steps[i].block = first_block + (place - taken_until.data()) * block_spacing;
    }
    return steps;
  }

  void run_tiles(int64_t begin, int64_t end, float* partial = nullptr) const {
    Steps steps = assign_blocks();
    for (int i = 0; i < program_.step_count; ++i) {
      if (steps[i].fixed)
        run_step(program_.steps[i], {0, 0, 0, rows_, columns_}, steps, steps[i].block);
    }
    Place at{};
    if (begin > 0)
      at = {begin / across_ / down_, begin / across_ % down_ * rows_, begin % across_ * columns_};
    const int64_t sums = program_.output_count - std::ssize(outputs_);
    for (int64_t tile = begin; tile < end; ++tile, advance(at)) {
      at.rows = std::min(rows_, layout_.sizes[1] - at.row);
      at.columns = std::min(columns_, layout_.sizes[0] - at.column);
      run_tile(at, steps);
      for (int64_t k = 0; k < sums; ++k) {
        lanes_.add_rows(
            partial + (tile / across_ / tiles_down() * sums + k) * layout_.sizes[0] + at.column,
            static_cast<const float*>(steps[program_.results[outputs_.size() + k]].values), at.rows,
            at.columns);
      }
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

  // Inputs are read in place, except one that is a result: storing another could overwrite it. The
  // last step is computed in place.
  void run_tile(const Place& at, Steps& steps) const {
    const int last = program_.step_count - 1;
    const int first_output = program_.input_count;
    int placed = -1;
    for (int k = 0; k < std::ssize(outputs_); ++k) {
      if (program_.results[k] == last && !streams_ && !steps[last].fixed &&
          is_direct(first_output + k, at))
        placed = k;
    }
    for (int i = 0; i <= last; ++i) {
      const Program::Step& step = program_.steps[i];
      if (steps[i].fixed) continue;
      if (step.op == Scalar::load && (steps[i].last_use <= last || streams_) &&
          is_direct(step.a, at)) {
        steps[i].values = address(step.a, at);
        continue;
      }
      void* out = i == last && placed >= 0 ? address(first_output + placed, at) : steps[i].block;
      run_step(step, at, steps, out);
      steps[i].values = out;
    }
    for (int k = 0; k < std::ssize(outputs_); ++k) {
      const void* values = steps[program_.results[k]].values;
      if (streams_ && is_direct(first_output, at)) {
        lanes_.stream(address(first_output, at), values,
                      at.rows * at.columns * size_of(outputs_[0].dtype()));
      } else if (k != placed) {
        lanes_[outputs_[k].dtype()].store(address(first_output + k, at), values,
                                          tile(first_output + k, at));
      }
    }
  }

  void run_step(const Program::Step& step, const Place& at, const Steps& steps, void* out) const {
    const int64_t count = at.rows * at.columns;
    const auto arguments = [&]() -> const Lanes::ForType& {
      return lanes_[lane_of(program_.steps[step.a].type)];
    };
    switch (step.op) {
      case Scalar::constant:
        return lanes_[lane_of(step.type)].load(out, &program_.constants[step.a], {1, count, 0, 0});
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
        arguments().convert_to[static_cast<int>(step.type)](out, steps[step.a].values,
                                                            steps[step.a].values, nullptr, count);
        if (const auto narrow = lanes_[step.type].narrow) narrow(out, out, out, nullptr, count);
        return;
      case Scalar::where:
        return arguments().where(out, steps[step.a].values, steps[step.b].values,
                                 steps[step.c].values, count);
      default:
        return arguments().scalar[static_cast<int>(step.op)](out, steps[step.a].values,
                                                             steps[step.b].values, nullptr, count);
    }
  }

  const Array& array(int operand) const {
    const int inputs = program_.input_count;
    return operand < inputs ? inputs_[operand] : outputs_[operand - inputs];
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
  std::span<const Array> inputs_, outputs_;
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

void run_fused(const call::Fused& call) {
  const Interpreter interpreter(call.program, call.inputs, call.outputs, call.has_rows());
  call.sums.empty() ? interpreter.run()
                    : interpreter.run_adding(call.sums, call.workspace.data<float>());
}

// Layer normalisation and random numbers have their own kernels here, which are quicker.
const char* declines(const call::Fused& call) {
  return unless(!call.program.has(Scalar::row_sum) && !call.program.has(Scalar::uniform), "it sums rows");
}

int64_t partial_bytes(const call::Fused& call) {
  if (call.sums.empty()) return 0;
  return Interpreter(call.program, call.inputs, call.outputs, true).groups() *
         std::ssize(call.sums) * call.sums[0].bytes();
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Map>().run = [](const call::Map& call) {
    if (!run_if_small(call)) Interpreter(call.program, call.inputs, call.outputs).run();
  };
  table.entry<call::Fused>() = {run_fused, declines, partial_bytes};
});

}  // namespace reel::cpu
