// Each file of the CPU backend puts its own entries in the table. Those with SIMD are compiled for
// each of Highway's targets, and install the best that this processor runs.
#pragma once

#include <reel/core/table.hpp>

namespace reel::cpu {

void install_map(Table& table);
void install_reduce(Table& table);
void install_scan(Table& table);
void install_sort(Table& table);
void install_indexing(Table& table);
void install_random(Table& table);
void install_matmul(Table& table);
void install_convolution(Table& table);
void install_pool(Table& table);
void install_cross_entropy(Table& table);
void install_layer_norm(Table& table);
void install_attention(Table& table);
void install_lstm(Table& table);
void install_optimizer(Table& table);
void install_ctc_recursions(Table& table);
void install_ctc_gradient(Table& table);
void install_ctc_align(Table& table);

bool can_multiply_bfloat16(const call::Matmul& call);
int64_t bfloat16_workspace(const call::Matmul& call);
void multiply_bfloat16(const call::Matmul& call);
/// The passes of a convolution for which `is_depthwise_1d` holds.
void convolve_depthwise(const call::Convolution& call);

}  // namespace reel::cpu
