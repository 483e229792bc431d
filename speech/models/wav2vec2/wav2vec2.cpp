// The weights have Hugging Face's names, except that the positional convolution's is not split into
// a size and a direction.
#include <algorithm>
#include <reel/autograd/operations.hpp>
#include <reel/core/dispatch/exporter.hpp>
#include <reel/nn/grouped_attention.hpp>
#include <reel/nn/norms.hpp>
#include <reel/nn/spatial.hpp>
#include <reel/speech/model.hpp>

namespace reel::speech {
namespace {

void check(int64_t bands, const Wav2Vec2Settings& s) {
  const auto within = [](int64_t most) {
    return [most](int value) { return value >= 1 && value <= most; };
  };
  if (bands != 1) fail("wav2vec2 hears the waveform, not ", bands, " bands");
  if (s.feat_extract_norm != "group" && s.feat_extract_norm != "layer")
    fail("\"feat_extract_norm\" is neither group nor layer");
  const size_t layers = s.conv_dim.size();
  if (layers < 1 || layers > 10 || s.conv_kernel.size() != layers ||
      s.conv_stride.size() != layers || !std::ranges::all_of(s.conv_dim, within(2048)) ||
      !std::ranges::all_of(s.conv_kernel, within(32)) ||
      !std::ranges::all_of(s.conv_stride, within(8)) || !within(2048)(s.hidden_size) ||
      !within(64)(s.num_hidden_layers) || !within(8192)(s.intermediate_size) ||
      !within(512)(s.num_conv_pos_embeddings) || !within(s.hidden_size)(s.num_attention_heads) ||
      s.hidden_size % s.num_attention_heads != 0 ||
      !(s.hidden_dropout >= 0 && s.hidden_dropout < 1 && s.mask_time_prob >= 0 &&
        s.mask_time_prob <= 1)) {
    fail("the sizes of the wav2vec2 model do not agree, or are out of range");
  }
  // No weight's shape depends on the strides, but the time and memory of hearing a window do.
  int64_t stride = 1;
  for (const int each : s.conv_stride) stride *= each;
  if (stride < 64 || stride > 4096)
    fail("\"conv_stride\" makes a frame of ", stride, " samples, not 64 to 4096");
}

struct WaveLayer {
  WaveLayer(const Wav2Vec2Settings& s, size_t i)
      : conv(i == 0 ? 1 : s.conv_dim[i - 1], s.conv_dim[i], s.conv_kernel[i],
             {.bias = s.conv_bias}),
        stride(s.conv_stride[i]) {
    if (s.feat_extract_norm == "layer") layer_norm.emplace(s.conv_dim[i]);
    if (s.feat_extract_norm == "group" && i == 0) group_norm.emplace(s.conv_dim[i], s.conv_dim[i]);
  }

  // A matmul of windows needs no plan for each length, but on a GPU or in ONNX copying them takes
  // as long.
  Tensor operator()(Tensor x, Tensor& lengths) const {
    const int64_t kernel = conv.weight.size(2);
    if (lengths.defined()) lengths = relu(floor_divide(lengths - kernel, stride) + 1);
    x = (x.device().is_cuda() && x.size(2) > 1) || exporter() != nullptr
            ? conv1d(x, conv.weight, conv.bias, {.stride = stride})
            : linear(x.unfold(1, kernel, stride).transpose(2, 3).flatten(2),
                     conv.weight.value().transpose(1, 2).flatten(1), conv.bias);
    if (layer_norm) x = (*layer_norm)(x);
    if (group_norm) x = (*group_norm)(x, lengths);
    return gelu(std::move(x));
  }

  void visit(nn::Visitor& v) {
    v("conv", conv);
    v("layer_norm", layer_norm);
    v("layer_norm", group_norm);
  }

  nn::Conv1d conv;
  int64_t stride;
  std::optional<nn::LayerNorm> layer_norm;
  std::optional<nn::GroupNorm> group_norm;
};

// [batch, 1, width]
Tensor mean_frame(const Tensor& x, const Tensor& lengths) {
  if (!lengths.defined()) return mean(x, 1, true);
  return sum(mask_padding(x, lengths), 1, true) / maximum(lengths, 1).reshape({-1, 1, 1});
}

struct Block {
  explicit Block(const Wav2Vec2Settings& s)
      : attention(s.hidden_size, s.num_attention_heads,
                  {.dropout = s.attention_dropout, .output_name = "out_proj"}),
        widen(s.hidden_size, s.intermediate_size),
        narrow(s.intermediate_size, s.hidden_size),
        norm(s.hidden_size, {s.layer_norm_eps}),
        final_norm(s.hidden_size, {s.layer_norm_eps}),
        drop{s.hidden_dropout},
        inner_drop{s.activation_dropout},
        norm_first(s.do_stable_layer_norm) {}

