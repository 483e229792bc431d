// Whole jobs under mpirun: how they resume, and how they end when a rank fails.
#include <filesystem>
#include <reel/core/files.hpp>

#include "support/process.hpp"

using namespace test;

namespace {

// With 0 ranks there is no launcher.
Run job(const Folder& folder, int ranks, const std::string& name, const std::string& fault,
        const std::vector<std::string>& variables = {}) {
  const std::vector<std::string> words{folder.path(name), fault, to_string(device())};
  if (ranks == 0) return Process(folder, "reel-test-job", words).wait();
  return launch(folder, ranks, "reel-test-job", words, variables).wait();
}

Values weights_in(const std::string& path) {
  std::vector<Tensor> parts;
  for (const nn::NamedTensor& stored : nn::load_safetensors(path))
    parts.push_back(stored.tensor.flatten());
  return values_of(cat(parts));
}

}  // namespace

TEST_CASE("a job whose rank is killed resumes to the same bits") {
  for (const auto& [ranks, way] : {std::pair{2, "--unset=SHARD"},
                                   {3, "--unset=SHARD"},
                                   {2, "SHARD=weights"},
                                   {3, "SHARD=state"}}) {
    const std::string variable = way;
    CAPTURE(variable);
    const Folder folder;
    REQUIRE(job(folder, ranks, "whole", "none", {way}).status == 0);
    CHECK(job(folder, ranks, "cut", "kill", {way}).status != 0);
    const Run interrupted = job(folder, ranks, "cut", "term", {way});
    CHECK(interrupted.says("resumed at step 10"));
    CHECK(interrupted.says("Interrupted. Saved"));
    const Run rest = job(folder, ranks, "cut", "none", {way});
    CHECK(rest.status == 0);
    CHECK(rest.err.find("resumed at step 12") == rest.err.rfind("resumed at step"));
    const std::string expected = read_file(folder.path("whole/rank0.safetensors"));
    for (int rank = 0; rank < ranks; ++rank)
      CHECK((read_file(folder.path(message("cut/rank", rank, ".safetensors"))) == expected));
    CHECK(read_file(folder.path("cut/metrics.jsonl")) ==
          read_file(folder.path("whole/metrics.jsonl")));
  }
}

TEST_CASE("another number of ranks goes on with the same batches") {
  const Folder folder;
  REQUIRE(job(folder, 0, "alone", "plain").status == 0);
  const Values expected = weights_in(folder.path("alone/rank0.safetensors"));
  REQUIRE(job(folder, 2, "two", "plain").status == 0);
  CHECK(close(weights_in(folder.path("two/rank1.safetensors")), expected, 1e-6));
  for (const int ranks : {3, 0}) {
    std::filesystem::remove(folder.path("two/rank0.safetensors"));
    CHECK(job(folder, ranks, "two", "plain").says("resumed at step 20"));
    CHECK(close(weights_in(folder.path("two/rank0.safetensors")), expected, 1e-6));
  }
}

TEST_CASE("a sharded checkpoint resumes on another number of ranks") {
  const Folder folder;
  REQUIRE(job(folder, 1, "alone", "plain", {"SHARD=nothing"}).status == 0);
  const Values expected = weights_in(folder.path("alone/rank0.safetensors"));
  bool is_resumed = false;
  for (const auto& [ranks, way] :
       {std::pair{3, "SHARD=weights"}, {2, "SHARD=state"}, {1, "SHARD=nothing"}}) {
    std::filesystem::remove(folder.path("run/rank0.safetensors"));
    CHECK(job(folder, ranks, "run", "plain", {way}).says("resumed at step 20") ==
          std::exchange(is_resumed, true));
    CHECK(close(weights_in(folder.path("run/rank0.safetensors")), expected, 1e-6));
  }
}

TEST_CASE("a rank that fails ends the job with its reason, and leaves the last checkpoint") {
  const Folder folder;
  const std::vector<std::pair<std::string, std::string>> faults{
      {"throw", "rank 2: the twelfth batch is cursed"},
      {"catch", "the twelfth batch is cursed"},
      {"stray", "rank 2 calls all_gather of 16 float32"},
      {"return", "rank 2 has ended"},
      {"stop", "rank 2 has not been heard for 5 s"}};
  for (const auto& [fault, reason] : faults) {
    const Run run = job(folder, 3, "run", fault, {"REEL_RANK_TIMEOUT=5"});
    INFO(run.err);
    CHECK(run.status > 0);
    CHECK(run.says(reason));
    CHECK(run.says("resumed at step 10") == (reason != faults[0].second));
  }
}

TEST_CASE("a rank that uses a sharded weight alone ends the job") {
  const Folder folder;
  const Run run = job(folder, 2, "run", "alone", {"SHARD=weights"});
  CHECK(run.status > 0);
  CHECK(run.says("all ranks must use sharded weights in the same order"));
}

TEST_CASE("ranks share out the cores, unless the threads are set") {
  const Folder folder;
  const auto threads_of = [&](int ranks, const std::string& variable) {
    const std::string out = job(folder, ranks, "run", "plain", {variable}).out;
    return std::stoi(out.substr(out.find("threads: ") + 9));
  };
  CHECK(threads_of(1, "--unset=OMP_NUM_THREADS") == usable_cores());
  CHECK(threads_of(2, "--unset=OMP_NUM_THREADS") == std::max(usable_cores() / 2, 1));
  CHECK(threads_of(1, "OMP_NUM_THREADS=3") == 3);
}

TEST_CASE("a launcher that MPI does not know is named") {
  const Folder folder;
  const Run run =
      Process(folder, "/usr/bin/env",
              {"PMI_SIZE=2", program_path("reel-test-job"), folder.path("run"), "catch", "cpu"})
          .wait();
  CHECK(run.status != 0);
  CHECK(run.says("the launcher has started 2 processes, but MPI has joined 1"));
}
