// What hipRTC and clang have in common.
#pragma once

#include <string>
#include <vector>

#include "gemmtune/v1/device.pb.h"

namespace gemmtune {

// Every release from ROCm 6.0 on loads code objects of version 5, whichever compiler made them.
constexpr int kLeastHipDriver = 6000;

inline std::vector<std::string> HipOptions(const v1::Device& device) {
  return {"--offload-arch=" + device.arch(), "-O3", "-std=c++20", "-mcode-object-version=5"};
}

}  // namespace gemmtune
