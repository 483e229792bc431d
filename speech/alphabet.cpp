#include <algorithm>
#include <reel/core/error.hpp>
#include <reel/speech/alphabet.hpp>
#include <reel/speech/text.hpp>
#include <set>

namespace reel::speech {

Alphabet::Alphabet(const std::vector<std::string>& texts) {
  std::set<char32_t> seen;
  for (const std::string& text : texts) {
    for (const char32_t point : code_points(text)) seen.insert(point);
  }
  characters_.assign(seen.begin(), seen.end());
}

std::vector<std::string> Alphabet::characters() const {
  std::vector<std::string> result;
  for (const char32_t point : characters_) result.push_back(utf8({&point, 1}));
  return result;
}

std::vector<int32_t> Alphabet::encode(std::string_view text) const {
  std::vector<int32_t> labels;
  for (const char32_t point : code_points(text)) {
    const auto place = std::ranges::lower_bound(characters_, point);
    if (place == characters_.end() || *place != point) {
      fail("the character '", utf8({&point, 1}), "' is not in the alphabet");
    }
    labels.push_back(static_cast<int32_t>(place - characters_.begin()) + 1);
  }
  return labels;
}

std::string Alphabet::decode(const std::vector<int32_t>& labels) const {
  std::u32string points;
  for (const int32_t label : labels) {
    if (label < 1 || label >= classes()) fail("the alphabet has no character for class ", label);
    points.push_back(characters_[label - 1]);
  }
  return utf8(points);
}

}  // namespace reel::speech
