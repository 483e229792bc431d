// The models of peer/workloads.py, with its layers and its names, from the public API alone.
#pragma once

#include <reel/reel.hpp>

namespace bench {

inline constexpr int64_t mels = 80;

reel::nn::Sequential mlp();
reel::nn::Sequential resnet18();

struct BiLstm {
  BiLstm(int64_t width, int64_t layers, int64_t classes);
  reel::Tensor operator()(const reel::Tensor& x) const;
  void visit(reel::nn::Visitor& v);

  reel::nn::Conv1d front;
  reel::nn::LSTM rnn;
  reel::nn::Linear head;
};

struct Conformer {
  Conformer(int64_t width, int64_t layers, int64_t classes, double dropout = 0.1);
  reel::Tensor operator()(const reel::Tensor& x) const { return head(blocks(front(x))); }
  void visit(reel::nn::Visitor& v);

  reel::nn::Sequential front, blocks;
  reel::nn::Linear head;
};

struct Attention {
  Attention(int64_t width, int64_t heads, bool causal);
  reel::Tensor operator()(const reel::Tensor& x) const;
  void visit(reel::nn::Visitor& v);

  int64_t heads;
  bool causal;
  reel::nn::LayerNorm norm;
  reel::nn::Linear qkv, out;
};

struct Gpt {
  Gpt(int64_t width, int64_t layers, int64_t vocabulary, int64_t context);
  reel::Tensor operator()(const reel::Tensor& ids) const;
  void visit(reel::nn::Visitor& v);

  reel::nn::Embedding tokens;
  reel::Parameter positions;
  std::vector<Attention> attention;
  std::vector<reel::nn::Sequential> mlp;
  reel::nn::LayerNorm norm;
};

/// The summed CTC loss of logits [batch, frames, classes], all of whose frames are used.
reel::Tensor speech_loss(const reel::Tensor& logits, const reel::Tensor& targets,
                         const reel::Tensor& target_lengths);

}  // namespace bench
