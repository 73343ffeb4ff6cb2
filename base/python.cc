#include "base/python.h"

#include "base/files.h"

namespace gemmtune {

std::vector<std::string> PythonsToTry() {
  if (std::string named = Environment("GEMMTUNE_PYTHON"); !named.empty()) return {named};
  std::vector<std::string> programs;
  // The wheel lies in PREFIX/lib/python3.X/site-packages.
  if (const Path packages = InstallPrefix().parent_path(); packages.filename() == "site-packages") {
    const Path library = packages.parent_path();
    programs.push_back(library.parent_path().parent_path() / "bin" / library.filename());
  }
  if (const Path active = Environment("VIRTUAL_ENV"); !active.empty()) {
    programs.push_back(active / "bin/python");
  }
  programs.insert(programs.end(), {"python3", "python"});
  return programs;
}

}  // namespace gemmtune
