// Inside this file, complex values are pairs along a last axis, as the kernels take them.
#include <cmath>
#include <numbers>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/fft.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/record.hpp>
#include <reel/core/dispatch/table.hpp>

namespace reel::fft {
namespace {

using Kind = call::Fourier::Kind;

// [bins, 2]: `inner` for a bin that also stands for its conjugate. The others are real.
Tensor bin_weights(int64_t n, double inner, double outer, TensorOptions options) {
  const Tensor is_real = (arange(n / 2 + 1, options.device) * 2 % n == 0).unsqueeze(1);
  const Tensor first = (arange(2, options.device) == 0).to(options.dtype);
  return where(is_real, first * outer, inner);
}

// By a matrix, for a device that has no kernel and for export.
Tensor composed(Kind kind, const Tensor& x, int64_t n) {
  const Autocast off(DType::float32);
  const int64_t bins = kind == Kind::from_real || kind == Kind::to_real ? n / 2 + 1 : n;
  const Tensor turns = arange(n, x.device()).unsqueeze(1) * arange(bins, x.device()) % n;
  const Tensor angles =
      turns.to(DType::float64) * ((kind == Kind::backward ? 2 : -2) * std::numbers::pi) / n;
  const Tensor waves = stack({cos(angles), sin(angles)}, -1).to(x.dtype());  // [n, bins, 2]
  if (kind == Kind::from_real) return matmul(x, waves.flatten(1)).unflatten(-1, {bins, 2});
  if (kind == Kind::to_real)
    return linear((x * bin_weights(n, 2, 1, options_of(x))).flatten(-2), waves.flatten(1));
  return view_as_real(matmul(view_as_complex(x), view_as_complex(waves)));
}

// Transforms complex values where they lie, if their last axis is an inner one of a contiguous
// array.
Array run_on_columns(Kind kind, const Array& x) {
  const int last = x.rank() - 2;
  for (int axis = 0; axis < last && x.numel() > 0; ++axis) {
    const Array own = Tensor(x).movedim(last, axis).release();
    if (!own.is_contiguous()) continue;
    const Shape shape{own.shape().part(0, axis).product(), x.size(last), -1, 2};
    call::Fourier call{kind, own.reshape(shape)};
    if (refusal(x.device(), call) != nullptr) break;
    call.y = Array::empty(call.x.shape(), x.dtype(), x.device());
    dispatch(x.device(), call);
    return Tensor(call.y.reshape(own.shape())).movedim(axis, last).release();
  }
  return {};
}

// Along the last axis, without scaling. `to_real` may overwrite x.
Array run(Kind kind, Array x, int64_t n) {
  if ((kind == Kind::forward || kind == Kind::backward) && !x.is_contiguous()) {
    if (Array y = run_on_columns(kind, x); y.defined()) return y;
  }
  const Shape batch = x.shape().part(0, x.rank() - (kind == Kind::from_real ? 1 : 2));
  Shape shape = batch;
  shape.push_back(kind == Kind::from_real ? n / 2 + 1 : n);
  if (kind != Kind::to_real) shape.push_back(2);
  Array y = Array::empty(shape, x.dtype(), x.device());
  if (y.numel() == 0) return y;
  const bool is_aligned = x.offset() % (2 * size_of(x.dtype())) == 0 && x.buffer().bytes() > 0;
  if (!x.is_contiguous() || (x.device().is_cuda() && !is_aligned)) x = x.clone();
  const auto rows = [&](const Array& all) {
    Shape sizes = all.shape().part(batch.size(), all.rank());
    sizes.insert(0, batch.product());
    return all.reshape(sizes);
  };
  call::Fourier call{kind, rows(x), rows(y)};
  if (!accepts(x.device(), call) || !has_plan(x.device(), call))
    return composed(kind, Tensor(x), n).release();
  dispatch(x.device(), call);
  return y;
}

Tensor transform(Kind kind, const Tensor& x, int64_t n);

// The bins are first weighed, as by `bin_weights`.
Tensor to_real(Tensor x, int64_t n, double inner, double outer) {
  Operation operation("fft", {x});
  const Tensor weights = bin_weights(n, inner, outer, options_of(x));
  Array weighed = (Tensor(std::move(x).release()) * weights).release();
  return operation.finish(run(Kind::to_real, std::move(weighed), n), [=](Backward& b) {
    const Tensor& g = b.upstream();
    b.give(0, transform(Kind::from_real, g, n) * bin_weights(n, 2 * inner, outer, options_of(g)));
  });
}

Tensor transform(Kind kind, const Tensor& x, int64_t n) {
  return record("fft", run(kind, x.array(), n), {x}, [kind, n](Backward& b) {
    const Kind back = kind == Kind::forward ? Kind::backward : Kind::forward;
    b.give(0, kind == Kind::from_real ? to_real(std::move(b.upstream()), n, 0.5, 1)
                                      : transform(back, b.upstream(), n));
  });
}

// What the options make of an input.
class Signal {
 public:
  Signal(const char* who, const Tensor& x, const Options& options, Kind kind)
      : axis_(check_axis(who, x.shape(), options.axis)), kind_(kind), n_(options.n) {
    if (n_ == -1) n_ = kind == Kind::to_real ? 2 * (x.size(axis_) - 1) : x.size(axis_);
    if (n_ < 1 || n_ > INT32_MAX)
      fail(who, ": the length is ", n_, ", for axis ", axis_, " of ", x.shape());
    const bool is_inverse = kind == Kind::backward || kind == Kind::to_real;
    if (options.norm == (is_inverse ? Norm::backward : Norm::forward))
      scale_ /= static_cast<double>(n_);
    if (options.norm == Norm::ortho) scale_ /= std::sqrt(n_);
  }

