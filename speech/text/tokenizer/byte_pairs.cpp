#include <queue>
#include <reel/speech/models/settings_json.hpp>
#include <reel/speech/text/tokenizer/byte_pairs.hpp>

namespace reel::speech {
namespace {

uint64_t key_of(int32_t first, int32_t second) {
  return static_cast<uint64_t>(first) << 32 | static_cast<uint32_t>(second);
}

// Older files have the two in one string.
std::pair<std::string, std::string> pair_of(const Json& merge) {
  if (merge.is_string()) {
    const auto& text = merge.get_ref<const std::string&>();
    const size_t space = text.find(' ');
    return {text.substr(0, space), text.substr(space + 1)};
  }
  std::vector<std::string> both;
  read_value(merge, "merges", both);
  if (both.size() != 2) fail("a merge has ", both.size(), " tokens");
  return {both[0], both[1]};
}

}  // namespace

std::string byte_token(uint8_t byte) {
  constexpr const char* digits = "0123456789ABCDEF";
  return {'<', '0', 'x', digits[byte / 16], digits[byte % 16], '>'};
}

int32_t token_id(const Json& value) {
  int id = 0;
  read_value(value, "id", id);
  if (id < 0 || id > 4'000'000) fail("a token has the id ", id);
  return id;
}

BytePairs::BytePairs(const Json& model)
    : fuses_unknown_(value_or(model, "fuse_unk", false)),
      has_bytes_(value_or(model, "byte_fallback", false)),
      prefers_whole_(value_or(model, "ignore_merges", false)) {
  const auto type = value_or<std::string>(model, "type", "BPE");
  if (type != "BPE") fail("its model is \"", type.substr(0, 40), "\", and Reel has only BPE");
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!value_or<std::string>(model, key, "").empty())
      fail("it has a ", key, ", which Reel lacks");
  }
  for (const auto& [token, id] : member(model, "vocab").items()) ids_[token] = token_id(id);
  unknown_id_ = id_of(value_or<std::string>(model, "unk_token", ""));
  const auto known = [&](const std::string& token) {
    const std::optional<int32_t> id = id_of(token);
    if (!id) fail("a merge needs the token \"", token.substr(0, 40), "\", which is not there");
    return *id;
  };
  for (int32_t rank = 0; const Json& merge : member(model, "merges")) {
    const auto [first, second] = pair_of(merge);
    merges_[key_of(known(first), known(second))] = {rank++, known(first + second)};
  }
}

std::optional<int32_t> BytePairs::id_of(const std::string& token) const {
  const auto found = ids_.find(token);
  return found != ids_.end() ? std::optional(found->second) : std::nullopt;
}

std::vector<int32_t> BytePairs::characters_of(const std::string& word,
                                              std::vector<std::string>& unknown) const {
  std::vector<int32_t> ids;
  const auto has_byte = [&](char byte) { return has_bytes_ && ids_.contains(byte_token(byte)); };
  for (const char32_t point : code_points(word)) {
    const std::string character = utf8({&point, 1});
    if (const std::optional<int32_t> id = id_of(character)) {
      ids.push_back(*id);
    } else if (std::ranges::all_of(character, has_byte)) {
      for (const char byte : character) ids.push_back(ids_.at(byte_token(byte)));
    } else {
      unknown.push_back(character);
      if (unknown_id_ && (!fuses_unknown_ || ids.empty() || ids.back() != *unknown_id_))
        ids.push_back(*unknown_id_);
    }
  }
  return ids;
}

// The pair of the lowest rank merges first, and of equals the leftmost. A queue keeps a long word
// from taking quadratic time.
void BytePairs::encode(const std::string& word, std::vector<int32_t>& ids,
                       std::vector<std::string>& unknown) const {
  if (const auto whole = prefers_whole_ ? id_of(word) : std::nullopt) return ids.push_back(*whole);
  constexpr int32_t gone = -1;
  struct Symbol {
    int32_t id;
    int64_t before, after;
  };
  std::vector<Symbol> symbols;
  for (const int32_t id : characters_of(word, unknown))
    symbols.push_back({id, std::ssize(symbols) - 1, std::ssize(symbols) + 1});
  const auto merge_at = [&](int64_t i) {
    if (i < 0 || symbols[i].id == gone || symbols[i].after == std::ssize(symbols))
      return merges_.end();
    return merges_.find(key_of(symbols[i].id, symbols[symbols[i].after].id));
  };
  using Chance = std::pair<int32_t, int64_t>;  // a rank, and a place
  std::priority_queue<Chance, std::vector<Chance>, std::greater<>> queue;
  const auto offer = [&](int64_t i) {
    if (const auto merge = merge_at(i); merge != merges_.end())
      queue.emplace(merge->second.rank, i);
  };
  for (int64_t i = 0; i < std::ssize(symbols); ++i) offer(i);
  while (!queue.empty()) {
    const auto [rank, i] = queue.top();
    queue.pop();
    const auto merge = merge_at(i);
    if (merge == merges_.end() || merge->second.rank != rank) continue;
    Symbol& second = symbols[symbols[i].after];
    symbols[i] = {merge->second.id, symbols[i].before, second.after};
    second.id = gone;
    if (second.after < std::ssize(symbols)) symbols[second.after].before = i;
    offer(symbols[i].before);
    offer(i);
  }
  for (const Symbol& symbol : symbols) {
    if (symbol.id != gone) ids.push_back(symbol.id);
  }
}

}  // namespace reel::speech
