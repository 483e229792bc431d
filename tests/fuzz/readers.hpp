// Each of Reel's readers, behind one signature, for the fuzzers and for bench/readers.py.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace fuzz {

/// `reader` is safetensors, npy, image, checkpoint, model, recipe, tokenizer, manifest or arpa.
/// What it has read is used a little, since a bad value may do its harm only then.
void read(const std::string& reader, const std::filesystem::path& path);

/// Lays out `bytes` in `folder` as the input of a fuzz target, and reads them. The targets are
/// safetensors, npy, image, checkpoint, settings, tokenizer, manifest and arpa. Returns whether
/// they were accepted.
bool try_input(const std::string& target, std::string_view bytes,
               const std::filesystem::path& folder);

}  // namespace fuzz
