// Expected values are those of `tokenizers`, by tests/golden/make_tokenizers.py.
#include <nlohmann/json.hpp>
#include <reel/core/files.hpp>
#include <reel/speech/tokenizer.hpp>

#include "support/test.hpp"

using namespace test;
using namespace reel::speech;
using Ids = std::vector<int32_t>;

namespace {

nlohmann::json expected() {
  return nlohmann::json::parse(read_file(test_file("golden/tokenizers.json")));
}

}  // namespace

TEST_CASE("each kind of tokenizer encodes and decodes untidy text as tokenizers does") {
  const nlohmann::json all = expected();
  REQUIRE(all["kinds"].size() == 4);
  for (const auto& kind : all["kinds"].items()) {
    const Tokenizer tokenizer(kind.value()["file"].dump());
    for (size_t i = 0; const auto& each : kind.value()["cases"]) {
      const std::string text = all["texts"][i++];
      INFO(kind.key(), ": ", text);
      CHECK(tokenizer.encode(text, {.special_tokens = true}) == each["ids"].get<Ids>());
      CHECK(tokenizer.encode(text) == each["plain_ids"].get<Ids>());
      CHECK(tokenizer.decode(each["ids"].get<Ids>()) == each["decoded"].get<std::string>());
    }
  }
}

TEST_CASE("a tokenizer takes very long words, and says what it cannot write") {
  const nlohmann::json kinds = expected()["kinds"];
  const Tokenizer bytes(kinds["gpt2"]["file"].dump());
  const std::string text = std::string(100'000, 'a') + std::string(100'000, ' ') + "b";
  CHECK(bytes.decode(bytes.encode(text)) == text);
  CHECK(bytes.decode({bytes.encode("\U0010FFFD")[0]}) == "\uFFFD");
  CHECK(Tokenizer(kinds["parakeet"]["file"].dump()).unknown_in("the 好 ﬁ") ==
        std::vector<std::string>{"好"});
  CHECK(throws([&] { bytes.encode("\xff"); }, "UTF-8"));
  CHECK(throws([&] { bytes.decode({bytes.size()}); }, "there is no token"));
}

TEST_CASE("a tokenizer that Reel cannot follow is refused by name") {
  const nlohmann::json file = expected()["kinds"]["gpt2"]["file"];
  const auto refuses = [&](const char* patch, const std::string& words) {
    nlohmann::json changed = file;
    changed.merge_patch(nlohmann::json::parse(patch));
    return throws([&] { return Tokenizer(changed.dump()); }, words);
  };
  CHECK(refuses(R"({"model": {"type": "Unigram"}})", "Unigram"));
  CHECK(refuses(R"({"normalizer": {"type": "BertNormalizer"}})", "BertNormalizer"));
  CHECK(refuses(R"({"pre_tokenizer": {"type": "Whitespace"}})", "Whitespace"));
  CHECK(refuses(R"({"model": {"merges": ["no such"]}})", "a merge needs"));
  CHECK(refuses(R"({"model": {"vocab": {"x": 900000000}}})", "the id 900000000"));
}
