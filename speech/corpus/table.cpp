// CSV and TSV with a header, as Common Voice and Hugging Face have; and without one, as LJSpeech
// has.
#include <algorithm>
#include <array>
#include <reel/core/log.hpp>
#include <reel/speech/corpus/cells.hpp>
#include <reel/speech/corpus/readers.hpp>

namespace reel::speech {
namespace {

using Rows = std::vector<TableRow>;

constexpr std::string_view delimiters = "\t|;,";
constexpr size_t most_title_rows = 20;
constexpr size_t absent = SIZE_MAX;

const std::string& cell_of(const TableRow& row, size_t column) {
  static const std::string empty;
  return column < row.cells.size() ? row.cells[column] : empty;
}

size_t used_cells(const TableRow& row) {
  size_t count = row.cells.size();
  while (row.cells[count - 1].empty()) --count;
  return count;
}

constexpr size_t most_alike = 32;  // each such column is compared with the others, row by row

struct Form {
  char delimiter;
  size_t first;  // the header's row, or else the first with an utterance
  bool has_header;
  int64_t line;
};

bool names(const TableRow& row, Field::Kind kind) {
  return std::ranges::any_of(
      row.cells, [=](const std::string& name) { return Field::named(name).kind == kind; });
}

bool is_header(const TableRow& row) { return names(row, Field::audio) && names(row, Field::text); }

// LJSpeech's form is known even if its audio is not there.
bool is_utterance(const TableRow& row, char delimiter, const AudioFinder& finder) {
  const std::string& first = row.cells[0];
  if (row.cells.size() < 2 || first.empty()) return false;
  return has_audio_extension(first) || finder.find(first) ||
         (delimiter == '|' && used_cells(row) == 3 && words_of(first).size() == 1 &&
          !names(row, Field::text));
}

// The earliest row that is a header, or that names a recording. In a tie, the delimiter is the one
// that text is least likely to hold.
std::optional<Form> form_of(std::string_view text, const AudioFinder& finder) {
  std::optional<Form> best;
  for (const char delimiter : delimiters) {
    const Rows rows = split_cells(text.substr(0, most_cells - 1), delimiter);  // never too many
    for (size_t i = 0; i < std::min(rows.size(), most_title_rows); ++i) {
      if (best && rows[i].line >= best->line) break;
      const bool header = is_header(rows[i]);
      if (!header && !is_utterance(rows[i], delimiter, finder)) continue;
      best = {delimiter, i, header, rows[i].line};
    }
  }
  return best;
}

// Whether the third cell is mostly a number, or one word after several.
bool has_label_third(const Rows& rows) {
  const auto is_label = [](const TableRow& row) {
    const std::string& third = cell_of(row, 2);
    return third.find_first_not_of("0123456789.,") == std::string::npos ||
           (words_of(third).size() == 1 && words_of(cell_of(row, 1)).size() > 1);
  };
  const auto has_third = [](const TableRow& row) { return !cell_of(row, 2).empty(); };
  return 2 * std::ranges::count_if(
                 rows, [&](const TableRow& row) { return has_third(row) && is_label(row); }) >
         std::ranges::count_if(rows, has_third);
}

class Columns {
 public:
  Columns(const Rows& rows, const Form& form, const AudioFinder& finder)
      : count_(rows[form.first].cells.size()) {
    of_.fill(absent);
    if (form.has_header) {
      for (int kind = 0; kind < Field::other; ++kind)
        choose(static_cast<Field::Kind>(kind), rows, form.first);
      if (of_[Field::end] != absent && of_[Field::offset] == absent)
        fail("there is a column for the end, but none for the start; name it start");
      // Alone it only describes the file, and may not be in seconds.
      if (of_[Field::offset] == absent) of_[Field::duration] = absent;
      return;
    }
    // LJSpeech has the text twice, the second time with its numbers spelled out. Lists for speech
    // synthesis look alike, but may have a speaker there.
    const std::string& name = rows[form.first].cells[0];
    const bool is_in_wavs =
        !has_audio_extension(name) && finder(name).parent_path().filename() == "wavs";
    count_ = form.delimiter == '|' || is_in_wavs ? 3 : 2;
    of_[Field::audio] = 0;
    of_[Field::text] = count_ == 3 && !has_label_third(rows) ? 2 : 1;
    other_text_ = 1;
    has_header_ = false;
  }

  // A note or a total, at the foot of a sheet, names no recording.
  bool lists_audio(const TableRow& row, const AudioFinder& finder) const {
    const std::string& name = cell_of(row, of_[Field::audio]);
    return !name.empty() && (has_audio_extension(name) || finder.find(name) ||
                             (!name.starts_with('#') && !text_of(row).empty()));
  }

