#include <complex>
#include <numbers>

#include "support/check_op.hpp"
#include "support/entries.hpp"

using namespace test;
using std::numbers::pi;

namespace {

// The definition, for [rows, length] parts. The result has pairs along its last axis.
Host sums(const Host& real, const Host& imag, int64_t n, int64_t bins, double sign, double scale) {
  return Host::generate({real.shape[0], bins, 2}, [&](Index i) {
    std::complex<double> total;
    for (int64_t t = 0; t < std::min(n, real.shape[1]); ++t)
      total += std::complex(real({i[0], t}), imag({i[0], t})) *
               std::polar(scale, sign * 2 * pi * static_cast<double>(t * i[1] % n) /
                                     static_cast<double>(n));
    return i[2] == 0 ? total.real() : total.imag();
  });
}

const Host zero{{1, 1}, {0}};

// A transform gives float32 for 16 bits.
Tensor like(const Tensor& y, const Tensor& x) { return y.to(x.dtype()); }

void check_length(int64_t rows, int64_t length, int64_t n) {
  INFO(rows, " rows of ", length, " as ", n);
  const auto size = static_cast<double>(n);
  const auto check = [&](const TensorFunction& op, const Reference& reference, int inputs,
                         int64_t columns) {
    check_op({.op = op,
              .reference = reference,
              .shapes = {std::vector<Shape>(inputs, {rows, columns})},
              .takes = Takes::floats,
              .may_be_large = true});
  };
  check([=](const Tensor& a,
            const Tensor& b) { return like(view_as_real(fft::fft({a, b}, {.n = n})), a); },
        [=](const Hosts& x) { return sums(x[0], x[1], n, n, -1, 1); }, 2, length);
  check([=](const Tensor& a,
            const Tensor& b) { return like(view_as_real(fft::ifft({a, b}, {.n = n})), a); },
        [=](const Hosts& x) { return sums(x[0], x[1], n, n, 1, 1 / size); }, 2, length);
  check(
      [=](const Tensor& a) {
        return like(view_as_real(fft::rfft(a, {.n = n, .norm = fft::Norm::ortho})), a);
      },
      [=](const Hosts& x) { return sums(x[0], zero, n, n / 2 + 1, -1, 1 / std::sqrt(size)); }, 1,
      length);
  const auto mirrored = [=](const Host& half, double sign) {
    return Host::generate(
        {rows, n}, [&](Index i) { return 2 * i[1] > n ? sign * half({i[0], n - i[1]}) : half(i); });
  };
  check([=](const Tensor& a, const Tensor& b) { return like(fft::irfft({a, b}, {.n = n}), a); },
        [=](const Hosts& x) {
          const Host both = sums(mirrored(x[0], 1), mirrored(x[1], -1), n, n, 1, 1 / size);
          return Host::generate({rows, n}, [&](Index i) { return both({i[0], i[1], 0}); });
        },
        2, n / 2 + 1);
}

Tensor noise(const Shape& shape) {
  return make(random_values(shape.product(), 1), shape, DType::float64);
}

}  // namespace

TEST_CASE("FFTs equal their definition, at even, odd and prime lengths") {
  check_length(2, 6, 6);
  check_length(1, 7, 5);
  check_length(2, 3, 8);
  check_length(2, 1, 1);
  check_length(17, 30, 32);
  check_length(2, 131, 131);
}

TEST_CASE("FFTs without a kernel") {
  const Without<call::Fourier> without;
  check_length(2, 5, 6);
  check_length(1, 5, 5);
}

TEST_CASE("FFTs over two axes, of nothing, and with bad options") {
  const Tensor x = noise({2, 4, 5, 3});
  const fft::Options2 image{.axes = {1, 2}};
  const Complex z = fft::fft2(x, image);
  const Tensor turns = arange(4, device()).to(DType::float64).reshape({4, 1, 1}) * 3 / 4 +
                       arange(5, device()).to(DType::float64).reshape({5, 1}) * 2 / 5;
  CHECK(close(z.imag.select(1, 3).select(1, 2), values_of(sum(x * -sin(2 * pi * turns), {1, 2})),
              1e-12));
  CHECK(close(fft::ifft2(z, image).real, values_of(x), 1e-12));
  CHECK(close(fft::rfft2(x, image).real, values_of(z.real.slice(2, 0, 3)), 1e-12));
  CHECK(close(fft::irfft2(fft::rfft2(x, image), {{4, 5}, {1, 2}}), values_of(x), 1e-12));
  CHECK(fft::rfft(noise({0, 8})).shape() == Shape{0, 5});
  CHECK(close(fft::fftshift(fft::fftfreq(5, device())), {-0.4, -0.2, 0, 0.2, 0.4}, 1e-7));
  CHECK(close(fft::ifftshift(make({-2, -1, 0, 1, 2})), {0, 1, 2, -2, -1}));
  CHECK(close(fft::rfftfreq(4, device()), {0, 0.25, 0.5}));
  CHECK(throws([&] { fft::fft(x, {.n = 0}); }, "fft: the length is 0"));
  CHECK(throws([&] { fft::fft2(x, {.axes = {1, -3}}); }, "two different axes"));
}

