#pragma once

#include <reel/speech/transducer.hpp>

namespace reel::speech {

/// Checks a search's arguments, and returns the frames as int64 on the encoder's device.
Tensor checked_frames(const TransducerSearch& model, const Tensor& encoded, const Tensor& frames);

}  // namespace reel::speech
