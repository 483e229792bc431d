#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <deque>
#include <map>
#include <nlohmann/json.hpp>
#include <reel/core/files.hpp>
#include <reel/core/json.hpp>
#include <reel/core/log.hpp>
#include <reel/core/readback.hpp>
#include <reel/training/metrics.hpp>
#include <reel/training/process_group.hpp>

namespace reel::training {
namespace {

bool is_writer() { return ProcessGroup::current().is_first(); }

}  // namespace

class Metrics::State {
 public:
  explicit State(std::string file) : path(std::move(file)) {
    if (!is_writer()) return;
    make_folder(folder_of(path));
    descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (descriptor_ < 0) fail_writing();
    adopt(contents());
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  void add(int64_t step, const std::vector<Metric>& values) {
    Line line{step, {}};
    for (const auto& [name, value] : values) {
      const auto same = [&, &name = name](const auto& seen) { return seen.first == name; };
      if (name == "step" || std::ranges::any_of(line.values, same))
        fail("Metrics: the name ", name, " is taken");
      if (!value.is_number && value.tensor.numel() != 1)
        fail("Metrics: ", name, " is ", value.tensor.shape(), ", not one number");
      line.values.emplace_back(
          name, value.is_number ? Readback(value.number.value()) : Readback(value.tensor.array()));
    }
    pending_.push_back(std::move(line));
  }

  void write_lines(bool wait) {
    const auto ready = [](auto& value) { return value.second.ready(); };
    while (!pending_.empty() && (wait || std::ranges::all_of(pending_.front().values, ready))) {
      std::string text = message(mid_line_ ? "\n" : "", "{\"step\": ", pending_.front().step);
      for (auto& [name, value] : pending_.front().values) {
        text += message(", ", json_text(name), ": ", json_text(latest[name] = value.get()));
      }
      if (is_writer()) append(text + "}\n");
      pending_.pop_front();
    }
  }

  // After a load, `bytes` and `hash` describe the file as it was at the checkpoint. It is cut back
  // to that only if it still begins so.
  void rewind() {
    if (!is_writer()) return;
    std::string text = contents();
    if (bytes >= 0 && bytes < std::ssize(text) &&
        hash == hashed(0, std::string_view(text).substr(0, bytes))) {
      if (ftruncate(descriptor_, bytes) != 0) fail_writing();
      text.resize(bytes);
    }
    adopt(text);
  }

  const std::string path;
  std::map<std::string, double> latest;
  int64_t bytes = 0, hash = 0;

 private:
  struct Line {
    int64_t step;
    std::vector<std::pair<std::string, Readback>> values;
  };

  [[noreturn]] void fail_writing() const { fail(path, ": cannot write: ", std::strerror(errno)); }

  static int64_t hashed(int64_t so_far, std::string_view text) {
    return static_cast<int64_t>(fnv1a(text, static_cast<uint64_t>(so_far)));
  }

  std::string contents() const {
    return lseek(descriptor_, 0, SEEK_END) > 0 ? read_file(path) : "";
  }

  void adopt(const std::string& text) {
    bytes = std::ssize(text);
    hash = hashed(0, text);
    mid_line_ = !text.empty() && text.back() != '\n';
  }

  void append(std::string_view text) {
    while (!text.empty()) {
      const ssize_t count = write(descriptor_, text.data(), text.size());
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) fail_writing();
      hash = hashed(hash, text.substr(0, count));
      text.remove_prefix(count);
      bytes += count;
      mid_line_ = !text.empty();
    }
  }

  int descriptor_ = -1;
  bool mid_line_ = false;  // the file ends in a line that a crash or a full disk cut
  std::deque<Line> pending_;
};

Metrics::Metrics(const std::string& path) : state_(std::make_unique<State>(path)) {}

Metrics::~Metrics() {
  try {
    flush();
  } catch (const std::exception& error) {
    logging::write(logging::Level::warn, error.what());
  }
}

void Metrics::log(int64_t step, const std::vector<Metric>& values) {
  state_->add(step, values);
  state_->write_lines(false);
}

std::optional<double> Metrics::latest(const std::string& name) const {
  const auto found = state_->latest.find(name);
  return found != state_->latest.end() ? std::optional(found->second) : std::nullopt;
}

void Metrics::flush() { state_->write_lines(true); }

void Metrics::plot(const std::string& svg_path) {
  flush();
  if (is_writer()) plot_metrics(state_->path, svg_path);
}

void Metrics::visit(nn::Visitor& v) {
  flush();
  v("bytes", state_->bytes);
  v("hash", state_->hash);
  v.after_load([this] { state_->rewind(); });
}

}  // namespace reel::training
