// What the host tells the attention kernels. NVRTC compiles this file too.
#pragma once

namespace reel::cuda {

/// An array of four axes. Its last stride is 1, or for a bias or a mask what the form says.
struct Strided {
  void* data;
  long long sample, head, row;
};

/// What the kernel for the queries' gradient leaves for that of the keys, about 64 queries.
struct alignas(16) QueryNotes {
  struct Term {
    float shift, expected;  // what is taken from a score, and from a weight's gradient
  };
  struct Span {
    int first, end;
  };
  Term terms[64];
  float peaks[64];
  Span spans[64];
  Span any, all;  // the keys that any of them sees, and that all do
};

/// The fields of `call::Attention`.
struct AttentionArguments {
  Strided q, k, v, out, dout, dq, dk, dv, mask, bias, dbias;
  const int *lengths, *query_lengths, *spans;
  const unsigned long long* seed;
  float* moments;
  QueryNotes* notes;
  long long span_stride;
  int samples, heads, key_heads, queries, keys;
  int together;  // heads whose blocks run at about the same time
  float scale, kept_scale;
  unsigned least_kept;
};

}  // namespace reel::cuda
