// What `reel-asr export` refuses. tests/export runs what it writes, in the real runtimes.
#include <filesystem>
#include <reel/core/files.hpp>

#include "support/process.hpp"

using namespace test;

TEST_CASE("reel-asr export mixes no two exports, and names a runtime that cannot run the model") {
  const Folder folder;
  const auto to = [&](const std::string& runtime, const std::string& model,
                      const std::string& out = "new") {
    return Process(folder, "reel-asr",
                   {"export", test_file(model), "--to", runtime, "--out", folder.path(out)})
        .wait();
  };
  CHECK(to("whisper.cpp", "golden/parakeet-ctc").says("runs only Whisper"));
  CHECK(to("transformers", "releases/0.1/model").says("for this model, use onnx"));
  CHECK(to("onnx", "golden/whisper").says("use transformers or whisper.cpp"));
  CHECK(!std::filesystem::exists(folder.path("new")));
  CHECK(to("onnx", "releases/0.1/model").status == 0);
  const std::string tokens = read_file(folder.path("new/tokens.txt"));
  CHECK(to("sherpa-onnx", "golden/parakeet-tdt").says("it has files already"));
  CHECK(to("onnx", "golden/parakeet-tdt", "absent/../new").says("it has files already"));
  CHECK(read_file(folder.path("new/tokens.txt")) == tokens);
}
