// CSV and TSV with a header, as Common Voice, Hugging Face and SpeechBrain have; and without one,
// as LJSpeech has.
#include <algorithm>
#include <reel/core/log.hpp>
#include <reel/speech/corpus/cells.hpp>
#include <reel/speech/corpus/listing.hpp>
#include <reel/speech/corpus/readers.hpp>

namespace reel::speech {
namespace {

using Rows = std::vector<TableRow>;

constexpr std::string_view delimiters = "\t|;,";
constexpr size_t most_title_rows = 20;

struct Form {
  char delimiter;
  size_t first;  // the header's row, or else the first with an utterance
  bool has_header;
  int64_t line;
};

// The start of a table, which never has too many cells.
Rows top_rows(std::string_view text, char delimiter) {
  return split_cells(text.substr(0, most_cells - 1), delimiter);
}

class Table {
 public:
  Table(const std::filesystem::path& path, const CorpusOptions& options)
      : path_(path), listing_(path, options), choice_(options.text_column) {
    if (const int number = as_channel(choice_).value_or(0); number > 0) chosen_ = number - 1;
  }

  // The earliest row that is a header, or that names a recording. In a tie, the delimiter is the
  // one that text is least likely to hold.
  std::optional<Form> form_of(std::string_view text) {
    std::optional<Form> best;
    for (const char delimiter : delimiters) {
      const Rows rows = top_rows(text, delimiter);
      for (size_t i = 0; i < std::min(rows.size(), most_title_rows); ++i) {
        if (best && rows[i].line >= best->line) break;
        const bool header = is_header(rows[i]);
        if (!header && !is_utterance(rows[i], delimiter)) continue;
        best = {delimiter, i, header, rows[i].line};
      }
    }
    return best;
  }

  // LJSpeech's form is known even if its audio is not there.
  bool is_utterance(const TableRow& row, char delimiter) {
    const std::string& first = row.cells[0];
    if (row.cells.size() < 2 || first.empty()) return false;
    return has_audio_extension(first) || listing_.finder().find(first) ||
           (delimiter == '|' && words_of(first).size() == 1 && !names(row, Field::audio) &&
            !names(row, Field::text) &&
            (row.used_cells() == 3 || first.find_first_of("0123456789") != std::string::npos));
  }

  Corpus read(const Rows& rows, const Form& form) && {
    // The form was judged from the start alone, where a quote may have looked like plain text.
    if (form.first >= rows.size() || rows[form.first].line != form.line ||
        (form.has_header && !is_header(rows[form.first])))
      fail(path_, ":", form.line, ": the row is inside a quote that closes far below; remove it");
    const std::span body = std::span(rows).subspan(form.first);
    for (const TableRow& row : std::span(rows).first(form.has_header ? 0 : form.first))
      pass_heading(row);
    has_header_ = form.has_header;
    naming_errors(origin_of(body[0]), [&] {
      has_header_ ? name_columns(body[0]) : number_columns(body, form.delimiter);
    });
    for (const TableRow& row : body) {
      // Lists that are joined repeat the header.
      if (!has_header_ || row.cells != body[0].cells)
        naming_errors(origin_of(row), [&] { add(row); });
    }
    return std::move(listing_).finish();
  }

 private:
  std::string origin_of(const TableRow& row) const { return message(path_, ":", row.line); }

  bool names(const TableRow& row, Field::Kind kind) {
    return std::ranges::any_of(
        row.cells, [&](const std::string& name) { return listing_.field(name).kind == kind; });
  }

  bool is_header(const TableRow& row) {
    const bool has_text = row.cells.size() > 1 && (!choice_.empty() || names(row, Field::text));
    const bool is_cut =
        row.cells.size() > 1 || row.cells[0].find_first_of(delimiters) == std::string::npos;
    return names(row, Field::audio) && (has_text || (is_cut && !listing_.needs_text())) &&
           std::ranges::none_of(row.cells, has_audio_extension);
  }

  void pass_heading(const TableRow& row) {
    if (row.used_cells() < 2) return;
    if (names(row, Field::audio))
      fail(origin_of(row), ": the header has no column for the text; choose it with --text-column");
    logging::warn(origin_of(row), ": the row names no recording, and is taken as a heading");
  }

  void name_columns(const TableRow& header) {
    for (const std::string& name : header.cells) fields_.push_back(listing_.field(name));
    if (chosen_ && *chosen_ < fields_.size())
      fields_[*chosen_] = {fields_[*chosen_].name, Field::text};
    if (listing_.needs_text() && std::ranges::count(fields_, Field::text, &Field::kind) == 0)
      fail("there is no column \"", choice_, "\"");
    const auto has = [&](const char* name) {
      return std::ranges::count(header.cells, name, ascii_lower) > 0;
    };
    is_speechbrain_ = has("id") && has("wav");
  }

