// Each file of the CUDA backend puts its own entries in the table.
#pragma once

#include <reel/core/table.hpp>

namespace reel::cuda {

void install_memory(Table& table);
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
void install_readback(Table& table);
void install_attention(Table& table);
void install_lstm(Table& table);
void install_graph(Table& table);
void install_timing(Table& table);
void install_nccl(Table& table);
void install_optimizer(Table& table);
void install_ctc_recursions(Table& table);
void install_ctc_gradient(Table& table);
void install_ctc_align(Table& table);

/// Whether the next two take this convolution.
bool suits_depthwise(const call::Convolution& call);
void convolve_depthwise(const call::Convolution& call);
int64_t depthwise_workspace(const call::Convolution& call);

}  // namespace reel::cuda
