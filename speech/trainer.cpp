#include <algorithm>
#include <charconv>
#include <cmath>
#include <deque>
#include <numeric>
#include <reel/core/readback.hpp>
#include <reel/reel.hpp>
#include <reel/speech/evaluation.hpp>
#include <reel/speech/recipe.hpp>
#include <reel/speech/run_folder.hpp>
#include <reel/speech/trainer.hpp>
#include <reel/speech/training_step.hpp>

namespace reel::speech {
namespace {

using training::duration_text;
using training::fixed_text;

constexpr int reports = 8;
constexpr double warmup_share = 0.1;
constexpr double decoded_at_start = 2 * 3600;  // seconds of audio

// An epoch's plan and each of its batches have a random stream of their own, so the batches do not
// depend on which thread makes them.
Random random_for(uint64_t seed, int epoch, int64_t batch = -1) {
  return Random(seed, (static_cast<uint64_t>(epoch) << 32) + batch + 1);
}

int64_t total(const training::ProcessGroup& group, int64_t own) {
  return group.all_reduce(tensor(own)).item<int64_t>();
}

// A run keeps the batches that were planned for the ranks that began it, so any number can go on.
int planned_ranks(const RunFolder* folder) {
  const std::string saved = folder != nullptr ? folder->saved_setting("planned_ranks") : "";
  int ranks = 0;
  std::from_chars(saved.data(), saved.data() + saved.size(), ranks);
  return ranks > 0 && ranks < 1'000'000 ? ranks : training::ProcessGroup::current().size();
}

class Trainer {
 public:
  Trainer(const Survey& survey, Recognizer& recognizer, const TrainOptions& options,
          RunFolder* folder)
      : folder_(folder),
        planned_ranks_(planned_ranks(folder)),
        set_(survey, recognizer,
             {options.batch_seconds, options.augment, int64_t{options.cache_mib} << 20,
              options.device.is_cuda(), planned_ranks_}),
        recognizer_(recognizer),
        options_(options),
        epochs_(options.epochs > 0
                    ? options.epochs
                    : static_cast<int>(std::clamp<double>(
                          std::round(options.hours * 3600 / survey.seconds()), options.least_epochs,
                          std::max(options.least_epochs, 200)))),
        steps_(count_steps()),
        adamw_(nn::parameters(recognizer.model()), optimizer_options()),
        epoch_totals_(Parameter::buffer(zeros({2}, {DType::float64, options.device}))) {}

  /// `valid` is this rank's part.
  void run(const Corpus& valid) {
    if (group_.size() > 1) group_.broadcast_state(*this);  // which compares corpora and recipes too
    if (folder_ != nullptr) folder_->begin(*this);
    training::Progress progress(steps_ - step_);
    progress.print(
        message(step_ > 0 ? message("Resuming at step ", step_, ": training ") : "Training ",
                nn::parameter_count(recognizer_.model()), " weights on ", place(), " for ", epochs_,
                " epochs (", steps_, " steps)."));
    if (epoch_ < epochs_) set_.fill_cache(group_);
    while (epoch_ <= epochs_) {
      const auto epoch = static_cast<int>(epoch_);
      const std::string status =
          message("epoch ", epoch, "/", epochs_, ", loss ", fixed_text(finish_epoch(progress), 3));
      progress.set_status(status);
      if (epoch * reports / epochs_ > (epoch - 1) * reports / epochs_)
        report(progress, status, valid, epoch);
    }
    progress.print(message("Trained in ", duration_text(progress.elapsed()), ": ",
                           fixed_text(seconds_heard_ / 60 / progress.elapsed(), 2),
                           " hours of audio a minute."));
    if (folder_ != nullptr) folder_->finish(recognizer_);
  }

  void visit(nn::Visitor& v) {
    v.setting("corpus.utterances", message(set_.size()));
    v.setting("corpus.hash", message(set_.hash()));
    v.setting("planned_ranks", message(planned_ranks_));
    v.setting("epochs", message(epochs_));
    visit_recipe(v, options_, recognizer_.settings());
    v("model", recognizer_.model());
    v("optimizer", adamw_);
    v("epoch", epoch_);
    v("batch", batch_);
    v("step", step_);
    v("epoch_totals", epoch_totals_);
  }

 private:
  // A step whose gradient's norm is on its way from the device.
  struct Unchecked {
    int64_t step;
    const TrainingSet::BatchPlan* plan;
    Readback norm;
  };

  std::string place() const {
    if (group_.size() == 1) return to_string(options_.device);
    // With many ranks a batch outgrows `batch_seconds`, since each needs a sample.
    const std::vector<TrainingSet::BatchPlan> plans = plan(1);
    double seconds = 0;
    for (const TrainingSet::BatchPlan& batch : plans) seconds += set_.seconds(batch);
    return message(group_.size(), " ranks (the first on ", options_.device, " with ", num_threads(),
                   num_threads() == 1 ? " thread" : " threads", "; they share batches of about ",
                   fixed_text(seconds / static_cast<double>(plans.size()), 0), " s)");
  }

