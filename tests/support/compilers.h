// Stand-ins for the host's compiler, which a server finds through its PATH.
#pragma once

#include <string>

#include "base/files.h"
#include "tests/support/programs.h"

namespace gemmtune {

// A `c++` that runs some shell commands, and then the real one.
class WrappedCompiler {
 public:
  explicit WrappedCompiler(const std::string& commands) {
    const Path script = directory_.path() / "c++";
    const std::string text = fmt::format(
        "#!/bin/sh\nHERE=${{0%/*}}\nPATH=${{PATH#*:}}\n{}\nexec c++ \"$@\"\n", commands);
    if (!WriteFile(script, text).ok()) throw std::runtime_error("cannot write " + script.string());
    std::filesystem::permissions(script, std::filesystem::perms::owner_all);
  }

  static WrappedCompiler OfVersion(const std::string& version) {
    return WrappedCompiler(fmt::format("[ \"$1\" = --version ] && exec echo {}", version));
  }

  // It gives its version, and never finishes compiling.
  static WrappedCompiler Hanging() {
    return WrappedCompiler("[ \"$1\" = --version ] || { : > \"$HERE/busy\"; exec sleep 300; }");
  }
  bool is_hanging() const { return std::filesystem::exists(directory_.path() / "busy"); }

  // The result is for a program's environment.
  std::string path_entry() const {
    return fmt::format("PATH={}:{}", directory_.path().string(), Environment("PATH"));
  }

 private:
  TemporaryDirectory directory_ = Scratch();
};

}  // namespace gemmtune
