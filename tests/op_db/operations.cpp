// Reel's operations by name, for adapters.py. Complex values come and go as pairs.
#include <chrono>
#include <map>
#include <nlohmann/json.hpp>
#include <reel/data/dlpack.hpp>
#include <reel/reel.hpp>

using namespace reel;

namespace {

using Tensors = std::vector<Tensor>;
using Json = nlohmann::json;
using Operations = std::map<std::string, std::function<Tensors(const Tensors&, const Json&)>>;

Tensors listed(const Tensor& x) { return {x}; }
Tensors listed(const Complex& z) { return {z.real, z.imag}; }
Tensors listed(const Unique& all) { return {all.values, all.inverse, all.counts}; }
Tensors listed(const linalg::Svd& all) { return {all.u, all.s, all.vh}; }
Tensors listed(const auto& pair) {
  const auto& [first, second] = pair;
  return {first, second};
}

Dims dims(const Json& list) { return list.get<std::vector<int64_t>>(); }
Tensor optional(const Tensors& x, size_t i) { return i < x.size() ? x[i] : Tensor(); }
fft::Options along(const Json& a) { return {a["n"], a["axis"], a["norm"]}; }
fft::Options2 over(const Json& a) { return {dims(a["sizes"]), dims(a["axes"]), a["norm"]}; }
PatchOptions patches(const Json& a) {
  return {dims(a["stride"]), dims(a["padding"]), dims(a["dilation"])};
}
InterpolateOptions resizing(const Json& a) {
  return {a["mode"], a["align_corners"], a["antialias"]};
}
fft::StftOptions framing(const Json& a, const Tensor& window) {
  return {a["hop"], window, a["center"], a["pad_mode"], a["norm"]};
}

// Spectral convergence and the distance of the logarithms, at three resolutions.
Tensor stft_loss(const Tensor& x, const Tensor& target) {
  Tensor loss = zeros({}, options_of(x));
  for (const int64_t size : {512, 1024, 2048}) {
    const fft::StftOptions options{.window = fft::hann_window(size, {.device = x.device()})};
    const Tensor a = abs(fft::stft(x, size, options)),
                 b = abs(fft::stft(target.detach(), size, options));
    loss += norm(a - b) / norm(b) + mean(abs(log(a + 1e-5) - log(b + 1e-5)));
  }
  return loss;
}

Tensor sparse_step(const Tensor& ids) {
  const auto table = [&] {
    nn::Embedding made(500'000, 64, {.sparse = true});
    nn::move_to(made, ids.device());
    return made;
  };
  static auto* const embedding = new nn::Embedding(table());
  static auto* const adam = new optim::Adam(nn::parameters(*embedding));
  Tape tape;
  adam->step(tape.backward(sum(square((*embedding)(ids)))));
  return ids;
}

#define OP(name, ...)                                                            \
  {name, []([[maybe_unused]] const Tensors& x, [[maybe_unused]] const Json& a) { \
     return listed(__VA_ARGS__);                                                 \
   }}

const Operations operations{
    OP("lgamma", lgamma(x[0])),
    OP("digamma", digamma(x[0])),
    OP("erfinv", erfinv(x[0])),
    OP("i0", i0(x[0])),
    OP("i1", i1(x[0])),
    OP("hypot", hypot(x[0], x[1])),
    OP("copysign", copysign(x[0], x[1])),
    OP("fmax", fmax(x[0], x[1])),
    OP("fmin", fmin(x[0], x[1])),
    OP("kron", kron(x[0], x[1])),
    OP("cross", cross(x[0], x[1], a["axis"])),
    OP("kthvalue", kthvalue(x[0], a["k"], a["axis"], a["keepdim"])),
    OP("mode", mode(x[0], a["axis"], a["keepdim"])),
    OP("quantile", quantile(x[0], x[1], a["axis"], {a["method"], a["keepdim"]})),
    OP("unique_all", unique_all(x[0])),
    OP("unique_consecutive", unique_consecutive(x[0])),
    OP("var_mean", var_mean(x[0], dims(a["axes"]), {a["correction"], a["keepdim"]})),
    OP("bincount", bincount(x[0], a["size"], x[1])),
    OP("polar", polar(x[0], x[1])),
    OP("angle", angle({x[0], x[1]})),
    OP("fft", x.size() == 1 ? fft::fft(x[0], along(a)) : fft::fft({x[0], x[1]}, along(a))),
    OP("ifft", fft::ifft({x[0], x[1]}, along(a))),
    OP("rfft", fft::rfft(x[0], along(a))),
    OP("irfft", fft::irfft({x[0], x[1]}, along(a))),
    OP("fft2", x.size() == 1 ? fft::fft2(x[0], over(a)) : fft::fft2({x[0], x[1]}, over(a))),
    OP("ifft2", fft::ifft2({x[0], x[1]}, over(a))),
    OP("rfft2", fft::rfft2(x[0], over(a))),
    OP("irfft2", fft::irfft2({x[0], x[1]}, over(a))),
    OP("fftshift", fft::fftshift(x[0], a["axis"])),
    OP("ifftshift", fft::ifftshift(x[0], a["axis"])),
    OP("stft", fft::stft(x[0], a["size"], framing(a, optional(x, 1)))),
    OP("istft", fft::istft({x[0], x[1]}, a["size"], framing(a, optional(x, 2)), a["length"])),
    OP("solve", linalg::solve(x[0], x[1])),
    OP("solve_triangular", linalg::solve_triangular(x[0], x[1], {a["upper"], a["unit"]})),
    OP("cholesky", linalg::cholesky(x[0])),
    OP("cholesky_solve", linalg::cholesky_solve(x[0], x[1])),
    OP("inv", linalg::inv(x[0])),
    OP("det", linalg::det(x[0])),
    OP("slogdet", linalg::slogdet(x[0])),
    OP("qr", linalg::qr(x[0])),
    OP("eigh", linalg::eigh(x[0])),
    OP("eigvalsh", linalg::eigvalsh(x[0])),
    OP("svd", linalg::svd(x[0])),
    OP("svdvals", linalg::svdvals(x[0])),
    OP("pinv", linalg::pinv(x[0], {a["rtol"]})),
    OP("lstsq", linalg::lstsq(x[0], x[1])),
    OP("grid_sample", grid_sample(x[0], x[1], {a["mode"], a["outside"], a["align_corners"]})),
    OP("affine_grid", affine_grid(x[0], dims(a["sizes"]), a["align_corners"])),
    OP("pixel_shuffle", pixel_shuffle(x[0], a["factor"])),
    OP("pixel_unshuffle", pixel_unshuffle(x[0], a["factor"])),
    OP("unfold_patches", unfold_patches(x[0], dims(a["kernel"]), patches(a))),
    OP("fold_patches", fold_patches(x[0], dims(a["sizes"]), dims(a["kernel"]), patches(a))),
    OP("interpolate", interpolate(x[0], dims(a["sizes"]), resizing(a))),
    OP("interpolate_by", interpolate_by(x[0], a["factors"], resizing(a))),
    OP("max_pool_with_indices", max_pool_with_indices(x[0], dims(a["kernel"]),
                                                      {dims(a["stride"]), dims(a["padding"]),
                                                       dims(a["dilation"]), a["ceil_mode"]})),
    OP("conv2d", conv2d(x[0], x[1], optional(x, 2), {1, same, dims(a["dilation"]), a["groups"]})),
    OP("embedding_bag", embedding_bag(x[0], x[1],
                                      {a["combine"], x[0].rank() == 1 ? x[2] : Tensor(),
                                       optional(x, x[0].rank() == 1 ? 3 : 2)})),
    OP("dropout2d", dropout2d(x[0], 0.5)),
    OP("gamma", distributions::Gamma(x[0], 1).sample()),
    OP("categorical", distributions::Categorical::from_logits(x[0]).sample()),
    OP("fft_of_pairs", view_as_real(fft::fft(view_as_complex(x[0])))),
    OP("irfft_of_pairs", fft::irfft(view_as_complex(x[0]))),
    OP("rfft_to_pairs", view_as_real(fft::rfft(x[0]))),
    OP("rfft2_to_pairs", view_as_real(fft::rfft2(x[0]))),
    OP("stft_loss", stft_loss(x[0], x[1])),
    OP("solve_by_cholesky", linalg::cholesky_solve(linalg::cholesky(x[0]), x[1])),
    OP("sparse_step", sparse_step(x[0])),
};

// The results; or given their upstream gradients after the inputs, the floating inputs' gradients.
Tensors evaluate(const Json& job, const Tensors& given) {
  const size_t count = job["inputs"];
  const auto& operation = operations.at(job["name"]);
  if (count == given.size()) return operation(given, job);
  Tape tape;
  Tensors x(given.begin(), given.begin() + static_cast<int64_t>(count));
  for (Tensor& each : x) each = is_floating(each.dtype()) ? tape.watch(each) : each;
  const Tensors y = operation(x, job);
  std::vector<Operation::Input> all(y.begin(), y.end());
  const Tensor root = Operation("results", all).finish(zeros({}).array(), [&](Backward& b) {
    for (int i = 0; i < std::ssize(y); ++i) b.give(i, given[count + i]);
  });
  const Gradients gradients = tape.backward(root);
  std::erase_if(x, [](const Tensor& each) { return !is_floating(each.dtype()); });
  for (Tensor& each : x) each = gradients[each];
  return x;
}

// Of the fastest burst.
double seconds_for(const std::function<void()>& work, Device device) {
  using Clock = std::chrono::steady_clock;
  double least = INFINITY;
  int count = 1;
  for (int burst = 0; burst < 6; ++burst) {
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < count; ++i) work();
    synchronize(device);
    least = std::min(least, std::chrono::duration<double>(Clock::now() - start).count() / count);
    count = static_cast<int>(0.01 / least) + 1;
  }
  return least;
}

}  // namespace

/// Replaces the `tensors` with the results, and returns an error's message or null. If the job has
/// "timed", the one result is its seconds.
extern "C" __attribute__((visibility("default"))) const char* run(const char* text,
                                                                  DLManagedTensor** tensors,
                                                                  int* count) try {
  const Json job = Json::parse(text);
  Tensors given(*count);
  for (int i = 0; i < *count; ++i) given[i] = from_dlpack(tensors[i]);
  Tensors results;
  if (job.contains("timed")) {
    auto step = compile([&](const Tensors& x) { return evaluate(job, x); });
    const bool compiles = job["timed"] == "compile";
    results = {tensor(
        seconds_for([&] { compiles ? step(given) : evaluate(job, given); }, given[0].device()))};
  } else {
    results = evaluate(job, given);
  }
  *count = 0;
  for (const Tensor& x : results) tensors[(*count)++] = to_dlpack(x);
  return nullptr;
} catch (const std::exception& error) {
  static std::string message;
  return (message = error.what()).c_str();
}
