#pragma once

#include <filesystem>
#include <reel/speech/recognizer.hpp>
#include <string>

namespace reel::speech {

/// Writes the model for another runtime: "transformers", "onnx", "sherpa-onnx" or "whisper.cpp".
/// The model must be on the CPU, and its LoRA adapters are merged first. Throws if that runtime
/// cannot run such a model, or if the folder is not empty. docs/export.md describes the files.
REEL_API void export_model(Recognizer& recognizer, const std::string& runtime,
                           const std::filesystem::path& folder);

}  // namespace reel::speech
