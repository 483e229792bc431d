#include <algorithm>
#include <map>
#include <reel/compiler/passes/inlining.hpp>
#include <reel/compiler/passes/programs.hpp>
#include <reel/compiler/passes/repeats.hpp>
#include <reel/compiler/passes/views.hpp>
#include <set>
#include <unordered_map>

namespace reel::compiler {
namespace {

using Programs = std::vector<call::Fused>;

constexpr size_t most_pieces = 8;
constexpr size_t nearby = 8;  // tasks, for which keeping a buffer costs no memory worth counting

// In additions.
double weight_of(const Program::Step& step) {
  if (step.op == Scalar::load || step.op == Scalar::constant) return 0;
  const bool is_hard = (step.op >= Scalar::exp && step.op <= Scalar::silu) ||
                       (step.op >= Scalar::floor_divide && step.op <= Scalar::atan2) ||
                       step.op == Scalar::logaddexp || step.op == Scalar::uniform;
  const bool is_middling =
      step.op == Scalar::div || step.op == Scalar::div_or_zero || step.op == Scalar::gather;
  return (is_hard ? 12 : (is_middling ? 5 : 1)) * (size_of(step.type) == 8 ? 3 : 1);
}

// Its time, as the bytes that the device would move meanwhile.
double cost_of(const call::Fused& call) {
  const bool on_gpu = call.first().device().is_cuda();
  double cost = on_gpu ? 2 << 20 : 8 << 10;
  for (const std::vector<Array>* arrays : {&call.inputs, &call.outputs}) {
    for (const Array& x : *arrays) cost += static_cast<double>(distinct_bytes(x));
  }
  const double each = static_cast<double>(call.first().numel()) * (on_gpu ? 0.08 : 0.6);
  for (int i = 0; i < call.program.step_count; ++i) cost += each * weight_of(call.program.steps[i]);
  return cost;
}

bool is_in(const Array& x, const Buffer* buffer) { return &x.buffer() == buffer; }

// A program with one output, which is a part of the value, and the place of the task that wrote it.
struct Piece {
  call::Fused program;
  size_t place;
};

// The piece for one of the writer's outputs. It starts from the writer's other outputs where it
// can. What it needs of the totals of rows, the writer gets as new outputs.
std::optional<call::Fused> piece_of(call::Fused& writer, size_t output) {
  const Program& program = writer.program;
  const bool has_totals = program.has(Scalar::row_total);
  const auto per_row = has_totals ? writer.per_row() : std::array<bool, Program::max_steps>{};
  const uint8_t last = program.results[output];
  if (per_row[last]) return std::nullopt;
  const auto stored_as = [&](uint8_t i) {
    const Program::Step& step = program.steps[i];
    for (size_t k = 0; k < writer.outputs.size(); ++k) {
      const uint8_t result = program.results[k];
      if (is_in(writer.outputs[k], &writer.outputs[output].buffer()) || step.op == Scalar::load)
        continue;
      if (result == i ? is_exact(step)
                      : step.op == Scalar::cast && step.a == result &&
                            step.type == program.steps[result].type)
        return writer.outputs[k];
    }
    return Array();
  };
  call::Fused piece{program, writer.inputs, {writer.outputs[output]}};
  piece.program.results[0] = last;
  piece.program.output_count = 1;
  std::array<bool, Program::max_steps> needed{};
  needed[last] = true;
  for (int i = last; i >= 0; --i) {
    Program::Step& step = piece.program.steps[i];
    Array stored = needed[i] ? stored_as(i) : Array();
    if (needed[i] && !stored.defined() && per_row[i] && step.op != Scalar::load &&
        step.op != Scalar::constant) {
      if (!is_exact(step) || program.input_count + program.output_count == Program::max_operands)
        return std::nullopt;
      stored = planned_array(writer.shape().with(-1, 1), step.type, writer.first().device())
                   .expand(writer.shape());
      uint8_t* place = writer.program.results + writer.outputs.size();
      std::shift_right(place, writer.program.results + ++writer.program.output_count, 1);
      *place = i;
      writer.outputs.push_back(stored);
    }
    if (stored.defined()) {
      step = {Scalar::load, step.type, static_cast<uint8_t>(piece.inputs.size()), 0, 0};
      piece.inputs.push_back(stored);
    }
    if (needed[i]) step.for_arguments([&](uint8_t argument) { needed[argument] = true; });
  }
  piece = pruned(piece, always);
  return piece.has_rows() || piece.counts_elements() ? std::nullopt : std::optional(piece);
}

// Adds to `out` the programs that do what the reader does without the buffer.
bool rewrite(const call::Fused& reader, const Buffer* buffer, const std::vector<Piece>& pieces,
             Programs& out) {
  const auto view =
      std::ranges::find_if(reader.inputs, [&](const Array& x) { return is_in(x, buffer); });
  if (view == reader.inputs.end()) {
    out.push_back(reader);
    return out.size() <= most_pieces && refusal(buffer->device(), reader) == nullptr;
  }
  for (auto piece = pieces.rbegin(); piece != pieces.rend() && !is_gathered(reader, *view);
       ++piece) {
    Fit found = fit_of(reader, *view, piece->program, piece->program.outputs[0]);
    if (std::holds_alternative<fit::Unknown>(found)) break;
    if (const auto* parts = std::get_if<fit::Across>(&found))
      return rewrite(parts->before, buffer, pieces, out) &&
             rewrite(parts->after, buffer, pieces, out);
    if (const auto* inside = std::get_if<fit::Inside>(&found)) {
      Draft draft;
      draft.append(inside->guest);
      draft.append(inside->host);
      const std::optional<call::Fused> both =
          draft.finish([&](const Array& x) { return !is_in(x, buffer); });
      return both && !(both->inputs.empty() && both->outputs.empty()) &&
             rewrite(*both, buffer, pieces, out);
    }
  }
  return false;
}

class Inliner {
 public:
  Inliner(Tasks& tasks, const std::vector<Array>& results) : places_(tasks.size()) {
    for (const Array& result : results) results_.insert(&result.buffer());
    for (size_t i = 0; i < tasks.size(); ++i) {
      if (makes_constants(*tasks[i])) constant_places_.insert(i);
      enter(i, std::move(tasks[i]));
    }
  }

