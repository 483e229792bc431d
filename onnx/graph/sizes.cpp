#include <algorithm>
#include <cmath>
#include <numeric>
#include <reel/onnx/graph/sizes.hpp>

namespace reel::onnx {
namespace {

constexpr int64_t most_divisor = 4096;

Series combined(Series a, const Series& b, auto op) {
  std::ranges::transform(a, b, a.begin(), op);
  return a;
}

// series = first + step * pattern, with the longest step whose pattern rises first.
struct Pattern {
  int64_t first, step = 0;
  Series pattern;

  explicit Pattern(const Series& series) : first(series[0]), pattern(series) {
    for (int64_t& each : pattern) step = std::gcd(step, each -= first);
    if (step == 0) return;
    if (*std::ranges::find_if(pattern, [](int64_t each) { return each != 0; }) < 0) step = -step;
    for (int64_t& each : pattern) each /= step;
  }
};

// floor((size + shift) / divisor), for a sum that is not negative.
struct Quotient {
  int64_t divisor, shift;

  int64_t operator()(int64_t size) const { return (size + shift) / divisor; }
};

// Those that give `steps` and a constant. `steps` rises with the sizes, from 0.
std::vector<Quotient> quotients_for(const Series& steps, const Series& sizes) {
  std::vector<Quotient> found;
  for (int64_t divisor = 2; divisor <= most_divisor; ++divisor) {
    const Series least =
        combined(steps, sizes, [&](int64_t n, int64_t size) { return n * divisor - size; });
    const auto [low, high] = std::ranges::minmax(least);
    for (int64_t shift = high; shift < low + divisor; ++shift) found.push_back({divisor, shift});
  }
  return found;
}

// factor * size^power + offset
struct Curve {
  double power, factor = 1, offset = 0;

  double operator()(int64_t size) const { return factor * std::pow(size, power) + offset; }

  // To the rounding of float32.
  bool fits(const Series& sizes, const std::vector<double>& reals) const {
    return std::ranges::equal(sizes, reals, [&](int64_t size, double real) {
      return std::abs((*this)(size)-real) <= 3e-7 * (std::abs(real) + std::abs(offset));
    });
  }

