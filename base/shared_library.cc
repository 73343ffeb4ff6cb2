#include "base/shared_library.h"

#include <dlfcn.h>
#include <link.h>

#include "base/text.h"

namespace gemmtune {
namespace {

// The empty path stands for the loader's own search.
std::vector<Path> SearchPath() {
  std::vector<Path> directories;
  for (const std::string& directory : Split(Environment("GEMMTUNE_LIBRARY_PATH"), ":")) {
    if (!directory.empty()) directories.emplace_back(directory);
  }
  directories.emplace_back();
  if (const Path toolkit = Environment("CUDA_HOME"); !toolkit.empty()) {
    directories.push_back(toolkit / "lib64");
  }
  directories.emplace_back("/usr/local/cuda/lib64");
  directories.push_back(InstallPrefix() / "lib/vendor");
  // Installed from the wheel, the prefix is a package beside NVIDIA's, which PyTorch brings.
  for (const char* package : {"cu13", "cuda_nvrtc", "cublas"}) {
    directories.push_back(InstallPrefix().parent_path() / "nvidia" / package / "lib");
  }
  return directories;
}

}  // namespace

StatusOr<SharedLibrary> SharedLibrary::Open(const Path& path) {
  void* const handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return Unmet("{}", dlerror());
  return SharedLibrary(handle);
}

StatusOr<SharedLibrary> SharedLibrary::Find(const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (void* handle = dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD)) return SharedLibrary(handle);
  }
  GT_ASSIGN_OR_RETURN(const std::vector<SharedLibrary> found, FindAll(names, 1));
  return found.front();
}

StatusOr<std::vector<SharedLibrary>> SharedLibrary::FindAll(const std::vector<std::string>& names,
                                                            size_t most) {
  std::vector<SharedLibrary> found;
  for (const Path& directory : SearchPath()) {
    for (const std::string& name : names) {
      if (auto library = Open(directory / name); library.ok()) found.push_back(*library);
      if (found.size() == most) return found;
    }
  }
  if (found.empty()) return Unmet("{} was not found", fmt::join(names, " or "));
  return found;
}

Path SharedLibrary::path() const {
  link_map* image = nullptr;
  return dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&image)) == 0 ? image->l_name : "";
}

SharedLibrary::Symbol SharedLibrary::operator[](const std::string& name) {
  void* const address = dlsym(handle_, name.c_str());
  if (address == nullptr) status_.Update(Unmet("{} has no {}", path().string(), name));
  return {address};
}

}  // namespace gemmtune