  Tasks run() {
    for (size_t i = 0; i < places_.size(); ++i) {
      std::vector<std::shared_ptr<Buffer>> made;
      for_uses(i, [&](const Use& use) {
        if (use.writes && use.array->buffer().is_planned())
          made.push_back(use.array->shared_buffer());
      });
      for (const std::shared_ptr<Buffer>& buffer : made) {
        try_to_inline(buffer.get());
        free_small_readers(buffer.get());
      }
    }
    Tasks tasks;
    for (Tasks& place : places_) std::ranges::move(place, std::back_inserter(tasks));
    return tasks;
  }

 private:
  struct Users {
    std::set<size_t> readers, writers;
  };

  void for_uses(size_t place, const std::function<void(const Use&)>& f) {
    for (const std::unique_ptr<Task>& task : places_[place]) std::ranges::for_each(task->uses(), f);
  }

  bool makes_constants(Task& task) {
    const std::vector<Use> uses = task.uses();
    const bool is_constant = !task.live && std::ranges::all_of(uses, [&](const Use& use) {
      const Buffer& buffer = use.array->buffer();
      return use.reads ? is_constant_[&buffer] : buffer.bytes() <= most_folded_bytes;
    });
    for (const Use& use : uses) {
      if (use.writes)
        is_constant_.try_emplace(&use.array->buffer(), true).first->second &= is_constant;
    }
    return is_constant;
  }

  void enter(size_t place, std::unique_ptr<Task> task) {
    for (const Use& use : task->uses()) {
      if (use.reads) users_[&use.array->buffer()].readers.insert(place);
      if (use.writes) users_[&use.array->buffer()].writers.insert(place);
    }
    places_[place].push_back(std::move(task));
  }

  void replace(size_t place, const Programs& programs, const std::string& name) {
    for_uses(place, [&](const Use& use) {
      Users& users = users_[&use.array->buffer()];
      users.readers.erase(place);
      users.writers.erase(place);
    });
    places_[place].clear();
    for (const call::Fused& program : programs) enter(place, make_task(program, name));
  }

  bool are_programs(const std::set<size_t>& places) {
    return std::ranges::all_of(places, [&](size_t place) {
      return std::ranges::all_of(places_[place], [](const auto& task) {
        return task->template as<call::Fused>() != nullptr;
      });
    });
  }

