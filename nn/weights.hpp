#pragma once

#include <reel/nn/module.hpp>

namespace reel::nn {

void save(const std::vector<NamedParameter>& parameters, const std::string& path);
void load(std::vector<NamedParameter> parameters, const std::string& path);

/// Writes a module's weights as a safetensors file.
void save(Module auto& module, const std::string& path) { save(named_parameters(module), path); }

/// Reads a module's weights, which keep their device and type. If any is missing, unexpected or
/// misshapen, the error lists them and no weight is changed.
void load(Module auto& module, const std::string& path) { load(named_parameters(module), path); }

}  // namespace reel::nn
