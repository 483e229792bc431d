#pragma once

namespace reel {

/// While this is in scope, the first operation on this thread whose result or gradient has a NaN
/// throws an error that names it. Every operation then waits for the device, so it is slow.
class DetectNaN {
 public:
  DetectNaN();
  DetectNaN(const DetectNaN&) = delete;
  DetectNaN& operator=(const DetectNaN&) = delete;
  ~DetectNaN();

 private:
  bool outer_results_, outer_gradients_;
};

}  // namespace reel
