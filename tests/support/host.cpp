#include "support/host.hpp"

namespace test {
namespace {

reel::Shape joint_shape(reel::Shape a, reel::Shape b) {
  while (a.size() < b.size()) a.insert(0, 1);
  while (b.size() < a.size()) b.insert(0, 1);
  for (int i = 0; i < a.size(); ++i) a[i] = a[i] == 1 ? b[i] : a[i];
  return a;
}

Index index_at(const reel::Shape& shape, int64_t position) {
  Index index = shape;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    index[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return index;
}

int64_t position_of(const reel::Shape& shape, const Index& index) {
  int64_t position = 0;
  for (int axis = 0; axis < shape.size(); ++axis) {
    position =
        position * shape[axis] + (shape[axis] == 1 ? 0 : index[axis + index.size() - shape.size()]);
  }
  return position;
}

}  // namespace

Host Host::generate(const reel::Shape& shape, const std::function<double(Index)>& f) {
  Host result{shape, std::vector<double>(shape.product())};
  for (int64_t i = 0; i < std::ssize(result.values); ++i) result.values[i] = f(index_at(shape, i));
  return result;
}

double Host::operator()(const Index& index) const { return values.at(position_of(shape, index)); }
double& Host::at(const Index& index) { return values.at(position_of(shape, index)); }

std::vector<double> Host::line(int axis, Index index) const {
  std::vector<double> result;
  for (index[axis] = 0; index[axis] < shape[axis]; ++index[axis]) result.push_back((*this)(index));
  return result;
}

Reference each(double (*f)(double)) {
  return [f](const Hosts& x) {
    return Host::generate(x[0].shape, [&](Index i) { return f(x[0](i)); });
  };
}

Reference each_pair(double (*f)(double, double)) {
  return [f](const Hosts& x) {
    return Host::generate(joint_shape(x[0].shape, x[1].shape),
                          [&](Index i) { return f(x[0](i), x[1](i)); });
  };
}

Reference each_line(int axis, double (*f)(const std::vector<double>&)) {
  return [=](const Hosts& x) {
    reel::Shape shape = x[0].shape;
    shape[axis] = 1;
    return Host::generate(shape, [&](Index i) { return f(x[0].line(axis, i)); });
  };
}

Reference convolution(const reel::Dims& stride, const reel::Dims& padding,
                      const reel::Dims& dilation, int64_t groups) {
  return [=](const Hosts& inputs) {
    const Host& x = inputs[0];
    const Host& weight = inputs[1];
    const int last = x.shape.size() - 1;
    reel::Shape shape = x.shape;
    shape[last] = weight.shape[0];
    for (int i = 0; i < stride.size(); ++i) {
      shape[i + 1] =
          (x.shape[i + 1] + 2 * padding[i] - dilation[i] * (weight.shape[i + 2] - 1) - 1) /
              stride[i] +
          1;
    }
    const reel::Shape window = weight.shape.part(1, last + 1);
    return Host::generate(shape, [&](Index out) {
      double sum = inputs.size() > 2 ? inputs[2](out) : 0;
      for (int64_t w = 0; w < window.product(); ++w) {
        const Index tap = index_at(window, w);
        Index at = out;
        at[last] = out[last] / (shape[last] / groups) * window[0] + tap[0];
        bool inside = true;
        for (int i = 1; i < last; ++i) {
          at[i] = out[i] * stride[i - 1] + tap[i] * dilation[i - 1] - padding[i - 1];
          inside = inside && at[i] >= 0 && at[i] < x.shape[i];
        }
        if (inside) sum += x(at) * weight.values[out[last] * window.product() + w];
      }
      return sum;
    });
  };
}

Host matrix_product(const Hosts& inputs) {
  reel::Shape rows = inputs[0].shape;
  reel::Shape columns = inputs[1].shape;
  const int64_t inner = rows.back();
  rows[rows.size() - 1] = 1;
  columns[columns.size() - 2] = 1;
  return Host::generate(joint_shape(rows, columns), [&](Index out) {
    Index left = out;
    Index right = out;
    double sum = 0;
    for (int64_t k = 0; k < inner; ++k) {
      left[out.size() - 1] = right[out.size() - 2] = k;
      sum += inputs[0](left) * inputs[1](right);
    }
    return sum;
  });
}

}  // namespace test
