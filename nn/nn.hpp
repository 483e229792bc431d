// All of `nn`.
#pragma once

#include <reel/nn/attention.hpp>
#include <reel/nn/conformer.hpp>
#include <reel/nn/feed_forward.hpp>
#include <reel/nn/grouped_attention.hpp>
#include <reel/nn/init.hpp>
#include <reel/nn/key_value_cache.hpp>
#include <reel/nn/layers.hpp>
#include <reel/nn/lora.hpp>
#include <reel/nn/norms.hpp>
#include <reel/nn/recurrent.hpp>
#include <reel/nn/sequential.hpp>
#include <reel/nn/spatial.hpp>
#include <reel/nn/transformer.hpp>
#include <reel/state/module.hpp>
#include <reel/state/safetensors.hpp>
#include <reel/state/weights.hpp>
