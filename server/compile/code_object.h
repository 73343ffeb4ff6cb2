// AMD's binaries: ELF files that describe their kernels in a MessagePack note.
#pragma once

#include <string_view>

#include "gemmtune/v1/winner.pb.h"

namespace gemmtune {

// The most that any of its kernels uses. Empty if it has no such note, or a damaged one.
v1::Resources ReadCodeObject(std::string_view bytes);

}  // namespace gemmtune