  static Curve through_ends(double power, const Series& sizes, const std::vector<double>& reals) {
    const auto [low, high] = std::ranges::minmax_element(sizes);
    const double first = reals[low - sizes.begin()], last = reals[high - sizes.begin()];
    const Curve plain{power};
    const double factor = (last - first) / (plain(*high) - plain(*low));
    return {power, factor, power > 0 ? first - factor * plain(*low) : last - factor * plain(*high)};
  }
};

}  // namespace

void Sizes::add_axis(const Series& sizes, Value x, int axis, bool is_free) {
  if (!is_free &&
      (Pattern(sizes).step == 0 || std::ranges::count(known_, sizes, &Known::series) > 0))
    return;
  known_.push_back({sizes, graph_.add({"Shape",
                                       {x},
                                       {{"start", int64_t{axis}}, {"end", int64_t{axis + 1}}},
                                       DType::int64,
                                       {1}})});
  if (is_free) ++free_;
}

Value Sizes::linear(const Series& numbers) {
  const Pattern own(numbers);
  if (own.step == 0) return number(own.first);
  if (const auto same = std::ranges::find(known_, numbers, &Known::series); same != known_.end())
    return same->value;
  for (const auto& [series, value] : known_) {
    const Pattern other(series);
    if (other.pattern != own.pattern) continue;
    const int64_t common = std::gcd(own.step, other.step) * (other.step < 0 ? -1 : 1);
    const int64_t times = own.step / common;
    const int64_t over = other.step / common;
    const int64_t plus = own.first * over - other.first * times;
    Value result = times == 1 ? value : graph_.apply("Mul", {value, number(times)});
    if (plus != 0) result = graph_.apply("Add", {result, number(plus)});
    return over == 1 ? result : graph_.apply("Div", {result, number(over)});
  }
  return absent;
}

Value Sizes::product(const Series& numbers, int factors) {
  if (const Value found = linear(numbers); found != absent || factors == 1) return found;
  for (const auto& [series, value] : known_) {
    const auto divides = [](int64_t n, int64_t by) { return by != 0 && n % by == 0; };
    if (!std::ranges::equal(numbers, series, divides)) continue;
    if (const Value rest = product(combined(numbers, series, std::divides()), factors - 1);
        rest != absent)
      return graph_.apply("Mul", {value, rest});
  }
  return absent;
}

Value Sizes::sum(const Series& numbers) {
  const Pattern own(numbers);
  for (const auto& [series, value] : known_) {
    for (const int64_t times : {int64_t{1}, int64_t{-1}, own.step, -own.step}) {
      const Series rest =
          combined(numbers, series, [&](int64_t n, int64_t s) { return n - times * s; });
      if (const Value found = product(rest, 3); found != absent)
        return graph_.apply("Add", {found, graph_.apply("Mul", {value, number(times)})});
    }
  }
  return absent;
}

// Only a formula that no other could be mistaken for will do.
Value Sizes::quotient(const Series& numbers) {
  std::optional<Undecided> undecided;
  for (size_t i = 0; i < known_.size(); ++i) {
    const auto [sizes, value] = known_[i];
    const int64_t smallest = std::ranges::min(sizes);
    Series steps = Pattern(numbers).pattern;
    const int64_t least = steps[std::ranges::find(sizes, smallest) - sizes.begin()];
    for (int64_t& each : steps) each = std::abs(each - least);
    const std::vector<Quotient> found = quotients_for(steps, sizes);
    if (found.size() == 1) {
      const auto [divisor, shift] = found[0];
      const Quotient plain{divisor, (shift % divisor + divisor) % divisor};
      Series series = sizes;
      std::ranges::transform(sizes, series.begin(), plain);
      known_.push_back(
          {series, graph_.apply("Div", {graph_.apply("Add", {value, number(plain.shift)}),
                                        number(divisor)})});
      return linear(numbers);
    }
    if (found.empty() || i >= free_ || undecided) continue;
    undecided = {i, smallest};
    while (found[found.size() / 2](undecided->size) == found[found.size() / 2 - 1](undecided->size))
      ++undecided->size;
  }
  if (undecided) throw *undecided;  // NOLINT(*-exception-baseclass)
  return absent;
}

Value Sizes::find(const Series& numbers) {
  Value found = product(numbers, 4);
  if (found == absent) found = sum(numbers);
  if (found == absent) found = quotient(numbers);
  if (found != absent && Pattern(numbers).step != 0 &&
      std::ranges::count(known_, numbers, &Known::series) == 0)
    known_.push_back({numbers, found});
  return found;
}

Value Sizes::power_of(Value size, double power, DType type) {
  const Value base = graph_.scalar_of(size, type);
  return power == 1 ? base : graph_.apply("Pow", {base, graph_.real(power, type)});
}

Value Sizes::find_real(const std::vector<double>& reals, DType type) {
  if (std::ranges::count(reals, reals[0]) == std::ssize(reals)) return graph_.real(reals[0], type);
  constexpr std::array powers{1.0, -1.0, 0.5, -0.5};
  for (const double power : powers) {
    Series counts(reals.size());
    std::ranges::transform(reals, counts.begin(),
                           [&](double real) { return std::llround(std::pow(real, 1 / power)); });
    const Value found = Curve{power}.fits(counts, reals) ? find(counts) : absent;
    if (found != absent) return power_of(found, power, type);
  }
  for (const auto& [series, value] : known_) {
    for (const double power : powers) {
      const Curve curve = Curve::through_ends(power, series, reals);
      if (!curve.fits(series, reals)) continue;
      const Value term =
          graph_.apply("Mul", {power_of(value, power, type), graph_.real(curve.factor, type)});
      return graph_.apply("Add", {term, graph_.real(curve.offset, type)});
    }
  }
  return absent;
}

}  // namespace reel::onnx
