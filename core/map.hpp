#pragma once

#include <reel/core/array.hpp>
#include <reel/core/detail/map_call.hpp>
#include <vector>

namespace reel {

class Map;

/// A value in a `Map` under construction, or a number. Its arithmetic promotes types and
/// broadcasts as that of tensors does, but only adds steps to the map's program.
class REEL_API Expr {
 public:
  Expr(Number number) : number_(number) {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Expr(T number) : number_(number) {}

  DType dtype() const;
  Expr to(DType type) const;
  /// float32 if it is not floating.
  Expr real() const { return is_floating(dtype()) ? *this : to(DType::float32); }

  static Expr apply(Scalar op, const Expr& a) { return apply(op, a, a); }
  static Expr apply(Scalar op, const Expr& a, const Expr& b);
  /// A bitwise operation, or for booleans the logical one.
  static Expr bitwise(Scalar op, const Expr& a, const Expr& b);
  static Expr choose(const Expr& condition, const Expr& a, const Expr& b);

  friend Expr operator-(const Expr& a) { return apply(Scalar::neg, a); }
  friend Expr operator+(const Expr& a, const Expr& b) { return apply(Scalar::add, a, b); }
  friend Expr operator-(const Expr& a, const Expr& b) { return apply(Scalar::sub, a, b); }
  friend Expr operator*(const Expr& a, const Expr& b) { return apply(Scalar::mul, a, b); }
  friend Expr operator/(const Expr& a, const Expr& b) { return apply(Scalar::div, a, b); }
  friend Expr operator==(const Expr& a, const Expr& b) { return apply(Scalar::equal, a, b); }
  friend Expr operator!=(const Expr& a, const Expr& b) { return apply(Scalar::not_equal, a, b); }
  friend Expr operator<(const Expr& a, const Expr& b) { return apply(Scalar::less, a, b); }
  friend Expr operator>(const Expr& a, const Expr& b) { return b < a; }
  friend Expr operator<=(const Expr& a, const Expr& b) { return apply(Scalar::less_equal, a, b); }
  friend Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }
  friend Expr operator&(const Expr& a, const Expr& b) { return bitwise(Scalar::bitwise_and, a, b); }
  friend Expr operator|(const Expr& a, const Expr& b) { return bitwise(Scalar::bitwise_or, a, b); }
  friend Expr operator^(const Expr& a, const Expr& b) { return bitwise(Scalar::bitwise_xor, a, b); }
  friend Expr operator~(const Expr& a) { return bitwise(Scalar::bitwise_not, a, a); }
  // Each operation of `REEL_SCALARS` is also a function of its name: exp(a), maximum(a, b).
#define REEL_FUNCTION_1(name) \
  friend Expr name(const Expr& a) { return apply(Scalar::name, a); }
#define REEL_FUNCTION_2(name) \
  friend Expr name(const Expr& a, const Expr& b) { return apply(Scalar::name, a, b); }
#define REEL_FUNCTION(name, arguments, domain, value) REEL_FUNCTION_##arguments(name)
  REEL_SCALARS(REEL_FUNCTION)
#undef REEL_FUNCTION
#undef REEL_FUNCTION_1
#undef REEL_FUNCTION_2
  friend Expr where(const Expr& condition, const Expr& a, const Expr& b) {
    return choose(condition, a, b);
  }

 private:
  friend class Map;
  Expr(Map* map, int step) : map_(map), step_(static_cast<uint8_t>(step)) {}
  static DType common_type(const Expr& a, const Expr& b);

  Map* map_ = nullptr;  // null for a number
  uint8_t step_ = 0;
  Number number_ = 0;
};

/// Builds one element-wise pass over arrays, and runs it as one call of the dispatch table.
///
///     Map map("axpy");
///     Array y = map.result(2 * map.read(x) + map.read(b));
class REEL_API Map {
 public:
  /// `who` names the operation in errors.
  explicit Map(const char* who) : who_(who) {}
  Map(const Map&) = delete;
  Map& operator=(const Map&) = delete;

  /// An array that is moved in may give its buffer to `result`.
  Expr read(Array&& input);
  Expr read(const Array& input) { return read(Array(input)); }
  Expr constant(Number value, DType type);
  /// The row-major index of the element being written, as int64.
  Expr position();

  /// Runs the pass, with `value` in a new array of the inputs' broadcast shape.
  Array result(const Expr& value);

  /// Adds an output, cast to its type. All outputs have one shape, to which the inputs expand.
  /// An output may be the same view as an input, but must not overlap one otherwise.
  void write(const Array& output, const Expr& value);
  /// Adds an output, float32 [the last axis]: the sum of `value` over the other axes. The last axis
  /// must have at least two elements. With [groups, the last axis], each position of the first so
  /// many axes has its own sums, of at least two rows.
  void add_up(const Array& sums, const Expr& value);
  /// `value` as float32, combined along the last axis by add, mul, maximum or minimum. Ask
  /// `can_sum_rows` first.
  Expr row_total(Scalar op, const Expr& value);
  Expr row_sum(const Expr& value) { return row_total(Scalar::add, value); }
  static bool can_sum_rows(const Array& x);

  /// Runs the pass, after one or more calls of `write` or `add_up`.
  void run();

 private:
  friend class Expr;
  Expr add_step(Program::Step step);
  uint8_t step_of(const Expr& value, DType type);
  void check_room() const;
  void run_fused();

  const char* who_;
  call::Map call_;
  std::vector<std::pair<Array, uint8_t>> sums_;
  bool fused_ = false;
};

/// Copies `source`, broadcast and cast, into the elements that `destination` views.
REEL_API void copy_into(const Array& destination, const Array& source);
REEL_API void fill(const Array& destination, Number value);
/// An array that may be written, with the elements of `x` as `type`: `x` itself if it is reusable.
REEL_API Array writable(Array x, DType type);
/// 0, 1, ..., count - 1, as int64.
REEL_API Array positions(int64_t count, Device device);
/// Each element's index along `axis`, as an int64 view of that shape.
REEL_API Array coordinates(const Shape& shape, int axis, Device device);
REEL_API Array filled(const Shape& shape, Number value, DType type, Device device);

}  // namespace reel
