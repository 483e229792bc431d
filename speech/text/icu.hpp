// ICU's failures as `Error`s.
#pragma once

#include <unicode/utypes.h>

#include <reel/core/error.hpp>

namespace reel::speech {

/// Give a temporary one as a call's status. It throws at the end of the statement if the call
/// failed.
class IcuStatus {
 public:
  ~IcuStatus() noexcept(false) {
    if (U_FAILURE(code_)) fail("ICU: ", u_errorName(code_));
  }
  operator UErrorCode&() { return code_; }
  operator UErrorCode*() { return &code_; }

 private:
  UErrorCode code_ = U_ZERO_ERROR;
};

}  // namespace reel::speech
