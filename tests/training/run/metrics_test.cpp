#include <filesystem>
#include <reel/core/files.hpp>

#include "support/test.hpp"

using namespace test;

TEST_CASE("metrics are JSON lines in order, appended to what is there") {
  const Folder folder;
  const std::string path = folder.write("metrics.jsonl", R"({"step": 0, "lo)");
  {
    training::Metrics metrics(path);
    metrics.log(1, {{"loss", make({0.5})}, {"say \"hi\"", 3}});
    metrics.log(2, {{"loss", make({not_a_number})}});
    metrics.log(3, {{"loss", integers({7})}});
    CHECK(throws([&] { metrics.log(4, {{"loss", make({1, 2})}}); }, "loss is [2], not one number"));
    CHECK(throws([&] { metrics.log(4, {{"step", 1}}); }, "the name step is taken"));
    metrics.flush();
    CHECK(metrics.latest("loss") == 7);
    CHECK(!metrics.latest("accuracy"));
  }
  CHECK(read_file(path) == R"({"step": 0, "lo
{"step": 1, "loss": 0.5, "say \"hi\"": 3.0}
{"step": 2, "loss": null}
{"step": 3, "loss": 7.0}
)");
  CHECK(throws([&] { const training::Metrics bad(folder.path("")); }, "cannot write"));
}

TEST_CASE("steps that a file has already are logged once, and the earlier run is kept") {
  const Folder folder;
  const std::string path = folder.path("metrics.jsonl");
  using Lines = std::vector<std::pair<int, std::string>>;
  const auto run = [&](double value, const Lines& lines) {
    training::Metrics metrics(path);
    for (const auto& [step, name] : lines) metrics.log(step, {{name, value}});
    return read_file(path);
  };
  const std::string first = run(1, {{1, "loss"}, {2, "loss"}, {1, "loss"}});
  const std::string scored = run(2, {{1, "score"}});
  CHECK(scored == first + "{\"step\": 1, \"score\": 2.0}\n");
  const std::string third = run(3, {{0, "rate"}, {2, "loss"}, {1, "score"}});
  CHECK(third == R"({"step": 1, "loss": 1.0}
{"step": 0, "rate": 3.0}
{"step": 2, "loss": 3.0}
{"step": 1, "score": 3.0}
)");
  CHECK(run(4, {{1, "loss"}}) == "{\"step\": 1, \"loss\": 4.0}\n");
  CHECK(read_file(folder.path("metrics.1.jsonl")) == scored);
  CHECK(read_file(folder.path("metrics.2.jsonl")) == third);
}

TEST_CASE("many values on their way keep their places") {
  const Folder folder;
  training::Metrics metrics(folder.path("metrics.jsonl"));
  std::string expected;
  const Tensor values = arange(1500, device());
  for (int step = 0; step < 1500; ++step) {
    metrics.log(step, {{"x", values[step]}});
    expected += message("{\"step\": ", step, ", \"x\": ", step, ".0}\n");
  }
  metrics.flush();
  CHECK((read_file(folder.path("metrics.jsonl")) == expected));
}

TEST_CASE("the curves are an SVG in which names stay text") {
  const Folder folder;
  const auto plot = [&](const std::string& lines) {
    training::plot_metrics(folder.write("metrics.jsonl", lines), folder.path("curves.svg"));
    return read_file(folder.path("curves.svg"));
  };
  const std::string svg = plot(
      "{\"step\": 0, \"<b>&\\u0001\": 4, \"flat\": 1}\r\n\n{\"step\": 10, \"<b>&\\u0001\": 2, "
      "\"flat\": null}\n{\"step\": 11");
  CHECK(svg.find(">&#60;b&#62;&#38;\\x01</text>") != std::string::npos);
  CHECK(svg.find("M70 36L70 36L460 240\"") !=
        std::string::npos);  // from the top left to the bottom right
  CHECK(svg.find("nan") == std::string::npos);
  CHECK(plot("{\"step\": 0, \"x\": -1e308}\n{\"step\": 1, \"x\": 1e308}").find("nan") ==
        std::string::npos);
  CHECK(plot("").starts_with("<svg"));
  CHECK(throws([&] { plot("loss,step\n"); }, "metrics.jsonl:1: not valid JSON"));
}

// The bytes are those of TensorBoard's own writer.
TEST_CASE("metrics can go to a TensorBoard event file too") {
  using namespace std::string_literals;
  const Folder folder;
  training::Metrics(folder.path("run/metrics.jsonl"), {.tensorboard = true})
      .log(300, {{"loss", 0.5}});
  std::filesystem::remove(folder.path("run/metrics.jsonl"));
  const std::filesystem::path path = *std::filesystem::directory_iterator(folder.path("run"));
  CHECK(path.filename().string().starts_with("events.out.tfevents."));
  const std::string bytes = read_file(path);
  CHECK(bytes.starts_with("\x1a\0\0\0\0\0\0\0\x12\x9b\xd8-"s));
  CHECK(bytes.substr(0, bytes.size() - 4)
            .ends_with("\x10\xac\x02\x2a\x0d\x0a\x0b\x0a\x04loss\x15\0\0\0\x3f"s));
}
