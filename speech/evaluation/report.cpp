// The page has no script, and its policy forbids any. Pictures are inside it, as data.
#include <png.h>

#include <algorithm>
#include <cmath>
#include <fstream>
#include <reel/core/files.hpp>
#include <reel/core/support/xml.hpp>
#include <reel/speech/evaluation.hpp>
#include <reel/training/progress.hpp>

namespace reel::speech {
namespace {

using training::fixed_text;

constexpr size_t most_shown = 25;
constexpr double longest_drawn = 20;  // seconds

constexpr const char* top = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Speech recognition report</title><style>
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 64em; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .4em .8em .4em 0; border-bottom: 1px solid #dde2e8 }
th, td:first-child { white-space: nowrap }
small { color: #566170 } img { max-width: 100% }
del { background: #fde0dd } ins { background: #dbeafe }
.wide { overflow-x: auto } svg text { font-size: 12px; text-anchor: middle } svg rect { fill: #dbeafe; stroke: #2563eb }
</style></head><body>
<h1>Speech recognition report</h1>
)";

std::string as_data(const char* type, std::string_view bytes) {
  constexpr std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text = message("data:", type, ";base64,");
  for (size_t i = 0; i < bytes.size(); i += 3) {
    uint32_t group = 0;
    for (size_t k = 0; k < 3; ++k)
      group = group << 8 | (i + k < bytes.size() ? static_cast<unsigned char>(bytes[i + k]) : 0U);
    for (size_t k = 0; k < 4; ++k)
      text += i + k <= bytes.size() ? digits[group >> (18 - 6 * k) & 63U] : '=';
  }
  return text;
}

// In grey, with the low bands at the bottom and the loud ones dark.
std::string png_of(const Features& features) {
  const auto [low, high] = std::ranges::minmax(features.values);
  std::vector<uint8_t> pixels;
  for (int64_t band = features.bands - 1; band >= 0; --band) {
    for (int64_t t = 0; t < features.frames; ++t)
      pixels.push_back(
          std::lround(255 - 255 * (features.frame(t)[band] - low) / (high - low + 1e-6F)));
  }
  png_image image{.version = PNG_IMAGE_VERSION,
                  .width = static_cast<png_uint_32>(features.frames),
                  .height = static_cast<png_uint_32>(features.bands),
                  .format = PNG_FORMAT_GRAY};
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string png(size, '\0');
  if (png_image_write_to_memory(&image, png.data(), &size, 0, pixels.data(), 0, nullptr) == 0)
    fail("cannot draw the spectrogram: ", std::string(image.message));
  return png.substr(0, size);
}

std::string differences(const Transcript& transcript) {
  std::string html;
  for (const auto& [said, heard] : word_differences(transcript.reference, transcript.hypothesis)) {
    if (said == heard) {
      html += xml_text(said) + " ";
      continue;
    }
    if (!said.empty()) html += "<del>" + xml_text(said) + "</del> ";
    if (!heard.empty()) html += "<ins>" + xml_text(heard) + "</ins> ";
  }
  return html;
}

std::string worst_section(const std::vector<const Transcript*>& worst) {
  std::string html = "<h2>The worst utterances</h2>\n";
  if (worst[0]->rates.word_errors == 0) return html + "<p>Every word is right.</p>\n";
  html +=
      "<p><del>Said but not heard</del>, and <ins>heard but not "
      "said</ins>.</p>\n<table><tr><th>Wrong words</th><th>Transcript</th></tr>\n";
  for (const Transcript* transcript : worst) {
    if (transcript->rates.word_errors == 0) break;
    html += message("<tr><td>", transcript->rates.word_errors, " of ", transcript->rates.words,
                    R"(</td><td><div dir="auto">)", differences(*transcript), "</div><small>",
                    xml_text(transcript->utterance.audio.path.string()), "</small></td></tr>\n");
  }
  return html + "</table>\n";
}

std::string picture_section(const Transcript& transcript, const Recognizer& recognizer,
                            const Decoder& decoder) {
  constexpr double pixels = 200;  // a second
  AudioSource audio = transcript.utterance.audio;
  std::vector<float> samples;
  const FeatureSettings settings{.sample_rate = recognizer.settings().features.sample_rate,
                                 .mels = 64};
  AudioReader(audio, settings.sample_rate)
      .append(samples, std::llround(longest_drawn * settings.sample_rate));
  const double seconds = static_cast<double>(samples.size()) / settings.sample_rate;
  if (seconds >= longest_drawn) audio.duration = longest_drawn;
  const auto x = [&](double time) { return fixed_text(60 + time * pixels, 1); };
  std::string svg = message(
      R"(<svg role="img" aria-label="Spectrogram and words" height="290" width=")",
      x(seconds + 0.2), R"("><image x="60" height="192" preserveAspectRatio="none" width=")",
      fixed_text(seconds * pixels, 1), "\" href=\"",
      as_data("image/png", png_of(log_mel(samples, settings))), "\"/>\n");
  for (int second = 0; second <= seconds; ++second)
    svg += message("<text y=\"206\" x=\"", x(second), "\">", fixed_text(audio.offset + second, 1),
                   " s</text>\n");
  const auto add_row = [&](const char* name, int y, const std::vector<Word>& words) {
    svg += message(R"(<text x="25" y=")", y + 12, "\">", name, "</text>\n");
    for (const Word& word : words) {
      if (!word.said) continue;
      svg += message("<rect height=\"10\" y=\"", y, "\" x=\"", x(word.start), "\" width=\"",
                     fixed_text((word.end - word.start) * pixels, 1), "\"><title>confidence ",
                     fixed_text(word.confidence, 2), "</title></rect><text y=\"", y + 24, "\" x=\"",
                     x((word.start + word.end) / 2), "\">", xml_text(word.text), "</text>\n");
    }
  };
  std::vector<Word> heard = recognizer.words(audio, decoder);
  for (Word& word : heard) {
    word.start -= audio.offset;
    word.end -= audio.offset;
  }
  std::string note;
  try {
    // More text than these frames can hold; the rest of it is found not to be said.
    const auto frames = static_cast<size_t>(seconds / recognizer.frame_seconds());
    const std::string start = utf8(code_points(transcript.reference).substr(0, 4 * frames));
    add_row("said", 216,
            recognizer.has_logits() ? align_text(recognizer.logits(audio), start,
                                                 recognizer.alphabet(), recognizer.frame_seconds())
                                          .words
                                    : align_text(heard, start).words);
  } catch (const Error& error) {
    note = message("<p>Its transcript cannot be aligned: ", xml_text(error.what()), "</p>\n");
  }
  add_row("heard", 252, heard);
  return message("<h2>Spectrogram and alignment</h2>\n<p><small>", xml_text(audio.path.string()),
                 "</small></p>\n<div class=\"wide\">", svg, "</svg></div>\n", note);
}

}  // namespace

bool is_report(const std::filesystem::path& path) {
  std::string start(512, '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  return start.find("<title>Speech recognition report</title>") != std::string::npos;
}

void write_report(const Evaluation& evaluation, const Recognizer& recognizer,
                  const std::filesystem::path& model_folder, const std::filesystem::path& path,
                  const Decoder& decoder) {
  if (evaluation.transcripts.empty()) fail("there is nothing to report");
  std::vector<const Transcript*> worst;
  worst.reserve(evaluation.transcripts.size());
  for (const Transcript& transcript : evaluation.transcripts) worst.push_back(&transcript);
  std::ranges::stable_sort(worst, std::ranges::greater(), [](const Transcript* t) {
    return std::pair(t->rates.word_errors, t->rates.wer());
  });
  worst.resize(std::min(worst.size(), most_shown));

  std::string html = message(top, "<p><strong>", evaluation, "</strong> on ",
                             evaluation.transcripts.size(), " utterances (", evaluation.rates.words,
                             " words), ", decoder ? "with a language model" : "decoded greedily",
                             ". Text is scored in this form: ", description_of(evaluation.form),
                             ".<br><small>", xml_text(model_folder.string()), "</small></p>\n");
  if (!evaluation.skipped.empty()) {
    html += message("<h2>Not scored: ", evaluation.skipped.size(), "</h2>\n<ul>\n");
    for (const std::string& reason : evaluation.skipped)
      html += "<li>" + xml_text(reason) + "</li>\n";
    html += "</ul>\n";
  }
  std::error_code ignored;
  const std::filesystem::path curves = model_folder / "curves.svg";
  html += "<h2>Training</h2>\n";
  html += std::filesystem::exists(curves, ignored)
              ? message(R"(<img alt="Training curves" src=")",
                        as_data("image/svg+xml", read_file(curves)), "\">\n")
              : "<p>The model's folder has no training curves.</p>\n";
  write_file(path, html + worst_section(worst) + picture_section(*worst[0], recognizer, decoder) +
                       "</body></html>\n");
}

}  // namespace reel::speech
