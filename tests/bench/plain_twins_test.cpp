// The plainly written models compute what their twins in bench/peer/models do.
#include "../../bench/models/convnext.hpp"
#include "../../bench/models/encoders.hpp"
#include "../../bench/models/moe.hpp"
#include "../../bench/models/t5.hpp"
#include "../../bench/models/unet.hpp"
#include "support/twin.hpp"

using namespace test;

namespace {

template <class Model, class... Batch>
void check_plain(const std::string& name, Model model, const Batch&... batch) {
  check_twin(name, model, [&] { return model.loss(batch...); });
}

}  // namespace

TEST_CASE("each plain model of images has its twin's loss and gradients") {
  const Tensor images = wave({2, 32, 32, 3});
  check_plain("vit", bench::Vit(128, 2, 32, 9), images, integers({3, 7}));
  check_plain("convnext", bench::ConvNext(4, 2, 9), images, integers({3, 7}));
  check_plain("unet", bench::UNet(32), wave({2, 8, 8, 3}), make({3, 700}, {2}, DType::float64),
              wave({2, 8, 8, 3}, 1));
}

TEST_CASE("each plain model of text has its twin's loss and gradients") {
  const Tensor ids = twin_tokens();
  const Tensor mask = length_mask(integers({6, 4}), 6);
  check_plain("bert", bench::Bert(128, 2, 11, 6, 0), ids, mask,
              where(mask & (ids % 2 == 0), ids.flip(1), -100));
  // Long enough for distances that share a bucket.
  const Tensor target = ids.repeat({1, 4});
  check_plain("t5", bench::T5(128, 2, 11), ids.repeat({1, 7}), target, target.flip(1));
  // With too little room for every choice.
  check_plain("moe", bench::Moe(128, 2, 4, 11, 6, 0.75), ids, ids.flip(1));
}
