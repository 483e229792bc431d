#include <algorithm>
#include <reel/core/log.hpp>
#include <reel/speech/corpus/listing.hpp>
#include <reel/speech/text/strings.hpp>
#include <utility>

namespace reel::speech {
namespace {

// Whether it looks like a time or a channel, under a name that does not say otherwise.
bool is_clue(const Value& value) {
  const Field::Kind kind = value.field->kind;
  if (kind == Field::audio || kind == Field::text || kind == Field::unrelated) return false;
  return as_side(value.text) ||
         (!value.text.empty() &&
          value.text.find_first_not_of("0123456789.,:-> []()hms") == std::string::npos &&
          value.text.find_first_of("0123456789") < 2);
}

}  // namespace

Listing::Listing(const std::filesystem::path& path, const CorpusOptions& options)
    : finder_(path.parent_path()),
      text_column_(ascii_lower(trimmed(options.text_column))),
      needs_text_(options.needs_text) {}

const Field& Listing::field(const std::string& name) {
  const auto [place, fresh] = fields_.try_emplace(name);
  Field& field = place->second;
  if (!fresh) return field;
  field = Field::named(name);
  if (text_column_.empty()) return field;
  if (field.kind == Field::text) field.kind = Field::unrelated;
  if (ascii_lower(field.name) == text_column_) field = {field.name, Field::text};
  return field;
}

void Listing::add(const Row& row, const std::string& origin) {
  const Value *audio = row.find(Field::audio),
              *text = needs_text_ ? row.find(Field::text) : nullptr;
  if (audio == nullptr) fail("there is no \"audio_filepath\"");
  if (text == nullptr && needs_text_ && !text_column_.empty())
    fail("there is no \"", text_column_, "\"");
  if (text == nullptr && needs_text_)
    fail("there is no \"text\"; name its field with --text-column");
  for (const Value* value : {audio, text}) {
    if (value != nullptr && !value->is_string)
      fail(value->name(), " must be a string, not ", value->text.substr(0, 40));
  }
  Utterance& utterance = corpus_.emplace_back();
  utterance.origin = origin;
  utterance.audio.path = finder_(audio->text);
  if (text != nullptr) utterance.text = normalize_text(text->text, Normalization::none);
  row.set_times(utterance.audio);
  if (const Value* channel = row.find(Field::channel)) set_channel(*channel);
  check_repeat(row);
}

void Listing::set_channel(const Value& value) {
  const Field& field = *value.field;
  std::optional<int>& channel = corpus_.back().audio.channel;
  channel = as_side(value.text);
  if (channel) return;
  channel = as_channel(value.text);
  if (channel) {
    if (field.says("selector") || field.says("index") || field.says("idx")) return;
    channel_name_ = value.name();
    return numbered_.push_back(corpus_.size() - 1);
  }
  if (field.is_vague || is_among(ascii_lower(value.text), "mono stereo both all mix average"))
    return;
  fail(value.name(), " must be a number, A, B, left or right, not ", value.text.substr(0, 40),
       "; if it is no channel of the audio, rename it");
}

// Two texts for audio that ends at one place: something that we have not understood may part them.
void Listing::check_repeat(const Row& row) {
  const Utterance& utterance = corpus_.back();
  const AudioSource& audio = utterance.audio;
  std::optional<double> end;
  if (audio.duration) end = audio.offset + *audio.duration;
  const auto [place, fresh] =
      earlier_.try_emplace({audio.path, audio.channel, end}, Earlier{corpus_.size() - 1, {}});
  auto& [index, clues] = place->second;
  if (fresh) std::ranges::copy_if(row.values, std::back_inserter(clues), is_clue);
  const Utterance& other = corpus_[index];
  if (other.text == utterance.text || (end && other.audio.offset != audio.offset)) return;
  const std::string repeat = message(audio.path, " has another text at ", other.origin);
  if (other.audio.offset != audio.offset)
    fail(repeat, ", and neither has an end; name that field end or duration");
  auto clue = clues.begin();
  for (const Value& value : row.values) {
    if (clue == clues.end() || clue->field != value.field) continue;
    if (clue++->text == value.text) continue;
    fail(repeat, ", and ", value.name(),
         " differs; if that picks the audio, name it start, end or channel, and if not, remove it");
  }
  if (!std::exchange(has_warned_, true))
    logging::warn(utterance.origin, ": ", repeat, "; both are taken to be of the same audio");
}

// There is no channel 0 if they count from 1, and no channel 2 in stereo if they count from 0.
int Listing::first_channel() const {
  const auto number = [&](size_t i) { return corpus_[i].audio.channel.value_or(0); };
  if (numbered_.empty() || std::ranges::count(numbered_, 0, number) > 0) return 0;
  const Utterance* doubtful = nullptr;
  for (const size_t i : numbered_) {
    const std::optional<AudioFacts> facts = facts_of(corpus_[i].audio.path);
    if (facts && number(i) >= facts->channels) return 1;
    if (facts && doubtful == nullptr) doubtful = &corpus_[i];
  }
  if (doubtful == nullptr) return 1;
  fail(doubtful->origin, ": ", channel_name_,
       " may count from 0 or from 1; write left or right, or count from 0 and name it "
       "channel_index");
}

Corpus Listing::finish() && {
  const int first = first_channel();
  for (const size_t i : numbered_) {
    std::optional<int>& channel = corpus_[i].audio.channel;
    channel = channel.value_or(0) - first;
  }
  return std::move(corpus_);
}

}  // namespace reel::speech
