// `map`, bound by bytes. The elements are cut into tiles of one block, and the program is run a
// step at a time over each tile. Contiguous arrays of a lane type are read and written in place,
// but a result too large for the cache is streamed past it.
#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <reel/backends/cpu/codegen/lanes.hpp>
#include <reel/backends/cpu/runtime/parallel.hpp>
#include <reel/backends/cpu/runtime/prefetch.hpp>
#include <reel/backends/shared/installer.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/dispatch/layout.hpp>

namespace reel::cpu {
namespace {

constexpr int64_t least_streamed_bytes = 16 << 20;

// Whether a step gathers whole rows, as a lookup in a table does.
bool gathers_rows(const call::Fused& call) {
  if (!call.program.has(Scalar::gather) || call.shape().empty() || call.shape().back() < 16)
    return false;
  const auto per_row = call.per_row();
  return std::any_of(
      call.program.steps, call.program.steps + call.program.step_count,
      [&](const Program::Step& step) { return step.op == Scalar::gather && per_row[step.b]; });
}

class Interpreter {
 public:
  explicit Interpreter(const call::Map& call)
      : program_(call.program),
        inputs_(call.inputs),
        outputs_(call.outputs),
        layout_(layout_of(inputs_, outputs_, false, 2)) {
    widen_tiles();
    plan_tiles();
  }

  explicit Interpreter(const call::Fused& call)
      : program_(call.program),
        inputs_(call.inputs),
        outputs_(call.outputs),
        gathers_rows_(gathers_rows(call)),
        layout_(layout_of(inputs_, outputs_, call.has_rows() || gathers_rows_, 2,
                          call.sums.empty() ? 0 : call::group_axes(call.shape(), call.groups()))),
        groups_(call.groups()),
        has_totals_(program_.has(Scalar::row_total)) {
    if (has_totals_ || gathers_rows_) per_row_ = call.per_row();
    if (!call.has_rows() && !gathers_rows_) widen_tiles();
    plan_tiles();
  }

  // Rows are added in float32 within parts of a fixed size, and a group's parts in float64.
  int64_t parts() const { return groups_ * ceil_div(strips_in_group(), strips_in_part()); }

  void run_adding(std::span<const Array> sums, float* partial) const {
    const int64_t width = layout_.sizes[0];
    const int64_t each = std::ssize(sums) * width;
    const int64_t in_group = parts() / groups_;
    const auto first_tile = [&](int64_t part) {
      return (part / in_group * strips_in_group() + part % in_group * strips_in_part()) * across_;
    };
    parallel_for(parts(), strips_in_part() * rows_ * width, [&](int64_t begin, int64_t end) {
      std::fill(partial + begin * each, partial + end * each, 0.F);
      Steps steps = prepare_steps();
      for (int64_t part = begin; part < end; ++part)
        run_tiles(steps, first_tile(part), first_tile(part + 1), partial + part * each);
    });
    std::vector<double> totals(each);
    for (int64_t group = 0; group < groups_; ++group) {
      std::ranges::fill(totals, 0);
      for (int64_t part = 0; part < in_group; ++part, partial += each) {
        for (int64_t i = 0; i < each; ++i) totals[i] += partial[i];
      }
      for (int64_t k = 0; k < std::ssize(sums); ++k)
        std::copy_n(&totals[k * width], width, sums[k].data<float>() + group * width);
    }
  }

  void run() const {
    const auto some = [this](int64_t begin, int64_t end) {
      Steps steps = prepare_steps();
      run_tiles(steps, begin, end);
    };
    if (planes_ * down_ * across_ == 1) return some(0, 1);
    parallel_for(planes_ * down_ * across_, rows_ * columns_, some);
  }