  std::vector<TrainingSet::BatchPlan> plan(int epoch) const {
    Random random = random_for(options_.seed, epoch);
    return set_.plan_epoch(random);
  }

  int64_t count_steps() const {
    int64_t steps = 0;
    for (int epoch = 1; epoch <= epochs_; ++epoch) steps += std::ssize(plan(epoch));
    return steps;
  }

  optim::AdamWOptions optimizer_options() const {
    const auto rising = static_cast<int64_t>(warmup_share * static_cast<double>(steps_));
    return {.lr = learning_rate(options_, recognizer_.settings().model),
            .beta2 = 0.98,
            .weight_decay = options_.weight_decay,
            .max_grad_norm = 1,
            .schedule = optim::warmup(rising, optim::linear_decay(steps_ - rising))};
  }

  std::string names_in(const TrainingSet::BatchPlan& plan) const {
    std::string names;
    for (const TrainingSet::Sample& sample : plan) {
      for (const int64_t i : sample)
        names += message("\n  ", set_.utterance(i).origin, ": ", set_.utterance(i).audio.path);
    }
    return names;
  }

  void check_steps(std::deque<Unchecked>& steps, bool wait) {
    constexpr int most_in_a_row = 20;
    for (; !steps.empty() && (wait || steps.front().norm.ready()); steps.pop_front()) {
      Unchecked& first = steps.front();
      bad_in_a_row_ = std::isfinite(first.norm.get()) ? 0 : bad_in_a_row_ + 1;
      if (bad_in_a_row_ == most_in_a_row)
        fail("training has diverged: ", most_in_a_row,
             " steps in a row gave NaN or infinity; try a smaller lr");
      if (bad_in_a_row_ == 1 && group_.is_first())
        logging::warn(
            "step ", first.step,
            " gave NaN or infinity, and changed no weight. Its batch was:", names_in(*first.plan));
    }
  }

  // Returns the epoch's mean loss of a label. The device is waited for only then.
  double finish_epoch(training::Progress& progress) {
    const auto epoch = static_cast<int>(epoch_);
    const std::vector<TrainingSet::BatchPlan> plans = plan(epoch);
    if (batch_ < 0 || batch_ > std::ssize(plans))
      fail("the checkpoint stands at batch ", batch_, " of ", plans.size());
    const auto make = [&, first = batch_](int64_t i) {
      Random random = random_for(options_.seed, epoch, first + i);
      return set_.make_batch(plans[first + i], random, group_);
    };
    // A GPU takes batches faster than one thread makes them; on the CPU, training needs the cores.
    const int workers =
        options_.device.is_cuda() ? std::clamp(num_threads() - 1, 1, 32) : 1 + num_threads() / 8;
    std::deque<Unchecked> unchecked;
    nn::set_training(recognizer_.model(), true);
    for (const Batch& batch :
         training::Loader(std::ssize(plans) - batch_, make, {workers, 4 + 2 * workers})) {
      const TrainingSet::BatchPlan& current = plans[batch_++];
      ++step_;
      progress.advance();
      const auto [loss, norm] = step_on(batch, current);
      if (!loss.defined()) continue;
      seconds_heard_ += set_.seconds(current);
      unchecked.push_back({step_, &current, Readback(norm.array())});
      check_steps(unchecked, false);
      if (folder_ != nullptr) folder_->after_step(step_, {{"loss", loss}, {"gradient norm", norm}});
    }
    check_steps(unchecked, true);
    nn::set_training(recognizer_.model(), false);
    const std::vector<double> totals = epoch_totals_.value().to_vector<double>();
    if (totals[1] == 0)
      fail("no step of epoch ", epoch, " could be taken; try a smaller lr, or shorter utterances");
    nn::init::constant(epoch_totals_, 0);
    ++epoch_;
    batch_ = 0;
    return totals[0] / totals[1];
  }

  TrainingStep::Result step_on(const Batch& batch, const TrainingSet::BatchPlan& plan) {
    try {
      return step_function_(batch.to(options_.device));
    } catch (const OutOfMemory& error) {
      if (group_.size() > 1) throw;  // the others cannot take the step without this one
      logging::warn(error.what(), ", even for one sample, so step ", step_,
                    " is skipped. Its batch was:", names_in(plan));
      return {};
    }
  }

  // Scores every rank's part, and keeps the transcripts of this one's.
  Evaluation score(const Corpus& own) const {
    Evaluation scored;
    std::string problem;
    try {
      if (!own.empty()) scored = evaluate(recognizer_, own);
    } catch (const Error& error) {
      problem = error.what();
    }
    if (total(group_, std::ssize(scored.transcripts)) == 0) fail(group_.broadcast(problem));
    ErrorRates& rates = scored.rates;
    const std::vector<int64_t> sums =
        group_
            .all_reduce(tensor(std::vector{rates.word_errors, rates.words, rates.character_errors,
                                           rates.characters}))
            .to_vector<int64_t>();
    rates = {sums[0], sums[1], sums[2], sums[3]};
    return scored;
  }

