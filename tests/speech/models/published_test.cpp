// Whisper and Parakeet, from folders that `transformers` wrote.
#include <filesystem>
#include <nlohmann/json.hpp>
#include <reel/core/files.hpp>

#include "support/golden.hpp"
#include "support/tones.hpp"

using namespace test;
using namespace reel::speech;
namespace fs = std::filesystem;

namespace {

Recognizer load(const std::string& kind) {
  return Recognizer::load(published_folder(kind), device());
}

std::string repeated(const std::string& text, int count) {
  return count == 1 ? text : text + " " + repeated(text, count - 1);
}

}  // namespace

TEST_CASE("from the samples on, each family has the loss and the gradients of transformers") {
  for (const std::string kind : published_kinds) {
    Recognizer recognizer = load(kind);
    const auto labels = [&](const char* text) {
      std::vector<int32_t> ids = recognizer.alphabet().encode(text);
      ids.resize(6);
      return tensor(ids, device());
    };
    const Tensor samples = stack({pad(tensor(said("low high mid mid"), device()), 0, 0, 500, 7),
                                  pad(tensor(said("high low"), device()), 0, 0, 10100, 7)});
    const Tensor frames =
        integers({recognizer.model().output_frames(19200), recognizer.model().output_frames(9600)});
    for (const bool recomputes : {false, true}) {
      recognizer.model().set_tuning({.recomputes = recomputes});
      Tape tape;
      const Tensor loss = recognizer.loss(
          recognizer.model()(samples.unsqueeze(2), integers({19200, 9600})), frames,
          stack({labels("high low"), labels("low high mid mid")}), integers({2, 4}));
      const Gradients gradients = tape.backward(loss);
      CHECK_MESSAGE(close(loss, values_of(golden("published", kind + "/loss")), 1e-4), kind);
      for (const nn::NamedParameter& each : nn::named_parameters(recognizer)) {
        if (each.parameter.is_frozen()) continue;
        CHECK_MESSAGE(close(sqrt(sum(square(gradients[each.parameter]))),
                            values_of(golden("published", kind + "/" + each.name)), 1e-3),
                      each.name);
      }
    }
  }
}

TEST_CASE("each family transcribes a long recording, with the words' times, alone or in batches") {
  const Folder folder;
  const std::string path = say(folder, "long.wav", repeated("low high mid high low mid .", 18));
  const std::string brief = say(folder, "brief.wav", "high mid low");
  for (const std::string kind : published_kinds) {
    INFO(kind);
    const Recognizer recognizer = load(kind);
    CHECK(recognizer.transcribe({brief}) == "high mid low");
    Transcriber transcriber(recognizer, {{brief}, {folder.path("none.wav")}, {path}, {brief, 0.3}},
                            {.batch = 3});
    CHECK(transcriber.next().text == "high mid low");
    CHECK(throws([&] { transcriber.next(); }, "none.wav"));
    const Transcription heard = transcriber.next();
    ErrorRates rates;
    rates.add(repeated("low high mid high low mid", 18), heard.text);
    CHECK(rates.wer() <=
          (kind == "whisper" ? 5 : 0));  // this tiny one takes a few tones for others
    CHECK(heard.words.size() == 108);
    for (int i = 0; const Word& word : heard.words) {
      const int sentence = i / 6;
      CHECK(std::abs(word.start - (2.7 * sentence + 0.3 * (i++ % 6))) <
            (kind == "whisper" ? 1.5 : 0.4));
    }
    CHECK(transcriber.next().words.at(0).start >= 0.3);
  }
}

TEST_CASE("silence, hiss and hum are given no words") {
  const Folder folder;
  for (const std::vector<float>& samples :
       {std::vector<float>(32000), std::vector<float>(3), said(". . ."), tone(1000, 2, 16000)}) {
    const std::string path = folder.write("quiet.wav", wav_file(samples, 16000));
    for (const char* kind : published_kinds) CHECK(load(kind).transcribe({path}).empty());
  }
}

TEST_CASE("Whisper detects the language, or takes the one that it is told") {
  const Folder folder;
  Recognizer whisper = load("whisper");
  const AudioSource german{say(folder, "de.wav", "hoch tief mitte")};
  const Transcription heard = Transcriber(whisper, {german}).next();
  CHECK(heard.language == "de");
  CHECK(heard.text == "hoch tief mitte");
  whisper.set_search({.language = "en"});
  CHECK(Transcriber(whisper, {german}).next().language == "en");
  CHECK(throws([&] { whisper.set_search({.language = "fr"}); }, "no language 'fr'; it has de en"));
  CHECK(throws([&] { whisper.logits(german); }, "no CTC logits"));
}

