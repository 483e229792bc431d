// The arguments of the dispatch table's entries for attention and recurrent layers.
#pragma once

#include <reel/core/array.hpp>

namespace reel::call {

/// out = softmax(scale q k^T + bias) v, without storing the scores; or, given `dout`, its
/// gradients. A backend that takes the forward takes those too. No array is empty. q, k, v, out and
/// their gradients are of one type. A query that sees no key gives zeros.
struct Attention {
  Array q;     // [batch, heads, queries, size]
  Array k, v;  // [batch, heads or a divisor of them, keys, size]
  // What a query sees. All are optional, and a GPU may meet numbers that are out of range.
  Array lengths, query_lengths;  // int32 [batch]; what lies past them is never read
  Array spans;  // int32 [batch, queries, 2]: its first key, and one past its last. Contiguous, but
                // for the batch.
  /// [batch, heads, queries, keys], with a last stride of 0 or 1: boolean; float32 or as q.
  Array mask, bias;
  double scale;    // positive
  double dropout;  // of the weights; below 1
  Array seed;      // 8 random bytes, with dropout
  Array out;       // as q
  Array moments;   // float32 [batch, heads, queries, 2], contiguous: for the gradient alone
  Array dout, dq, dk, dv;
  Array dbias;  // optional; as the bias, of q's type, with adjacent keys. Past lengths and spans,
                // it may be left as it is.
  Array workspace;

  /// Whether x lies in memory as q, k, v, out and their gradients must.
  static bool suits(const Array& x) {
    bool fits = x.stride(3) == 1 && reinterpret_cast<uintptr_t>(x.data()) % 16 == 0;
    for (int axis = 0; axis < 3; ++axis)
      fits = fits && x.stride(axis) * size_of(x.dtype()) % 16 == 0;
    return fits;
  }

  void list(auto& fields) {
    fields.number(scale, dropout)
        .read(q, k, v, lengths, query_lengths, spans, mask, bias, seed, dout);
    fields.write_if(!dout.defined(), out, moments).write(dq, dk, dv).update(dbias);
  }
};

/// The recursion of one LSTM or GRU layer, in one or two directions, of which the second runs
/// backwards; or, given `dgates`, the recursion of its gradient. A backend that takes the forward
/// takes that too. All arrays are contiguous and not empty, and those not said to be float32 are of
/// one type. A frame past its sample's length hands the state on, and has zeros in `y` and in the
/// gates' gradients. Only an LSTM has the arrays of c.
struct Recurrent {
  enum class Cell { lstm, gru };
  Cell cell;
  /// [batch, time, directions, gates * hidden]. The forward finds the input's share there, with an
  /// LSTM's two biases or a GRU's first, and leaves the gates' values, in PyTorch's order.
  Array gates;
  Array weight;            // [directions, gates * hidden, hidden]
  Array bias;              // float32 [directions, gates * hidden]: of the state's share, in a GRU
  Array lengths;           // int32 [batch]; optional
  Array first_h, first_c;  // float32 [directions, batch, hidden]

  // The forward writes these. The gradient reads only `previous` and `cells`.
  Array y;         // [batch, time, directions, hidden]
  Array previous;  // as y: the h with which each frame is entered
  /// float32, of y's shape: the c with which each frame is left, or in a GRU the state's share of
  /// the last gate.
  Array cells;
  Array last_h, last_c;  // as the first

  Array dy;                  // as y
  Array dlast_h, dlast_c;    // as the first
  Array dgates;              // as gates: the gradient of the state's share
  Array dinputs;             // likewise of the input's share, in a GRU, where the two differ
  Array dfirst_h, dfirst_c;  // as the first
  Array workspace;

  void list(auto& v) {
    const bool forward = !dgates.defined();
    v.fixed(cell).access(true, forward, gates).read(weight, bias, lengths, first_h, first_c);
    v.write_if(forward, y, previous, cells, last_h, last_c);
    v.read(dy, dlast_h, dlast_c).write(dgates, dinputs, dfirst_h, dfirst_c);
  }
};

}  // namespace reel::call
