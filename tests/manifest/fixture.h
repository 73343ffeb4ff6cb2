#pragma once

#include <absl/strings/str_replace.h>

#include <string>
#include <utility>
#include <vector>

#include "manifest/reader.h"
#include "tests/support/matchers.h"
#include "tests/support/programs.h"

namespace gemmtune {

constexpr const char* kManifest = R"toml(name = "my_gemm"
op = "gemm"
dtype = "f32"
layout = "nt"
backend = "cuda"
source = "my_gemm.cu"
entry = "my_gemm"
args = ["a", "b", "out",
        "m", "n", "k"]
require = ["m % BLOCK_M == 0"]
grid = ["ceil(n / BLOCK_N)",
        "ceil(m / BLOCK_M)"]
block = ["256"]

[params]
BLOCK_M = [64, 128]
BLOCK_N = [64, 128]
)toml";

// Texts of kManifest, and what takes their place.
using Edits = std::vector<std::pair<std::string, std::string>>;

class ManifestTest : public testing::Test {
 protected:
  ManifestTest() { WriteSource("// A kernel.\n"); }

  void WriteSource(const std::string& text) const {
    EXPECT_OK(WriteFile(directory_.path() / "my_gemm.cu", text));
  }

  StatusOr<v1::UserKernel> Read(const Edits& edits = {}) const {
    for (const auto& edit : edits) EXPECT_THAT(kManifest, testing::HasSubstr(edit.first));
    EXPECT_OK(WriteFile(path_, absl::StrReplaceAll(kManifest, edits)));
    return ReadManifest(path_);
  }

  const TemporaryDirectory directory_ = Scratch();
  const Path path_ = directory_.path() / "my_gemm.toml";
};

}  // namespace gemmtune
