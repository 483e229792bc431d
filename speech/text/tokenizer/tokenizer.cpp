#include <reel/core/files.hpp>
#include <reel/speech/models/settings_json.hpp>
#include <reel/speech/text/strings.hpp>
#include <reel/speech/text/tokenizer/byte_pairs.hpp>
#include <reel/speech/text/tokenizer/stages.hpp>
#include <reel/speech/tokenizer.hpp>
#include <set>

namespace reel::speech {
namespace {

// Tokens that are found in a text before it is cut into words.
class AddedTokens {
 public:
  struct Token {
    int32_t id;
    bool is_special, takes_left, takes_right;  // the last two, of the white space beside it
  };

  void add(const std::string& content, const Token& token) {
    if (content.empty()) return;
    tokens_[content] = token;
    lengths_[content[0]].insert(content.size());
  }

  // Gives `plain` each stretch between them, and whether that begins the text. Of those that begin
  // at one place, the longest is taken.
  void cut(std::string_view text, bool finds_special, std::vector<int32_t>& ids,
           const std::function<void(std::string_view, bool)>& plain) const {
    size_t done = 0;
    for (size_t at = 0; at < text.size();) {
      const auto found = longest_at(text.substr(at));
      const size_t start =
          std::exchange(at, at + (found != tokens_.end() ? found->first.size() : 1));
      if (found == tokens_.end() || (found->second.is_special && !finds_special)) continue;
      const std::string_view before =
          stripped(text.substr(done, start - done), false, found->second.takes_left);
      if (!before.empty()) plain(before, done == 0);
      ids.push_back(found->second.id);
      done = at = text.size() - stripped(text.substr(at), found->second.takes_right, false).size();
    }
    if (done < text.size()) plain(text.substr(done), done == 0);
  }

 private:
  using Tokens = std::map<std::string, Token, std::less<>>;

  Tokens::const_iterator longest_at(std::string_view text) const {
    const auto lengths = lengths_.find(text[0]);
    if (lengths == lengths_.end()) return tokens_.end();
    for (const size_t length : lengths->second) {
      if (const auto found = tokens_.find(text.substr(0, length)); found != tokens_.end())
        return found;
    }
    return tokens_.end();
  }

  Tokens tokens_;
  std::map<char, std::set<size_t, std::greater<>>> lengths_;  // by first byte
};

// What the file's decoder does, as far as it acts on each token alone, or on the text's start.
struct Decoding {
  bool is_byte_level = false, has_byte_tokens = false, drops_first_space = false;
  std::vector<std::pair<std::string, std::string>> replacements;

  void read(const Json& part) {
    const auto text_of = [](const Json& object, const char* key) {
      return value_or<std::string>(object, key, "");
    };
    const std::string type = text_of(part, "type");
    if (type == "Sequence") {
      for (const Json& each : member(part, "decoders")) read(each);
    } else if (type == "ByteLevel" || type == "ByteFallback") {
      (type == "ByteLevel" ? is_byte_level : has_byte_tokens) = true;
    } else if (type == "Metaspace") {
      replacements.emplace_back(text_of(part, "replacement"), " ");
      drops_first_space =
          text_of(part, "prepend_scheme") != "never" && value_or(part, "add_prefix_space", true);
    } else if (type == "Replace" && member(part, "pattern").contains("String")) {
      replacements.emplace_back(text_of(part["pattern"], "String"), text_of(part, "content"));
    } else if (type == "Strip" && text_of(part, "content") == " ") {
      drops_first_space = value_or(part, "start", 0) > 0;
    } else if (type != "Fuse") {
      fail("its decoder is \"", type.substr(0, 40), "\", which Reel lacks");
    }
  }

  std::string bytes_of(std::string token) const {
    for (int byte = 0; byte < 256 && has_byte_tokens && token.starts_with("<0x"); ++byte) {
      if (token == byte_token(byte)) return {static_cast<char>(byte)};
    }
    for (const auto& [from, to] : replacements) token = replaced(token, from, to);
    return is_byte_level ? from_byte_level(token) : token;
  }
};

}  // namespace

struct Tokenizer::State {
  BytePairs pairs;
  Normalizer normalize;
  PreTokenizer cut_words;
  Decoding decoding;
  AddedTokens in_raw_text, in_normal_text;
  std::map<std::string, int32_t> added_ids;
  std::set<int32_t> special_ids;
  std::vector<std::string> bytes;  // by id

