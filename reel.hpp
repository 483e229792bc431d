// All of Reel's framework. The speech library has its own header, <reel/speech/speech.hpp>.
#pragma once

#include <reel/autograd/convolution.hpp>
#include <reel/autograd/creation.hpp>
#include <reel/autograd/elementwise.hpp>
#include <reel/autograd/gradcheck.hpp>
#include <reel/autograd/indexing.hpp>
#include <reel/autograd/matmul.hpp>
#include <reel/autograd/normalization.hpp>
#include <reel/autograd/parameter.hpp>
#include <reel/autograd/record.hpp>
#include <reel/autograd/reductions.hpp>
#include <reel/autograd/tape.hpp>
#include <reel/autograd/tensor.hpp>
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
