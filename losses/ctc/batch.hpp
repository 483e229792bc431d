// Checks of CTC's arguments, and the arrays of its kernels.
#pragma once

#include <reel/autograd/tensor.hpp>
#include <reel/core/dispatch/calls/ctc.hpp>
#include <reel/losses/ctc.hpp>

namespace reel::losses {

/// Checks what the host can see: shapes, types and devices. Indices on the CPU are moved to the
/// scores' device.
call::CtcBatch checked_ctc_batch(const Tensor& scores, const Tensor& targets,
                                 const Tensor& input_lengths, const Tensor& target_lengths,
                                 int64_t blank, bool from_logits);

/// For all frames, without alpha and beta.
call::CtcLattice empty_lattice(const call::CtcBatch& batch);
/// Gives the lattice a new alpha and beta for its frames.
void add_rows(call::CtcLattice& lattice, const call::CtcBatch& batch);
Array empty_checkpoints(const call::CtcBatch& batch, int64_t spacing);

/// The frames whose alpha and beta are within the memory budget.
int64_t frames_in_budget(const call::CtcBatch& batch, const CtcOptions& options);
/// With so many frames between them, the checkpoints and one segment together are smallest.
int64_t least_spacing(const call::CtcBatch& batch);

/// Each sample's loss, as the options ask for it.
Array losses_of(const call::CtcLattice& lattice, const CtcOptions& options, DType type);

}  // namespace reel::losses