TEST_CASE("FFTs along an inner axis equal those along the last, for any number of columns") {
  for (const DType type : {DType::float32, DType::float64}) {
    for (const int64_t columns : {2, 5, 16, 37}) {
      const Tensor pairs = noise({3, 6, columns, 2}).to(type);
      const Tensor rows = pairs.transpose(1, 2).contiguous();
      CHECK(close(view_as_real(fft::fft(view_as_complex(pairs), {.axis = 1})).transpose(1, 2),
                  values_of(view_as_real(fft::fft(view_as_complex(rows)))), 1e-5));
    }
  }
}

TEST_CASE("complex arithmetic") {
  const std::complex<double> a(1.5, -2), b(-0.5, 3);
  const auto on_device = [](std::complex<double> z) {
    return Complex{make({z.real()}), make({z.imag()})};
  };
  const Complex x = on_device(a), y = on_device(b);
  for (const auto& [got, wanted] : {std::pair{x + y - x * y, a + b - a * b},
                                    {-x / y, -a / b},
                                    {2 - conj(x) * make({3}) + 1, 3.0 - 3.0 * std::conj(a)},
                                    {polar(abs(x), angle(x)) / 2, a / 2.0},
                                    {matmul(x, y), a * b}})
    CHECK(close(view_as_real(got), {wanted.real(), wanted.imag()}, 1e-6));
  CHECK(close(squared_abs(x), {6.25}));
}

TEST_CASE("stft is the FFT of each windowed frame, and istft its inverse") {
  const Tensor x = noise({2, 41});
  const Tensor window = fft::hann_window(6, {.dtype = DType::float64, .device = device()});
  const fft::StftOptions options{.hop = 3, .window = window};
  const Complex z = fft::stft(x, 8, options);
  CHECK(z.shape() == Shape{2, 14, 5});
  const Values weights{0, 0, 0.25, 0.75, 1, 0.75, 0.25, 0}, samples = values_of(x[1]);
  const Host first =
      Host::generate({1, 8}, [&](Index i) { return weights[i[1]] * samples[std::abs(i[1] - 4)]; });
  CHECK(close(view_as_real(z)[1][0], sums(first, zero, 8, 5, -1, 1).values, 1e-12));
  CHECK(close(fft::istft(z, 8, options, 41), values_of(x), 1e-12));
  CHECK(gradcheck(
      [&](const Tensor& s) { return fft::istft(fft::stft(s, 8, options) * 2 + 1, 8, options); },
      {x.slice(1, 0, 12)}, {.order = 2}));
  CHECK(throws([&] { fft::istft(z, 8, {.hop = 7, .window = window}); }, "the windows leave a gap"));
  CHECK(throws([&] { fft::stft(x, 128); }, "too short for frames of 128"));
}

TEST_CASE("windows and mel filters") {
  const fft::WindowOptions symmetric{.periodic = false, .device = device()};
  CHECK(close(fft::hamming_window(5, symmetric), {0.08, 0.54, 1, 0.54, 0.08}, 1e-6));
  CHECK(close(fft::blackman_window(4), {0, 0.34, 1, 0.34}, 1e-6));
  CHECK(close(fft::bartlett_window(4), {0, 0.5, 1, 0.5}));
  CHECK(close(fft::kaiser_window(3, 1, symmetric), {1 / 1.26606588, 1, 1 / 1.26606588}, 1e-6));
  // Below 1 kHz Slaney's scale is linear, so the corners are at 0, 200, 400 and 600 Hz.
  CHECK(close(fft::mel_filters(2, 12, 1200) * 200,
              {0, 0.5, 1, 0.5, 0, 0, 0, 0, 0, 0, 0.5, 1, 0.5, 0}, 1e-6));
  // HTK's middle corner is the geometric mean of the outer ones, with 700 added to each.
  CHECK(close(fft::mel_filters(1, 6, 4200, {.slaney = false}), {0, 1, 0.5, 0}, 1e-6));
}

TEST_CASE("a compiled log-mel gives the gradient of the plain one") {
  const Tensor filters = fft::mel_filters(10, 64, 8000, {.device = device()});
  const auto loss = [&](const Tensor& x) {
    return fft::log_mel(fft::stft(x, 64), filters.to(x.dtype()), 1e-3);
  };
  auto step = compile([&](const Tensor& x) { return gradient_of(loss, x); });
  for (const double gain : {1.0, 0.5, 3.0}) {
    const Tensor x = noise({3, 200}) * gain;
    CHECK(close(step(x.to(DType::float32)), values_of(gradient_of(loss, x)), 1e-3));
  }
}
