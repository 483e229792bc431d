// The kernels that each of the benchmark's models compiles to. Where a change alters a count, read
// the explanation that the failure prints, and pin the new count if it is no worse.
#include "../../bench/models.hpp"
#include "../../bench/models/convnext.hpp"
#include "../../bench/models/encoders.hpp"
#include "../../bench/models/llama.hpp"
#include "../../bench/models/moe.hpp"
#include "../../bench/models/t5.hpp"
#include "../../bench/models/unet.hpp"
#include "support/route.hpp"

using namespace test;

TEST_CASE("the kernels of the language models") {
  const Tensor ids = randint(0, 500, {4, 64}, device());
  const Tensor mask = ids > 9;
  bench::Gpt gpt(128, 1, 500, 64);
  check_route(gpt, [&] { return losses::cross_entropy(gpt(ids), ids); }, 38);
  bench::Llama llama(128, 1, 4, 500);
  check_route(llama, [&] { return llama.loss(ids, ids); }, 47);
  bench::Bert bert(128, 1, 500, 64);
  check_route(bert, [&] { return bert.loss(ids, mask, ids); }, 50);
  bench::T5 t5(128, 1, 500);
  check_route(t5, [&] { return t5.loss(ids, ids, ids); }, 90);
  bench::Moe moe(128, 1, 4, 500, 64);
  check_route(moe, [&] { return moe.loss(ids, ids); }, 70);
}

TEST_CASE("the kernels of the models of images") {
  const Tensor images = randn({4, 32, 32, 3}, {.device = device()});
  const Tensor labels = integers({0, 1, 2, 3});
  const Tensor steps = make({1, 2, 3, 4});
  nn::Sequential resnet = bench::resnet18();
  check_route(resnet, [&] { return losses::cross_entropy(resnet(images), labels); }, 309);
  bench::Vit vit(128, 1, 32, 10);
  check_route(vit, [&] { return vit.loss(images, labels); }, 43);
  bench::ConvNext convnext(16, 1, 10);
  check_route(convnext, [&] { return convnext.loss(images, labels); }, 94);
  bench::UNet unet(32);
  check_route(unet, [&] { return unet.loss(images, steps, images); }, 314);
}

TEST_CASE("the kernels of the models of speech") {
  const Tensor mels = randn({2, 96, bench::mels}, {.device = device()});
  const Tensor labels = integers({1, 2, 2, 3, 1, 1}).reshape({2, 3});
  const Tensor lengths = integers({3, 2});
  bench::BiLstm lstm(32, 1, 8);
  check_route(lstm, [&] { return bench::speech_loss(lstm(mels), labels, lengths); }, 29);
  bench::Conformer conformer(64, 1, 8);
  check_route(conformer, [&] { return bench::speech_loss(conformer(mels), labels, lengths); }, 81);
}
