// All of Reel's speech library. Link `reel::speech`.
#pragma once

#include <reel/reel.hpp>
#include <reel/speech/alphabet.hpp>
#include <reel/speech/audio.hpp>
#include <reel/speech/augment.hpp>
#include <reel/speech/beam_search.hpp>
#include <reel/speech/corpus.hpp>
#include <reel/speech/decoding.hpp>
#include <reel/speech/evaluation.hpp>
#include <reel/speech/export.hpp>
#include <reel/speech/features.hpp>
#include <reel/speech/hotwords.hpp>
#include <reel/speech/hub.hpp>
#include <reel/speech/language_model.hpp>
#include <reel/speech/model.hpp>
#include <reel/speech/parakeet.hpp>
#include <reel/speech/recognizer.hpp>
#include <reel/speech/scoring.hpp>
#include <reel/speech/survey.hpp>
#include <reel/speech/text.hpp>
#include <reel/speech/tokenizer.hpp>
#include <reel/speech/trainer.hpp>
#include <reel/speech/transcriber.hpp>
#include <reel/speech/transducer.hpp>
#include <reel/speech/whisper.hpp>
#include <reel/speech/word_formats.hpp>
