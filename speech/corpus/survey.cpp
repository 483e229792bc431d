#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <ranges>
#include <reel/autograd/creation.hpp>
#include <reel/core/algorithms/rounding.hpp>
#include <reel/core/files.hpp>
#include <reel/core/printable.hpp>
#include <reel/core/support/json.hpp>
#include <reel/speech/models/head.hpp>
#include <reel/speech/survey.hpp>
#include <reel/training/loader.hpp>
#include <reel/training/progress.hpp>
#include <unordered_set>

namespace reel::speech {
namespace {

using training::fixed_text;

void examine(Finding& finding, bool decode) {
  try {
    AudioReader reader(finding.utterance.audio);
    finding.sample_rate = reader.file_rate();
    finding.seconds = reader.seconds(decode);
    finding.warning = reader.warning();
  } catch (const Error& error) {
    finding.problem = error.what();
  }
}

void examine_all(const std::vector<Finding*>& findings, bool decode) {
  constexpr int64_t each = 32;
  const auto work = [&](int64_t part) {
    for (int64_t i = part * each; i < std::min((part + 1) * each, std::ssize(findings)); ++i)
      examine(*findings[i], decode);
    return part;
  };
  // More threads than cores, since they mostly wait for the disk.
  training::Loader loader(
      ceil_div(std::ssize(findings), each), work,
      {.workers = std::max(num_threads(), 4), .prefetch = 4 * std::max(num_threads(), 4)});
  while (loader.next()) {
  }
}

// Ranks that have read the same lengths in the headers each decode their part. What is not plainly
// sound, every rank decodes for itself.
void decode_together(const std::vector<Finding*>& findings, const training::ProcessGroup& group) {
  uint64_t hash = fnv1a("");
  for (const Finding* finding : findings) hash = fnv1a(message(finding->seconds, " "), hash);
  if (std::ranges::count(group.all_gather(message(hash)), message(hash)) < group.size())
    return examine_all(findings, true);
  const std::vector<Finding*> own = group.shard(findings);
  examine_all(own, true);
  const std::unordered_set<const Finding*> is_own(own.begin(), own.end());
  std::vector<double> seconds;
  seconds.reserve(findings.size());
  for (const Finding* finding : findings) {
    const bool is_sound =
        is_own.contains(finding) && finding->is_usable() && finding->warning.empty();
    seconds.push_back(is_sound ? finding->seconds : 0);
  }
  seconds = group.all_reduce(tensor(seconds)).to_vector<double>();
  std::vector<Finding*> doubtful;
  for (size_t i = 0; i < findings.size(); ++i) {
    if (seconds[i] > 0) {
      findings[i]->seconds = seconds[i];
    } else if (!is_own.contains(findings[i])) {
      doubtful.push_back(findings[i]);
    }
  }
  examine_all(doubtful, true);
}

std::string right_aligned(const std::string& text, size_t width) {
  return std::string(width - std::min(width, text.size()), ' ') + text;
}

std::string histogram(const std::vector<const Finding*>& usable) {
  constexpr std::array edges{0, 1, 2, 4, 6, 8, 12, 16, 20, 30, 60};
  std::array<int64_t, edges.size()> counts{};
  for (const Finding* finding : usable)
    ++counts[std::ranges::upper_bound(edges, finding->seconds) - edges.begin() - 1];
  const auto is_used = [](int64_t count) { return count > 0; };
  std::string text = "Lengths:\n";
  for (size_t i = std::ranges::find_if(counts, is_used) - counts.begin();
       std::any_of(counts.begin() + i, counts.end(), is_used); ++i) {
    text +=
        message(right_aligned(i + 1 < edges.size() ? message(edges[i], " to ", edges[i + 1], " s")
                                                   : message("over ", edges[i], " s"),
                              12),
                right_aligned(message(counts[i]), 8), counts[i] > 0 ? " " : "",
                std::string(ceil_div(40 * counts[i], std::ranges::max(counts)), '#'), "\n");
  }
  return text;
}

std::string characters(const std::vector<const Finding*>& usable) {
  struct Use {
    int64_t count = 0;
    const Finding* first = nullptr;
  };
  std::map<char32_t, Use> uses;
  int64_t total = 0;
  for (const Finding* finding : usable) {
    for (const char32_t point : code_points(finding->utterance.text)) {
      if (uses[point].count++ == 0) uses[point].first = finding;
      ++total;
    }
  }
  constexpr int most_listed = 40;
  std::string all;
  std::string rare;
  int rare_count = 0;
  bool has_digits = false;
  for (const auto& [point, use] : uses) {
    const std::string shown = point == ' ' ? "(space)" : printable(utf8({&point, 1}));
    all += " " + shown;
    has_digits = has_digits || (point >= '0' && point <= '9');
    if (use.count < std::max<int64_t>(5, total / 50'000) && ++rare_count <= most_listed)
      rare +=
          message("  ", shown, "  ", use.count, use.count == 1 ? " time, at " : " times, first at ",
                  printable(use.first->utterance.origin), "\n");
  }
  return message(
      "Alphabet of ", uses.size(), ":", all, "\n",
      rare.empty() ? "" : "Rare characters, which a model will hardly learn:\n", rare,
      rare_count > most_listed ? message("  and ", rare_count - most_listed, " more\n") : "",
      has_digits ? "The text has digits. A model learns numbers better if they are spelled out.\n"
                 : "");
}

std::string noise_marks(const std::vector<Finding>& findings) {
  constexpr size_t most_listed = 20;
  std::map<std::string_view, int64_t> counts;
  for (const Finding& finding : findings) {
    for (const std::string& mark : finding.noise_marks) ++counts[mark];
  }
  if (counts.empty()) return "";
  std::vector<std::pair<std::string, int64_t>> marks(counts.begin(), counts.end());
  std::ranges::stable_sort(marks, std::ranges::greater(), [](auto& mark) { return mark.second; });
  std::string text = "Noise marks, which are dropped from the text:\n";
  for (const auto& [mark, count] : marks | std::views::take(most_listed))
    text += message("  ", printable(mark), "  ", count, count == 1 ? " time\n" : " times\n");
  if (marks.size() > most_listed) text += message("  and ", marks.size() - most_listed, " more\n");
  return text;
}

std::string complaints(const std::vector<Finding>& findings) {
  std::string text;
  for (const Finding& finding : findings) {
    const auto add = [&](const std::string& what) {
      text += message("  ", printable(finding.utterance.origin + ": " + what), "\n");
    };
    const std::string path = finding.utterance.audio.path;
    if (!finding.is_usable()) add(finding.problem + "; skipped");
    if (finding.is_usable() && !finding.warning.empty()) add(path + ": " + finding.warning);
    if (finding.is_usable() && finding.utterance.text.empty())
      add(path + ": its text is empty, so it is taken as silence");
  }
  return text.empty() ? "No problems.\n" : "Problems:\n" + text;
}

}  // namespace

std::string Finding::json() const {
  const AudioSource& audio = utterance.audio;
  return message(R"({"audio": )", json_text(audio.path.string()), R"(, "text": )",
                 json_text(utterance.text), R"(, "duration": )",
                 seconds > 0 ? json_text(std::round(seconds * 1e6) / 1e6) : "null",
                 audio.offset > 0 ? R"(, "offset": )" + json_text(audio.offset) : "",
                 audio.channel ? message(R"(, "channel": )", *audio.channel + 1) : "",
                 noise_marks.empty() ? "" : R"(, "noise_marks": )" + json_text(noise_marks.size()),
                 problem.empty() ? "" : R"(, "problem": )" + json_text(problem),
                 warning.empty() ? "" : R"(, "warning": )" + json_text(warning), "}");
}

std::vector<std::string> texts_of(const Corpus& corpus) {
  std::vector<std::string> texts;
  texts.reserve(corpus.size());
  for (const Utterance& utterance : corpus) texts.push_back(utterance.text);
  return texts;
}

Survey::Survey(const Corpus& corpus, const Normalization& form, double decoded_seconds,
               const training::ProcessGroup& group)
    : form_(form.decided_by(texts_of(corpus))) {
  for (const Utterance& utterance : corpus) {
    Finding& finding = findings_.emplace_back(utterance);
    finding.utterance.text = normalize_text(utterance.text, form_);
    if (form_.form != Normalization::none)
      without_noise_marks(utterance.text, &finding.noise_marks);
  }
  std::vector<Finding*> chosen;
  chosen.reserve(findings_.size());
  for (Finding& finding : findings_) chosen.push_back(&finding);
  examine_all(chosen, false);
  std::erase_if(chosen, [&](const Finding* finding) {
    return !finding->is_usable() || (decoded_seconds -= finding->seconds) < 0;
  });
  decode_together(chosen, group);
}

void Survey::check_lengths(const Recognizer& recognizer, double most_seconds) {
  if (const int64_t window = recognizer.model().window(); window > 0)
    most_seconds = std::min(
        most_seconds, static_cast<double>(window) / recognizer.settings().features.sample_rate);
  for (Finding& finding : findings_) {
    if (!finding.is_usable()) continue;
    const std::vector<int32_t> labels = recognizer.alphabet().encode(finding.utterance.text);
    const int64_t frames =
        recognizer.model().output_frames(recognizer.settings().features.frames_in(finding.seconds));
    const std::string path = finding.utterance.audio.path;
    if ((recognizer.has_logits() ? frames_needed(labels) : std::ssize(labels)) >
        recognizer.head().most_labels(frames))
      finding.problem =
          message(path, ": ", frames, " output frames cannot hold its ", labels.size(), " labels");
    if (finding.seconds > most_seconds)
      finding.problem = message(path, ": it lasts ", fixed_text(finding.seconds, 0),
                                " s, and training takes up to ", most_seconds,
                                " (max_seconds); `align` can find where to cut it");
  }
}

std::vector<std::string> Survey::texts() const {
  std::vector<std::string> texts;
  for (const Finding& finding : findings_) {
    if (finding.is_usable()) texts.push_back(finding.utterance.text);
  }
  return texts;
}

double Survey::seconds() const {
  double total = 0;
  for (const Finding& finding : findings_) total += finding.is_usable() ? finding.seconds : 0;
  return total;
}

int Survey::suitable_sample_rate() const {
  int64_t wide_less_narrow = 0;
  for (const Finding& finding : findings_)
    wide_less_narrow += finding.is_usable() ? (finding.sample_rate >= 16000 ? 1 : -1) : 0;
  return wide_less_narrow >= 0 ? 16000 : 8000;
}

std::string Survey::report() const {
  std::vector<const Finding*> usable;
  std::map<int, int64_t> rates;
  for (const Finding& finding : findings_) {
    if (finding.is_usable()) ++rates[usable.emplace_back(&finding)->sample_rate];
  }
  std::string text =
      message(usable.size(), " usable utterances of ", findings_.size(), ": ",
              fixed_text(seconds() / 3600, 2), " hours (", training::duration_text(seconds()), ")");
  for (const auto& [rate, count] : rates) text += message(", ", count, " at ", rate, " Hz");
  text += message(".\nText: ", description_of(form_), " (--normalization ", form_, ").\n");
  return text + (usable.empty() ? "" : histogram(usable) + characters(usable)) +
         noise_marks(findings_) + complaints(findings_);
}

}  // namespace reel::speech
