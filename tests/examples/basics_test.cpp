// The small examples learn what they say. The image example needs its data set, and minutes.
#include "support/process.hpp"

using namespace test;

namespace {

// The number after the last `words`.
double last_figure(const Run& run, const std::string& words) {
  INFO(run.err);
  REQUIRE(run.status == 0);
  return std::stod(run.out.substr(run.out.rfind(words) + words.size()));
}

}  // namespace

TEST_CASE("the MLP example finds the circle") {
  const Folder folder;
  CHECK(last_figure(Process(folder, "reel-example-mlp", {}).wait(), "accuracy") > 0.95);
}

TEST_CASE("the user-defined operation passes its gradient check") {
  const Folder folder;
  const Run run = Process(folder, "reel-example-custom-op", {}).wait();
  CHECK(run.status == 0);
  CHECK(run.out.find("the gradients agree") != std::string::npos);
}

TEST_CASE("the physics-informed network solves its equation") {
  const Folder folder;
  CHECK(last_figure(Process(folder, "reel-example-pinn", {}).wait(), "largest error") < 0.01);
}

TEST_CASE("the GPT learns a text, and samples it") {
  const Folder folder;
  std::string text;
  for (int i = 0; i < 200; ++i) text += "one, two, three. ";
  const Run run = Process(folder, "reel-example-gpt", {folder.write("text", text), "60"}).wait();
  CHECK(run.status == 0);
  CHECK(run.out.find("one, two, three. one, two") != std::string::npos);
  CHECK(Process(folder, "reel-example-gpt", {folder.write("text", "short")})
            .wait()
            .says("needs more than"));
}
