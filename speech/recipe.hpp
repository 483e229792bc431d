// What the trainer takes from its options. Not a public header.
#pragma once

#include <reel/speech/trainer.hpp>

namespace reel::speech {

/// Throws for a value out of range.
void check_recipe(const TrainOptions& options);

/// The one that is asked for, or else one that suits the model.
double learning_rate(const TrainOptions& options, const ModelSettings& model);

/// Names each value that a resumed run must keep.
void visit_recipe(nn::Visitor& v, const TrainOptions& options, const RecognizerSettings& settings);

}  // namespace reel::speech
