#include <algorithm>
#include <cmath>
#include <reel/reel.hpp>
#include <reel/speech/run_folder.hpp>
#include <reel/speech/trainer.hpp>
#include <reel/speech/training_set.hpp>

namespace reel::speech {
namespace {

using training::duration_text;
using training::fixed_text;

constexpr int reports = 8;
constexpr int most_shapes = 512;  // of batches, each of which has a recording
constexpr double warmup_share = 0.1;

// An epoch's plan and each of its batches have a random stream of their own, so the batches do not
// depend on which thread makes them.
Random random_for(uint64_t seed, int epoch, int64_t batch = -1) {
  return Random(seed, (static_cast<uint64_t>(epoch) << 32) + batch + 1);
}

class Trainer {
 public:
  Trainer(const TrainingSet& set, Recognizer& recognizer, const TrainOptions& options)
      : set_(set),
        recognizer_(recognizer),
        options_(options),
        epochs_(options.epochs > 0 ? options.epochs : default_epochs(set.seconds())),
        steps_(count_steps()),
        adamw_(nn::parameters(recognizer.model()), optimizer_options()),
        epoch_loss_(Parameter::buffer(zeros({}, {DType::float64, options.device}))) {}

  void run(const std::vector<Example>& valid, RunFolder* folder) {
    folder_ = folder;
    if (folder_ != nullptr) folder_->begin(*this);
    training::Progress progress(steps_ - step_);
    progress.print(
        message(step_ > 0 ? message("Resuming at step ", step_, ": training ") : "Training ",
                nn::parameter_count(recognizer_.model()), " weights on ", options_.device, " for ",
                epochs_, " epochs (", steps_, " steps)."));
    while (epoch_ <= epochs_) {
      const auto epoch = static_cast<int>(epoch_);
      const double loss = finish_epoch(progress);
      if (!std::isfinite(loss)) fail("training diverged in epoch ", epoch, ": the loss is ", loss);
      const std::string status =
          message("epoch ", epoch, "/", epochs_, ", loss ", fixed_text(loss, 3));
      progress.set_status(status);
      if (epoch * reports / epochs_ > (epoch - 1) * reports / epochs_)
        report(progress, status, valid, epoch);
    }
    progress.print(message("Trained in ", duration_text(progress.elapsed()), ": ",
                           fixed_text(seconds_heard_ / 60 / progress.elapsed(), 1),
                           " hours of audio a minute."));
    if (folder_ != nullptr) folder_->finish(recognizer_);
  }

  void visit(nn::Visitor& v) {
    v.setting("corpus", set_.description());
    v.setting("seed", message(options_.seed));
    v.setting("epochs", message(epochs_));
    v.setting("recipe", message(steps_, " steps, lr ", options_.lr, ", weight decay ",
                                options_.weight_decay));
    v("model", recognizer_.model());
    v("optimizer", adamw_);
    v("epoch", epoch_);
    v("batch", batch_);
    v("step", step_);
    v("epoch_loss", epoch_loss_);
  }

 private:
  // Gives the mean loss of a label, and the gradient's norm.
  struct Step {
    Trainer& run;

    std::pair<Tensor, Tensor> operator()(const Tensor& features, const Tensor& frames,
                                         const Tensor& output_frames, const Tensor& targets,
                                         const Tensor& target_lengths) const {
      const Autocast precision(features.device().is_cuda() ? DType::bfloat16 : DType::float32);
      Tape tape;
      const Tensor logits = run.recognizer_.model()(features, frames);
      const Tensor loss =
          losses::ctc_from_logits(logits.transpose(0, 1), targets, output_frames, target_lengths,
                                  {.zero_infinity = true, .reduction = losses::Reduction::sum}) /
          maximum(sum(target_lengths), 1);
      run.adamw_.step(tape.backward(loss));
      run.epoch_loss_.assign(run.epoch_loss_ + loss);
      return {loss, run.adamw_.gradient_norm()};
    }
  };

  std::vector<TrainingSet::BatchPlan> plan(int epoch) const {
    Random random = random_for(options_.seed, epoch);
    return set_.plan_epoch(options_.batch_seconds, options_.augment, random);
  }

  int64_t count_steps() const {
    int64_t steps = 0;
    for (int epoch = 1; epoch <= epochs_; ++epoch) steps += std::ssize(plan(epoch));
    return steps;
  }

  optim::AdamWOptions optimizer_options() const {
    const auto rising = static_cast<int64_t>(warmup_share * static_cast<double>(steps_));
    return {.lr = options_.lr,
            .beta2 = 0.98,
            .weight_decay = options_.weight_decay,
            .max_grad_norm = 1,
            .schedule = optim::warmup(rising, optim::linear_decay(steps_ - rising))};
  }

