#include "models.hpp"

namespace bench {

using namespace reel;

namespace {

nn::Sequential feed_forward(int64_t width, Tensor (*activation)(Tensor), double dropout) {
  return nn::Sequential(nn::LayerNorm(width), nn::Linear(width, 4 * width), activation,
                        nn::Dropout{dropout}, nn::Linear(4 * width, width));
}

struct ConformerBlock {
  ConformerBlock(int64_t width, double dropout)
      : first(feed_forward(width, silu, dropout)),
        second(feed_forward(width, silu, dropout)),
        gate(nn::LayerNorm(width), nn::Linear(width, 2 * width),
             [](const Tensor& x) { return glu(x); }),
        depthwise(nn::Conv1d(width, width, 31, {.padding = 15, .groups = width}),
                  nn::BatchNorm(width), silu),
        attention(width, 4, false),
        project(width, width),
        drop{dropout},
        norm(width) {}

  Tensor operator()(Tensor x) const {
    x = x + 0.5 * drop(first(x));
    x = x + drop(attention(x));
    x = x + drop(project(depthwise(gate(x))));
    return norm(x + 0.5 * drop(second(x)));
  }

  void visit(nn::Visitor& v) {
    v("first", first);
    v("second", second);
    v("attention", attention);
    v("gate", gate);
    v("depthwise", depthwise);
    v("project", project);
    v("drop", drop);
    v("norm", norm);
  }

  nn::Sequential first, second, gate, depthwise;
  Attention attention;
  nn::Linear project;
  nn::Dropout drop;
  nn::LayerNorm norm;
};

nn::Sequential conv_norm(int64_t before, int64_t after, int64_t kernel, int64_t stride) {
  return nn::Sequential(
      nn::Conv2d(before, after, kernel, {.stride = stride, .padding = kernel / 2, .bias = false}),
      nn::BatchNorm(after));
}

struct Residual {
  Residual(int64_t before, int64_t after)
      : body(conv_norm(before, after, 3, after / before), relu, conv_norm(after, after, 3, 1)),
        skip(before == after ? nn::Sequential() : conv_norm(before, after, 1, after / before)) {}

  Tensor operator()(const Tensor& x) const {
    Tensor skipped = skip(x);  // apart, since compilers differ in which operand they evaluate first
    return relu(body(x) + std::move(skipped));
  }
  void visit(nn::Visitor& v) {
    v("body", body);
    v("skip", skip);
  }

  nn::Sequential body, skip;
};

}  // namespace

nn::Sequential mlp() {
  return nn::Sequential(nn::Linear(784, 256), relu, nn::Linear(256, 256), relu,
                        nn::Linear(256, 10));
}

nn::Sequential resnet18() {
  nn::Sequential net(conv_norm(3, 64, 7, 2), relu, nn::MaxPool{3, {.stride = 2, .padding = 1}});
  int64_t before = 64;
  for (const int64_t after : {64, 64, 128, 128, 256, 256, 512, 512})
    net.add(Residual(std::exchange(before, after), after));
  net.add(nn::AdaptiveAvgPool{1}).add(nn::Flatten{}).add(nn::Linear(512, 1000));
  return net;
}

BiLstm::BiLstm(int64_t width, int64_t layers, int64_t classes)
    : front(mels, width, 5, {.stride = 2, .padding = 2}),
      rnn(width, width, {.layers = layers, .bidirectional = true}),
      head(2 * width, classes) {}

Tensor BiLstm::operator()(const Tensor& x) const { return head(rnn(gelu(front(x))).output); }

void BiLstm::visit(nn::Visitor& v) {
  v("front", front);
  v("rnn", rnn);
  v("head", head);
}

Conformer::Conformer(int64_t width, int64_t layers, int64_t classes, double dropout)
    : front(nn::Conv1d(mels, width, 3, {.stride = 2, .padding = 1}), silu,
            nn::Conv1d(width, width, 3, {.stride = 2, .padding = 1}), silu),
      head(width, classes) {
  for (int64_t i = 0; i < layers; ++i) blocks.add(ConformerBlock(width, dropout));
}

void Conformer::visit(nn::Visitor& v) {
  v("front", front);
  v("blocks", blocks);
  v("head", head);
}

Attention::Attention(int64_t width, int64_t heads, bool causal)
    : heads(heads), causal(causal), norm(width), qkv(width, 3 * width), out(width, width) {}

Tensor Attention::operator()(const Tensor& x) const {
  const std::vector<Tensor> p =
      unbind(qkv(norm(x)).unflatten(2, {3, heads, -1}).permute({2, 0, 3, 1, 4}));
  return out(scaled_dot_product_attention(p[0], p[1], p[2], {.causal = causal})
                 .transpose(1, 2)
                 .flatten(2));
}

void Attention::visit(nn::Visitor& v) {
  v("norm", norm);
  v("qkv", qkv);
  v("out", out);
}

Gpt::Gpt(int64_t width, int64_t layers, int64_t vocabulary, int64_t context)
    : tokens(vocabulary, width), positions(zeros({context, width})), norm(width) {
  nn::init::normal(tokens.weight, 0, 0.02);
  for (int64_t i = 0; i < layers; ++i) {
    attention.emplace_back(width, width / 64, true);
    mlp.push_back(feed_forward(width, gelu_tanh, 0));
  }
}

Tensor Gpt::operator()(const Tensor& ids) const {
  Tensor x = tokens(ids) + positions;
  for (size_t i = 0; i < attention.size(); ++i) {
    x = x + attention[i](x);
    x = x + mlp[i](x);
  }
  return linear(norm(x), tokens.weight);
}

void Gpt::visit(nn::Visitor& v) {
  v("positions", positions);
  v("tokens", tokens);
  v("attention", attention);
  v("mlp", mlp);
  v("norm", norm);
}

Tensor speech_loss(const Tensor& logits, const Tensor& targets, const Tensor& target_lengths) {
  return losses::ctc_from_logits(logits.transpose(0, 1), targets,
                                 full_like(target_lengths, logits.size(1)), target_lengths,
                                 {.reduction = losses::Reduction::sum});
}

}  // namespace bench
