// Makes utterances of named values: the rows of a table, or JSON objects.
#pragma once

#include <map>
#include <reel/speech/corpus.hpp>
#include <reel/speech/corpus/audio_finder.hpp>
#include <reel/speech/corpus/row.hpp>

namespace reel::speech {

class Listing {
 public:
  Listing(const std::filesystem::path& path, const CorpusOptions& options);

  const AudioFinder& finder() const { return finder_; }
  /// As `Field::named`, but the text is what the options choose. It lasts as long as the listing.
  const Field& field(const std::string& name);

  bool needs_text() const { return needs_text_; }
  /// The row must have audio, and text if that is needed.
  void add(const Row& row, const std::string& origin);
  Corpus finish() &&;

 private:
  void set_channel(const Value& value);
  void check_repeat(const Row& row);
  int first_channel() const;

  AudioFinder finder_;
  std::string text_column_;
  bool needs_text_;
  std::map<std::string, Field> fields_;
  Corpus corpus_;
  std::vector<size_t> numbered_;  // the utterances whose channel may count from 0 or from 1
  std::string channel_name_;

  struct Earlier {
    size_t index;
    std::vector<Value> clues;  // what else may have picked its audio
  };
  // By path, channel, and end.
  std::map<std::tuple<std::string, std::optional<int>, std::optional<double>>, Earlier> earlier_;
  bool has_warned_ = false;
};

}  // namespace reel::speech
