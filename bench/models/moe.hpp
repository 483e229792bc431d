// A language model whose feed-forward blocks are mixtures of experts. Its twin is in
// peer/models/moe.py.
#pragma once

#include <cmath>
#include <reel/reel.hpp>

namespace bench {

using namespace reel;

/// Each token goes to two experts. An expert has `room` times an even share of slots, which first
/// choices fill first. What does not fit goes to a spare slot, whose result is 0.
struct Experts {
  Experts(int64_t width, int64_t count, double room)
      : router(width, count, {.bias = false}),
        widen(randn({count, width, 4 * width}) / std::sqrt(width)),
        narrow(randn({count, 4 * width, width}) / std::sqrt(4 * width)),
        room(room) {}

  /// [tokens, width] to the same.
  Tensor operator()(const Tensor& x) const {
    const int64_t count = widen.size(0);
    const auto capacity = static_cast<int64_t>(room * 2 * static_cast<double>(x.size(0))) / count;
    const int64_t spare = count * capacity;
    const auto [gates, chosen] = topk(softmax(router(x)), 2);
    const Tensor expert = chosen.transpose(0, 1).flatten();
    const Tensor queues = cumsum(expert == arange(count, x.device()).unsqueeze(1), 1);
    const Tensor place = gather(queues, 0, expert.unsqueeze(0))[0] - 1;
    const Tensor slot = where(place < capacity, expert * capacity + place, spare);

    const Tensor slots =
        index_copy(zeros({spare + 1, x.size(1)}, options_of(x)), 0, slot, x.repeat({2, 1}));
    const Tensor inputs = slots.slice(0, 0, spare).unflatten(0, {count, capacity});
    const Tensor outputs = matmul(gelu(matmul(inputs, widen)), narrow).flatten(0, 1);
    const Tensor answers = index_select(pad(outputs, 0, 0, 1), 0, slot).unflatten(0, {2, -1});
    return sum(answers * gates.transpose(0, 1).unsqueeze(2), 0);
  }

  void visit(nn::Visitor& v) {
    v("router", router);
    v("widen", widen);
    v("narrow", narrow);
  }

  nn::Linear router;
  Parameter widen, narrow;
  double room;
};

struct MoeBlock {
  MoeBlock(int64_t width, int64_t count, double room)
      : norm1(width), norm2(width), attention(width, width / 64), experts(width, count, room) {}

  Tensor operator()(Tensor x) const {
    x += attention(norm1(x), {.causal = true});
    return x + experts(norm2(x).flatten(0, 1)).reshape(x.shape());
  }

  void visit(nn::Visitor& v) {
    v("norm1", norm1);
    v("attention", attention);
    v("norm2", norm2);
    v("experts", experts);
  }

  nn::LayerNorm norm1, norm2;
  nn::MultiheadAttention attention;
  Experts experts;
};

struct Moe {
  Moe(int64_t width, int64_t depth, int64_t experts, int64_t words, int64_t context,
      double room = 1.25)
      : tokens(words, width),
        positions(0.02 * randn({context, width})),
        norm(width),
        head(width, words, {.bias = false}) {
    for (int64_t i = 0; i < depth; ++i) blocks.add(MoeBlock(width, experts, room));
  }

  Tensor loss(const Tensor& ids, const Tensor& labels) const {
    return losses::cross_entropy(linear(norm(blocks(tokens(ids) + positions)), head.weight),
                                 labels);
  }

  void visit(nn::Visitor& v) {
    v("tokens", tokens);
    v("positions", positions);
    v("blocks", blocks);
    v("norm", norm);
    v("head", head);
  }

  nn::Embedding tokens;
  Parameter positions;
  nn::Sequential blocks;
  nn::LayerNorm norm;
  nn::Linear head;
};

}  // namespace bench
