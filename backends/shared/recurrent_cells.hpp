// What an LSTM and a GRU do in one hidden unit and one frame, for `call::Recurrent`.
#pragma once

#include <reel/core/detail/scalar.hpp>
#include <reel/core/dispatch/calls/sequence.hpp>

namespace reel {

// Only 16-bit layers have kernels on a GPU.
REEL_SHARED float gate_sigmoid(float x) {
#ifdef __CUDA_ARCH__
  return __fdividef(1, 1 + __expf(-x));
#else
  return scalar::sigmoid(x, x);
#endif
}

/// `c` is what the call keeps in `cells`.
struct UnitState {
  float h, c;
};

/// The gradients of the two shares of the gates.
template <int Gates>
struct GateGradients {
  float of_state[Gates], of_input[Gates];
};

// `advance` finds the input's share in `gate`, leaves the gates' values there, and returns the new
// state. `retreat` turns `d` from the gradient of the new state into that of the old one, apart
// from what flows through the weight. `before` is the old c, or in a GRU the old h.

struct LstmCell {
  static constexpr int gates = 4;
  static constexpr bool has_c = true;

  REEL_SHARED static UnitState advance(float (&gate)[4], const float (&from_state)[4],
                                       UnitState old) {
    gate[0] = gate_sigmoid(gate[0] + from_state[0]);
    gate[1] = gate_sigmoid(gate[1] + from_state[1]);
    gate[2] = scalar::math::tanh(gate[2] + from_state[2]);
    gate[3] = gate_sigmoid(gate[3] + from_state[3]);
    const float c = gate[1] * old.c + gate[0] * gate[2];
    return {gate[3] * scalar::math::tanh(c), c};
  }

  REEL_SHARED static GateGradients<4> retreat(const float (&gate)[4], float c, float before,
                                              UnitState& d) {
    const auto [in, forget, fresh, out] = gate;
    const float squashed = scalar::math::tanh(c);
    const float dh = d.h;
    const float dc = d.c + dh * out * (1 - squashed * squashed);
    d = {0, dc * forget};
    return {{dc * fresh * in * (1 - in), dc * before * forget * (1 - forget),
             dc * in * (1 - fresh * fresh), dh * squashed * out * (1 - out)}};
  }
};

struct GruCell {
  static constexpr int gates = 3;
  static constexpr bool has_c = false;

  REEL_SHARED static UnitState advance(float (&gate)[3], const float (&from_state)[3],
                                       UnitState old) {
    gate[0] = gate_sigmoid(gate[0] + from_state[0]);
    gate[1] = gate_sigmoid(gate[1] + from_state[1]);
    gate[2] = scalar::math::tanh(gate[2] + gate[0] * from_state[2]);
    return {gate[2] + gate[1] * (old.h - gate[2]), from_state[2]};
  }

  REEL_SHARED static GateGradients<3> retreat(const float (&gate)[3], float c, float before,
                                              UnitState& d) {
    const auto [reset, update, fresh] = gate;
    const float dfresh = d.h * (1 - update) * (1 - fresh * fresh);
    const float dreset = dfresh * c * reset * (1 - reset);
    const float dupdate = d.h * (before - fresh) * update * (1 - update);
    d.h *= update;
    return {{dreset, dupdate, dfresh * reset}, {dreset, dupdate, dfresh}};
  }
};

/// Calls `f(cell)` with the call's kind of cell.
template <class F>
void with_cell(const call::Recurrent& call, F f) {
  call.cell == call::Recurrent::Cell::lstm ? f(LstmCell()) : f(GruCell());
}

}  // namespace reel
