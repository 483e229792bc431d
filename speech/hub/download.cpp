// The cache is that of huggingface_hub. Under models--OWNER--NAME, refs/REVISION names a commit,
// snapshots/COMMIT has links into blobs/, and .no_exist/COMMIT marks the files that it lacks.
#include <charconv>
#include <nlohmann/json.hpp>
#include <reel/core/files.hpp>
#include <reel/core/log.hpp>
#include <reel/core/support/json.hpp>
#include <reel/speech/hub/blob.hpp>
#include <reel/speech/hub/download.hpp>
#include <set>
#include <sstream>

namespace reel::speech::hub {
namespace {

namespace fs = std::filesystem;

constexpr const char* weights_name = "model.safetensors";
constexpr const char* index_name = "model.safetensors.index.json";
constexpr std::array small_files{"config.json",
                                 "generation_config.json",
                                 "preprocessor_config.json",
                                 "processor_config.json",
                                 "tokenizer.json",
                                 "tokenizer_config.json",
                                 "special_tokens_map.json",
                                 "chat_template.jinja",
                                 "added_tokens.json",
                                 "vocab.json",
                                 "model.json",
                                 "pieces.model"};

fs::path path_from(std::initializer_list<const char*> variables, const fs::path& otherwise) {
  const std::string value = environment(variables);
  if (value.starts_with("~/")) return environment({"HOME"}) + value.substr(1);
  return value.empty() ? otherwise : fs::path(value);
}

fs::path home() {
  return path_from({"HF_HOME"}, path_from({"XDG_CACHE_HOME"}, environment({"HOME"}) + "/.cache") /
                                    "huggingface");
}

std::string first_word(const std::string& text) {
  std::string word;
  std::istringstream(text) >> word;
  return word;
}

std::string word_in(const fs::path& file) {
  std::error_code ignored;
  return fs::exists(file, ignored) ? first_word(read_file(file, 1 << 16)) : "";
}

std::string token() {
  if (is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) return "";
  const std::string given = first_word(environment({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}));
  return given.empty() ? word_in(path_from({"HF_TOKEN_PATH"}, home() / "token")) : given;
}

// What the hub says goes into paths only once it is known to be this.
bool is_hash(const std::string& text) {
  return (text.size() == 40 || text.size() == 64) &&
         text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

Blob blob_of(const std::string& path, Reply reply) {
  const bool is_linked = reply.headers.contains("x-linked-size");
  std::string hash =
      reply.headers[reply.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag"];
  std::erase_if(hash, [](char c) { return c == '"' || c == 'W' || c == '/'; });  // as in W/"..."
  const std::string& digits = reply.headers[is_linked ? "x-linked-size" : "content-length"];
  int64_t size = -1;
  std::from_chars(digits.data(), digits.data() + digits.size(), size);
  if (!is_hash(hash) || size < 0) fail("the hub gives no hash and size for ", path);
  return {path, hash, size};
}

class Repository {
 public:
  Repository(const std::string& name, const std::string& revision)
      : name_(name),
        revision_(revision),
        folder_(path_from({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home() / "hub") /
                ("models--" + std::string(name).replace(name.find('/'), 1, "--"))) {}

  // Empty unless the cache has the revision, with all its weights.
  fs::path cached() {
    commit_ = is_hash(revision_) ? revision_ : word_in(folder_ / "refs" / revision_);
    const auto is_there = [&](const std::string& file) { return fs::exists(snapshot() / file); };
    return is_hash(commit_) && has_weights(is_there) ? snapshot() : fs::path();
  }

  // The revision is pointed at the commit last, so an interrupted update leaves the old one in use.
  fs::path update(const ModelCheck& before_weights) {
    commit_ = latest_commit();
    for (const char* file : small_files)
      fetch(file);  // first, so that a snapshot with weights is whole
    if (before_weights) before_weights(snapshot());
    if (!has_weights([&](const std::string& file) { return fetch(file); }))
      fail("the hub has no safetensors weights for it, and Reel reads no others");
    if (commit_ != revision_ && word_in(folder_ / "refs" / revision_) != commit_) {
      make_folder((folder_ / "refs" / revision_).parent_path());
      write_file(folder_ / "refs" / revision_, commit_);
    }
    return snapshot();
  }

 private:
  fs::path snapshot() const { return folder_ / "snapshots" / commit_; }
  std::string path_of(const std::string& revision, const std::string& file) const {
    std::string path = message("/", name_, "/resolve/");
    for (const char each : revision) path += each == '/' ? "%2F" : std::string(1, each);
    return path + "/" + file;
  }

  std::string latest_commit() const {
    Reply reply = client_.head(path_of(revision_, "config.json"));
    if (reply.status == 404) reply = client_.head(path_of(revision_, "model.json"));
    if (reply.status >= 400)
      fail("there is no such folder, and the hub has no such model (status ", reply.status,
           "); if it is private or gated, set HF_TOKEN");
    if (!is_hash(reply.headers["x-repo-commit"])) throw Unreachable("its answer names no commit");
    return reply.headers["x-repo-commit"];
  }

  bool has_weights(const std::function<bool(const std::string&)>& has) const {
    if (has(weights_name)) return true;
    if (!has(index_name)) return false;
    std::set<std::string> shards;
    for (const Json& shard : parse_json_object(read_file(snapshot() / index_name, 64 << 20))
                                 .value("weight_map", Json())) {
      const auto is_plain = [](unsigned char c) {
        return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
      };
      const std::string file = shard.is_string() ? shard.get<std::string>() : "";
      if (!file.ends_with(".safetensors") || !std::ranges::all_of(file, is_plain))
        fail(index_name, " lists ", json_text(shard).substr(0, 60),
             ", which is not a shard's name");
      shards.insert(file);
    }
    return std::ranges::all_of(shards, has);
  }

  // Returns whether the commit has that file.
  bool fetch(const std::string& file) const {
    const fs::path link = snapshot() / file;
    const fs::path absence = folder_ / ".no_exist" / commit_ / file;
    if (fs::exists(link) || fs::exists(absence)) return fs::exists(link);
    const std::string path = path_of(commit_, file);
    const Reply reply = client_.head(path);
    if (reply.status == 404) {
      std::error_code read_only;
      fs::create_directories(absence.parent_path(), read_only);
      if (!read_only) write_file(absence, "");
      return false;
    }
    if (reply.status >= 400) fail("the hub answers with status ", reply.status, " for ", path);
    const Blob blob = blob_of(path, reply);
    fetch_blob(client_, blob, folder_);
    make_folder(snapshot());
    std::error_code problem;
    fs::create_symlink("../../blobs/" + blob.hash, link, problem);
    if (!fs::exists(link)) fail(link, ": cannot make the link: ", problem.message());
    return true;
  }

  std::string name_, revision_, commit_;
  fs::path folder_;
  Client client_{token()};
};

fs::path find(Repository repository, const ModelCheck& before_weights) {
  fs::path cached = repository.cached();
  if (is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})) {
    if (cached.empty())
      fail("there is no such folder, it is not in the hub's cache, and HF_HUB_OFFLINE is set");
    return cached;
  }
  try {
    return repository.update(cached.empty() ? before_weights : nullptr);
  } catch (const Unreachable& error) {
    if (cached.empty())
      fail("there is no such folder, and the hub cannot be reached: ", error.what());
    logging::warn("the hub cannot be reached (", error.what(), "), so the cached model is used");
  } catch (const Error& error) {
    if (cached.empty()) throw;
    logging::warn(error.what(), "; the cached model is used");
  }
  return cached;
}

}  // namespace
}  // namespace reel::speech::hub

extern "C" void reel_open_hub(const std::string& name, const std::string& revision,
                              const reel::speech::ModelCheck& before_weights,
                              std::filesystem::path& folder) {
  try {
    folder = reel::speech::hub::find({name, revision}, before_weights);
  } catch (const std::filesystem::filesystem_error& error) {
    reel::fail(error.path1(), ": ", error.code().message());
  }
}
