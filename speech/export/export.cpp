#include <reel/nn/lora.hpp>
#include <reel/speech/export.hpp>
#include <reel/speech/export/runtimes.hpp>

namespace reel::speech {

void export_model(Recognizer& recognizer, const std::string& runtime,
                  const std::filesystem::path& folder) {
  const std::map<std::string, decltype(&export_to_onnx)> writers{
      {"transformers", export_to_transformers},
      {"onnx", export_to_onnx},
      {"sherpa-onnx", export_to_sherpa},
      {"whisper.cpp", export_to_whisper_cpp}};
  if (!writers.contains(runtime))
    fail("there is no runtime '", runtime, "': use transformers, onnx, sherpa-onnx or whisper.cpp");
  if (!recognizer.device().is_cpu())
    fail("export_model: load the model on the CPU, not on ", recognizer.device());
  std::error_code unread;
  const std::filesystem::path resolved = weakly_canonical(folder, unread);  // as of new/../old
  if (is_directory(resolved, unread) && !is_empty(resolved, unread))
    fail(folder, ": it has files already, which could be lost or mixed up; choose a new folder");
  nn::merge_lora(recognizer);
  nn::set_training(recognizer, false);
  writers.at(runtime)(recognizer, folder);
}

}  // namespace reel::speech
