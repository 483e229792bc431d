#pragma once

#include <optional>
#include <reel/core/dispatch/calls/sequence.hpp>
#include <string>

namespace reel::cuda {

/// All that the source of an attention kernel depends on. That is no length, so a new length needs
/// no new kernel.
struct AttentionForm {
  enum class Pass { forward, query_gradient, key_gradient };

  /// The quickest form that fits in `most_shared` bytes of shared memory, or else the smallest.
  AttentionForm(Pass which, const call::Attention& call, int most_shared);

  int shared_bytes() const;
  /// The blocks that share 64 columns of a result among them.
  int parts() const { return panels / result_panels; }
  std::string source() const;
  std::string signature() const;

  Pass pass;
  int size, panels;  // of a head, and the tiles of 64 columns that it needs
  int result_panels;
  int groups = 1;            // of four warps, in a block
  int blocks = 1;            // that a multiprocessor should have registers for
  int slots = 2, ahead = 1;  // tiles that shared memory holds, and that are being fetched
  DType type, bias_type = DType::float32;
  bool has_bias, has_mask, has_dropout, has_bias_gradient;
  bool bias_step, mask_step;  // from one key to the next

 private:
  int own_bytes() const;
  int slot_bytes() const;
  int staged_bytes(bool is_there, int64_t element) const;
  // In shared memory:
  int bias_at() const { return own_bytes() + slots * slot_bytes(); }
  int mask_at() const { return bias_at() + staged_bytes(has_bias, size_of(bias_type)); }
  int dbias_at() const { return mask_at() + staged_bytes(has_mask, 1); }
};

}  // namespace reel::cuda
