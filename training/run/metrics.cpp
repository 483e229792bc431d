#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <deque>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <reel/core/files.hpp>
#include <reel/core/log.hpp>
#include <reel/core/runtime/readback.hpp>
#include <reel/core/support/json.hpp>
#include <reel/training/metrics.hpp>
#include <reel/training/process_group.hpp>
#include <reel/training/run/event_file.hpp>

namespace reel::training {
namespace {

bool is_writer() { return ProcessGroup::current().is_first(); }

// A line with some metric, and the byte at which it starts.
struct Place {
  double step;
  size_t start;
};

std::map<std::string, std::vector<Place>> places_in(std::string_view text) {
  std::map<std::string, std::vector<Place>> places;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find('\n', start), text.size());
    try {
      const Json line = parse_json_object(text.substr(start, end - start));
      if (!line.contains("step") || !line["step"].is_number()) continue;
      for (const auto& [name, value] : line.items())
        places[name].push_back({line["step"].get<double>(), start});
    } catch (const Error&) {
      continue;  // a line that was cut
    }
  }
  return places;
}

std::string next_free_name(const std::filesystem::path& path) {
  for (int number = 1;; ++number) {
    std::filesystem::path name = path;
    name.replace_extension(message(number, path.extension()));
    if (std::error_code ignored; !std::filesystem::exists(name, ignored)) return name;
  }
}

}  // namespace

class Metrics::State {
 public:
  State(std::string file, const MetricsOptions& options) : path(std::move(file)) {
    if (!is_writer()) return;
    make_folder(folder_of(path));
    descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (descriptor_ < 0) fail_writing();
    inherit(contents());
    if (options.tensorboard) events_.emplace(folder_of(path));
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
      if (earlier_bytes_ > 0) make_room_for(pending_.front());
      std::string text = message(mid_line_ ? "\n" : "", "{\"step\": ", pending_.front().step);
      EventFile::Scalars scalars;
      for (auto& [name, value] : pending_.front().values) {
        scalars.emplace_back(name, value.get());
        text += message(", ", json_text(name), ": ", json_text(latest[name] = value.get()));
      }
      if (is_writer()) append(text + "}\n");
      if (events_) events_->add(pending_.front().step, scalars);
      pending_.pop_front();
    }
  }

  // After a load, `bytes` and `hash` describe the file as it was at the checkpoint. It is cut back
  // to that only if it still begins so.
  void rewind() {
    if (!is_writer()) return;
    const std::string text = contents();
    if (bytes < 0 || bytes > std::ssize(text) ||
        hash != hashed(0, std::string_view(text).substr(0, bytes))) {
      return inherit(text);
    }
    cut(text, bytes);
    earlier_bytes_ = 0;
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

  void adopt(std::string_view text) {
    bytes = std::ssize(text);
    hash = hashed(0, text);
    mid_line_ = !text.empty() && text.back() != '\n';
  }

  // Takes the text as another run's. A checkpoint from before this run's first line claims none.
  void inherit(std::string_view text) {
    adopt(text);
    earlier_bytes_ = text.size();
    earlier_places_.reset();
    if (!text.empty()) bytes = -1;
  }

  void cut(std::string_view text, size_t size) {
    if (size < text.size() && ftruncate(descriptor_, static_cast<off_t>(size)) != 0) fail_writing();
    adopt(text.substr(0, size));
  }

  // If an earlier run has one of the line's metrics at this step or later, its lines are kept in
  // another file, and dropped here from the first of those on. Each metric is looked up once.
  void make_room_for(const Line& line) {
    if (!earlier_places_) {
      const std::string text = contents();
      adopt(text);
      earlier_places_ = places_in(text.substr(0, earlier_bytes_));
    }
    size_t first = earlier_bytes_;
    for (const auto& [name, value] : line.values) {
      for (const Place& place : std::exchange((*earlier_places_)[name], {})) {
        if (place.step >= static_cast<double>(line.step)) first = std::min(first, place.start);
      }
    }
    if (first == earlier_bytes_) return;
    const std::string text = contents();
    const std::string kept = next_free_name(path);
    write_file(kept, text.substr(0, earlier_bytes_));
    logging::warn(path, " already has step ", line.step, "; the earlier run is kept as ", kept);
    const size_t own = std::min(text.find('{', earlier_bytes_), text.size());
    cut(text, first);
    append(std::string_view(text).substr(own));
    earlier_bytes_ = first;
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
  std::optional<EventFile> events_;
  size_t earlier_bytes_ = 0;  // at the start of the file, from a run that this one does not resume
  std::optional<std::map<std::string, std::vector<Place>>> earlier_places_;
};

Metrics::Metrics(const std::string& path, const MetricsOptions& options)
    : state_(std::make_unique<State>(path, options)) {}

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
