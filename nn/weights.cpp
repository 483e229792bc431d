#include <map>
#include <reel/nn/safetensors.hpp>
#include <reel/nn/weights.hpp>

namespace reel::nn {
namespace {

std::string listed(const char* title, const std::vector<std::string>& names) {
  constexpr size_t most = 20;
  std::string text;
  for (size_t i = 0; i < names.size() && i < most; ++i) {
    text += (i == 0 ? message("; ", title, ": ") : ", ") + names[i];
  }
  return names.size() > most ? message(text, " and ", names.size() - most, " more") : text;
}

}  // namespace

void save(const std::vector<NamedParameter>& parameters, const std::string& path) {
  std::vector<NamedTensor> tensors;
  tensors.reserve(parameters.size());
  for (const auto& [name, parameter] : parameters) tensors.push_back({name, parameter});
  save_safetensors(tensors, path);
}

void load(std::vector<NamedParameter> parameters, const std::string& path) {
  std::map<std::string, Tensor> stored;
  for (NamedTensor& item : load_safetensors(path))
    stored.emplace(item.name, std::move(item.tensor));

  std::vector<Tensor> values;
  std::vector<std::string> missing;
  std::vector<std::string> misshapen;
  for (const auto& [name, parameter] : parameters) {
    const auto item = stored.extract(name);
    if (item.empty()) {
      missing.push_back(name);
    } else if (item.mapped().shape() != parameter.shape()) {
      misshapen.push_back(
          message(name, " is ", item.mapped().shape(), ", not ", parameter.shape()));
    } else {
      values.push_back(item.mapped());
    }
  }
  std::vector<std::string> unexpected;
  unexpected.reserve(stored.size());
  for (const auto& [name, tensor] : stored) unexpected.push_back(name);
  const std::string problems = listed("missing", missing) + listed("unexpected", unexpected) +
                               listed("misshapen", misshapen);
  if (!problems.empty()) fail(path, ": the weights do not fit the model", problems);

  for (size_t i = 0; i < parameters.size(); ++i) parameters[i].parameter.assign(values[i]);
}

}  // namespace reel::nn
