#include <reel/core/error.hpp>
#include <reel/speech/decoding/segmentation.hpp>
#include <reel/speech/hotwords.hpp>
#include <reel/speech/text/strings.hpp>
#include <utility>

namespace reel::speech {
namespace {

// In nats, for a letter; one of a script without spaces says about three times as much.
constexpr double letter_gain = 1, spaceless_gain = 3;
// Any more, and a long phrase would pay for writing words that are not said.
constexpr double most_gain = 10;

}  // namespace

Hotwords::Hotwords(std::vector<std::string> phrases) : phrases_(std::move(phrases)) {
  std::erase(phrases_, "");
  for (size_t bytes = 0; const std::string& phrase : phrases_) {
    bytes += phrase.size();
    if (bytes > 100'000) fail("the hotwords have more than 100,000 bytes");
    const std::u32string points = code_points(phrase);
    const bool has_no_spaces = is_spaceless(points[0]);
    const double gain = std::min(has_no_spaces ? spaceless_gain : letter_gain,
                                 most_gain / static_cast<double>(points.size()));
    int32_t at = has_no_spaces ? 0 : 1;
    for (const char byte : ascii_lower(phrase)) {
      at = nodes_[at].next.emplace(byte, nodes_.size()).first->second;
      if (at == std::ssize(nodes_)) nodes_.emplace_back();
      if ((byte & 0xC0) != 0x80) nodes_[at].gain = std::max(nodes_[at].gain, gain);
    }
    nodes_[at].ends_phrase = true;
  }
}

Hotwords::Match Hotwords::after(Match match, std::string_view text) const {
  if (empty()) return match;
  char before = 0;
  for (const char byte : ascii_lower(text)) {
    const bool is_letter = (byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9');
    if (match.is_whole && !is_letter) match.earned += std::exchange(match.pending, 0);
    if (!nodes_[match.node].next.contains(byte)) {
      const bool begins_another = before == ' ' && nodes_[1].next.contains(byte);
      match = {begins_another ? 1 : 0, match.earned};
    }
    before = byte;
    const auto next = nodes_[match.node].next.find(byte);
    if (next == nodes_[match.node].next.end()) continue;
    match.node = next->second;
    match.pending += nodes_[match.node].gain;
    match.is_whole = nodes_[match.node].ends_phrase;
  }
  return match;
}

}  // namespace reel::speech
