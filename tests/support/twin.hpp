// Comparisons with what tests/golden/make_twins.py had PyTorch compute. No weights are stored: both
// sides make each from its name, so the names must agree too.
#pragma once

#include "support/test.hpp"

namespace test {

/// float64 numbers in [-1, 1] that both sides can make.
Tensor wave(const Shape& shape, double phase = 0);
/// [2, 6] integers below 11.
Tensor twin_tokens();
/// The summed CTC loss of logits [2, time, 4 or more]. By default all frames are in use.
Tensor twin_ctc(const Tensor& logits, const Tensor& frames = {});

/// Sets the model's weights in float64, and compares the loss and a projection of each gradient.
void check_twin(const std::string& name, nn::ModuleRef model, const std::function<Tensor()>& loss,
                double tolerance = 1e-7);

/// For `transformers`' models, which compute positions and some norms in float32.
inline constexpr double hub_tolerance = 1e-5;

}  // namespace test
