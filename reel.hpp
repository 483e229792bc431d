// All of Reel's framework. The speech library has its own header, <reel/speech/speech.hpp>.
#pragma once

#if __cplusplus < 202002L
#error "Reel needs C++20: compile with -std=c++20 or later"
#endif

#include <reel/autograd/autocast.hpp>
#include <reel/autograd/compile.hpp>
#include <reel/autograd/debugging.hpp>
#include <reel/autograd/derivatives.hpp>
#include <reel/autograd/distributions.hpp>
#include <reel/autograd/fft.hpp>
#include <reel/autograd/gradcheck.hpp>
#include <reel/autograd/kernel.hpp>
#include <reel/autograd/linalg.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/parameter.hpp>
#include <reel/autograd/printing.hpp>
#include <reel/autograd/recompute.hpp>
#include <reel/autograd/record.hpp>
#include <reel/autograd/spectrogram.hpp>
#include <reel/autograd/tape.hpp>
#include <reel/core/log.hpp>
#include <reel/core/profile.hpp>
#include <reel/core/random.hpp>
#include <reel/core/version.hpp>
#include <reel/losses/losses.hpp>
#include <reel/nn/nn.hpp>
#include <reel/optim/optim.hpp>
#include <reel/training/training.hpp>
