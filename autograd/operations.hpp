// The operations on real tensors.
#pragma once

#include <reel/autograd/arrangement.hpp>
#include <reel/autograd/attention.hpp>
#include <reel/autograd/convolution.hpp>
#include <reel/autograd/creation.hpp>
#include <reel/autograd/cumulative.hpp>
#include <reel/autograd/einsum.hpp>
#include <reel/autograd/elementwise.hpp>
#include <reel/autograd/indexing.hpp>
#include <reel/autograd/matmul.hpp>
#include <reel/autograd/normalization.hpp>
#include <reel/autograd/patches.hpp>
#include <reel/autograd/pooling.hpp>
#include <reel/autograd/recurrent.hpp>
#include <reel/autograd/reductions.hpp>
#include <reel/autograd/sampling.hpp>
#include <reel/autograd/selection.hpp>
#include <reel/autograd/softmax.hpp>
#include <reel/autograd/sorting.hpp>
#include <reel/autograd/warping.hpp>
