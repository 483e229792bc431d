#include <reel/core/map.hpp>
#include <reel/core/table.hpp>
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
  const uint8_t first = map->step_of(a, type);
  const uint8_t second = info.arguments == 1 ? first : map->step_of(b, type);
  if (info.domain == Domain::comparison) type = DType::boolean;
  return map->add_step({op, type, first, second, 0});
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
  if (call_.inputs.size() + call_.outputs.size() == Program::max_operands) {
    fail(who_, ": too many arrays for one map");
  }
}

Expr Map::read(Array input) {
  check_room();
  const DType type = input.dtype();
  if (call_.inputs.empty()) call_.inputs.reserve(4);
  call_.inputs.push_back(std::move(input));
  return add_step({Scalar::load, type, call_.program.input_count++, 0, 0});
}

Expr Map::constant(Number value, DType type) { return {this, step_of(value, type)}; }

Expr Map::position() { return add_step({Scalar::position, DType::int64, 0, 0, 0}); }

Array Map::result(const Expr& value) {
  Shape shape;
  for (const Array& input : call_.inputs) shape = broadcast(who_, shape, input.shape());
  Array output;
  for (const Array& input : call_.inputs) {
    if (input.dtype() == value.dtype() && input.shape() == shape && input.is_reusable()) {
      output = input;
      break;
    }
  }
  if (!output.defined()) output = Array::empty(shape, value.dtype(), call_.inputs.at(0).device());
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

void Map::run() {
  const Array& first = call_.outputs.at(0);
  for (Array& input : call_.inputs) {
    check_same_device(who_, input, first);
    if (input.shape() != first.shape()) input = input.expand(first.shape());
  }
  if (first.numel() > 0) dispatch(first.device(), call_);
}

void copy_into(const Array& destination, const Array& source) {
  Map map("copy");
  map.write(destination, map.read(source));
  map.run();
}

void fill(const Array& destination, Number value) {
  Map map("fill");
  map.write(destination, value);
  map.run();
}

Array filled(const Shape& shape, Number value, DType type, Device device) {
  Array result = Array::empty(shape, type, device);
  fill(result, value);
  return result;
}

}  // namespace reel
