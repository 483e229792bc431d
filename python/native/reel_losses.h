// The C interface to Reel's losses. libreel_losses_cpu.so and libreel_losses_cuda.so each have all
// of it. It works in the caller's memory and on the caller's stream, and waits for the device only
// to report an error. docs/ctc.md and docs/transducer.md have the contracts.
#pragma once

// NOLINTBEGIN(modernize-*): this is C
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

enum {
  REEL_ABSENT,
  REEL_INT32,
  REEL_INT64,
  REEL_FLOAT16,
  REEL_BFLOAT16,
  REEL_FLOAT32,
  REEL_FLOAT64
};

/// Strides count elements. An optional array that is left out has the type REEL_ABSENT.
typedef struct {
  void* data;
  int64_t type, rank, shape[4], strides[4];
} ReelArray;

typedef struct {
  int64_t gpu;  // the CPU's library ignores this and the stream
  void* stream;
  void* workspace;  // aligned to 64 bytes on the CPU, and 256 on a GPU
  int64_t workspace_bytes;
} ReelPlace;

typedef struct {
  int64_t blank;
  int64_t from_logits;  // else the scores are log-probabilities
  int64_t zero_infinity;
  /// CTC keeps alpha and beta for every frame if this is 0, once in so many frames if it is more,
  /// and not at all if it is -1.
  int64_t spacing;
  /// If `all_frames` is not 0, CTC's scores are a window of `spacing` frames, or of those that are
  /// left. The loss takes the windows in order, and the gradient in reverse.
  int64_t first_frame, all_frames;
  int64_t first_sample;  // what a transducer's errors call sample 0
  int64_t is_relu;       // or else the joiner has tanh
  double sigma, fast_emit, dropout;
  int64_t duration_count, durations[10];
} ReelOptions;

/// With a null workspace it runs nothing, reads no array's data, and returns the bytes of workspace
/// that it needs. Otherwise it returns 0. On an error it returns -1.
///
/// The arrays of each are listed below, with T frames, N samples, C classes and S labels. Targets
/// are [N, S] and lengths [N], in int32 or int64 with any strides. `losses` and `upstream` are
/// float32 [N]. Other arrays are contiguous, unless it is said otherwise.
typedef int64_t ReelFunction(const ReelPlace* place, const ReelOptions* options,
                             const ReelArray* arrays);

/// scores [T, N, C] with any strides, targets, input_lengths, target_lengths, state, losses.
/// The state is int32 [N * (6 + 2 T + 4 R W)], where R counts the frames that `spacing` keeps, and
/// W is 2 S + 1 rounded up to a multiple of 32.
ReelFunction reel_losses_ctc;
/// The same up to the state, upstream, and a gradient like the scores, with contiguous classes. It
/// writes to the state only if it is given windows.
ReelFunction reel_losses_ctc_gradient;
/// The same up to the lengths, and path: int64 [N, T], each frame's class, or -1 on padding.
ReelFunction reel_losses_ctc_align;

/// targets, input_lengths, target_lengths, norms, shares, logits, losses.
/// With D durations, the logits are [N, T, S + 1, C + D]; on the CPU, in float32. The norms and the
/// shares are float32 [N, T, S + 1, 2] and [N, T, S + 1, 2 + D]. Only a gradient needs the shares.
ReelFunction reel_losses_transducer;
/// The same up to the logits, upstream, and a gradient like the logits.
ReelFunction reel_losses_transducer_gradient;
/// The same up to the shares, encoded [N, T, width], predicted [N, S + 1, width], weight [C + D,
/// width], bias (optional), seed (int64 [2], for dropout), losses. The CPU takes float32. Of GPUs
/// only Hopper has it, for 16 bits and a width that is a multiple of 8.
ReelFunction reel_losses_joiner;
/// The same up to the seed, upstream, and float32 gradients of encoded, predicted, weight and bias.
ReelFunction reel_losses_joiner_gradient;

/// The CPU reports a bad label or length at once. A GPU gives losses of NaN from then on, until a
/// later call reports it. This one takes no arrays, and only does that.
ReelFunction reel_losses_check;

/// The message of this thread's last error.
const char* reel_losses_error(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*)