  explicit State(const Json& file)
      : pairs(member(file, "model")),
        normalize(make_normalizer(file.value("normalizer", Json()))),
        cut_words(make_pre_tokenizer(file.value("pre_tokenizer", Json()))) {
    decoding.read(member(file, "decoder"));
    for (const auto& [token, id] : pairs.vocabulary()) name(id, token);
    for (const Json& token : file.value("added_tokens", Json())) add(token);
  }

  void name(int32_t id, const std::string& token) {
    bytes.resize(std::max<size_t>(bytes.size(), id + 1));
    bytes[id] = decoding.bytes_of(token);
  }

  void add(const Json& entry) {
    const auto content = value_or<std::string>(entry, "content", "");
    if (value_or(entry, "single_word", false))
      fail("the token \"", content.substr(0, 40), "\" is for single words, which Reel lacks");
    const AddedTokens::Token token{token_id(member(entry, "id")), value_or(entry, "special", false),
                                   value_or(entry, "lstrip", false),
                                   value_or(entry, "rstrip", false)};
    const bool is_normalized = value_or(entry, "normalized", !token.is_special);
    const std::string sought = is_normalized ? normalize(content) : content;
    (is_normalized ? in_normal_text : in_raw_text).add(sought, token);
    added_ids[content] = token.id;
    if (token.is_special) special_ids.insert(token.id);
    name(token.id, sought);
  }

  std::vector<int32_t> encode(std::string_view text, bool finds_special,
                              std::vector<std::string>& unknown) const {
    if (text.size() > INT32_MAX / 4)
      fail("Tokenizer: the text has more than 512 MiB; encode it in parts");
    code_points(text);  // throws unless it is UTF-8
    std::vector<int32_t> ids;
    in_raw_text.cut(text, finds_special, ids, [&](std::string_view raw, bool begins_text) {
      in_normal_text.cut(normalize(std::string(raw)), finds_special, ids,
                         [&](std::string_view normal, bool is_first) {
                           for (const std::string& word :
                                cut_words({std::string(normal)}, begins_text && is_first))
                             pairs.encode(word, ids, unknown);
                         });
    });
    return ids;
  }
};

Tokenizer::Tokenizer(std::string_view json)
    : state_(std::make_shared<State>(parse_json_object(json))) {}

Tokenizer Tokenizer::load(const std::filesystem::path& path) {
  std::error_code ignored;
  const auto file = std::filesystem::is_directory(path, ignored) ? path / "tokenizer.json" : path;
  const std::string json = read_file(file, most_settings_bytes);
  return naming_errors(file, [&] { return Tokenizer(json); });
}

std::vector<int32_t> Tokenizer::encode(std::string_view text, const TokenOptions& options) const {
  std::vector<std::string> unknown;
  return state_->encode(text, options.special_tokens, unknown);
}

std::string Tokenizer::decode(const std::vector<int32_t>& ids, const TokenOptions& options) const {
  std::string text;
  for (const int32_t id : ids) {
    if (options.special_tokens || !is_special(id)) text += bytes_of(id);
  }
  if (state_->decoding.drops_first_space && text.starts_with(' ')) text.erase(0, 1);
  return as_utf8(text);
}

int32_t Tokenizer::size() const { return static_cast<int32_t>(state_->bytes.size()); }

std::optional<int32_t> Tokenizer::id_of(const std::string& token) const {
  const auto added = state_->added_ids.find(token);
  return added != state_->added_ids.end() ? added->second : state_->pairs.id_of(token);
}

const std::string& Tokenizer::bytes_of(int32_t id) const {
  if (id < 0 || id >= size()) fail("Tokenizer: there is no token ", id, " among ", size());
  return state_->bytes[id];
}

bool Tokenizer::is_special(int32_t id) const { return state_->special_ids.contains(id); }

std::vector<std::string> Tokenizer::unknown_in(std::string_view text) const {
  std::vector<std::string> unknown;
  state_->encode(text, false, unknown);
  return unknown;
}

}  // namespace reel::speech