 private:
  // A tile lies in the two inner axes. If they are short, as a patch's are, starting it costs more
  // than its work, so the first long axis and the next take their place. The tiles at all positions
  // of the short axes are run in turn, since they share cache lines.
  void widen_tiles() {
    if (layout_.rank == 2 || layout_.sizes[0] * layout_.sizes[1] > 16 ||
        program_.has(Scalar::position))
      return;
    int first = 1;
    for (int64_t passed = layout_.sizes[0]; layout_.sizes[first] < 8; ++first) {
      passed *= layout_.sizes[first];
      if (first + 1 == layout_.rank || passed > 64) return;
    }
    const int end = std::min(first + 2, layout_.rank);
    const auto rotate = [&](int64_t* axes) { std::rotate(axes, axes + first, axes + end); };
    rotate(layout_.sizes);
    for (int i = 0; i < layout_.operands; ++i) rotate(layout_.strides[i]);
    for (int axis = 2; axis < end; ++axis) interleaved_ *= layout_.sizes[axis];
    has_short_columns_ = end == first + 1;
  }

  // A row that is totalled lies in one tile, and a tile has several, to share the steps that have
  // one value a row.
  void plan_tiles() {
    int64_t widest = 1;
    for (int i = 0; i < program_.step_count; ++i) {
      widest = std::max(widest, size_of(lane_of(program_.steps[i].type)));
    }
    // A long program has more blocks in use at once, so they are smaller.
    int64_t capacity = block_bytes >> (std::countr_zero(static_cast<uint64_t>(widest)) +
                                       (program_.step_count > 8 ? 1 : 0));
    if (has_totals_) capacity = std::max<int64_t>(layout_.sizes[0], 1536);
    spacing_ = round_up(capacity * widest, 128) + 64;
    columns_ = std::min(layout_.sizes[0], !has_totals_ && has_transposed_operand() ? 32 : capacity);
    if (has_short_columns_) columns_ = std::min(columns_, capacity / layout_.sizes[1]);
    for (int axis = 2; axis < layout_.rank; ++axis) planes_ *= layout_.sizes[axis];
    rows_ = layout_.sizes[1];
    if (layout_.sizes[0] * rows_ <= columns_) return;  // one tile, without the cost of dividing
    rows_ = std::min(rows_, capacity / columns_);
    across_ = ceil_div(layout_.sizes[0], columns_);
    down_ = ceil_div(layout_.sizes[1], rows_);
    streams_ = program_.output_count == 1 && outputs_.size() == 1 && !has_totals_ &&
               outputs_[0].bytes() >= least_streamed_bytes &&
               std::ranges::none_of(inputs_,
                                    [&](const Array& x) { return x.data() == outputs_[0].data(); });
  }

  struct Place {
    int64_t plane, row, column;  // of the tile's first element
    int64_t rows, columns;
  };
  struct StepState {
    const void* values;  // for the tile at hand
    void* block;
    void* row_values;  // if it has one a row; they are spread over its block only if that is read
    bool is_spread;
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

  // A strip is the tiles that share their rows.
  int64_t strips_in_part() const { return ceil_div(64, rows_); }
  int64_t strips_in_group() const { return planes_ * down_ / groups_; }

  // Whether a step has the same values in every tile.
  bool is_fixed(const Program::Step& step) const {
    return step.op == Scalar::constant ||
           (step.op == Scalar::load && across_ == 1 && layout_.is_fixed(step.a));
  }

  // A step takes the block of one that is no longer needed, so that few are in the cache.
  Steps prepare_steps() const {
    constexpr uint8_t always = Program::max_steps;
    Steps steps;
    for (uint8_t i = 0; i < program_.step_count; ++i) {
      Program::Step step = program_.steps[i];
      steps[i] = {.is_spread = !per_row_[i], .last_use = i, .fixed = is_fixed(step)};
      step.for_arguments([&](uint8_t argument) {
        steps[argument].last_use = i;
        steps[argument].is_spread |=
            (!per_row_[i] && step.op != Scalar::gather) || step.op == Scalar::row_total;
      });
    }
    for (int k = 0; k < program_.output_count; ++k) {
      steps[program_.results[k]].last_use = always;
      steps[program_.results[k]].is_spread |= !is_stored_per_row(k);
    }
    std::array<uint8_t, Program::max_steps> taken_until;
    uint8_t* end = taken_until.data();
    const int64_t row_spacing = round_up(8 * rows_, 64);
    std::byte* const blocks = scratch_memory(program_.step_count * (spacing_ + row_spacing));
    for (uint8_t i = 0; i < program_.step_count; ++i) {
      StepState& own = steps[i];
      own.row_values = blocks + program_.step_count * spacing_ + i * row_spacing;
      if (!own.is_spread && !own.fixed) continue;
      uint8_t* place = own.fixed ? end : std::find_if(taken_until.data(), end, [i](uint8_t until) {
        return until < i;
      });
      if (place == end) ++end;
      *place = own.fixed ? always : own.last_use;
      own.values = own.block = blocks + (place - taken_until.data()) * spacing_;
      if (!own.fixed) continue;
      own.row_values = own.block;
      run_step(i, {0, 0, 0, rows_, columns_}, steps, own.block);
    }
    return steps;
  }

