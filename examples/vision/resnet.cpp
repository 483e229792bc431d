// Fine-tunes a published ResNet-18 on a folder of images, which has a subfolder for each class.
//
//     reel-example-resnet TRAIN_FOLDER TEST_FOLDER [EPOCHS]
#include <cstdio>
#include <reel/data/images.hpp>
#include <reel/speech/hub.hpp>

#include "resnet18.hpp"

using namespace reel;

Tensor augmented(const Tensor& image, Random& random) {
  return images::random_flip(images::random_resized_crop(image, 224, random, {.least_area = 0.5}),
                             random);
}

Tensor centred(const Tensor& image, Random& /*random*/) {
  return images::center_crop(image, 224, 0.95);
}

int main(int argc, char** argv) try {
  const int64_t epochs = argc > 3 ? std::strtoll(argv[3], nullptr, 10) : 3;
  if (argc < 3 || epochs < 1) fail("usage: reel-example-resnet TRAIN_FOLDER TEST_FOLDER [EPOCHS]");
  const Device device = Device::best();
  const images::Folder train_set(argv[1]), test_set(argv[2], train_set.classes());
  auto train = train_set.loader(
      augmented, {.batch_size = 32, .shuffle = true, .device = device, .workers = num_threads()});
  auto test = test_set.loader(centred, {.batch_size = 32, .device = device});

  example::ResNet18 net;
  net.load(speech::find_model("timm/resnet18.a1_in1k") / "model.safetensors");
  net.fc = nn::Linear(512, std::ssize(train_set.classes()));
  nn::move_to(net, device);
  nn::set_training(net, true);

  std::vector<optim::Group> groups{{nn::parameters(net.fc), 1e-2}};
  for (nn::Sequential& layer : net.layers) groups.push_back({nn::parameters(layer)});
  nn::freeze(net.conv1);
  nn::freeze(net.bn1);
  optim::AdamW adamw(groups, {.lr = 5e-4, .schedule = optim::one_cycle(epochs * train.size())});
  auto step = compile([&](const Tensor& pixels, const Tensor& labels) {
    const Autocast precision(device.is_cuda() ? DType::bfloat16 : DType::float32);
    Tape tape;
    adamw.step(tape.backward(losses::cross_entropy(net(images::normalize(pixels)), labels)));
  });
  training::Progress progress(epochs * train.size());
  while (train.epoch() < epochs) {
    for (const auto& [pixels, labels] : train) {
      step(pixels, labels);
      progress.advance();
    }
  }

  nn::set_training(net, false);
  nn::save(net, "resnet18.safetensors");
  Tensor correct = zeros({}, {.device = device});
  for (const auto& [pixels, labels] : test)
    correct += sum(argmax(net(images::normalize(pixels)), 1) == labels);
  std::printf("test accuracy %.2f%% after %.0f s; the weights are in resnet18.safetensors\n",
              100 * (correct / test_set.size()).item(), progress.elapsed());
} catch (const Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
