#include <algorithm>
#include <reel/core/printable.hpp>
#include <reel/reel.hpp>
#include <reel/speech/models/head.hpp>
#include <reel/speech/train/fine_tuning.hpp>
#include <reel/speech/train/health.hpp>
#include <reel/speech/train/loop.hpp>
#include <reel/speech/train/memory_budget.hpp>
#include <reel/speech/train/training_step.hpp>
#include <reel/speech/train/validation.hpp>

namespace reel::speech {
namespace {

using training::duration_text;
using training::fixed_text;

constexpr int reports = 8;

// An epoch's plan and each of its batches have a random stream of their own, so the batches do not
// depend on which thread makes them.
Random random_for(uint64_t seed, int epoch, int64_t batch = -1) {
  return Random(seed, (static_cast<uint64_t>(epoch) << 32) + batch + 1);
}

class Trainer {
 public:
  Trainer(const Survey& survey, const Corpus& valid, Recognizer& recognizer, const Recipe& recipe,
          RunFolder* folder)
      : folder_(folder),
        recipe_(recipe),
        epochs_(recipe.epochs(survey.seconds())),
        planned_ranks_(saved_number(folder, "planned_ranks", group_.size())),
        set_(survey, recognizer,
             {options_.batch_seconds, options_.augment, int64_t{options_.cache_mib} << 20,
              options_.device.is_cuda(), planned_ranks_}),
        recognizer_(recognizer),
        steps_(count_steps()),
        adamw_(recipe.optimizer(recognizer, steps_)),
        epoch_totals_(Parameter::buffer(zeros({2}, {DType::float64, options_.device}))),
        validation_(valid, recognizer, trained_, group_),
        has_validated_(folder != nullptr && !folder->saved_setting("validation.hash").empty()) {
    const TuningMode mode{budget_.recomputes, options_.augment.band_mask,
                          options_.augment.frame_mask};
    recognizer.model().set_tuning(mode);
    recognizer.head().set_tuning(mode);
  }

  void run() {
    if (group_.size() > 1) group_.broadcast_state(*this);  // which compares corpora and recipes too
    if (folder_ != nullptr) folder_->begin(*this);
    training::Progress progress(steps_ - step_);
    progress.print(
        message(step_ > 0 ? message("Resuming at step ", step_, ": training ") : "Training ",
                nn::parameter_count(trained_), " weights on ", place(), " for ", epochs_,
                " epochs (", steps_, " steps)."));
    if (!validation_.is_empty() && !has_validated_ && epoch_ <= epochs_)
      report(progress, "at the start");
    if (epoch_ < epochs_) set_.fill_cache(group_);
    while (epoch_ <= epochs_) {
      const auto epoch = static_cast<int>(epoch_);
      const std::string status =
          message("epoch ", epoch, "/", epochs_, ", loss ", fixed_text(finish_epoch(progress), 3));
      progress.set_status(status);
      if (epoch * reports / epochs_ == (epoch - 1) * reports / epochs_) continue;
      set_.check_audio();
      report(progress, status);
      if (step_ >= 5000 && 4 * epoch >= epochs_) check_learning(80);
    }
    progress.print(message("Trained in ", duration_text(progress.elapsed()), ": ",
                           fixed_text(seconds_heard_ / 60 / progress.elapsed(), 2),
                           " hours of audio a minute."));
    if (folder_ != nullptr) folder_->end();
    validation_.restore_best();
    nn::merge_lora(recognizer_);
    const bool is_trial = options_.epochs > 0 && epochs_ < 10 && steps_ < 2000;
    if (steps_ >= 200 && !is_trial) check_learning(60);
    if (folder_ != nullptr) folder_->save_model(recognizer_);
  }

  void visit(nn::Visitor& v) {
    v.setting("corpus.utterances", message(set_.size()));
    v.setting("corpus.hash", message(set_.hash()));
    v.setting("planned_ranks", message(planned_ranks_));
    v.setting("epochs", message(epochs_));
    recipe_.name_settings(v, recognizer_.settings());
    v("memory", budget_);
    v("model", trained_);
    v("optimizer", adamw_);
    v("epoch", epoch_);
    v("batch", batch_);
    v("step", step_);
    v("epoch_totals", epoch_totals_);
    if (has_validated_) v("validation", validation_);
  }

