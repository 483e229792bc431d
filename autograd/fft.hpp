// Discrete Fourier transforms, at any length. They give float64 for float64, and otherwise float32.
#pragma once

#include <reel/autograd/complex.hpp>

namespace reel::fft {

/// Which direction is divided by the length. With `ortho`, each is divided by its root.
enum class Norm { backward, ortho, forward };

struct Options {
  /// The signal's length, to which the input is cut or padded with zeros. By default it is the
  /// input's, or for `irfft` 2 (bins - 1).
  int64_t n = -1;
  int axis = -1;
  Norm norm = Norm::backward;
};

REEL_API Complex fft(const Tensor& x, const Options& options = {});
REEL_API Complex fft(const Complex& x, const Options& options = {});
REEL_API Complex ifft(const Complex& x, const Options& options = {});
/// The first n / 2 + 1 bins, of which the others are the conjugates.
REEL_API Complex rfft(const Tensor& x, const Options& options = {});
REEL_API Tensor irfft(const Complex& x, const Options& options = {});

/// Over two axes. For images, whose channels come last, those are {1, 2}.
struct Options2 {
  Dims sizes{-1, -1};
  Dims axes{-2, -1};
  Norm norm = Norm::backward;
};

REEL_API Complex fft2(const Tensor& x, const Options2& options = {});
REEL_API Complex fft2(const Complex& x, const Options2& options = {});
REEL_API Complex ifft2(const Complex& x, const Options2& options = {});
/// The second axis is the halved one.
REEL_API Complex rfft2(const Tensor& x, const Options2& options = {});
REEL_API Tensor irfft2(const Complex& x, const Options2& options = {});

/// Each bin's frequency in cycles a sample, as float32.
REEL_API Tensor fftfreq(int64_t n, Device device = {});
REEL_API Tensor rfftfreq(int64_t n, Device device = {});
/// Moves the frequency 0 to the middle of an axis, and back.
REEL_API Tensor fftshift(const Tensor& x, int axis = -1);
REEL_API Tensor ifftshift(const Tensor& x, int axis = -1);

}  // namespace reel::fft