  bool is_stored_per_row(int k) const {
    return k < std::ssize(outputs_) && per_row_[program_.results[k]] &&
           layout_.strides[program_.input_count + k][0] == 0;
  }

  void run_tiles(Steps& steps, int64_t begin, int64_t end, float* partial = nullptr) const {
    Place at{};
    if (begin > 0) {
      const int64_t rest = begin / interleaved_;
      at = {rest / across_ / down_ * interleaved_ + begin % interleaved_,
            rest / across_ % down_ * rows_, rest % across_ * columns_};
    }
    const int64_t sums = program_.output_count - std::ssize(outputs_);
    for (int64_t tile = begin; tile < end; ++tile, advance(at)) {
      at.rows = std::min(rows_, layout_.sizes[1] - at.row);
      at.columns = std::min(columns_, layout_.sizes[0] - at.column);
      run_tile(at, steps);
      for (int64_t k = 0; k < sums; ++k) {
        lanes_.add_rows(
            partial + k * layout_.sizes[0] + at.column,
            static_cast<const float*>(steps[program_.results[outputs_.size() + k]].values), at.rows,
            at.columns);
      }
    }
    if (streams_) lanes_.finish_streams();
  }

  void advance(Place& at) const {
    if (interleaved_ > 1) {
      if (++at.plane % interleaved_ != 0) return;
      at.plane -= interleaved_;
    }
    at.column += columns_;
    if (at.column < layout_.sizes[0]) return;
    at.column = 0;
    at.row += rows_;
    if (at.row < layout_.sizes[1]) return;
    at.row = 0;
    at.plane += interleaved_;
  }

  // Inputs are read in place, except one that is a result: storing another could overwrite it. The
  // last step is computed in place.
  void run_tile(const Place& at, Steps& steps) const {
    const int last = program_.step_count - 1;
    const int first_output = program_.input_count;
    int placed = -1;
    for (int k = 0; k < std::ssize(outputs_); ++k) {
      if (program_.results[k] == last && !streams_ && !steps[last].fixed && !per_row_[last] &&
          is_direct(first_output + k, at))
        placed = k;
    }
    for (int i = 0; i <= last; ++i) {
      const Program::Step& step = program_.steps[i];
      if (steps[i].fixed) continue;
      if (per_row_[i]) {
        run_for_rows(i, at, steps);
        continue;
      }
      if (step.op == Scalar::load && (steps[i].last_use <= last || streams_) &&
          is_direct(step.a, at)) {
        steps[i].values = address(step.a, at);
        continue;
      }
      void* out = i == last && placed >= 0 ? address(first_output + placed, at) : steps[i].block;
      run_step(i, at, steps, out);
      steps[i].values = out;
    }
    for (int k = 0; k < std::ssize(outputs_); ++k) {
      const void* values = steps[program_.results[k]].values;
      if (is_stored_per_row(k)) {
        lanes_[outputs_[k].dtype()].store(address(first_output + k, at),
                                          steps[program_.results[k]].row_values,
                                          {1, at.rows, 0, layout_.strides[first_output + k][1]});
      } else if (streams_ && is_direct(first_output, at)) {
        lanes_.stream(address(first_output, at), values,
                      at.rows * at.columns * size_of(outputs_[0].dtype()));
      } else if (k != placed) {
        lanes_[outputs_[k].dtype()].store(address(first_output + k, at), values,
                                          tile(first_output + k, at));
      }
    }
  }

