#pragma once

#include <dlfcn.h>

#include <reel/core/error.hpp>
#include <string>

namespace reel {

/// A large library that few programs need. It is loaded when this is made, and stays.
class Library {
 public:
  /// `need` says who needs it, and where it is to be had.
  Library(const std::string& file, const char* need)
      : handle_(dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) {
    if (handle_ == nullptr) fail(need, ": ", dlerror());
  }

  template <class Function>
  Function* find(const std::string& name) const {
    void* address = dlsym(handle_, name.c_str());
    if (address == nullptr) fail(dlerror());
    return reinterpret_cast<Function*>(address);
  }

 private:
  void* handle_;
};

}  // namespace reel

/// A function that a header declares, from that library. Its name may be a macro.
#define REEL_FIND(library, function) REEL_FIND_EXPANDED(library, function)
#define REEL_FIND_EXPANDED(library, function) (library).template find<decltype(function)>(#function)
