#pragma once

namespace reel {

/// Of the library that is running, such as "0.1.0".
const char* version();

}  // namespace reel
