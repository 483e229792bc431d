// Each writes a model into a folder, which it makes once it knows that the runtime can run it.
#pragma once

#include <filesystem>
#include <reel/speech/recognizer.hpp>

namespace reel::speech {

void export_to_transformers(const Recognizer& recognizer, const std::filesystem::path& folder);
void export_to_onnx(const Recognizer& recognizer, const std::filesystem::path& folder);
void export_to_sherpa(const Recognizer& recognizer, const std::filesystem::path& folder);
void export_to_whisper_cpp(const Recognizer& recognizer, const std::filesystem::path& folder);

}  // namespace reel::speech
