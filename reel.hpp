// All of Reel's framework. The speech library has its own header, <reel/speech/speech.hpp>.
#pragma once

#include <reel/autograd/checkpoint.hpp>
#include <reel/autograd/debugging.hpp>
#include <reel/autograd/gradcheck.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/parameter.hpp>
#include <reel/autograd/printing.hpp>
#include <reel/autograd/record.hpp>
#include <reel/autograd/tape.hpp>
#include <reel/core/log.hpp>
#include <reel/core/random.hpp>
#include <reel/losses/ctc/align.hpp>
#include <reel/losses/ctc/ctc.hpp>
#include <reel/nn/layers.hpp>
#include <reel/nn/module.hpp>
#include <reel/nn/safetensors.hpp>
#include <reel/nn/weights.hpp>
#include <reel/optim/adamw.hpp>
#include <reel/optim/schedule.hpp>
#include <reel/training/batching.hpp>
#include <reel/training/loader.hpp>
#include <reel/training/progress.hpp>