  void run_for_rows(int i, const Place& at, const Steps& steps) const {
    const Program::Step& step = program_.steps[i];
    void* values = steps[i].row_values;
    if (step.op == Scalar::row_total) {
      lanes_.total_rows(static_cast<Scalar>(step.c), static_cast<float*>(values),
                        static_cast<const float*>(steps[step.a].values), at.rows, at.columns);
    } else {
      run_step(i, {at.plane, at.row, 0, at.rows, 1}, steps, values);
    }
    if (steps[i].is_spread)
      lanes_[lane_of(step.type)].load(steps[i].block, values, {at.rows, at.columns, 1, 0});
  }

  void run_step(int i, const Place& at, const Steps& steps, void* out) const {
    const Program::Step& step = program_.steps[i];
    const int64_t count = at.rows * at.columns;
    const auto values = [&](int k) { return per_row_[i] ? steps[k].row_values : steps[k].values; };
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
      case Scalar::gather:
        if (per_row_[step.b])
          return load_rows(step, at, static_cast<const int64_t*>(steps[step.b].row_values), out);
        return lanes_[step.type].gather(out, address(step.a, at), tile(step.a, at),
                                        static_cast<const int64_t*>(values(step.b)));
      case Scalar::cast:
        arguments().convert_to[static_cast<int>(step.type)](out, values(step.a), values(step.a),
                                                            nullptr, count);
        if (const auto narrow = lanes_[step.type].narrow) narrow(out, out, out, nullptr, count);
        return;
      case Scalar::where:
        return arguments().where(out, values(step.a), values(step.b), values(step.c), count);
      default:
        return arguments().scalar[static_cast<int>(step.op)](out, values(step.a), values(step.b),
                                                             nullptr, count);
    }
  }

  void load_rows(const Program::Step& step, const Place& at, const int64_t* offsets,
                 void* out) const {
    const Tile all = tile(step.a, at);
    const std::byte* const first = address(step.a, at);
    const int64_t row_bytes = at.columns * size_of(lane_of(step.type));
    const auto source = [&](int64_t row) {
      return first + (row * all.row_stride + offsets[row]) * size_of(step.type);
    };
    for (int64_t row = 0; row < at.rows; ++row) prefetch_row(source(row), row_bytes);
    for (int64_t row = 0; row < at.rows; ++row) {
      lanes_[step.type].load(static_cast<std::byte*>(out) + row * row_bytes, source(row),
                             {1, at.columns, 0, all.column_stride});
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
  bool gathers_rows_ = false;
  Layout layout_;
  int64_t groups_ = 1;
  bool has_totals_ = false;
  std::array<bool, Program::max_steps> per_row_{};
  int64_t spacing_;         // of the blocks; the extra line keeps them off each other's cache sets
  int64_t rows_, columns_;  // of a whole tile
  int64_t across_ = 1, down_ = 1,
          planes_ = 1;              // tiles along the two inner axes, and all other positions
  int64_t interleaved_ = 1;         // planes that are gone through before the next column
  bool has_short_columns_ = false;  // a tile takes them whole, or threads would share cache lines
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
  const Interpreter interpreter(call);
  call.sums.empty() ? interpreter.run()
                    : interpreter.run_adding(call.sums, call.workspace.data<float>());
}

const char* declines(const call::Fused& call) {
  if (call.program.has(Scalar::uniform)) return "random numbers have a quicker kernel of their own";
  return unless(!call.program.has(Scalar::row_total) || call.shape().back() <= 16384,
                "its rows are too wide");
}

int64_t partial_bytes(const call::Fused& call) {
  if (call.sums.empty()) return 0;
  return Interpreter(call).parts() * std::ssize(call.sums) * call.sums[0].bytes() / call.groups();
}

}  // namespace

const Installer installer([](Table& table) {
  table.entry<call::Map>().run = [](const call::Map& call) {
    if (!run_if_small(call)) Interpreter(call).run();
  };
  table.entry<call::Fused>() = {run_fused, declines, partial_bytes};
});

}  // namespace reel::cpu
