// Vendor libraries are opened at run time, so that one build runs with or without them.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/files.h"
#include "base/status.h"

namespace gemmtune {

// An open library. It stays loaded until the process ends.
class SharedLibrary {
 public:
  static StatusOr<SharedLibrary> Open(const Path& path);

  // Opens the first of `names` that the process has loaded already. Failing that, it looks in
  // $GEMMTUNE_LIBRARY_PATH, on the loader's path, in the CUDA toolkit and in <prefix>/lib/vendor.
  static StatusOr<SharedLibrary> Find(const std::vector<std::string>& names);

  // Opens each of `names` in each of those places, in that order, until it has `most`. One may come
  // twice. It is an error if there is none.
  static StatusOr<std::vector<SharedLibrary>> FindAll(const std::vector<std::string>& names,
                                                      size_t most = SIZE_MAX);

  // It converts to a pointer to any function.
  struct Symbol {
    void* address;

    template <typename Function>
    operator Function*() const {  // NOLINT(google-explicit-constructor)
      return reinterpret_cast<Function*>(address);
    }
  };

  // A missing symbol is null, and is reported by status().
  Symbol operator[](const std::string& name);

  // An error if a symbol was missing.
  const Status& status() const { return status_; }

  // The file that was loaded.
  Path path() const;

 private:
  explicit SharedLibrary(void* handle) : handle_(handle) {}

  void* handle_;
  Status status_;
};

}  // namespace gemmtune
