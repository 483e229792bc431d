// Sets a run up: its folder, its corpus, its recipe and its first model.
#include <algorithm>
#include <numeric>
#include <reel/reel.hpp>
#include <reel/speech/train/loop.hpp>
#include <reel/speech/trainer.hpp>

namespace reel::speech {
namespace {

constexpr double decoded_at_start = 2 * 3600;  // seconds of audio

// A run keeps the recipe that it began with. Checkpoints of the first one do not name it.
int recipe_version(const RunFolder* folder) {
  const bool has_begun = saved_number(folder, "epochs", 0) > 0;
  return saved_number(folder, "recipe", has_begun ? 1 : Recipe::latest);
}

void check_enough(const Survey& survey) {
  const std::vector<std::string> texts = survey.texts();
  const size_t all = survey.findings().size();
  if (2 * texts.size() >= all && !std::ranges::all_of(texts, &std::string::empty)) return;
  logging::info(survey.report());
  if (2 * texts.size() < all || all == 0)
    fail("only ", texts.size(), " of the ", all,
         " utterances can be used, so training has not started; see the problems above");
  fail("every transcript is empty, so there is nothing to learn");
}

// Returns whether most of it is new, so that the model must learn to write from the start.
bool fit_alphabet(Recognizer& recognizer, const std::vector<std::string>& texts, int pieces) {
  const Alphabet& old = recognizer.alphabet();
  const std::vector<std::string> lacking = old.lacking(texts);
  if (lacking.empty() && pieces == 0) return false;
  Alphabet wider = old.with(lacking);
  const auto tokens = static_cast<int>(wider.tokens().size());
  if (pieces == 0 && !old.piece_model().empty()) pieces = tokens;
  if (pieces == 0)
    logging::info("The model's alphabet gains: ",
                  std::accumulate(lacking.begin(), lacking.end(), std::string()));
  recognizer.set_alphabet(pieces > 0 ? Alphabet::learn_pieces(texts, pieces) : std::move(wider));
  return pieces > 0 || 2 * std::ssize(lacking) > tokens;
}

Normalization normalization_for(const Corpus& train, const TrainOptions& options,
                                const Normalization& inherited) {
  const Normalization asked = options.normalization.value_or(Normalization(inherited.form));
  const std::string& language = options.language.empty() ? asked.language : options.language;
  return {asked.form,
          language.empty() ? language_of(texts_of(train), inherited.language) : language};
}

Recognizer new_recognizer(const Survey& survey, const TrainOptions& options) {
  RecognizerSettings settings{.features = options.features,
                              .model = options.model,
                              .head = options.head.value_or(HeadSettings())};
  if (settings.features.sample_rate == 0)
    settings.features.sample_rate = survey.suitable_sample_rate();
  return {settings,
          options.pieces > 0 ? Alphabet::learn_pieces(survey.texts(), options.pieces)
                             : Alphabet(survey.texts()),
          options.device};
}

Recognizer set_up_and_train(const Corpus& train, const Corpus& valid, const TrainOptions& options) {
  const auto group = training::ProcessGroup::join();
  check_recipe(options);
  if (options.head && options.head->is_transducer())
    std::ignore = Transducer(1, *options.head);  // which checks it
  // Before the audio is read, so that a folder or a model that will not do is known at once.
  std::optional<Recognizer> start;
  if (!options.from.empty()) start = Recognizer::load(options.from, options.device);
  std::optional<RunFolder> folder;
  if (!options.folder.empty())
    folder.emplace(options.folder, options.resume, options.checkpoint_seconds);
  const Normalization form =
      normalization_for(train, options, start ? start->settings().normalization : Normalization());
  Survey survey(train, form, decoded_at_start, group);
  check_enough(survey);

  RunFolder* const run = folder ? &*folder : nullptr;
  const Recipe recipe(options, survey.seconds(), recipe_version(run));
  manual_seed(options.seed);
  const bool is_young = !start || fit_alphabet(*start, survey.texts(), options.pieces);
  Recognizer recognizer = start ? *std::move(start) : new_recognizer(survey, recipe.options());
  if (!options.from.empty() && options.head) recognizer.set_head(*options.head);
  recognizer.set_normalization(form);
  survey.check_lengths(recognizer, options.max_seconds);
  check_enough(survey);
  logging::info(survey.report());
  if (is_young) {
    logging::info(
        "At first a model writes nothing, and its loss stays near 3 or more: blanks are CTC's "
        "easiest guess. "
        "That passes after some hundreds of steps, when it starts to find the letters.");
  }
  run_epochs(survey, valid, recognizer, recipe, run);
  return recognizer;
}

}  // namespace

Recognizer train_recognizer(const Corpus& train, const Corpus& valid, const TrainOptions& options) {
  constexpr const char* advice =
      ". Give it more memory and go on with --resume, or start again with a smaller batch_seconds, "
      "max_seconds or model";
  try {
    return set_up_and_train(train, valid, options);
  } catch (const OutOfMemory& error) {
    throw OutOfMemory(message(error.what(), advice));
  } catch (const std::bad_alloc&) {
    throw OutOfMemory(message("out of memory on cpu", advice));
  }
}

}  // namespace reel::speech
