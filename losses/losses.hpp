// All of `losses`.
#pragma once

#include <reel/losses/classification.hpp>
#include <reel/losses/ctc.hpp>
#include <reel/losses/ctc_align.hpp>
#include <reel/losses/margin.hpp>
#include <reel/losses/regression.hpp>
#include <reel/losses/transducer.hpp>
