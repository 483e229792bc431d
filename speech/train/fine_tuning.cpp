#include <numeric>
#include <reel/autograd/operations.hpp>
#include <reel/core/files.hpp>
#include <reel/core/log.hpp>
#include <reel/core/printable.hpp>
#include <reel/nn/lora.hpp>
#include <reel/speech/models/family.hpp>
#include <reel/speech/text/strings.hpp>
#include <reel/speech/train/fine_tuning.hpp>
#include <reel/speech/transcriber.hpp>

namespace reel::speech {
namespace {

// Returns the share of the alphabet that is new.
double fit_alphabet(Recognizer& recognizer, const std::vector<std::string>& texts, int pieces) {
  const Alphabet& old = recognizer.alphabet();
  const std::vector<std::string> lacking = old.lacking(texts);
  if (lacking.empty() && pieces == 0) return 0;
  const auto tokens = static_cast<int>(old.tokens().size() + lacking.size());
  if (pieces == 0 && !old.piece_model().empty()) pieces = tokens;
  if (pieces > 0) {
    recognizer.set_alphabet(Alphabet::learn_pieces(texts, pieces));
    return 1;
  }
  logging::info("The model's alphabet gains: ",
                printable(std::accumulate(lacking.begin(), lacking.end(), std::string())));
  recognizer.add_characters(lacking);
  return static_cast<double>(lacking.size()) / tokens;
}

// The commonest that the model hears in some utterances, with its share.
std::pair<std::string, double> language_heard(const Recognizer& recognizer, const Survey& survey) {
  std::vector<AudioSource> all;
  for (const Finding& finding : survey.findings()) {
    if (finding.is_usable() && finding.seconds <= 30) all.push_back(finding.utterance.audio);
  }
  std::vector<AudioSource> some(std::min<size_t>(all.size(), 12));
  for (size_t i = 0; i < some.size(); ++i) some[i] = all[i * all.size() / some.size()];
  Transcriber transcriber(recognizer, some, {.timed = false});
  std::map<std::string, double> votes;
  double total = 0;
  for (size_t i = 0; i < some.size(); ++i) {
    try {
      const std::string language = transcriber.next().language;
      if (language.empty()) continue;
      ++votes[language];
      ++total;
    } catch (const Error& error) {  // training will name the file
      logging::debug(error.what());
    }
  }
  const auto most =
      std::ranges::max_element(votes, {}, [](const auto& entry) { return entry.second; });
  if (votes.empty()) return {"en", 0};
  return {most->first, most->second / total};
}

void fit_language(Recognizer& recognizer, const Survey& survey, const std::string& given,
                  const training::ProcessGroup& group) {
  std::string heard;
  const bool is_given = !given.empty() && given != "und";
  group.on_first([&] {
    double share = 0;
    std::tie(heard, share) = language_heard(recognizer, survey);
    if (is_given) return;
    if (share <= 0.5)
      fail("the model cannot tell which language the corpus is in; name it with --language");
    logging::info("The corpus's language seems to be '", heard,
                  "'. If it is not, name it with --language.");
  });
  heard = group.broadcast(heard);
  const std::string code = is_given ? bare_language(given) : heard;
  recognizer.learn_language(code, heard);
  recognizer.set_search({.language = code});
}

// wav2vec2 reads the weight of its keys itself, so an adapter there would learn nothing.
void add_adapters(Recognizer& recognizer, int rank) {
  const auto is_in_block = [](const std::string& path) {
    return (path.find("layers.") != std::string::npos ||
            path.find("blocks.") != std::string::npos) &&
           !(path.starts_with("wav2vec2.") && path.ends_with("k_proj"));
  };
  nn::add_lora(recognizer, {.rank = rank, .chooses = is_in_block});
}

}  // namespace

bool adapt(Recognizer& recognizer, const Survey& survey, Recipe& recipe,
           const training::ProcessGroup& group) {
  const TrainOptions& options = recipe.options();
  const double new_share = fit_alphabet(recognizer, survey.texts(), options.pieces);
  const bool is_published = published(recognizer.settings()) != nullptr;
  if (is_published && new_share > 0) recipe.note_new_classes();
  if (options.head) recognizer.set_head(*options.head);
  if (recognizer.head().has_languages()) fit_language(recognizer, survey, options.language, group);
  if (!recognizer.has_logits() && !recognizer.head().has_languages())
    recognizer.set_search({.language = options.language});
  if (options.lora > 0) add_adapters(recognizer, options.lora);
  if (!is_published || new_share > 0) {
    for (Parameter& weight : recognizer.head().class_weights(recognizer.model()))
      weight.freeze(false);
  }
  return new_share > 0.5;
}

// The first values of each frozen weight are enough to tell another model.
TrainedPart::TrainedPart(Recognizer& recognizer, bool has_adapters) : recognizer_(recognizer) {
  // Our Conformer's running statistics change too, and it is small.
  if (!has_adapters || std::holds_alternative<ConformerSettings>(recognizer.settings().model))
    return;
  uint64_t hash = fnv1a("");
  for (nn::NamedParameter& each : nn::named_parameters(recognizer)) {
    if (!each.parameter.is_frozen()) {
      weights_.push_back(std::move(each));
      continue;
    }
    const std::vector<float> some =
        each.parameter.value().flatten().slice(0, 0, 16).to_vector<float>();
    hash = fnv1a({reinterpret_cast<const char*>(some.data()), some.size() * sizeof(float)}, hash);
  }
  frozen_hash_ = message(hash);
}

void TrainedPart::visit(nn::Visitor& v) {
  if (weights_.empty()) return recognizer_.visit(v);
  v.setting("frozen_weights", frozen_hash_);
  for (auto& [name, weight] : weights_) v(name, weight);
}

}  // namespace reel::speech
