#include <dlfcn.h>

#include <reel/core/log.hpp>
#include <reel/core/table.hpp>

namespace reel {
namespace {

// The backend is looked for beside this library, and then on the loader's own path.
void* open_cuda_library(std::string& problem) {
  const std::string name = "libreel_cuda.so";
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&open_cuda_library), &self);
  const std::string own_path = self.dli_fname != nullptr ? self.dli_fname : "";
  for (const std::string& path : {own_path.substr(0, own_path.rfind('/') + 1) + name, name}) {
    if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
    const std::string reason = dlerror();
    if (!reason.starts_with(path + ": cannot open")) {
      problem = "the CUDA backend did not load: " + reason;
      logging::warn(problem);
      return nullptr;
    }
  }
  problem = "Reel was built without its CUDA backend (" + name + "); build with REEL_CUDA=ON";
  return nullptr;
}

CudaBackend load_cuda_backend() {
  CudaBackend backend;
  if (void* library = open_cuda_library(backend.missing)) {
    void* symbol = dlsym(library, "reel_open_cuda_backend");
    if (symbol == nullptr) {
      backend.missing = "libreel_cuda.so is not Reel's CUDA backend";
    } else {
      reinterpret_cast<decltype(&reel_open_cuda_backend)>(symbol)(backend);
    }
  }
  return backend;
}

}  // namespace

CudaBackend& cuda_backend() {
  // Never destroyed: a static tensor may release its memory after this file's statics are gone.
  static auto* const backend = new CudaBackend(load_cuda_backend());
  return *backend;
}

Table& table(Device device) {
  if (device.is_cuda()) return cuda_backend().table;
  static Table cpu = [] {
    Table filled;
    fill_cpu_table(filled);
    return filled;
  }();
  return cpu;
}

}  // namespace reel
