#include <algorithm>
#include <reel/autograd/convolution.hpp>
#include <reel/autograd/per_axis.hpp>
#include <reel/core/error.hpp>

namespace reel {

Dims PerAxis::for_axes(int axes, const char* who, const char* name, int64_t least) const {
  const Dims& values = *this;
  if (std::ranges::count(values, same) > 0)
    fail(who, ": `same` is only for a plain convolution's padding, and is given once for all axes");
  bool good = size() == 1 || size() == axes;
  for (const int64_t value : values) good = good && value >= least && value <= INT32_MAX;
  if (!good) {
    fail(who, ": the ", name, " is ", values, "; give 1",
         axes > 1 ? message(" or ", axes, " numbers") : " number", " from ", least);
  }
  return size() == axes ? values : Dims::filled(axes, values[0]);
}

}  // namespace reel