  // Returns the epoch's mean loss of a label. The device is waited for only then.
  double finish_epoch(training::Progress& progress) {
    const auto epoch = static_cast<int>(epoch_);
    const std::vector<TrainingSet::BatchPlan> plans = plan(epoch);
    if (batch_ < 0 || batch_ > std::ssize(plans))
      fail("the checkpoint stands at batch ", batch_, " of ", plans.size());
    const auto make = [&, first = batch_](int64_t i) {
      Random random = random_for(options_.seed, epoch, first + i);
      return set_.make_batch(plans[first + i], options_.augment, random).to(options_.device);
    };
    nn::set_training(recognizer_.model(), true);
    // A GPU takes batches faster than one thread makes them; on the CPU, training needs the cores.
    const int workers = options_.device.is_cuda() ? std::clamp(num_threads() - 1, 1, 8) : 1;
    for (const Batch& batch :
         training::Loader(std::ssize(plans) - batch_, make, {workers, 8 * workers})) {
      const auto [loss, norm] = compiled_step_(batch.features, batch.frames, batch.output_frames,
                                               batch.targets, batch.target_lengths);
      seconds_heard_ += set_.seconds(plans[batch_]);
      ++batch_;
      ++step_;
      progress.advance();
      if (folder_ != nullptr) folder_->after_step(step_, {{"loss", loss}, {"gradient norm", norm}});
    }
    nn::set_training(recognizer_.model(), false);
    const double loss = epoch_loss_.value().item<double>() / static_cast<double>(plans.size());
    nn::init::constant(epoch_loss_, 0);
    ++epoch_;
    batch_ = 0;
    return loss;
  }

  // Scores the validation set, and shows one of its transcripts, or else one from training.
  void report(training::Progress& progress, const std::string& status,
              const std::vector<Example>& valid, int epoch) {
    ErrorRates rates;
    for (const Example& example : valid) {
      rates.add(example.utterance.text, recognizer_.transcribe(example.features));
    }
    progress.print(valid.empty() ? status : message(status, ", validation ", rates));
    if (folder_ != nullptr && !valid.empty())
      folder_->log(step_, {{"validation WER", rates.wer()}, {"validation CER", rates.cer()}});
    const std::vector<Example>& shown = valid.empty() ? set_.examples() : valid;
    const Example& sample = shown[Random(epoch).integer(0, std::ssize(shown) - 1)];
    progress.print("  said:  " + sample.utterance.text);
    progress.print("  heard: " + recognizer_.transcribe(sample.features));
  }

  const TrainingSet& set_;
  Recognizer& recognizer_;
  const TrainOptions& options_;
  int epochs_;
  int64_t steps_;
  optim::AdamW adamw_;
  RunFolder* folder_ = nullptr;
  int64_t epoch_ = 1, batch_ = 0, step_ = 0;  // the last two count what has been done
  Parameter epoch_loss_;
  Compiled<Step> compiled_step_{{*this}, {.capacity = most_shapes}};
  double seconds_heard_ = 0;  // by this process
};

}  // namespace

int default_epochs(double corpus_seconds) {
  return static_cast<int>(std::clamp(std::round(40 * 3600 / corpus_seconds), 20.0, 200.0));
}

Recognizer train_recognizer(const Corpus& train, const Corpus& valid, const TrainOptions& options) {
  if (options.epochs < 0 || options.epochs > 1'000'000)
    fail("cannot train for ", options.epochs, " epochs");
  // Before the audio is read, so that a folder that will not do is known at once.
  std::optional<RunFolder> folder;
  if (!options.folder.empty())
    folder.emplace(options.folder, options.resume, options.checkpoint_seconds);
  const FeatureSettings features{.sample_rate = suitable_sample_rate(train)};
  const TrainingSet set(train, features);
  const auto kept = set.examples().size();
  logging::info("Read ", kept, " utterances (", duration_text(set.seconds()), " at ",
                features.sample_rate, " Hz), with ", set.alphabet().classes() - 1, " characters",
                kept < train.size() ? message("; skipped ", train.size() - kept, ".") : ".");
  std::vector<Example> held_out;
  for_each_example(valid, features,
                   [&](Example example) { held_out.push_back(std::move(example)); });
  if (held_out.empty() && !valid.empty())
    fail("none of the ", valid.size(), " validation utterances can be read");

  manual_seed(options.seed);
  Recognizer recognizer(features, set.alphabet(), options.model, options.device);
  Trainer(set, recognizer, options).run(held_out, folder ? &*folder : nullptr);
  return recognizer;
}

}  // namespace reel::speech