  Tensor rows(const Tensor& x) const {
    const int64_t count = kind_ == Kind::to_real ? n_ / 2 + 1 : n_;
    const Tensor wide = x.to(x.dtype() == DType::float64 ? x.dtype() : DType::float32);
    const Tensor last = axis_ + 1 == x.rank() ? wide : wide.movedim(axis_, -1);
    return count < last.size(-1) ? last.slice(-1, 0, count)
                                 : pad(last, -1, 0, count - last.size(-1));
  }
  Tensor rows(const Complex& z) const { return view_as_real({rows(z.real), rows(z.imag)}); }

  Complex complex(const auto& x) const {
    Tensor y = transform(kind_, rows(x), n_);
    if (scale_ != 1) y = std::move(y) * scale_;
    return view_as_complex(axis_ + 2 == y.rank() ? y : y.movedim(-2, axis_));
  }

  Tensor real(const Complex& z) const {
    return to_real(rows(z), n_, scale_, scale_).movedim(-1, axis_);
  }

 private:
  int axis_;
  Kind kind_;
  int64_t n_;
  double scale_ = 1;
};

Options along(const char* who, const Tensor& x, const Options2& options, int i) {
  if (options.axes.size() != 2 || options.sizes.size() != 2 ||
      check_axis(who, x.shape(), options.axes[0]) == check_axis(who, x.shape(), options.axes[1]))
    fail(who, ": give two different axes and two sizes, not ", options.axes, " and ",
         options.sizes);
  return {options.sizes[i], static_cast<int>(options.axes[i]), options.norm};
}

}  // namespace

Complex fft(const Tensor& x, const Options& options) {
  return fft(Complex{x, zeros({}, options_of(x)).expand(x.shape())}, options);
}
Complex fft(const Complex& x, const Options& options) {
  return Signal("fft", x.real, options, Kind::forward).complex(x);
}
Complex ifft(const Complex& x, const Options& options) {
  return Signal("ifft", x.real, options, Kind::backward).complex(x);
}
Complex rfft(const Tensor& x, const Options& options) {
  return Signal("rfft", x, options, Kind::from_real).complex(x);
}
Tensor irfft(const Complex& x, const Options& options) {
  return Signal("irfft", x.real, options, Kind::to_real).real(x);
}

Complex fft2(const Tensor& x, const Options2& options) {
  return fft(fft(x, along("fft2", x, options, 1)), along("fft2", x, options, 0));
}
Complex fft2(const Complex& x, const Options2& options) {
  return fft(fft(x, along("fft2", x.real, options, 1)), along("fft2", x.real, options, 0));
}
Complex ifft2(const Complex& x, const Options2& options) {
  return ifft(ifft(x, along("ifft2", x.real, options, 0)), along("ifft2", x.real, options, 1));
}
Complex rfft2(const Tensor& x, const Options2& options) {
  return fft(rfft(x, along("rfft2", x, options, 1)), along("rfft2", x, options, 0));
}
Tensor irfft2(const Complex& x, const Options2& options) {
  return irfft(ifft(x, along("irfft2", x.real, options, 0)), along("irfft2", x.real, options, 1));
}

Tensor fftfreq(int64_t n, Device device) { return ((arange(n, device) + n / 2) % n - n / 2) / n; }
Tensor rfftfreq(int64_t n, Device device) { return arange(n / 2 + 1, device) / n; }
Tensor fftshift(const Tensor& x, int axis) { return roll(x, x.size(axis) / 2, axis); }
Tensor ifftshift(const Tensor& x, int axis) { return roll(x, -(x.size(axis) / 2), axis); }

}  // namespace reel::fft
