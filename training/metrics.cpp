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

namespace reel::training {

class Metrics::State {
 public:
  explicit State(std::string file) : path(std::move(file)) {
    make_folder(folder_of(path));
    descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (descriptor_ < 0) fail_writing();
    bytes = lseek(descriptor_, 0, SEEK_END);
    char last = '\n';
    mid_line_ = bytes > 0 && pread(descriptor_, &last, 1, bytes - 1) == 1 && last != '\n';
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() { close(descriptor_); }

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
      append(text + "}\n");
      pending_.pop_front();
    }
  }

  // After a load, `bytes` is the size that the file had at the checkpoint.
  void rewind() {
    const int64_t size = lseek(descriptor_, 0, SEEK_END);
    if (bytes >= 0 && bytes <= size) {
      if (ftruncate(descriptor_, bytes) != 0) fail_writing();
      mid_line_ = false;
    } else {
      bytes = size;
    }
  }

  const std::string path;
  std::map<std::string, double> latest;
  int64_t bytes = 0;

 private:
  struct Line {
    int64_t step;
    std::vector<std::pair<std::string, Readback>> values;
  };

  [[noreturn]] void fail_writing() const { fail(path, ": cannot write: ", std::strerror(errno)); }

  void append(std::string_view text) {
    while (!text.empty()) {
      const ssize_t count = write(descriptor_, text.data(), text.size());
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) fail_writing();
      text.remove_prefix(count);
      bytes += count;
      mid_line_ = !text.empty();
    }
  }

  int descriptor_;
  bool mid_line_;  // the file ends in a line that a crash or a full disk cut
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
  plot_metrics(state_->path, svg_path);
}

void Metrics::visit(nn::Visitor& v) {
  flush();
  v("bytes", state_->bytes);
  v.after_load([this] { state_->rewind(); });
}

}  // namespace reel::training
