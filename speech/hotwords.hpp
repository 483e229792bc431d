#pragma once

#include <cstdint>
#include <map>
#include <reel/export.hpp>
#include <string>
#include <vector>

namespace reel::speech {

/// Words and phrases that a search should favour, such as names. A hypothesis gains for each letter
/// of one that it writes, and loses that again if it does not finish it. The case of ASCII letters
/// does not matter.
class REEL_API Hotwords {
 public:
  /// Each is in the model's normal form. Throws for more than 100,000 bytes in all.
  explicit Hotwords(std::vector<std::string> phrases = {});

  const std::vector<std::string>& phrases() const { return phrases_; }
  bool empty() const { return phrases_.empty(); }

  /// How far a text has come. At first it is as if after a space.
  struct Match {
    int32_t node = 1;
    double earned = 0;  // by phrases that are finished
    double pending = 0;
    bool is_whole = false;  // what is pending is a phrase, unless its last word goes on

    /// To add to a log-probability.
    double score() const { return earned + pending; }
    /// What it loses if the text ends here.
    double unearned() const { return is_whole ? 0 : pending; }
  };
  Match after(Match match, std::string_view text) const;

 private:
  struct Node {
    std::map<char, int32_t> next{};
    double gain = 0;
    bool ends_phrase = false;
  };

  std::vector<std::string> phrases_;
  std::vector<Node> nodes_{{.next = {{' ', 1}}}, {}};
};

}  // namespace reel::speech