TEST_CASE("a Whisper that would repeat itself for ever is stopped") {
  const Folder folder;
  Recognizer whisper = load("whisper");
  for (nn::NamedParameter& each : nn::named_parameters(whisper)) {
    if (each.name == "model.decoder.layer_norm.weight") nn::init::constant(each.parameter, 0);
    if (each.name != "model.decoder.layer_norm.bias") continue;
    for (const nn::NamedTensor& table : nn::state_dict(whisper)) {
      if (table.name.ends_with("embed_tokens.weight"))
        each.parameter.assign(100 * table.tensor[whisper.alphabet().encode("low")[0] - 1]);
    }
  }
  CHECK(whisper.transcribe({say(folder, "a.wav", "low mid high")}) == "low");
}

TEST_CASE("each family aligns a text, and refuses another") {
  const Folder folder;
  const AudioSource audio{say(folder, "a.wav", "low mid . high low")};
  for (const std::string kind : published_kinds) {
    INFO(kind);
    const Recognizer recognizer = load(kind);
    const std::vector<Word> words = recognizer.align(audio, "Low mid, high low.");
    REQUIRE(words.size() == 4);
    CHECK(std::ranges::all_of(words, &Word::said));
    CHECK(std::ranges::is_sorted(words, {}, &Word::start));
    CHECK(throws([&] { recognizer.align(audio, "tief hoch hoch mitte tief hoch mitte tief"); },
                 "does not match"));
  }
}

TEST_CASE("new characters and a new language keep the old ones, and survive saving") {
  const Folder folder;
  const AudioSource audio{say(folder, "a.wav", "mid high low")};
  for (const std::string kind : published_kinds) {
    Recognizer recognizer = load(kind);
    if (kind == "whisper") {
      recognizer.learn_language("rm", "de");
    } else {
      recognizer.add_characters(recognizer.alphabet().lacking({"好 é"}));
    }
    recognizer.save(folder.path(kind));
    Recognizer again = Recognizer::load(folder.path(kind), device());
    CHECK(again.transcribe(audio) == "mid high low");
    CHECK(again.alphabet().decode(again.alphabet().encode("low 好é")) == "low 好é");
    if (kind == "whisper") CHECK_NOTHROW(again.set_search({.language = "rm-CH"}));
  }
}

TEST_CASE("new tokens leave the files right for transformers") {
  const Folder folder;
  const auto copy_with = [&](const std::string& kind, const std::string& name,
                             const std::string& text) {
    fs::copy(published_folder(kind), folder.path(kind));
    folder.write(kind + "/" + name, text);
    return Recognizer::load(folder.path(kind));
  };
  const auto saved = [&](const Recognizer& recognizer, const std::string& name) {
    recognizer.save(folder.path("out"));
    return nlohmann::json::parse(read_file(folder.path("out/" + name)));
  };
  const int size = Tokenizer::load(published_folder("parakeet-tdt")).size();
  Recognizer tdt = copy_with("parakeet-tdt", "generation_config.json",
                             message(R"({"suppress_tokens": [1, )", size, "]}"));
  tdt.add_characters({"é", "好"});
  CHECK(saved(tdt, "generation_config.json")["suppress_tokens"] == nlohmann::json{1, size + 2});
  Recognizer whisper =
      copy_with("whisper", "tokenizer_config.json", R"({"added_tokens_decoder": {}})");
  whisper.learn_language("quy", "en");
  CHECK(saved(whisper, "tokenizer_config.json")["added_tokens_decoder"].front()["content"] ==
        "<|quy|>");
  CHECK(saved(whisper, "generation_config.json")["language"] == "<|quy|>");
}

TEST_CASE("a published folder that is damaged, or of another design, is refused") {
  const auto refuses = [](const std::string& kind, const char* patch, const std::string& words,
                          const std::string& removed = "") {
    const Folder folder;
    fs::copy(published_folder(kind), folder.path("m"));
    nlohmann::json config = nlohmann::json::parse(read_file(folder.path("m/config.json")));
    config.merge_patch(nlohmann::json::parse(patch));
    folder.write("m/config.json", config.dump());
    if (!removed.empty()) fs::remove(folder.path("m/" + removed));
    return throws([&] { Recognizer::load(folder.path("m")); }, words);
  };
  CHECK(refuses("whisper", R"({"model_type": "hubert"})", "it is a hubert model"));
  CHECK(refuses("whisper", R"({"d_model": 100000})", "are stored"));
  CHECK(refuses("whisper", R"({"decoder_layers": 3})", "its weights lack"));
  CHECK(refuses("whisper", R"({"decoder_layers": 1})", "no part of such a model"));
  CHECK(refuses("whisper", R"({"activation_function": "relu"})", "activation_function"));
  CHECK(refuses("whisper", "{}", "tokenizer.json", "tokenizer.json"));
  CHECK(refuses("parakeet-ctc", R"({"encoder_config": {"intermediate_size": 30}})",
                "config.json makes it"));
  CHECK(refuses("parakeet-ctc", R"({"encoder_config": {"subsampling_factor": 0}})",
                "subsampling_factor"));
  CHECK(refuses("parakeet-tdt", R"({"blank_token_id": 999})", "blank_token_id"));
}
