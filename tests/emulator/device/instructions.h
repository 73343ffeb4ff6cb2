// The matrix instructions, and which element of a matrix each place in a lane's registers holds.
#pragma once

#include <optional>
#include <string_view>

#include "tests/emulator/formats.h"

namespace wave {

// The rows and columns of a result.
constexpr int kSize = 16;

// D = A·B + C. Lane l, of the group g = l / 16, holds A[l % 16][k], B[k][l % 16] and D[row][l %
// 16], where k and row depend on g and on the element's place e in the lane's registers.
struct Instruction {
  using Layout = int (*)(int g, int e);

  int depth = 0;
  Format format;
  int elements = 0;  // Each lane has this many of A or B.
  Layout k = nullptr;
  Layout row = nullptr;
  // Lane l also holds the scales of its row of A and its column of B, for k from 32g to 32g + 31.
  bool scaled = false;
};

// `builtin` lacks "__builtin_amdgcn_". In the scaled instruction, `modifier` names the format of
// the operand that is asked about; the others take only zero. Empty if `arch` has no such thing.
std::optional<Instruction> FindInstruction(std::string_view builtin, std::string_view arch,
                                           int modifier = 0);

// What "fp8" means on `arch`.
inline Format Fp8Of(std::string_view arch) { return arch == "gfx942" ? kE4m3Fnuz : kE4m3; }

}  // namespace wave
