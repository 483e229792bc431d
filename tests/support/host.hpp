// Arrays of doubles with plain loops over them: the references that operations are checked against.
#pragma once

#include <functional>
#include <reel/core/shape.hpp>
#include <vector>

namespace test {

using Index = reel::Dims;

struct Host {
  reel::Shape shape;
  std::vector<double> values;

  /// Each element is `f(index)`, which is called in row-major order.
  static Host generate(const reel::Shape& shape, const std::function<double(Index)>& f);

  /// Broadcasts: the index may be longer than the shape, and is ignored along axes of size 1.
  double operator()(const Index& index) const;
  double& at(const Index& index);
  /// The elements along one axis, at the other positions of `index`.
  std::vector<double> line(int axis, Index index) const;
};

using Hosts = std::vector<Host>;
using Reference = std::function<Host(const Hosts&)>;

Reference each(double (*f)(double));
Reference each_pair(double (*f)(double, double));
/// Replaces `axis`, which then has size 1, with a function of each line along it.
Reference each_line(int axis, double (*f)(const std::vector<double>&));

/// Inputs: x, the weight, and a bias if there are three. Channels are last.
Reference convolution(const reel::Dims& stride, const reel::Dims& padding,
                      const reel::Dims& dilation, int64_t groups);
Host matrix_product(const Hosts& inputs);

}  // namespace test
