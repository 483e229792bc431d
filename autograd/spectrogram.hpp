// Short-time Fourier transforms of [..., samples], which give [..., frames, bins], and mel bands.
#pragma once

#include <reel/autograd/arrangement.hpp>
#include <reel/autograd/creation.hpp>
#include <reel/autograd/fft.hpp>

namespace reel::fft {

struct WindowOptions {
  /// For spectrograms: the first `size` of a symmetric window that has one more.
  bool periodic = true;
  DType dtype = DType::float32;
  Device device{};
};

REEL_API Tensor hann_window(int64_t size, const WindowOptions& options = {});
REEL_API Tensor hamming_window(int64_t size, const WindowOptions& options = {});
REEL_API Tensor blackman_window(int64_t size, const WindowOptions& options = {});
REEL_API Tensor bartlett_window(int64_t size, const WindowOptions& options = {});
REEL_API Tensor kaiser_window(int64_t size, double beta, const WindowOptions& options = {});

struct StftOptions {
  /// By default a quarter of the FFT's size.
  int64_t hop = -1;
  /// By default all ones. A shorter one is put in the middle of its frame.
  Tensor window{};
  /// Whether frame t has its middle at sample t * hop, and not its start.
  bool center = true;
  PadMode pad_mode = PadMode::reflect;
  Norm norm = Norm::backward;
};

/// With `size` / 2 + 1 bins.
REEL_API Complex stft(const Tensor& x, int64_t size, const StftOptions& options = {});
/// The signal whose `stft` is nearest, cut or padded to `length` if that is given. It throws if the
/// windows leave a gap.
REEL_API Tensor istft(const Complex& spectrum, int64_t size, const StftOptions& options = {},
                      int64_t length = -1);

struct MelOptions {
  /// In Hz. By default they span all that the rate holds.
  double low = 0, high = -1;
  /// Slaney's scale, which is linear below 1 kHz, and triangles of area 1, as in librosa. Otherwise
  /// HTK's scale and triangles of height 1, as in torchaudio.
  bool slaney = true;
  DType dtype = DType::float32;
  Device device{};
};

/// [bands, `size` / 2 + 1]
REEL_API Tensor mel_filters(int64_t bands, int64_t size, double rate,
                            const MelOptions& options = {});
/// log(each band's power + `floor`), as [..., frames, bands], for the spectrum from `stft`.
REEL_API Tensor log_mel(const Complex& spectrum, const Tensor& filters, double floor = 1e-10);

}  // namespace reel::fft
