// Errors that only a kernel can see.
#pragma once

#include <cstdint>
#include <reel/core/device.hpp>

namespace reel {

class Array;

/// Bad data that only a kernel can see. A CPU kernel throws it at once. A GPU kernel records it,
/// skips the access and raises the device's flag; the host throws when it next looks.
struct Fault {
  enum class Kind : int64_t {
    none,
    index,          // `value` is not in [0, limit)
    stated,         // `who` is the whole message
    label,          // targets[sample][position] is `value`, not in [0, limit)
    blank,          // targets[sample][position] is the blank, `value`
    input_length,   // input_lengths[sample] is `value`, not in [0, limit]
    target_length,  // likewise
  };
  Kind kind = Kind::none;
  int64_t value = 0, limit = 0, sample = 0, position = 0;
  const char* who = nullptr;  // the operation, as a literal on the host; CTC if it is null

  static constexpr Fault of_index(const char* who, int64_t index, int64_t size) {
    return {Kind::index, index, size, 0, 0, who};
  }
  static constexpr Fault of_numbers(const int64_t* five, const char* who) {
    return {static_cast<Kind>(five[0]), five[1], five[2], five[3], five[4], who};
  }
};

/// On a GPU, a fault that is not raised yet. It starts as zeros.
struct HeldFault {
  Fault fault;
  int32_t flag;
};

[[noreturn]] REEL_API void throw_fault(const Fault& fault);

/// For a check that is composed of tensor operations. `fields` is int64, with the five numbers of a
/// `Fault`.
REEL_API void raise_fault(const char* who, const Array& fields);

/// A fault with that message, which must be a literal, if any element of the boolean `bad` is true.
REEL_API void fail_if(const Array& bad, const char* message);

/// Throws the fault that the device has reported, if any, and lowers its flag. Without one, it
/// does not wait for the device.
REEL_API void poll_fault(Device device);

/// The device's flag, as an int32 scalar. State must not be updated while it is not 0.
REEL_API Array fault_flag(Device device);

}  // namespace reel
