// ONNX graphs from the samples on, and those that sherpa-onnx's loaders take.
#include <algorithm>
#include <numeric>
#include <reel/autograd/operations.hpp>
#include <reel/core/files.hpp>
#include <reel/onnx/onnx.hpp>
#include <reel/speech/export/front_end.hpp>
#include <reel/speech/export/runtimes.hpp>
#include <reel/speech/models/family.hpp>
#include <reel/speech/text/strings.hpp>

namespace reel::speech {
namespace {

namespace fs = std::filesystem;
using Labels = std::vector<int64_t>;

constexpr int sherpa_rate = 16000;
const onnx::Input samples_input{"samples", {"batch", "samples"}};

Tensor integers(const Shape& shape, DType type = DType::int64) { return zeros(shape, {type}); }

bool is_silent(const Alphabet& alphabet, int64_t label) {
  return label == Alphabet::blank || alphabet.text_of(static_cast<int32_t>(label)).empty();
}

Labels all_labels(const Alphabet& alphabet) {
  Labels labels(alphabet.classes());
  std::iota(labels.begin(), labels.end(), 0);
  return labels;
}

// A line for each class: its text, with SentencePiece's mark for a space, and its number.
void write_tokens(const Alphabet& alphabet, const Labels& labels, const fs::path& folder) {
  std::string lines;
  for (size_t i = 0; i < labels.size(); ++i) {
    std::string text = labels[i] == Alphabet::blank ? "<blk>" : message("<silent", i, ">");
    if (!is_silent(alphabet, labels[i])) text = alphabet.text_of(static_cast<int32_t>(labels[i]));
    for (const char byte : alphabet.rules().lower_case ? in_case(text, false) : text)
      lines += byte == ' ' || (byte >= '\t' && byte <= '\r') ? "▁" : std::string(1, byte);
    lines += message(" ", i, "\n");
  }
  write_file(folder / "tokens.txt", lines);
}

// `finish` takes the encoder's outputs.
void save_encoder(const Recognizer& recognizer, int rate, const fs::path& path, const char* output,
                  const std::function<Tensor(const Tensor&)>& finish) {
  if (recognizer.model().window() > 0)
    fail("Whisper cannot be exported as ONNX: use transformers or whisper.cpp");
  const GraphFrontEnd front_end(recognizer.settings().features, rate);
  const auto encode = [&](const Tensor& samples) {
    const Tensor features = front_end(samples);
    return finish(
        recognizer.model()(features, full({features.size(0)}, features.size(1), {DType::int64})));
  };
  make_folder(path.parent_path());
  onnx::save(path, encode, {zeros({2, int64_t{2} * rate})},
             {{samples_input}, {output}, {{"sample_rate", message(rate)}}});
}

// sherpa-onnx writes every class but the blank, so the blank stands for all that write nothing. Any
// logits past the classes are kept.
std::function<Tensor(const Tensor&)> silencer(const Alphabet& alphabet, int64_t outputs) {
  Labels silent = all_labels(alphabet);
  std::erase_if(silent, [&](int64_t label) { return !is_silent(alphabet, label); });
  const Tensor quiet = tensor(silent);
  const Tensor is_quiet = isin(arange(1, outputs), quiet);
  return [=](const Tensor& logits) {
    return cat({amax(index_select(logits, -1, quiet), -1, true),
                masked_fill(logits.slice(-1, 1), is_quiet, -1e4)},
               -1);
  };
}

// The blank starts anew.
Tensor next_states(const TransducerSearch& transducer, const Tensor& states, const Tensor& labels) {
  return where(labels.unsqueeze(1) == Alphabet::blank, transducer.start(),
               transducer.advance(states, labels));
}

// Its loader for NeMo's transducers wants the blank last, and two states, of which one is enough.
void save_nemo_transducer(const Recognizer& recognizer, const NemoEncoder& encoder,
                          const TransducerSearch& transducer, const fs::path& folder) {
  const Labels& durations = transducer.options.durations;
  if (durations.back() + 1 != std::ssize(durations))
    fail("sherpa-onnx takes only the durations 0, 1, 2 and so on; use onnx");
  Labels labels = all_labels(recognizer.alphabet());
  std::erase(labels,
             transducer.options.blank + 1);  // the tokenizer's blank, which is never written
  std::ranges::rotate(labels, labels.begin() + 1);
  const Tensor order = tensor(labels);
  const Tensor columns = cat({order, arange(std::ssize(durations)) + transducer.classes});
  const int64_t width = transducer.width();
  const Tensor states = zeros({1, 2, transducer.start().size(1)});

  const auto encode = [&](const Tensor& mels, const Tensor& frames) {
    const auto [outputs, lengths] = encoder.from_mels(mels.transpose(1, 2), frames);
    return std::pair(recognizer.head().joiner_inputs(outputs).transpose(1, 2), lengths);
  };
  make_folder(folder);
  onnx::save(folder / "encoder.onnx", encode, {zeros({2, encoder.bands(), 200}), integers({2})},
             {{{"audio_signal", {"batch", "", "time"}}, {"length", {"batch"}}},
              {"outputs", "encoded_lengths"},
              {{"model_type", "EncDecRNNTBPEModel"},
               {"url", "tdt"},
               {"vocab_size", message(labels.size() - 1)},
               {"normalize_type", "per_feature"},
               {"feat_dim", message(encoder.bands())},
               {"subsampling_factor", message(encoder.stride() / encoder.reach())},
               {"pred_rnn_layers", "1"},
               {"pred_hidden", message(states.size(2))}}});
  const auto decode = [&](const Tensor& targets, const Tensor& lengths, const Tensor& before,
                          const Tensor& spare) {
    const Tensor after =
        next_states(transducer, before[0], index_select(order, 0, targets.squeeze(1)));
    return std::tuple(after.slice(1, 0, width).unsqueeze(2), lengths, after.unsqueeze(0), spare);
  };
  onnx::save(folder / "decoder.onnx", decode,
             {integers({2, 1}, DType::int32), integers({2}, DType::int32), states, states},
             {{{"targets", {"batch"}},
               {"target_length", {"batch"}},
               {"states", {"", "batch"}},
               {"spare", {"", "batch"}}}});
  const auto silenced = silencer(recognizer.alphabet(), transducer.classes + std::ssize(durations));
  const auto join = [&](const Tensor& encoded, const Tensor& predicted) {
    return index_select(silenced(transducer.join(encoded.squeeze(2), predicted.squeeze(2))), 1,
                        columns)
        .unsqueeze(1)
        .unsqueeze(1);
  };
  onnx::save(folder / "joiner.onnx", join, {zeros({2, width, 1}), zeros({2, width, 1})},
             {{{"encoder_outputs", {"batch"}}, {"decoder_outputs", {"batch"}}}});
  write_tokens(recognizer.alphabet(), labels, folder);
}

}  // namespace

void export_to_onnx(const Recognizer& recognizer, const fs::path& folder) {
  const Head& head = recognizer.head();
  const int rate = recognizer.settings().features.sample_rate;
  if (const TransducerSearch* transducer = head.transducer()) {
    save_encoder(recognizer, rate, folder / "encoder.onnx", "encoded",
                 std::bind_front(&Head::joiner_inputs, &head));
    const Tensor states = zeros({2, transducer->start().size(1)});
    onnx::save(folder / "predictor.onnx",
               [&](const Tensor& before, const Tensor& labels) {
                 return next_states(*transducer, before, labels);
               },
               {states, integers({2})},
               {{{"states", {"batch"}}, {"labels", {"batch"}}}, {"next_states"}});
    const auto join = [&](const Tensor& encoded, const Tensor& each) {
      return transducer->join(encoded, each.slice(1, 0, transducer->width()));
    };
    onnx::save(folder / "joiner.onnx", join, {zeros({2, transducer->width()}), states},
               {{{"encoded", {"batch"}}, {"states", {"batch"}}},
                {"logits"},
                {{"durations", Json(transducer->options.durations).dump()}}});
  } else {
    save_encoder(recognizer, rate, folder / "model.onnx", "logits",
                 std::bind_front(&Head::ctc_logits, &head));
  }
  write_tokens(recognizer.alphabet(), all_labels(recognizer.alphabet()), folder);
}

void export_to_sherpa(const Recognizer& recognizer, const fs::path& folder) {
  if (const TransducerSearch* transducer = recognizer.head().transducer()) {
    const auto* encoder = dynamic_cast<const NemoEncoder*>(&recognizer.model());
    if (encoder == nullptr)
      fail("of the transducers, sherpa-onnx can run only Parakeet TDT; use onnx");
    return save_nemo_transducer(recognizer, *encoder, *transducer, folder);
  }
  const Alphabet& alphabet = recognizer.alphabet();
  const auto silenced = silencer(alphabet, alphabet.classes());
  save_encoder(
      recognizer, sherpa_rate, folder / "model.onnx", "logits",
      [&](const Tensor& outputs) { return silenced(recognizer.head().ctc_logits(outputs)); });
  write_tokens(alphabet, all_labels(alphabet), folder);
}

}  // namespace reel::speech
