#include <reel/core/error.hpp>
#include <reel/core/runtime/plugin.hpp>
#include <reel/speech/hub.hpp>
#include <reel/speech/hub/download.hpp>
#include <regex>

namespace reel::speech {

std::filesystem::path find_model(const std::filesystem::path& name,
                                 const ModelCheck& before_weights) {
  const std::string text = name;
  if (std::error_code ignored; std::filesystem::exists(name, ignored) || text.size() > 255)
    return name;
  const std::regex form(R"((\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w.-]*(?:/\w[\w.-]*)*))?)");
  std::smatch parts;
  if (!std::regex_match(text, parts, form)) return name;
  static const Plugin plugin = open_plugin("libreel_hub.so", "reel_open_hub");
  if (plugin.entry == nullptr)
    fail(name, ": there is no such folder, and the hub needs libcurl and Reel's libreel_hub.so. ",
         plugin.problem);
  std::filesystem::path folder;
  naming_errors(name, [&] {
    reinterpret_cast<decltype(&reel_open_hub)>(plugin.entry)(
        parts[1], parts[2].matched ? parts[2].str() : "main", before_weights, folder);
  });
  return folder;
}

}  // namespace reel::speech