  // Scores the validation set, and shows one of its transcripts, or else one from training.
  void report(training::Progress& progress, const std::string& status, const Corpus& valid,
              int epoch) {
    Random random(epoch);
    const bool validates = total(group_, std::ssize(valid)) > 0;
    Evaluation scored;
    try {
      scored = score(
          validates ? valid : group_.shard(Corpus{set_.utterance(random.integer(0, set_.size()))}));
    } catch (const Error& error) {
      return progress.print(message(status, "; cannot score: ", error.what()));
    }
    progress.print(validates ? message(status, ", validation ", scored.rates) : status);
    if (folder_ != nullptr && validates)
      folder_->log(
          step_, {{"validation WER", scored.rates.wer()}, {"validation CER", scored.rates.cer()}});
    if (scored.transcripts.empty()) return;
    const Transcript& sample =
        scored.transcripts[random.integer(0, std::ssize(scored.transcripts))];
    progress.print("  said:  " + sample.reference);
    progress.print("  heard: " + sample.hypothesis);
    if (sample.hypothesis.empty() && !sample.reference.empty() && epoch == epochs_)
      progress.print(
          "The model still writes only blanks: train it for more epochs, or check that the texts "
          "match the audio.");
  }

  RunFolder* folder_;
  int planned_ranks_;
  TrainingSet set_;
  Recognizer& recognizer_;
  training::DataParallel parallel_{recognizer_.model()};
  training::ProcessGroup group_ = parallel_.group();
  const TrainOptions& options_;
  int epochs_;
  int64_t steps_;
  optim::AdamW adamw_;
  Parameter epoch_totals_;
  TrainingStep step_function_{recognizer_.model(), parallel_, adamw_, epoch_totals_};
  int64_t epoch_ = 1, batch_ = 0, step_ = 0;  // the last two count what has been done
  double seconds_heard_ = 0;                  // since this process began
  int bad_in_a_row_ = 0;
};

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
  std::vector<std::string> tokens = old.tokens();
  tokens.insert(tokens.end(), lacking.begin(), lacking.end());
  if (pieces == 0 && !old.piece_model().empty()) pieces = static_cast<int>(std::ssize(tokens));
  if (pieces == 0)
    logging::info("The model's alphabet gains: ",
                  std::accumulate(lacking.begin(), lacking.end(), std::string()));
  recognizer.set_alphabet(pieces > 0 ? Alphabet::learn_pieces(texts, pieces)
                                     : Alphabet::of_tokens(tokens));
  return pieces > 0 || 2 * lacking.size() > tokens.size();
}

Recognizer new_recognizer(const Survey& survey, const TrainOptions& options) {
  RecognizerSettings settings{options.features, options.model,
                              options.normalization.value_or(Normalization::standard)};
  if (settings.features.sample_rate == 0)
    settings.features.sample_rate = survey.suitable_sample_rate();
  return {settings,
          options.pieces > 0 ? Alphabet::learn_pieces(survey.texts(), options.pieces)
                             : Alphabet(survey.texts()),
          options.device};
}

Corpus readable_part(const Corpus& valid, const training::ProcessGroup& group) {
  Corpus kept;
  const Survey survey(group.shard(valid), Normalization::none);
  for (const Finding& finding : survey.findings()) {
    if (finding.is_usable()) {
      kept.push_back(finding.utterance);
    } else {
      logging::warn(finding.utterance.origin, ": ", finding.problem, "; skipped");
    }
  }
  if (total(group, std::ssize(kept)) == 0 && !valid.empty())
    fail("none of the ", valid.size(), " validation utterances can be read");
  return kept;
}

}  // namespace

Recognizer train_recognizer(const Corpus& train, const Corpus& valid, const TrainOptions& options) {
  const auto group = training::ProcessGroup::join();
  check_recipe(options);
  // Before the audio is read, so that a folder or a model that will not do is known at once.
  std::optional<Recognizer> start;
  if (!options.from.empty()) start = Recognizer::load(options.from, options.device);
  std::optional<RunFolder> folder;
  if (!options.folder.empty())
    folder.emplace(options.folder, options.resume, options.checkpoint_seconds);
  const Normalization form = options.normalization.value_or(start ? start->settings().normalization
                                                                  : Normalization::standard);
  Survey survey(train, form, decoded_at_start, group);
  check_enough(survey);

  manual_seed(options.seed);
  const bool is_young = !start || fit_alphabet(*start, survey.texts(), options.pieces);
  Recognizer recognizer = start ? *std::move(start) : new_recognizer(survey, options);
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
  Trainer(survey, recognizer, options, folder ? &*folder : nullptr)
      .run(readable_part(valid, group));
  return recognizer;
}

}  // namespace reel::speech