 private:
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
    nn::set_training(recognizer_, true);
    for (const Batch& batch :
         training::Loader(std::ssize(plans) - batch_, make, {workers, 4 + 2 * workers})) {
      const TrainingSet::BatchPlan& current = plans[batch_++];
      ++step_;
      progress.advance();
      const auto [loss, norm] = step_function_(batch.to(options_.device));
      seconds_heard_ += set_.seconds(current);
      health_.add_step(step_, current, norm);
      if (folder_ != nullptr) folder_->after_step(step_, {{"loss", loss}, {"gradient norm", norm}});
    }
    health_.finish_steps();
    nn::set_training(recognizer_, false);
    const std::vector<double> totals = epoch_totals_.value().to_vector<double>();
    if (2 * totals[1] <= static_cast<double>(plans.size()))
      fail("training has diverged: half or more of the steps of epoch ", epoch,
           " gave NaN or infinity; try a smaller lr");
    nn::init::constant(epoch_totals_, 0);
    ++epoch_;
    batch_ = 0;
    return totals[0] / totals[1];
  }

  // Scores the validation set, and shows one of its transcripts, or else one from training.
  void report(training::Progress& progress, std::string status) {
    Random random(step_);
    Evaluation scored;
    if (validation_.is_empty()) {
      scored =
          evaluate_together(recognizer_, {set_.utterance(random.integer(0, set_.size()))}, group_);
    } else {
      scored = validation_.score();
      has_validated_ = true;
      // Random weights can score better than a young model that writes only blanks.
      if (step_ > 0 || !options_.from.empty()) validation_.keep_if_best(scored.rates.cer(), step_);
      status += message(", validation ", scored.rates);
      if (folder_ != nullptr)
        folder_->log(step_, {{"validation WER", scored.rates.wer()},
                             {"validation CER", scored.rates.cer()}});
    }
    progress.print(status);
    if (scored.transcripts.empty() || step_ == 0) return;
    const Transcript& sample =
        scored.transcripts[random.integer(0, std::ssize(scored.transcripts))];
    progress.print("  said:  " + printable(sample.reference));
    progress.print("  heard: " + printable(sample.hypothesis));
    if (sample.hypothesis.empty() && !sample.reference.empty() && epoch_ > epochs_)
      progress.print(
          "The model still writes only blanks: train it for more epochs, or check that the texts "
          "match the audio.");
  }

  // A run that has good weights to fall back on has not collapsed.
  void check_learning(double most_cer) const {
    if (validation_.best_cer() <= most_cer) return;
    health_.check_learning(recognizer_, most_cer, step_,
                           learning_rate(options_, recognizer_.settings().model));
  }

  RunFolder* folder_;
  const Recipe& recipe_;
  const TrainOptions& options_ = recipe_.options();
  int epochs_;
  training::ProcessGroup group_ = training::ProcessGroup::current();
  int planned_ranks_;  // the batches stay as planned for these, so any number can resume
  TrainingSet set_;
  Recognizer& recognizer_;
  TrainedPart trained_{recognizer_, options_.lora > 0};
  MemoryBudget budget_ = MemoryBudget::choose(recognizer_, set_.most_frames().first,
                                              set_.most_frames().second, folder_);
  training::DataParallel parallel_{
      trained_, {.shard = options_.shard ? training::Shard::state : training::Shard::nothing}};
  int64_t steps_;
  optim::AdamW adamw_;
  Parameter epoch_totals_;
  TrainingStep step_function_{
      recognizer_, parallel_, adamw_, epoch_totals_, recipe_.context(steps_), budget_.part_frames};
  Validation validation_;
  bool has_validated_;                        // from then on, the checkpoint holds the best weights
  int64_t epoch_ = 1, batch_ = 0, step_ = 0;  // the last two count what has been done
  double seconds_heard_ = 0;                  // since this process began
  Health health_{set_};
};

}  // namespace

void run_epochs(const Survey& survey, const Corpus& valid, Recognizer& recognizer,
                const Recipe& recipe, RunFolder* folder) {
  Trainer(survey, valid, recognizer, recipe, folder).run();
}

}  // namespace reel::speech
