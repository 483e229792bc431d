// Sets a run up: its folder, its corpus, its recipe and its first model.
#include <algorithm>
#include <reel/reel.hpp>
#include <reel/speech/models/family.hpp>
#include <reel/speech/text/strings.hpp>
#include <reel/speech/train/fine_tuning.hpp>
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

// A corpus that is all in capitals says nothing about case, and capitals take many more tokens.
Normalization::Form form_for(const Recognizer& start, const std::vector<std::string>& texts) {
  const Normalization::Form own = start.settings().normalization.form;
  if (own != Normalization::none || published(start.settings()) == nullptr) return own;
  const auto is_in = [&](bool upper) {
    return std::ranges::all_of(texts, [&](const std::string& text) {
      const std::string spoken = without_noise_marks(text);
      return in_case(spoken, upper) == spoken;
    });
  };
  if (!is_in(true) || is_in(false)) return own;
  logging::info("The transcripts are all in capitals, so the model learns them in lower case.");
  return Normalization::lower;
}

Normalization normalization_for(const Corpus& train, const TrainOptions& options,
                                const Recognizer* start) {
  const std::vector<std::string> texts = texts_of(train);
  const Normalization asked =
      options.normalization
          ? *options.normalization
          : Normalization(start != nullptr ? form_for(*start, texts) : Normalization::standard);
  const std::string& language = options.language.empty() ? asked.language : options.language;
  if (start != nullptr && start->head().has_languages() && !language.empty()) {
    // Whisper may learn a language of which ICU has not heard, and only these have rules of their
    // own.
    const std::string code = bare_language(language);
    return {asked.form,
            code == "tr" || code == "az" || code == "lt" || code == "el" ? code : "und"};
  }
  if (!language.empty()) return {asked.form, language};
  return {asked.form,
          language_of(texts, start != nullptr ? start->settings().normalization.language : "")};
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
  const Normalization form = normalization_for(train, options, start ? &*start : nullptr);
  Survey survey(train, form, decoded_at_start, group);
  check_enough(survey);

  RunFolder* const run = folder ? &*folder : nullptr;
  Recipe recipe(options, survey.seconds(), recipe_version(run), start ? &*start : nullptr);
  manual_seed(options.seed);
  const bool is_young = !start || adapt(*start, survey, recipe, group);
  Recognizer recognizer = start ? *std::move(start) : new_recognizer(survey, recipe.options());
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
