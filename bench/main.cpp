// reel-bench's command line.
#include <CLI/CLI.hpp>
#include <iostream>

#include "bench.hpp"

namespace {

int run(int argc, char** argv) {
  std::vector<bench::Workload> workloads;
  for (const auto group : {bench::ctc_workloads, bench::transducer_workloads, bench::step_workloads,
                           bench::hub_workloads, bench::plain_workloads, bench::tensor_workloads,
                           bench::memory_workloads, bench::compiling_workloads}) {
    for (bench::Workload& workload : group()) workloads.push_back(std::move(workload));
  }
  std::vector<std::string> known;
  std::vector<std::string> names;
  for (const bench::Workload& workload : workloads) {
    known.push_back(workload.name);
    if (!workload.slow && !workload.is_named_only) names.push_back(workload.name);
  }
  std::string device = "cpu";
  std::vector<std::string> modes{"eager", "compile"};
  bench::Settings settings;
  reel::Tuning tuning;

  CLI::App app("Times Reel's workloads, and prints a line of JSON for each.", "reel-bench");
  app.add_option("NAME", names, "Workloads (default: all but those that take seconds)")
      ->check(CLI::IsMember(known));
  app.add_option("--device", device, "cpu (the default) or cuda");
  app.add_option("--seconds", settings.seconds,
                 "How long to time each; 0 runs it once, as for a profiler")
      ->check(CLI::Range(0.0, 3600.0));
  app.add_option("--modes", modes, "eager, compile, or both (the default)")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember({"eager", "compile"}));
  app.add_option("--profile", settings.profiles, "A folder for a table and a trace of each")
      ->check(CLI::ExistingDirectory);
  app.add_flag("--by-timing", tuning.by_timing, "Choose a GPU's kernels by timing them");
  app.add_flag("--tf32", tuning.tf32, "Let a GPU multiply float32 as TF32");
  app.add_flag("--unordered-sums", tuning.unordered_sums,
               "Allow a GPU's kernels that do not repeat their bits");
  CLI11_PARSE(app, argc, argv);
  settings.device = reel::Device::parse(device);
  reel::set_tuning(tuning);

  for (const std::string& name : names) {
    const auto workload = std::ranges::find(workloads, name, &bench::Workload::name);
    for (const std::string& mode : modes) {
      if (mode == "eager" || workload->make_compiled)
        std::cout << bench::measure(*workload, mode, settings) << '\n' << std::flush;
    }
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return run(argc, argv);
  } catch (const std::exception& error) {
    std::cerr << "reel-bench: " << error.what() << '\n';
    return 1;
  }
}
