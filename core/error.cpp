#include <array>
#include <cstdio>
#include <reel/core/error.hpp>

namespace reel::detail {

std::string number_text(double value) {
  std::array<char, 32> digits{};
  std::snprintf(digits.data(), digits.size(), "%.9g", value);
  return digits.data();
}

}  // namespace reel::detail
