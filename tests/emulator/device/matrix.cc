// A matrix instruction gathers whole matrices from the lanes' registers, multiplies them, and deals
// the result out again. So it knows nothing of how a kernel indexes its tiles.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <map>
#include <utility>
#include <vector>

#include "tests/emulator/device/block.h"
#include "tests/emulator/device/fault.h"
#include "tests/emulator/device/instructions.h"

namespace wave {
namespace {

constexpr int kLargestDepth = 128;
constexpr int kScaleRun = 32;

// An instruction, with its functions made into tables.
struct Tables {
  Instruction instruction;
  std::vector<float> values;  // By code. Empty for f32.
  std::vector<int> k;         // By group, then element.
  std::vector<int> row;
};

Tables MakeTables(const char* builtin, int modifier) {
  const std::optional<Instruction> found = FindInstruction(builtin, Architecture(), modifier);
  if (!found.has_value()) {
    Fault(fmt::format("{} has no {} with modifier {}", Architecture(), builtin, modifier));
  }
  Tables tables{*found};
  if (found->format != kF32) {
    for (uint32_t code = 0; code < 2 * found->format.sign(); ++code) {
      tables.values.push_back(static_cast<float>(found->format.ValueOf(code)));
    }
  }
  const int groups = LanesOf(Architecture()) / kSize;
  for (int g = 0; g < groups; ++g) {
    for (int e = 0; e < found->elements; ++e) tables.k.push_back(found->k(g, e));
    for (int e = 0; e < kSize / groups; ++e) tables.row.push_back(found->row(g, e));
  }
  return tables;
}

// Modules stay loaded, so a name's address identifies it.
const Tables& TablesOf(const char* builtin, int modifier) {
  static std::map<std::pair<const char*, int>, Tables> known;
  const auto [found, is_new] = known.try_emplace({builtin, modifier});
  if (is_new) found->second = MakeTables(builtin, modifier);
  return found->second;
}

const MatrixOperands& OperandsOf(void* lane) { return *static_cast<const MatrixOperands*>(lane); }

// A transposed, or B.
using Factor = std::array<std::array<float, kSize>, kLargestDepth>;

void Gather(std::span<void* const> lanes, const void* MatrixOperands::*registers,
            const Tables& tables, Factor& factor) {
  const Instruction& instruction = tables.instruction;
  const int bits = instruction.format.bits();
  const size_t bytes = instruction.elements * bits / 8;
  const bool replicated = std::ssize(lanes) / kSize * instruction.elements > instruction.depth;
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    const void* const held = OperandsOf(lanes[lane]).*registers;
    const size_t line = lane % kSize;
    if (replicated && std::memcmp(held, OperandsOf(lanes[line]).*registers, bytes) != 0) {
      Fault(fmt::format("lanes {} and {} must give WMMA the same operand", line, lane));
    }
    const int* const k = &tables.k[lane / kSize * instruction.elements];
    for (int e = 0; e < instruction.elements; ++e) {
      const uint32_t code = CodeAt(held, e, bits);
      factor[k[e]][line] = bits == 32 ? std::bit_cast<float>(code) : tables.values[code];
    }
  }
}

using Result = std::array<std::array<float, kSize>, kSize>;

void MultiplyRun(const Factor& a, const Factor& b, int first_k, int end_k, Result& result) {
  for (int row = 0; row < kSize; ++row) {
    std::array<float, kSize> sums{};
    for (int k = first_k; k < end_k; ++k) {
      for (int col = 0; col < kSize; ++col) sums[col] += a[k][row] * b[k][col];
    }
    std::ranges::copy(sums, result[row].begin());
  }
}

void Multiply(std::span<void* const> lanes) {
  if (std::ranges::count(lanes, nullptr) != 0) Fault("a matrix instruction has inactive lanes");
  const MatrixOperands& first = OperandsOf(lanes[0]);
  const Tables& tables = TablesOf(first.builtin, first.a_modifier);
  const Instruction& instruction = tables.instruction;
  static Factor a;
  static Factor b;
  Gather(lanes, &MatrixOperands::a, tables, a);
  Gather(lanes, &MatrixOperands::b, TablesOf(first.builtin, first.b_modifier), b);

  const size_t held = kSize * kSize / lanes.size();
  const int run = instruction.scaled ? kScaleRun : instruction.depth;
  for (int k = 0; k < instruction.depth; k += run) {
    static Result product;
    MultiplyRun(a, b, k, k + run, product);
    const std::span<void* const> scales = lanes.subspan(k / run * kSize);
    for (size_t lane = 0; lane < lanes.size(); ++lane) {
      const size_t col = lane % kSize;
      const int* const rows = &tables.row[lane / kSize * held];
      for (size_t e = 0; e < held; ++e) {
        double term = product[rows[e]][col];
        if (instruction.scaled) {
          term *= ValueOfE8m0(OperandsOf(scales[rows[e]]).a_scale) *
                  ValueOfE8m0(OperandsOf(scales[col]).b_scale);
        }
        OperandsOf(lanes[lane]).accumulator[e] += static_cast<float>(term);
      }
    }
  }
}

}  // namespace

void wave_matrix(const MatrixOperands* operands) {
  Join(Multiply, const_cast<MatrixOperands*>(operands));
}

}  // namespace wave
