// Requests to the hub, by libcurl.
#pragma once

#include <functional>
#include <map>
#include <reel/core/error.hpp>

namespace reel::speech::hub {

/// No whole answer came, or the server has a fault that may pass.
struct Unreachable : Error {
  using Error::Error;
};

struct Reply {
  int64_t status = 0;
  std::map<std::string, std::string> headers;  // by their names in lower case
  std::string redirect;                        // a whole URL
};

/// The first of those variables that is set, or else an empty text.
std::string environment(std::initializer_list<const char*> names);
bool is_switched_on(std::initializer_list<const char*> names);

class Client {
 public:
  /// The token, which may be empty, goes only to the endpoint's own scheme, host and port.
  explicit Client(std::string token);

  /// Follows redirects only until it has an answer that describes the file.
  Reply head(const std::string& path) const;
  /// Gives `take` the file's bytes from `offset` on, unless the status is not one of success.
  using Take = std::function<void(std::string_view)>;
  Reply get(const std::string& path, int64_t offset, const Take& take) const;

 private:
  Reply follow(const std::string& path, int64_t offset, const Take& take) const;
  Reply request(const std::string& url, int64_t offset, const Take& take) const;

  std::string endpoint_, token_;
};

}  // namespace reel::speech::hub
