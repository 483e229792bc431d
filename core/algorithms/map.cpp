#include <algorithm>
#include <reel/core/dispatch/table.hpp>
#include <reel/core/map.hpp>
#include <utility>

namespace reel {

DType Expr::dtype() const {
  return map_ != nullptr ? map_->call_.program.steps[step_].type : number_.dtype();
}

Expr Expr::to(DType type) const {
  return map_ != nullptr ? Expr(map_, map_->step_of(*this, type)) : *this;
}

DType Expr::common_type(const Expr& a, const Expr& b) {
  if (a.map_ == nullptr) return a.number_.promoted_with(b.dtype());
  if (b.map_ == nullptr) return b.number_.promoted_with(a.dtype());
  return promote(a.dtype(), b.dtype());
}

Expr Expr::apply(Scalar op, const Expr& a, const Expr& b) {
  using scalar::Domain;
  const ScalarInfo& info = info_of(op);
  Map* map = a.map_ != nullptr ? a.map_ : b.map_;
  if (map == nullptr) fail(info.name, ": one argument must be a tensor");
  DType type = common_type(a, b);
  if (info.domain == Domain::real && !is_floating(type)) type = DType::float32;
  if (info.domain == Domain::logical) type = DType::boolean;
  if (!scalar::computes_in(info.domain, is_floating(type), type == DType::boolean)) {
    fail(info.name, ": it is not defined for ", type,
         type == DType::boolean ? "; use the logical operations, or cast with to(type)" : "");
  }
  const bool compares = info.domain == Domain::comparison;
  const auto step_of = [&](const Expr& x) {
    return compares && x.map_ == nullptr ? map->step_of(x.number_.as_in(type), type)
                                         : map->step_of(x, type);
  };
  for (const Expr* x : {&a, &b}) {
    if (x->map_ != nullptr || x->number_.fits(lane_of(type))) continue;
    if (!compares) fail(info.name, ": ", x->number_.value(), " is outside the range of ", type);
    type = DType::float64;
  }
  if (compares && type == DType::int64 &&
      (a.dtype() == DType::uint64 || b.dtype() == DType::uint64)) {
    // No type holds both. The signed one is the smaller if it is negative, and otherwise it fits.
    const bool left = a.dtype() != DType::uint64;
    const bool if_smaller = op == Scalar::not_equal || (left && op != Scalar::equal);
    return choose((left ? a : b) < 0, if_smaller,
                  apply(op, a.to(DType::uint64), b.to(DType::uint64)));
  }
  const uint8_t first = step_of(a);
  const uint8_t second = info.arguments == 1 ? first : step_of(b);
  return map->add_step({op, compares ? DType::boolean : type, first, second, 0});
}

Expr Expr::bitwise(Scalar op, const Expr& a, const Expr& b) {
  constexpr int gap = static_cast<int>(Scalar::bitwise_not) - static_cast<int>(Scalar::logical_not);
  const bool logical = common_type(a, b) == DType::boolean;
  return apply(logical ? static_cast<Scalar>(static_cast<int>(op) - gap) : op, a, b);
}

Expr Expr::choose(const Expr& condition, const Expr& a, const Expr& b) {
  Map* map = condition.map_;
  if (map == nullptr || condition.dtype() != DType::boolean) {
    fail("where: the condition must be a boolean tensor, not ", condition.dtype());
  }
  const DType type = common_type(a, b);
  return map->add_step(
      {Scalar::where, type, map->step_of(a, type), map->step_of(b, type), condition.step_});
}

Expr Map::add_step(Program::Step step) {
  Program& program = call_.program;
  if (program.step_count == Program::max_steps) fail(who_, ": too many steps for one map");
  program.steps[program.step_count] = step;
  return {this, program.step_count++};
}

uint8_t Map::step_of(const Expr& value, DType type) {
  if (value.map_ != nullptr) {
    if (value.dtype() == type) return value.step_;
    return add_step({Scalar::cast, type, value.step_, value.step_, 0}).step_;
  }
  Program& program = call_.program;
  if (program.constant_count == Program::max_constants)
    fail(who_, ": too many numbers for one map");
  program.constants[program.constant_count] = value.number_.lane_bits(type);
  return add_step({Scalar::constant, type, program.constant_count++, 0, 0}).step_;
}

void Map::check_room() const {
  if (call_.inputs.size() + call_.outputs.size() + sums_.size() == Program::max_operands) {
    fail(who_, ": too many arrays for one map");
  }
}

Expr Map::read(Array&& input) {
  check_room();
  const DType type = input.dtype();
  call_.inputs.push_back(std::move(input));
  return add_step({Scalar::load, type, call_.program.input_count++, 0, 0});
}

Expr Map::constant(Number value, DType type) { return {this, step_of(value, type)}; }

Expr Map::position() { return add_step({Scalar::position, DType::int64, 0, 0, 0}); }

Array Map::result(const Expr& value) {
  if (call_.inputs.empty()) fail(who_, ": a result needs an input to take its shape from");
  Shape shape = call_.inputs[0].shape();
  for (const Array& input : call_.inputs) {
    if (input.shape() != shape) shape = broadcast(who_, shape, input.shape());
  }
  const Array* spare = std::ranges::find_if(call_.inputs, [&](const Array& input) {
    return input.is_reusable() && input.dtype() == value.dtype() && input.shape() == shape;
  });
  Array output = spare != call_.inputs.end()
                     ? *spare
                     : Array::empty(shape, value.dtype(), call_.inputs[0].device());
  write(output, value);
  run();
  return output;
}

void Map::write(const Array& output, const Expr& value) {
  check_room();
  const uint8_t step = step_of(value, output.dtype());
  call_.program.results[call_.program.output_count++] = step;
  call_.outputs.push_back(output);
}

void Map::add_up(const Array& sums, const Expr& value) {
  check_room();
  sums_.emplace_back(sums, step_of(value, DType::float32));
  fused_ = true;
}

Expr Map::row_total(Scalar op, const Expr& value) {
  const uint8_t step = step_of(value, DType::float32);
  fused_ = true;
  return add_step({Scalar::row_total, DType::float32, step, step, static_cast<uint8_t>(op)});
}

bool Map::can_sum_rows(const Array& x) {
  if (x.rank() == 0 || x.size(-1) < 2) return false;
  call::Fused probe{.inputs = {x}};
  probe.program.steps[probe.program.step_count++].op = Scalar::row_total;
  return refusal(x.device(), probe) == nullptr;
}

void Map::run_fused() {
  call::Fused call{call_.program,
                   {call_.inputs.begin(), call_.inputs.end()},
                   {call_.outputs.begin(), call_.outputs.end()}};
  if (call.inputs.empty()) fail(who_, ": a sum needs an input to take its shape from");
  const Array first = call.first();
  Shape shape = first.shape();
  for (const Array& input : call.inputs) shape = broadcast(who_, shape, input.shape());
  if (shape.empty() || shape.back() < 2) fail(who_, ": ", shape, " has no rows to add up");
  for (Array& input : call.inputs) {
    check_same_device(who_, input, first);
    input = input.expand(shape);
  }
  for (const Array& output : call.outputs) {
    check_same_device(who_, output, first);
    if (output.shape() != shape) fail(who_, ": an output is ", output.shape(), ", not ", shape);
  }
  for (const auto& [sums, step] : sums_) {
    check_same_device(who_, sums, first);
    const int64_t groups = sums.numel() / shape.back();
    if (sums.rank() == 0 || sums.size(-1) != shape.back() || sums.dtype() != DType::float32 ||
        !sums.is_contiguous() || sums.shape() != sums_[0].first.shape() ||
        call::group_axes(shape, groups) < 0 || (groups > 1 && sums.numel() == shape.product()))
      fail(who_, ": the sums over ", shape, " need a contiguous float32 [", shape.back(), "], not ",
           sums.shape());
    if (shape.product() == 0) fill(sums, 0);
    call.program.results[call.program.output_count++] = step;
    call.sums.push_back(sums.reshape({groups, shape.back()}));
  }
  if (shape.product() == 0) return;
  if (!accepts(first.device(), call))
    fail(who_, ": ", first.device(), " cannot sum the rows of ", shape);
  dispatch(first.device(), call, who_);
}

void Map::run() {
  if (fused_) return run_fused();
  if (call_.outputs.empty()) fail(who_, ": the map has no output");
  const Array& first = call_.outputs[0];
  for (size_t i = 1; i < call_.outputs.size(); ++i) {
    const Array& output = call_.outputs[i];
    check_same_device(who_, output, first);
    if (output.shape() != first.shape())
      fail(who_, ": the outputs ", first.shape(), " and ", output.shape(), " differ");
  }
  for (Array& input : call_.inputs) {
    check_same_device(who_, input, first);
    if (input.shape() != first.shape()) input = input.expand(first.shape());
  }
  if (first.numel() > 0) dispatch(first.device(), call_, who_);
}

void copy_into(const Array& destination, const Array& source) {
  constexpr int64_t least_plain_copy = 1 << 20;  // bytes
  if (source.bytes() >= least_plain_copy && source.dtype() == destination.dtype() &&
      source.shape() == destination.shape() && source.device() == destination.device() &&
      source.is_contiguous() && destination.is_contiguous()) {
    return dispatch(source.device(), call::Copy{source, destination});
  }
  Map map("copy");
  map.write(destination, map.read(source));
  map.run();
}

void fill(const Array& destination, Number value) {
  Map map("fill");
  map.write(destination, value);
  map.run();
}

Array writable(Array x, DType type) {
  if (x.dtype() == type && x.is_reusable()) return x;
  Array result = Array::empty(x.shape(), type, x.device());
  copy_into(result, x);
  return result;
}

Array positions(int64_t count, Device device) {
  Array result = Array::empty({count}, DType::int64, device);
  Map map("arange");
  map.write(result, map.position());
  map.run();
  return result;
}

Array coordinates(const Shape& shape, int axis, Device device) {
  Shape along = Dims::filled(shape.size(), 1);
  along[axis] = shape[axis];
  return positions(shape[axis], device).reshape(along).expand(shape);
}

Array filled(const Shape& shape, Number value, DType type, Device device) {
  Array result = Array::empty(shape, type, device);
  fill(result, value);
  return result;
}

}  // namespace reel
