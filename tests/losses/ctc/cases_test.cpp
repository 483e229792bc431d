// The cases in ctc_cases.json, whose values make_ctc_cases.py derives at 60 digits.
#include <nlohmann/json.hpp>
#include <reel/core/files.hpp>

#include "batch.hpp"

using namespace test;
using Json = nlohmann::json;

namespace {

// Of nested lists, in which "inf", "-inf" and "nan" are strings.
Values numbers(const Json& item) {
  if (!item.is_array())
    return {item.is_string() ? std::stod(item.get<std::string>()) : item.get<double>()};
  Values values;
  for (const Json& part : item) {
    for (const double value : numbers(part)) values.push_back(value);
  }
  return values;
}

CtcInputs inputs_of(const Json& row, const Values& scores, DType type) {
  const Json& targets = row["targets"];
  return {make(scores, row["shape"].get<std::vector<int>>(), type),
          make(numbers(targets), {targets.size(), targets.empty() ? 0 : targets[0].size()},
               DType::int64),
          integers(row["input_lengths"]), integers(row["target_lengths"]), row["blank"]};
}

CtcSample sample_of(const Json& row, const Values& scores, int64_t n) {
  CtcSample sample{{}, row["shape"][2], row["targets"][n], row["blank"]};
  sample.labels.resize(row["target_lengths"][n]);
  for (int64_t t = 0; t < row["input_lengths"][n]; ++t) {
    const auto frame = scores.begin() + (t * row["shape"][1].get<int64_t>() + n) * sample.classes;
    sample.scores.insert(sample.scores.end(), frame, frame + sample.classes);
  }
  return sample;
}

void check_outcome(const Json& row, const Values& scores, DType type, bool from_logits,
                   losses::CtcOptions options, const Values& losses, const Values& gradient) {
  INFO(message(type, from_logits ? " logits" : " log-probabilities"));
  options.zero_infinity = row["zero_infinity"];
  const CtcInputs::Outcome outcome = inputs_of(row, scores, type).run(from_logits, options);
  // Logarithms near 2^32 keep six digits after the point even in float64.
  const bool exact = type == DType::float64 && row["name"] != "huge_mask_needed_class";
  CHECK(close(outcome.losses, losses, exact ? 1e-12 : 1e-6));
  CHECK(close(outcome.gradient, gradient, exact ? 1e-10 : 2e-6));
  for (const double loss : outcome.losses) CHECK((!from_logits || loss >= 0));
}

void check_case(const Json& row) {
  const Values logits = numbers(row["logits"]);
  const Values log_probs = reference_log_softmax(logits, row["shape"][2]);
  const Values losses = numbers(row["loss"]);
  const Values posteriors = numbers(row["grad_log_probs"]);

  // Rounding log-probabilities to float32 would change the problem. But the logits themselves, as
  // free inputs, have the same posterior, and a loss that is lower by their normalisers.
  Values shifted_losses = losses;
  for (int64_t n = 0; n < std::ssize(losses); ++n) {
    const CtcSample sample = sample_of(row, logits, n);
    const double loss = reference_ctc(sample, true).loss;
    CHECK(close(Values{loss == inf && row["zero_infinity"] ? 0 : loss}, {losses[n]}, 1e-12));
    if (loss < inf) shifted_losses[n] += reference_ctc(sample, false).loss - loss;
  }

  for_each_route([&](const losses::CtcOptions& options) {
    check_outcome(row, logits, DType::float32, true, options, losses, numbers(row["grad_logits"]));
    check_outcome(row, logits, DType::float32, false, options, shifted_losses, posteriors);
  });
  check_outcome(row, logits, DType::float64, true, {}, losses, numbers(row["grad_logits"]));
  check_outcome(row, log_probs, DType::float64, false, {}, losses, posteriors);
}

void check_bad_case(const Json& row) {
  const CtcInputs inputs = inputs_of(row, numbers(row["logits"]), DType::float32);
  const std::string words = "ctc: " + row["error"].get<std::string>();
  for_each_route([&](const losses::CtcOptions& options) {
    CHECK(throws([&] { inputs.run(true, options); }, words));
    CHECK(throws([&] { inputs.run(false, options); }, words));
  });
}

}  // namespace

TEST_CASE("the exact CTC cases") {
  const Json cases = Json::parse(read_file(test_file("losses/ctc/ctc_cases.json")))["cases"];
  REQUIRE(cases.size() == 62);
  for (const Json& row : cases) {
    const std::string name = row["name"];
    INFO(name);
    (row.contains("error") ? check_bad_case : check_case)(row);
  }
}
