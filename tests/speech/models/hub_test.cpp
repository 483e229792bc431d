// Against a hub of our own, on the loopback interface.
#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <filesystem>
#include <mutex>
#include <reel/core/files.hpp>
#include <reel/speech/hub.hpp>
#include <thread>

#include "support/test.hpp"

using namespace test;
using reel::speech::find_model;
namespace fs = std::filesystem;

namespace {

class Server {
 public:
  explicit Server(std::function<std::string(const std::string&)> answer)
      : answer_(std::move(answer)) {
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    auto* general = reinterpret_cast<sockaddr*>(&address);
    REQUIRE((bind(socket_, general, size) == 0 && listen(socket_, 8) == 0 &&
             getsockname(socket_, general, &size) == 0));
    url = message("http://127.0.0.1:", ntohs(address.sin_port));
    thread_ = std::thread([this] { serve(); });
  }
  ~Server() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }

  // All that has been asked since the last call.
  std::string requests() {
    const std::lock_guard lock(mutex_);
    return std::exchange(requests_, "");
  }

  std::string url;

 private:
  void serve() {
    for (int peer = 0; (peer = accept(socket_, nullptr, nullptr)) >= 0; close(peer)) {
      std::string request;
      for (char byte = 0; !request.ends_with("\r\n\r\n") && read(peer, &byte, 1) == 1;)
        request += byte;
      const std::lock_guard lock(mutex_);
      requests_ += request;
      const std::string reply = answer_(request);
      send(peer, reply.data(), reply.size(), MSG_NOSIGNAL);
    }
  }

  std::function<std::string(const std::string&)> answer_;
  int socket_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  std::mutex mutex_;
  std::string requests_;
  std::thread thread_;
};

bool has(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

// Its one model has "{}" for a config.json, and "abc" for weights, which lie on another server.
struct Hub {
  Folder home;
  std::string commit = std::string(40, 'a'), weights = "abc";
  bool breaks_off = false, is_down = false;
  Server store{[this](const std::string& request) -> std::string {
    if (has(request, "Range: bytes=2-")) return "HTTP/1.1 206 .\r\nContent-Length: 1\r\n\r\nc";
    return "HTTP/1.1 200 .\r\nContent-Length: 3\r\n\r\n" + weights.substr(0, breaks_off ? 2 : 3);
  }};
  Server hub{[this](const std::string& request) -> std::string {
    if (is_down) return "HTTP/1.1 503 .\r\n\r\n";
    if (has(request, " /own/model/") && has(request, "/config.json "))
      return message(
          "HTTP/1.1 200 .\r\nX-Repo-Commit: ", commit,
          "\r\nETag: W/\"9e26dfeeb6e641a33dae4961196235bdb965b21b\"\r\nContent-Length: 2\r\n\r\n",
          request.starts_with("GET") ? "{}" : "");
    if (!has(request, "/model.safetensors ")) return "HTTP/1.1 404 .\r\n\r\n";
    return message("HTTP/1.1 302 .\r\nLocation: ", store.url,
                   "/x\r\nX-Linked-Size: 3\r\nContent-Length: 0\r\nX-Linked-Etag: ",
                   "\"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad\"\r\n\r\n");
  }};
  std::vector<std::string> variables;

  Hub() {
    set("HF_ENDPOINT", hub.url);
    set("HF_HUB_CACHE", home.path("hub"));
    set("HF_TOKEN", "hf_secret");
    set("HF_HUB_OFFLINE", "0");
    set("no_proxy", "127.0.0.1");
  }
  ~Hub() {
    for (const std::string& name : variables) unsetenv(name.c_str());
  }
  void set(const std::string& name, const std::string& value) {
    setenv(variables.emplace_back(name).c_str(), value.c_str(), 1);
  }
  std::string cached(const std::string& name) const {
    return home.path("hub/models--own--model/" + name);
  }
};

}  // namespace

TEST_CASE("a model is downloaded into Hugging Face's cache, and only the hub sees the token") {
  Hub mock;
  const fs::path folder = find_model("own/model");
  CHECK(folder == mock.cached("snapshots/" + mock.commit));
  CHECK(read_file(folder / "model.safetensors") == "abc");
  CHECK(fs::read_symlink(folder / "config.json") ==
        "../../blobs/9e26dfeeb6e641a33dae4961196235bdb965b21b");
  CHECK(read_file(mock.cached("refs/main")) == mock.commit);
  CHECK(has(mock.hub.requests(), "Authorization: Bearer hf_secret"));
  CHECK(!has(mock.store.requests(), "secret"));

  mock.commit = std::string(40, 'b');
  CHECK(find_model("own/model") == mock.cached("snapshots/" + mock.commit));
  CHECK(!has(mock.hub.requests(), "GET"));
  find_model("own/model@refs/pr/1");
  CHECK(has(mock.hub.requests(), "/resolve/refs%2Fpr%2F1/"));
  mock.is_down = true;
  CHECK(find_model("own/model") == mock.cached("snapshots/" + mock.commit));
  CHECK(throws([] { find_model("own/other"); }, "cannot be reached"));
  mock.hub.requests();
  mock.set("HF_HUB_OFFLINE", "1");
  CHECK(find_model("own/model@" + std::string(40, 'a')) == folder);
  CHECK(throws([] { find_model("own/other"); }, "HF_HUB_OFFLINE"));
  CHECK(mock.hub.requests().empty());
}

TEST_CASE("a download goes on where it broke off, and keeps nothing that is damaged") {
  Hub mock;
  mock.weights = "abd";
  CHECK(throws([] { find_model("own/model"); }, "came damaged"));
  CHECK(std::distance(fs::directory_iterator(mock.cached("blobs")), {}) == 1);  // config.json
  mock.weights = "abc";
  mock.breaks_off = true;
  CHECK(read_file(find_model("own/model") / "model.safetensors") == "abc");
  CHECK(has(mock.store.requests(), "Range: bytes=2-"));
}

TEST_CASE("a model can be refused by its settings, before its weights are downloaded") {
  Hub mock;
  const auto refuse = [](const fs::path& folder) {
    fail("no ", read_file(folder / "config.json"));
  };
  CHECK(throws([&] { find_model("own/model", refuse); }, "no {}"));
  CHECK(mock.store.requests().empty());
  CHECK(read_file(find_model("own/model") / "model.safetensors") == "abc");
}

TEST_CASE("a folder wins over the hub, and what the hub says cannot name a path") {
  Hub mock;
  const fs::path before = fs::current_path();
  fs::create_directories(mock.home.path("own/model"));
  fs::current_path(mock.home.path(""));
  for (const char* name : {"own/model", "model", "./a/b", "a/b/c", "../a"})
    CHECK(find_model(name) == name);
  fs::current_path(before);
  CHECK(mock.hub.requests().empty());
  CHECK(throws([] { find_model("own/other"); }, "no such model"));
  mock.commit = "../../../elsewhere";
  CHECK(throws([] { find_model("own/model"); }, "names no commit"));
}