  // The memory that is spared until the last reader. None if what the pieces read is no longer
  // there by then, or takes more.
  std::optional<int64_t> spared_by(const std::vector<Piece>& pieces, const Buffer* buffer,
                                   size_t last) {
    std::set<const Buffer*> kept;
    int64_t bytes = 0;
    for (const auto& [program, place] : pieces) {
      for (const Array& input : program.inputs) {
        const Users& users = users_[&input.buffer()];
        const auto next = users.writers.upper_bound(place);
        if (next != users.writers.end() && *next <= last) return std::nullopt;
        if (users.writers.contains(place) && users.readers.contains(place)) return std::nullopt;
        const size_t until = users.readers.empty() ? place : *users.readers.rbegin();
        if (input.buffer().is_planned() && until + nearby < last &&
            kept.insert(&input.buffer()).second)
          bytes += input.buffer().bytes();
      }
    }
    if (bytes > buffer->bytes() + buffer->bytes() / 16) return std::nullopt;
    return std::max<int64_t>(buffer->bytes() - bytes, 0);
  }

  void try_to_inline(const Buffer* buffer) {
    const auto [readers, writers] = users_[buffer];
    if (results_.contains(buffer) || readers.empty() || writers.empty() ||
        writers.size() > most_pieces || *writers.rbegin() >= *readers.begin() ||
        !are_programs(readers) || !are_programs(writers))
      return;
    const auto is_other = [&](const Array& x) { return !is_in(x, buffer); };
    std::map<size_t, Programs> changed;
    std::vector<Piece> pieces;
    double gain = 0;
    for (const size_t place : writers) {
      Programs& left = changed[place];
      for (const std::unique_ptr<Task>& task : places_[place]) {
        call::Fused writer = *task->as<call::Fused>();
        gain += cost_of(writer);
        if (!std::ranges::all_of(writer.sums, is_other)) return;
        for (size_t k = 0; k < writer.outputs.size(); ++k) {
          if (is_other(writer.outputs[k])) continue;
          std::optional<call::Fused> piece = piece_of(writer, k);
          if (!piece) return;
          pieces.push_back({std::move(*piece), place});
        }
        if (!writer.sums.empty() || std::ranges::any_of(writer.outputs, is_other))
          left.push_back(pruned(writer, is_other));
      }
    }
    const std::optional<int64_t> spared = spared_by(pieces, buffer, *readers.rbegin());
    if (!spared) return;
    const double writing = gain;
    // Memory that is held until the backward is worth a little time.
    if (*readers.rbegin() > *writers.rbegin() + nearby) gain += static_cast<double>(*spared) / 3;
    for (const size_t place : readers) {
      for (const std::unique_ptr<Task>& task : places_[place]) {
        gain += cost_of(*task->as<call::Fused>());
        if (!rewrite(*task->as<call::Fused>(), buffer, pieces, changed[place])) return;
      }
    }
    for (const auto& [place, programs] : changed) {
      for (const call::Fused& program : programs) gain -= cost_of(program);
    }
    // A constant's writers will run only once, so a step gains nothing by being rid of them.
    const auto is_folded = [&](size_t place) { return constant_places_.contains(place); };
    if (is_constant_[buffer] && !std::ranges::all_of(readers, is_folded)) gain -= writing;
    if (gain <= 0) return;
    for (const auto& [place, programs] : changed)
      replace(place, programs, std::string(places_[place][0]->name));
  }

  // A program that only samples a value, as a norm does to find a centre, would stand between the
  // value's writer and its other readers, and keep them from being joined.
  void free_small_readers(const Buffer* buffer) {
    const auto [readers, writers] = users_[buffer];
    if (writers.size() != 1 || readers.size() < 2 || !are_programs(writers)) return;
    const size_t first = *writers.begin();
    const size_t place = *readers.begin();
    if (place <= first || place > first + nearby || !are_programs({place}) ||
        places_[first].size() > 1 || places_[place].size() > 1)
      return;
    call::Fused writer = *places_[first][0]->as<call::Fused>();
    const call::Fused& reader = *places_[place][0]->as<call::Fused>();
    if (writer.outputs.size() != 1 || writer.has_rows() ||
        16 * reader.first().numel() > writer.first().numel())
      return;
    const std::optional<call::Fused> piece = piece_of(writer, 0);
    if (Programs out; piece && spared_by({{*piece, first}}, buffer, place) &&
                      rewrite(reader, buffer, {{*piece, first}}, out))
      replace(place, out, std::string(places_[place][0]->name));
  }

  std::vector<Tasks> places_;  // each task, or what it has been cut into
  std::unordered_map<const Buffer*, Users> users_;
  std::unordered_map<const Buffer*, bool> is_constant_;
  std::set<size_t> constant_places_;
  std::set<const Buffer*> results_;
};

}  // namespace

void inline_values(Tasks& tasks, const std::vector<Array>& results) {
  tasks = Inliner(tasks, results).run();
}

}  // namespace reel::compiler
