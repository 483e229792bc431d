// Where text may be cut, by Unicode's rules.
#pragma once

#include <string_view>
#include <vector>

namespace reel::speech {

/// The limits of a subtitle's line and of its time, and the pause that ends one.
inline constexpr size_t cue_characters = 42;
inline constexpr double cue_seconds = 6, cue_pause = 0.7;

/// Whether its script is written without spaces, as Chinese, Japanese and Thai are.
bool is_spaceless(char32_t point);
/// Such as ( and 「, which belong to what follows.
bool is_opening(char32_t point);

/// What a reader takes as characters: a letter with its marks, or an emoji.
std::vector<std::string_view> graphemes_of(std::string_view text);

/// The words in a run of text that has no space. That is the run itself, unless it has more than
/// four letters of a script without spaces: then a dictionary finds them, and each keeps its
/// punctuation. What is still too long for a subtitle is cut into graphemes.
std::vector<std::string_view> words_in_run(std::string_view run);

}  // namespace reel::speech
