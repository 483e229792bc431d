#pragma once

#include <reel/core/dispatch/calls/general.hpp>

namespace reel::cuda {

/// Whether the next two take this sort, which then keeps only a few positions of each row.
bool suits_topk(const call::Sort& call);
void select_topk(const call::Sort& call);
int64_t topk_workspace(const call::Sort& call);

}  // namespace reel::cuda
