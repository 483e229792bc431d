// The acoustic models. Each list of `fields` names a model's settings in JSON.
#pragma once

#include <map>
#include <memory>
#include <reel/nn/layers.hpp>
#include <variant>

namespace reel::speech {

/// How a large model is fine-tuned.
struct TuningMode {
  /// Each layer keeps only its input for the backward, and is computed again there.
  bool recomputes = false;
  /// As in `AugmentSettings`, for a model that makes its own features.
  double band_mask = 0;
  int frame_mask = 0;
};

/// A recogniser's encoder. Ours, and wav2vec2, end in the logits of CTC. Under a transducer, that
/// last layer also has a row for each of the joiner's inputs.
class AcousticModel {
 public:
  AcousticModel(const AcousticModel&) = delete;
  AcousticModel& operator=(const AcousticModel&) = delete;
  virtual ~AcousticModel() = default;

  /// From `features` [batch, time, bands] to logits [batch, output_frames(time), classes].
  /// `lengths` [batch] counts each sample's input frames. What lies past them has no effect.
  virtual Tensor operator()(const Tensor& features, const Tensor& lengths) const = 0;
  /// The same when the scalar `context` is 1. At 0 the blocks are bypassed, so that each output
  /// frame hears only its own sound. It is for the start of training, and a model may ignore it.
  virtual Tensor with_context(const Tensor& features, const Tensor& lengths,
                              const Tensor& /*context*/) const {
    return (*this)(features, lengths);
  }

  /// Input frames from one output frame to the next.
  virtual int64_t stride() const = 0;
  /// The input frames that the first output frame needs.
  virtual int64_t reach() const { return 1; }
  int64_t output_frames(int64_t frames) const {
    return frames < reach() ? 0 : (frames - reach()) / stride() + 1;
  }
  /// The input frames that it always hears, padded with silence; 0 if it takes any number.
  virtual int64_t window() const { return 0; }

  virtual void visit(nn::Visitor& v) = 0;
  /// The last layer, if that has a row for each class.
  virtual nn::Linear* last_layer() { return nullptr; }

  /// About how many values training keeps for each input frame; 0 if it does not know.
  virtual double kept_values(bool /*recomputes*/) const { return 0; }
  virtual void set_tuning(const TuningMode& /*mode*/) {}

 protected:
  AcousticModel() = default;
};

/// A small model, for a CPU and up to some hours of speech. Two strided 2-D convolutions give one
/// frame for every four. Each block then mixes frames with a depthwise convolution and channels
/// with a feed-forward layer, around a residual.
struct ConvSettings {
  static constexpr const char* type = "conv";
  int channels = 32;  // of the second 2-D convolution; the first has half
  int width = 96;
  int blocks = 6;
  int kernel = 5;  // frames that a block's convolution spans; odd
  double dropout = 0.1;

  void fields(auto field) {
    field("channels", channels);
    field("width", width);
    field("blocks", blocks);
    field("kernel", kernel);
    field("dropout", dropout);
  }
};

/// The same front, and then `nn::Conformer` with rotary positions. It is for a GPU.
struct ConformerSettings {
  static constexpr const char* type = "conformer";
  int channels = 64;
  int width = 256;
  int blocks = 12;
  int heads = 4;
  int kernel = 15;
  double dropout = 0.1;

  void fields(auto field) {
    field("channels", channels);
    field("width", width);
    field("blocks", blocks);
    field("heads", heads);
    field("kernel", kernel);
    field("dropout", dropout);
  }
};

/// wav2vec 2.0 (Baevski and others, 2020), which hears the waveform. The names are those of Hugging
/// Face's config.json. Its convolutions over the waveform are not trained. Its `lengths` need not
/// be defined.
struct Wav2Vec2Settings {
  static constexpr const char* type = "wav2vec2";
  std::vector<int> conv_dim = std::vector<int>(7, 512), conv_kernel{10, 3, 3, 3, 3, 2, 2},
                   conv_stride{5, 2, 2, 2, 2, 2, 2};
  bool conv_bias = false;
  std::string feat_extract_norm = "group";  // of the first convolution; or "layer", of each
  bool do_stable_layer_norm = false;        // each block normalises its input, and not its output
  int hidden_size = 768, num_hidden_layers = 12, num_attention_heads = 12, intermediate_size = 3072;
  int num_conv_pos_embeddings = 128, num_conv_pos_embedding_groups = 16;
  double layer_norm_eps = 1e-5, hidden_dropout = 0.1;
  /// In training, about this share of the frames is masked, in runs of 10.
  double mask_time_prob = 0.05;
  /// These are neither read from a folder nor stored. The last is by default `hidden_dropout`.
  double attention_dropout = 0, activation_dropout = 0;
  std::optional<double> feat_proj_dropout{};

  void fields(auto field) {
    field("conv_dim", conv_dim);
    field("conv_kernel", conv_kernel);
    field("conv_stride", conv_stride);
    field("conv_bias", conv_bias);
    field("feat_extract_norm", feat_extract_norm);
    field("do_stable_layer_norm", do_stable_layer_norm);
    field("hidden_size", hidden_size);
    field("num_hidden_layers", num_hidden_layers);
    field("num_attention_heads", num_attention_heads);
    field("intermediate_size", intermediate_size);
    field("num_conv_pos_embeddings", num_conv_pos_embeddings);
    field("num_conv_pos_embedding_groups", num_conv_pos_embedding_groups);
    field("layer_norm_eps", layer_norm_eps);
    field("hidden_dropout", hidden_dropout);
    field("mask_time_prob", mask_time_prob);
  }
};

/// A model of a published family, such as Whisper, which the files of its folder describe.
struct PublishedSettings {
  /// The `model_type` of its config.json.
  std::string type;
  /// The texts of its JSON files, by name.
  std::map<std::string, std::string> files;

  void fields(auto /*field*/) {}
};

using ModelSettings =
    std::variant<ConvSettings, ConformerSettings, Wav2Vec2Settings, PublishedSettings>;

// With random weights. Each throws for a setting out of range.
REEL_API std::unique_ptr<AcousticModel> make_model(int64_t bands, int64_t classes,
                                                   const ConvSettings& settings);
REEL_API std::unique_ptr<AcousticModel> make_model(int64_t bands, int64_t classes,
                                                   const ConformerSettings& settings);
REEL_API std::unique_ptr<AcousticModel> make_model(int64_t bands, int64_t classes,
                                                   const Wav2Vec2Settings& settings);

}  // namespace reel::speech
