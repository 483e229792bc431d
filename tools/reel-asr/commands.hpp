// What reel-asr does. Results go to standard output, and all else to standard error.
#pragma once

#include <cstdint>
#include <reel/speech/beam_search.hpp>
#include <reel/speech/corpus.hpp>
#include <string>
#include <vector>

namespace asr {

/// What is not given is empty, or 0.
struct Arguments {
  std::string model, corpus, out, normalization, language;
  reel::speech::CorpusOptions list;
  std::string device = "auto";
  int threads = 0;
  bool json = false;

  std::string valid, from, preset, settings, head;
  int epochs = 0, pieces = 0, lora = 0;
  uint64_t seed = 0;
  bool resume = false, shard = false;
  double save_every = -1;  // 0 is after every step

  std::vector<std::string> audio;
  std::string runtime, lm, format, report, hotwords, text;
  reel::speech::BeamOptions beam;
  int width = 0;  // of the beam
  int show = 0, order = 3, raw_rate = 0;
};

// Each returns the exit status, or throws.
int inspect(const Arguments& arguments);
int train(const Arguments& arguments);
int evaluate(const Arguments& arguments);
int transcribe(const Arguments& arguments);
int align(const Arguments& arguments);
int lm(const Arguments& arguments);
int export_model(const Arguments& arguments);

}  // namespace asr
