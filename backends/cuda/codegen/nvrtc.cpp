#include <nvrtc.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <reel/backends/cuda/codegen/nvrtc.hpp>
#include <reel/backends/cuda/runtime/capabilities.hpp>
#include <reel/backends/cuda/runtime/context.hpp>
#include <reel/core/files.hpp>
#include <reel/core/log.hpp>
#include <vector>

namespace reel::cuda {
namespace {

struct Header {
  const char *name, *text;
};

constexpr Header headers[] = {
#include "embedded_headers.inc"
};

void check_nvrtc(nvrtcResult status) {
  if (status != NVRTC_SUCCESS) fail("NVRTC failed: ", nvrtcGetErrorString(status));
}

std::vector<int> known_architectures() {
  int count = 0;
  check_nvrtc(nvrtcGetNumSupportedArchs(&count));
  std::vector<int> architectures(count);
  check_nvrtc(nvrtcGetSupportedArchs(architectures.data()));
  return architectures;
}

std::string target_of(int architecture) {
  return has_hopper_instructions(architecture) ? "sm_90a"
                                               : nvrtc_target(architecture, known_architectures());
}

std::string compile(const std::string& source, int architecture) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : headers) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  nvrtcProgram program = nullptr;
  check_nvrtc(nvrtcCreateProgram(&program, source.c_str(), "generated.cu",
                                 static_cast<int>(names.size()), texts.data(), names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program,
                                                                            nvrtcDestroyProgram);
  const std::string name = target_of(architecture);
  const std::string target = "--gpu-architecture=" + name;
  const std::array options{target.c_str(), "--std=c++20", "--fmad=false",
                           "--device-as-default-execution-space"};
  size_t size = 0;
  if (nvrtcCompileProgram(program, options.size(), options.data()) != NVRTC_SUCCESS) {
    check_nvrtc(nvrtcGetProgramLogSize(program, &size));
    std::string log(size, '\0');
    check_nvrtc(nvrtcGetProgramLog(program, log.data()));
    fail("NVRTC cannot compile a kernel for ", name, ": ", log.c_str());
  }
  const bool is_ptx = name.starts_with("compute");
  check_nvrtc((is_ptx ? nvrtcGetPTXSize : nvrtcGetCUBINSize)(program, &size));
  std::string code(size, '\0');
  check_nvrtc((is_ptx ? nvrtcGetPTX : nvrtcGetCUBIN)(program, code.data()));
  return code;
}

// FNV-1a, as 20 digits.
std::string digest(std::string_view bytes) {
  const std::string digits = std::to_string(fnv1a(bytes));
  return std::string(20 - digits.size(), '0') + digits;
}

// Empty if there is none that only this user can write, since its files are run as code. One that
// others could only read is closed to them.
std::filesystem::path cache_folder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  const char* home = std::getenv("HOME");
  const bool named = cache != nullptr && *cache == '/';
  if (!named && (home == nullptr || *home != '/')) return {};
  const auto parent = named ? std::filesystem::path(cache) : std::filesystem::path(home) / ".cache";
  std::filesystem::path folder = parent / "reel";
  std::error_code ignored;
  std::filesystem::create_directories(parent, ignored);
  mkdir(folder.c_str(), S_IRWXU);
  struct stat status{};
  const bool own = stat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) &&
                   status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
  const bool is_private =
      own && ((status.st_mode & (S_IRWXG | S_IRWXO)) == 0 || chmod(folder.c_str(), S_IRWXU) == 0);
  if (!is_private) logging::debug(folder, " is not this user's alone, so kernels are not kept");
  return is_private ? folder : "";
}

// All that the machine code depends on.
std::string key_of(const std::string& source, int architecture) {
  int major = 0;
  int minor = 0;
  check_nvrtc(nvrtcVersion(&major, &minor));
  std::string key = message("nvrtc ", major, ".", minor, " ", target_of(architecture));
  for (const Header& header : headers) key += " " + digest(header.text);
  return key + "\n" + source;
}

}  // namespace

bool has_hopper_instructions(int architecture) {
  return architecture == 90 && std::getenv("REEL_PORTABLE_KERNELS") == nullptr;
}

std::string compile_cached(const std::string& source, int architecture) {
  const std::filesystem::path folder = cache_folder();
  if (folder.empty()) return compile(source, architecture);
  // A file is the key, the code's digest, and the code.
  const std::string key = key_of(source, architecture);
  const std::string path = folder / (digest(key) + ".kernel");
  const size_t start = key.size() + digest("").size();
  try {
    const std::string file = read_file(path, 64 << 20);
    std::string code = file.substr(std::min(start, file.size()));
    if (file.starts_with(key + digest(code))) return code;
  } catch (const Error& error) {
    logging::debug(error.what());
  }
  std::string code = compile(source, architecture);
  try {
    write_file(path, key + digest(code) + code);
  } catch (const Error& error) {
    logging::debug(error.what());
  }
  return code;
}

}  // namespace reel::cuda
