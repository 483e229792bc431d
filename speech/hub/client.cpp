#include <curl/curl.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <reel/core/version.hpp>
#include <reel/speech/hub/client.hpp>

namespace reel::speech::hub {
namespace {

std::string lower(std::string text) {
  for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return text;
}

std::string origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK)
    fail("the hub's address is not a URL; see HF_ENDPOINT");
  std::string origin;
  for (const CURLUPart which : {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT}) {
    char* part = nullptr;
    curl_url_get(parsed.get(), which, &part, CURLU_DEFAULT_PORT);
    origin += message(part != nullptr ? part : "", " ");
    curl_free(part);
  }
  return lower(origin);
}

int64_t seconds_from(const char* variable) {
  const std::string text = environment({variable});
  int64_t seconds = 10;
  std::from_chars(text.data(), text.data() + text.size(), seconds);
  return std::clamp<int64_t>(seconds, 1, 3600);
}

struct Transfer {
  CURL* curl;
  const Client::Take& take;
  int64_t unwanted;  // a server that ignores the range sends the start again
  std::exception_ptr failure{};

  static size_t on_bytes(char* data, size_t /*one*/, size_t count, void* self) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    int64_t status = 0;
    curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &status);
    if (status != 200 && status != 206) return count;
    const int64_t skipped =
        status == 200 ? std::min(transfer.unwanted, static_cast<int64_t>(count)) : 0;
    transfer.unwanted -= skipped;
    try {
      transfer.take(std::string_view(data, count).substr(skipped));
      return count;
    } catch (...) {
      transfer.failure = std::current_exception();
      return 0;
    }
  }
};

}  // namespace

std::string environment(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return "";
}

bool is_switched_on(std::initializer_list<const char*> names) {
  const std::string value = lower(environment(names));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

Client::Client(std::string token)
    : endpoint_(environment({"HF_ENDPOINT"})), token_(std::move(token)) {
  if (endpoint_.empty()) endpoint_ = "https://huggingface.co";
  while (endpoint_.ends_with('/')) endpoint_.pop_back();
}

Reply Client::request(const std::string& url, int64_t offset, const Take& take) const {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(),
                                                                   curl_easy_cleanup);
  const auto set = [&](CURLoption option, auto value) {
    curl_easy_setopt(handle.get(), option, value);
  };
  Transfer transfer{handle.get(), take, offset};
  const int64_t patience = seconds_from(take ? "HF_HUB_DOWNLOAD_TIMEOUT" : "HF_HUB_ETAG_TIMEOUT");
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_PROTOCOLS_STR, endpoint_.starts_with("https:") ? "https" : "http,https");
  set(CURLOPT_USERAGENT, message("reel/", version()).c_str());
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_NOBODY, take ? 0L : 1L);
  set(CURLOPT_CONNECTTIMEOUT, patience);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, patience);
  set(CURLOPT_WRITEFUNCTION, &Transfer::on_bytes);
  set(CURLOPT_WRITEDATA, &transfer);
  if (offset > 0) set(CURLOPT_RANGE, message(offset, "-").c_str());
  const std::string authorities =
      environment({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"});
  if (!authorities.empty()) set(CURLOPT_CAINFO, authorities.c_str());
  if (!token_.empty() && origin_of(url) == origin_of(endpoint_)) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, token_.c_str());
  }
  const CURLcode code = curl_easy_perform(handle.get());
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK) throw Unreachable(curl_easy_strerror(code));

  Reply reply;
  const char* redirect = nullptr;
  curl_easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &reply.status);
  curl_easy_getinfo(handle.get(), CURLINFO_REDIRECT_URL, &redirect);
  if (reply.status == 429 || reply.status >= 500)
    throw Unreachable(message("it answers with status ", reply.status));
  if (redirect != nullptr) reply.redirect = redirect;
  for (curl_header* header = nullptr;
       (header = curl_easy_nextheader(handle.get(), CURLH_HEADER, -1, header)) != nullptr;)
    reply.headers[lower(header->name)] = header->value;
  return reply;
}

Reply Client::follow(const std::string& path, int64_t offset, const Take& take) const {
  Reply reply{.redirect = endpoint_ + path};
  for (int hops = 0; !reply.redirect.empty() && (take || !reply.headers.contains("x-linked-size"));
       ++hops) {
    if (hops == 10) fail("the hub redirects without end");
    reply = request(reply.redirect, offset, take);
  }
  return reply;
}

Reply Client::head(const std::string& path) const { return follow(path, 0, {}); }

Reply Client::get(const std::string& path, int64_t offset, const Take& take) const {
  return follow(path, offset, take);
}

}  // namespace reel::speech::hub
