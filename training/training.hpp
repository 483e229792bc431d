// All of `training`.
#pragma once

#include <reel/training/batching.hpp>
#include <reel/training/checkpoint.hpp>
#include <reel/training/data_loader.hpp>
#include <reel/training/data_parallel.hpp>
#include <reel/training/loader.hpp>
#include <reel/training/metrics.hpp>
#include <reel/training/process_group.hpp>
#include <reel/training/progress.hpp>