  void number_columns(std::span<const TableRow> rows, char delimiter) {
    if (!choice_.empty() && chosen_.value_or(0) == 0)
      fail("there is no header, so --text-column must be a number from 2, not ", choice_);
    const std::string& name = rows[0].cells[0];
    const bool is_in_wavs =
        !has_audio_extension(name) && listing_.finder()(name).parent_path().filename() == "wavs";
    const size_t usual = delimiter == '|' || is_in_wavs ? 3 : 2;
    const size_t count = chosen_ ? std::max({rows[0].cells.size(), *chosen_ + 1, usual}) : usual;
    for (size_t i = 0; i < count; ++i) fields_.push_back({message("column ", i + 1), Field::span});
    fields_[0].kind = Field::audio;
    check_width(rows[0]);
    const TwoCells cells = chosen_ || usual == 2 ? TwoCells::text_and_label : two_cells_of(rows);
    if (cells == TwoCells::in_doubt)
      fail("column 2 or 3 may be the text; choose it with --text-column 2 or 3");
    fields_[chosen_.value_or(cells == TwoCells::text_and_label ? 1 : 2)].kind = Field::text;
    has_spare_text_ = cells == TwoCells::text_twice;
  }

  void check_width(const TableRow& row) const {
    if (row.used_cells() <= fields_.size()) return;
    fail("it has ", row.used_cells(), " fields, not ", fields_.size(),
         has_header_
             ? "; put text that holds the delimiter in double quotes"
             : "; add a header that names the columns, or choose the text with --text-column");
  }

  // A note or a total, at the foot of a sheet, names no recording.
  bool lists_audio(const Row& row) const {
    const Value* audio = row.find(Field::audio);
    if (audio == nullptr || audio->text.empty()) return false;
    const std::vector<const Value*> texts = row.all(Field::text);
    return has_audio_extension(audio->text) || listing_.finder().find(audio->text) ||
           (!audio->text.starts_with('#') && !texts.empty() && !texts[0]->text.empty());
  }

  void add(const TableRow& cells) {
    Row row{.values = {}, .is_speechbrain = is_speechbrain_};
    for (size_t i = 0; i < std::min(cells.cells.size(), fields_.size()); ++i)
      row.values.push_back({&fields_[i], cells.cells[i]});
    if (has_spare_text_ && cells.used_cells() <= 2 && row.values.size() > 1) {
      row.values.resize(2);
      row.values[1].field = &fields_[2];
    }
    const std::string origin = origin_of(cells);
    if (!lists_audio(row)) return logging::warn(origin, ": the row names no recording; skipped");
    check_width(cells);
    if (listing_.needs_text() && row.all(Field::text).empty()) fail("it has no field for the text");
    if (!has_header_) check_unnamed(row);
    if (cells.may_hide_rows)
      logging::warn(origin,
                    ": a quoted cell runs over several lines; if those are rows, close its quote");
    listing_.add(row, origin);
  }

  // One number, or a letter, may be a speaker's.
  static void check_unnamed(const Row& row) {
    const Value* first = nullptr;
    for (const Value& value : row.values) {
      if (value.field->kind != Field::span) continue;
      if (is_among(ascii_lower(value.text), "left right"))
        fail(value.field->name, " may be a channel; add a header that names the columns");
      if (!as_time(value.text)) continue;
      if (first != nullptr) {
        fail(first->field->name, " and ", value.field->name,
             " may be times; add a header that names the columns, such as path,start,end,text");
      }
      first = &value;
    }
  }

  std::filesystem::path path_;
  Listing listing_;
  std::string choice_;            // of the text's column
  std::optional<size_t> chosen_;  // if that is a number
  std::vector<Field> fields_;
  bool has_header_ = false, is_speechbrain_ = false;
  bool has_spare_text_ = false;  // in the second cell, for a row without a third
};

}  // namespace

// A line or two of prose may look like rows, but not most.
bool looks_like_table(const std::filesystem::path& path, std::string_view text,
                      const CorpusOptions& options) {
  if (!options.text_column.empty()) return true;
  Table table(path, options);
  const std::optional<Form> form = table.form_of(text);
  const Rows all = top_rows(text, form ? form->delimiter : ' ');
  const std::span rows = std::span(all).subspan(form ? form->first : 0);
  const auto fits = [&](const TableRow& row) {
    if (!form) return std::ranges::any_of(row.cells, has_audio_extension);
    if (!form->has_header) return table.is_utterance(row, form->delimiter);
    return row.cells.size() == rows[0].cells.size();
  };
  return 2 * std::ranges::count_if(rows, fits) > std::ssize(rows);
}

Corpus read_table(const std::filesystem::path& path, std::string_view text,
                  const CorpusOptions& options) {
  const std::vector<Line> top = lines_of(text.substr(0, 4096));
  if (top.empty()) return {};
  Table table(path, options);
  const std::optional<Form> form = table.form_of(text);
  if (!form) {
    fail(path, ":", top[0].number,
         ": the format is not known: a table needs a header with a column such as path and one "
         "such as text");
  }
  return std::move(table).read(split_cells(text, form->delimiter, path), *form);
}

}  // namespace reel::speech