  Tensor operator()(Tensor x, const Tensor& lengths) const {
    const auto attend = [&](const Tensor& input) {
      // What all keys share, their bias included, cancels in the softmax. In a trained model it can
      // be so large that rounding it costs three digits, so it is taken out first.
      const Tensor keys =
          linear(input - mean_frame(input.detach(), lengths), attention.k_proj.weight);
      const std::vector<Tensor> qv =
          nn::apply_together({&attention.q_proj, &attention.v_proj}, input);
      return drop(attention.attend(qv[0], keys, qv[1], {.lengths = lengths}));
    };
    const auto feed = [&](const Tensor& input) {
      return drop(narrow(inner_drop(gelu(widen(input)))));
    };
    x = norm_first ? x + attend(norm(x)) : norm(x + attend(x));
    return norm_first ? x + feed(final_norm(x)) : final_norm(x + feed(x));
  }

  void visit(nn::Visitor& v) {
    v("attention", attention);
    v("layer_norm", norm);
    v("feed_forward.intermediate_dense", widen);
    v("feed_forward.output_dense", narrow);
    v("final_layer_norm", final_norm);
    drop.visit(v);
    inner_drop.visit(v);
  }

  nn::GroupedQueryAttention attention;
  nn::Linear widen, narrow;
  nn::LayerNorm norm, final_norm;
  nn::Dropout drop, inner_drop;
  bool norm_first;
};

class Wav2Vec2 final : public AcousticModel {
 public:
  Wav2Vec2(int64_t classes, const Wav2Vec2Settings& s)
      : settings_(s),
        wave_norm_(s.conv_dim.back(), {s.layer_norm_eps}),
        norm_(s.hidden_size, {s.layer_norm_eps}),
        project_(s.conv_dim.back(), s.hidden_size),
        head_(s.hidden_size, classes),
        positions_(
            s.hidden_size, s.hidden_size, s.num_conv_pos_embeddings,
            {.padding = s.num_conv_pos_embeddings / 2, .groups = s.num_conv_pos_embedding_groups}),
        masked_(zeros({s.hidden_size})),
        drop_{s.hidden_dropout},
        projection_drop_{s.feat_proj_dropout.value_or(s.hidden_dropout)} {
    for (size_t i = 0; i < s.conv_dim.size(); ++i) {
      nn::freeze(wave_layers_.emplace_back(s, i));
      reach_ += (s.conv_kernel[i] - 1) * stride_;
      stride_ *= s.conv_stride[i];
    }
    for (int i = 0; i < s.num_hidden_layers; ++i) blocks_.emplace_back(s);
  }

  Tensor operator()(const Tensor& features, const Tensor& samples) const override {
    if (features.rank() != 3 || features.size(1) < reach_)
      fail("wav2vec2: the waveform is ", features.shape(), ", not [batch, ", reach_,
           " samples or more, 1]");
    Tensor lengths = samples;
    Tensor x = mask_padding(features, lengths);
    for (const WaveLayer& layer : wave_layers_) x = layer(std::move(x), lengths);
    x = mask_padding(mask_runs(projection_drop_(project_(wave_norm_(x)))), lengths);
    x = x + gelu(positions_(x).slice(1, 0, x.size(1)));
    x = drop_(settings_.do_stable_layer_norm ? x : norm_(x));
    for (const Block& block : blocks_) x = block(std::move(x), lengths);
    return head_(drop_(settings_.do_stable_layer_norm ? norm_(x) : x));
  }

  int64_t stride() const override { return stride_; }
  int64_t reach() const override { return reach_; }
  nn::Linear* last_layer() override { return &head_; }

  void visit(nn::Visitor& v) override {
    v("wav2vec2.feature_extractor.conv_layers", wave_layers_);
    v("wav2vec2.feature_projection.layer_norm", wave_norm_);
    v("wav2vec2.feature_projection.projection", project_);
    v("wav2vec2.masked_spec_embed", masked_);
    v("wav2vec2.encoder.pos_conv_embed.conv", positions_);
    v("wav2vec2.encoder.layer_norm", norm_);
    v("wav2vec2.encoder.layers", blocks_);
    v("lm_head", head_);
    drop_.visit(v);
    projection_drop_.visit(v);
  }

 private:
  Tensor mask_runs(const Tensor& x) const {
    constexpr int64_t run = 10;
    if (!drop_.training || settings_.mask_time_prob == 0) return x;
    const Tensor starts = rand({x.size(0), x.size(1) + run - 1}, {.device = x.device()}) <
                          settings_.mask_time_prob / run;
    return where(any(starts.unfold(1, run), 2, true), masked_, x);
  }

  Wav2Vec2Settings settings_;
  std::vector<WaveLayer> wave_layers_;
  nn::LayerNorm wave_norm_, norm_;
  nn::Linear project_, head_;
  nn::Conv1d positions_;
  Parameter masked_;
  std::vector<Block> blocks_;
  nn::Dropout drop_, projection_drop_;
  int64_t stride_ = 1, reach_ = 1;
};

}  // namespace

std::unique_ptr<AcousticModel> make_model(int64_t bands, int64_t classes,
                                          const Wav2Vec2Settings& settings) {
  check(bands, settings);
  return std::make_unique<Wav2Vec2>(classes, settings);
}

}  // namespace reel::speech
