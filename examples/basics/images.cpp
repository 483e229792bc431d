// An image classifier for Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017).
//
//     sudo apt install dataset-fashion-mnist
//     reel-example-images [FOLDER]
#include <zlib.h>

#include <cstdio>
#include <reel/reel.hpp>

using namespace reel;

// The bytes of a gzipped IDX file, after its header.
Tensor read_idx(const std::string& path, const Shape& shape, int header) {
  std::vector<uint8_t> bytes(header + shape.product());
  gzFile file = gzopen(path.c_str(), "rb");
  const bool whole = file != nullptr && gzfread(bytes.data(), bytes.size(), 1, file) == 1;
  gzclose(file);
  if (!whole) fail(path, ": cannot read it whole; is dataset-fashion-mnist installed?");
  return tensor(bytes).slice(0, header).reshape(shape);
}

// Images are [batch, height, width, channels]. They stay bytes until a batch needs them.
auto load(const std::string& prefix, int64_t count, const training::DataOptions& options) {
  return training::tensor_loader(
      {read_idx(prefix + "-images-idx3-ubyte.gz", {count, 28, 28, 1}, 16),
       read_idx(prefix + "-labels-idx1-ubyte.gz", {count}, 8)},
      options);
}

// Pooling comes before the normalisation, which then has a quarter of the work.
nn::Sequential block(int64_t inputs, int64_t outputs, int64_t kernel, int64_t pool) {
  nn::Sequential layers;
  layers.add(nn::Conv2d(inputs, outputs, kernel, {.padding = kernel / 2, .bias = false}));
  if (pool > 1) layers.add(nn::MaxPool{pool});
  layers.add(nn::BatchNorm(outputs)).add(relu);
  return layers;
}

int main(int argc, char** argv) try {
  const std::string folder = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist";
  const Device device = Device::best();
  auto train =
      load(folder + "/train", 60'000, {.batch_size = 128, .shuffle = true, .device = device});
  auto test = load(folder + "/t10k", 10'000, {.batch_size = 500, .device = device});

  nn::Sequential net([](const Tensor& bytes) { return bytes / 128.0 - 0.5; }, block(1, 16, 3, 2),
                     block(16, 32, 3, 1), block(32, 64, 3, 2), nn::Flatten{}, nn::Dropout{0.3},
                     nn::Linear(int64_t{7} * 7 * 64, 10));
  nn::move_to(net, device);
  std::fputs(nn::summary(net, 1).c_str(), stdout);

  constexpr int epochs = 5;
  optim::AdamW adamw(
      optim::decay_only_matrices(nn::parameters(net)),
      {.lr = 5e-3, .weight_decay = 0.2, .schedule = optim::one_cycle(epochs * train.size())});
  training::Progress progress(epochs * train.size());
  while (train.epoch() < epochs) {
    for (const auto& [images, labels] : train) {
      Tape tape;  // records until `backward`
      adamw.step(
          tape.backward(losses::cross_entropy(net(images), labels, {.label_smoothing = 0.1})));
      progress.advance();
    }
  }

  nn::set_training(net, false);
  Tensor correct = zeros({}, {.device = device});
  for (const auto& [images, labels] : test) correct += sum(argmax(net(images), 1) == labels);
  std::printf("test accuracy %.2f%% after %.0f s\n", correct.item() / 100, progress.elapsed());
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
