#include <nlohmann/json.hpp>
#include <reel/core/files.hpp>

#include "support/test.hpp"

using namespace test;

namespace {

Profile::Row row_named(const Profile& profile, const std::string& name) {
  for (const Profile::Row& row : profile.rows()) {
    if (row.name == name) return row;
  }
  return {};
}

}  // namespace

TEST_CASE("a profile counts each operation's calls, time and memory") {
  const Tensor x = ones({64, 64}, {.device = device()});
  const Profile profile;
  gradient_of([](const Tensor& x) { return tanh(matmul(x, matmul(x, x))); }, x);
  CHECK(row_named(profile, "matmul").calls == 2);
  CHECK(row_named(profile, "matmul backward").calls == 4);
  const Profile::Row row = row_named(profile, "tanh");
  CHECK(row.bytes == 2 * 64 * 64 * 4);
  CHECK(row.peak_bytes >= 3 * 64 * 64 * 4);
  CHECK(row.seconds > 0);
  CHECK(profile.table().find("  tanh backward\n") != std::string::npos);
  CHECK(profile.table(true).find("  tanh [64, 64]\n") != std::string::npos);
}

TEST_CASE("a profile names a fused kernel after its parts, and its trace has every call in order") {
  auto step = compile([](const Tensor& x) { return exp(sin(x)); });
  const Tensor x = make({1, 2});
  const Folder folder;
  const Profile profile;
  for (int i = 0; i < 3; ++i) step(x);
  CHECK(row_named(profile, "sin + exp").calls == 3);
  profile.save_trace(folder.path("trace.json"));
  const auto trace = nlohmann::json::parse(read_file(folder.path("trace.json")));
  std::vector<double> starts;
  for (const auto& event : trace.at("traceEvents")) {
    if (event.at("ph") == "X" && event.at("name") == "sin + exp") starts.push_back(event.at("ts"));
  }
  CHECK((starts.size() == 3 && starts[0] < starts[1] && starts[1] < starts[2]));
  CHECK(
      throws([&] { profile.save_trace(folder.path("missing/trace.json")); }, "missing/trace.json"));
}
