#include <cmath>
#include <numbers>
#include <reel/autograd/autocast.hpp>
#include <reel/autograd/operations.hpp>
#include <reel/autograd/spectrogram.hpp>
#include <reel/core/dispatch/fault.hpp>

namespace reel::fft {
namespace {

using std::numbers::pi;

// `shape` is given places from -1 to 1, in float64.
Tensor window(const char* who, int64_t size, const WindowOptions& options, const auto& shape) {
  checked_count(who, {size});
  if (size <= 1) return ones({size}, {options.dtype, options.device});
  const Tensor places = arange(size, options.device).to(DType::float64);
  return shape(places * 2 / (options.periodic ? size : size - 1) - 1).to(options.dtype);
}

struct Framing {
  int64_t hop;
  Tensor window;  // of a frame's size

  Framing(const char* who, const Tensor& x, int64_t size, const StftOptions& options)
      : hop(options.hop == -1 ? size / 4 : options.hop), window(options.window) {
    if (size < 1 || hop < 1)
      fail(who, ": the size is ", size, " and the hop ", hop, ", not above 0");
    if (!window.defined()) window = ones({size}, {.device = x.device()});
    if (window.rank() != 1 || window.size(0) > size)
      fail(who, ": the window is ", window.shape(), ", for frames of ", size);
    const int64_t spare = size - window.size(0);
    window = pad(window, 0, spare / 2, spare - spare / 2);
    window = window.to(x.dtype() == DType::float64 ? x.dtype() : DType::float32);
  }
};

// Slaney's scale has 15 mels up to 1 kHz, and 27 more for each factor of 6.4.
double mel_of(double hertz, bool slaney) {
  if (!slaney) return 2595 * std::log10(1 + hertz / 700);
  return hertz < 1000 ? hertz * 3 / 200 : 15 + 27 * std::log(hertz / 1000) / std::log(6.4);
}

Tensor hertz_of(const Tensor& mel, bool slaney) {
  if (!slaney) return 700 * (pow(10, mel / 2595) - 1);
  return where(mel < 15, mel * 200 / 3, 1000 * pow(6.4, (mel - 15) / 27));
}

}  // namespace

Tensor hann_window(int64_t size, const WindowOptions& options) {
  return window("hann_window", size, options,
                [](const Tensor& x) { return 0.5 + 0.5 * cos(pi * x); });
}

Tensor hamming_window(int64_t size, const WindowOptions& options) {
  return window("hamming_window", size, options,
                [](const Tensor& x) { return 0.54 + 0.46 * cos(pi * x); });
}

Tensor blackman_window(int64_t size, const WindowOptions& options) {
  return window("blackman_window", size, options,
                [](const Tensor& x) { return 0.42 + 0.5 * cos(pi * x) + 0.08 * cos(2 * pi * x); });
}

Tensor bartlett_window(int64_t size, const WindowOptions& options) {
  return window("bartlett_window", size, options, [](const Tensor& x) { return 1 - abs(x); });
}

Tensor kaiser_window(int64_t size, double beta, const WindowOptions& options) {
  return window("kaiser_window", size, options, [&](const Tensor& x) {
    return i0(beta * sqrt(relu(1 - x * x))) / i0(full({}, beta, options_of(x)));
  });
}

Complex stft(const Tensor& x, int64_t size, const StftOptions& options) {
  const auto [hop, weights] = Framing("stft", x, size, options);
  const int64_t margin = options.center ? size / 2 : 0;
  if (x.rank() == 0 || x.size(-1) + 2 * margin < size ||
      (options.pad_mode == PadMode::reflect && x.size(-1) <= margin))
    fail("stft: ", x.shape(), " is too short for frames of ", size);
  const Tensor padded = margin > 0 ? pad(x, -1, margin, margin, options.pad_mode) : x;
  return rfft(padded.unfold(-1, size, hop) * weights, {.norm = options.norm});
}

Tensor istft(const Complex& spectrum, int64_t size, const StftOptions& options, int64_t length) {
  const auto [hop, weights] = Framing("istft", spectrum.real, size, options);
  const Shape& shape = spectrum.shape();
  if (shape.size() < 2 || shape[-2] == 0 || shape[-1] != size / 2 + 1)
    fail("istft: the spectrum is ", shape, ", not [..., frames, ", size / 2 + 1, "]");
  const int64_t whole = size + (shape[-2] - 1) * hop, margin = options.center ? size / 2 : 0;
  if (length == -1) length = whole - 2 * margin;
  checked_count("istft", {length});
  const auto joined = [&, step = hop](const Tensor& frames) {
    return overlap_add(frames, -1, whole, step).slice(-1, margin, margin + length);
  };
  const Tensor cover = joined((weights * weights).expand({shape[-2], size}));
  fail_if((cover < 1e-11).array(), "istft: the windows leave a gap, so there is no inverse");
  const Tensor x = joined(irfft(spectrum, {.n = size, .norm = options.norm}) * weights) / cover;
  return pad(x, -1, 0, length - x.size(-1));
}

Tensor mel_filters(int64_t bands, int64_t size, double rate, const MelOptions& options) {
  const double high = options.high == -1 ? rate / 2 : options.high;
  if (bands < 1 || size < 1 || !(options.low >= 0 && options.low < high && rate > 0))
    fail("mel_filters: cannot fit ", bands, " bands from ", options.low, " to ", high,
         " Hz, for frames of ", size, " at ", rate, " Hz");
  const Tensor mels = linspace(mel_of(options.low, options.slaney), mel_of(high, options.slaney),
                               bands + 2, {DType::float64, options.device});
  const Tensor corners = hertz_of(mels, options.slaney).unsqueeze(1);
  const Tensor left = corners.slice(0, 0, -2), peak = corners.slice(0, 1, -1),
               right = corners.slice(0, 2);
  const Tensor hertz = arange(size / 2 + 1, options.device).to(DType::float64) * rate / size;
  const Tensor height =
      relu(minimum((hertz - left) / (peak - left), (right - hertz) / (right - peak)));
  return (options.slaney ? height * 2 / (right - left) : height).to(options.dtype);
}

Tensor log_mel(const Complex& spectrum, const Tensor& filters, double floor) {
  const Autocast off(DType::float32);
  return log(linear(squared_abs(spectrum), filters) + floor);
}

}  // namespace reel::fft