  Utterance read(const TableRow& row, const AudioFinder& finder) const {
    if (used_cells(row) > count_) {
      fail("it has ", used_cells(row), " fields, not ", count_,
           has_header_ ? "; put text that holds the delimiter in double quotes"
                       : "; add a header that names the columns path and text");
    }
    if (row.cells.size() <= std::min(of_[Field::text], other_text_))
      fail("it has no field for the text");
    Utterance utterance;
    utterance.audio.path = finder(cell_of(row, of_[Field::audio]));
    utterance.text = normalize_text(text_of(row), Normalization::none);
    set_stretch(utterance.audio, parse_seconds(cell_of(row, of_[Field::offset]), "start"),
                parse_seconds(cell_of(row, of_[Field::duration]), "duration"),
                parse_seconds(cell_of(row, of_[Field::end]), "end"));
    return utterance;
  }

 private:
  const std::string& text_of(const TableRow& row) const {
    return cell_of(row, cell_of(row, of_[Field::text]).empty() ? other_text_ : of_[Field::text]);
  }

  void choose(Field::Kind kind, const Rows& rows, size_t header) {
    const std::vector<std::string>& heads = rows[header].cells;
    size_t& chosen = of_[kind];
    size_t rival = absent, alike = 0;
    for (size_t i = 0; i < heads.size(); ++i) {
      const Field field = Field::named(heads[i]);
      if (field.kind != kind) continue;
      if (++alike > most_alike)
        fail("there are more than ", most_alike, " columns such as \"", heads[i], "\"");
      const auto differs = [&](const TableRow& row) {
        return row.line > rows[header].line && cell_of(row, i) != cell_of(row, chosen);
      };
      if (chosen == absent || field.rank < Field::named(heads[chosen]).rank) {
        chosen = i;
        rival = absent;
      } else if (field.rank == Field::named(heads[chosen]).rank &&
                 std::ranges::any_of(rows, differs)) {
        rival = i;
      }
    }
    if (rival != absent)
      fail("the columns \"", heads[chosen], "\" and \"", heads[rival],
           "\" could both be meant; rename or remove one");
  }

  std::array<size_t, Field::other> of_{};
  size_t count_, other_text_ = absent;
  bool has_header_ = true;
};

}  // namespace

bool has_table_header(std::string_view text) {
  return std::ranges::any_of(delimiters, [&](char delimiter) {
    const Rows rows = split_cells(text.substr(0, 4096), delimiter);
    return !rows.empty() && is_header(rows[0]);
  });
}

Corpus read_table(const std::filesystem::path& path, std::string_view text) {
  const std::vector<Line> top = lines_of(text.substr(0, 4096));
  if (top.empty()) return {};
  const AudioFinder finder(path.parent_path());
  const std::optional<Form> form = form_of(text, finder);
  if (!form) {
    fail(path, ":", top[0].number,
         ": the format is not known: a table needs a header with a column such as path and one "
         "such as text");
  }
  const Rows rows = split_cells(text, form->delimiter, path);
  // The form was judged from the start alone, where a quote may have looked like plain text.
  if (form->first >= rows.size() || rows[form->first].line != form->line ||
      (form->has_header && !is_header(rows[form->first])))
    fail(path, ":", form->line, ": the row is inside a quote that closes far below; remove it");
  const auto origin_of = [&](const TableRow& row) { return message(path, ":", row.line); };
  const Columns columns =
      naming_errors(origin_of(rows[form->first]), [&] { return Columns(rows, *form, finder); });
  Corpus corpus;
  for (size_t i = 0; i < rows.size(); ++i) {
    const TableRow& row = rows[i];
    if (i < form->first && !form->has_header && used_cells(row) > 1) {
      if (names(row, Field::audio))
        fail(origin_of(row), ": the header has no column for the text; name it text");
      logging::warn(origin_of(row), ": the row names no recording, and is taken as a heading");
    }
    // Lists that are joined repeat the header.
    if (i < form->first || (form->has_header && row.cells == rows[form->first].cells)) continue;
    if (!columns.lists_audio(row, finder)) {
      logging::warn(origin_of(row), ": the row names no recording; skipped");
      continue;
    }
    if (row.may_hide_rows)
      logging::warn(origin_of(row),
                    ": a quoted cell runs over several lines; if those are rows, close its quote");
    corpus.push_back(naming_errors(origin_of(row), [&] { return columns.read(row, finder); }));
    corpus.back().origin = origin_of(row);
  }
  return corpus;
}

}  // namespace reel::speech
