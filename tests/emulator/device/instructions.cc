#include "tests/emulator/device/instructions.h"

#include <array>

namespace wave {
namespace {

// The groups take turns, each with `kRun` consecutive elements.
template <int kRun, int kGroups>
int InRuns(int g, int e) {
  return kRun * kGroups * (e / kRun) + kRun * g + e % kRun;
}

int InEveryGroup(int /*g*/, int e) { return e; }

constexpr Instruction Mfma(int depth, Format format, Instruction::Layout k) {
  return {depth, format, depth / 4, k, InRuns<4, 4>};
}

constexpr Instruction Rdna3(Format format) { return {16, format, 16, InEveryGroup, InRuns<1, 2>}; }

constexpr Instruction Rdna4(Format format, Instruction::Layout k) {
  return {16, format, 8, k, InRuns<8, 2>};
}

struct Listing {
  std::string_view builtin;
  std::string_view architectures;
  Instruction instruction;
};

constexpr std::string_view kCdna = "gfx90a gfx942 gfx950";

constexpr auto kListings = std::to_array<Listing>({
    {"mfma_f32_16x16x4f32", kCdna, Mfma(4, kF32, InRuns<1, 4>)},
    {"mfma_f32_16x16x16f16", kCdna, Mfma(16, kF16, InRuns<4, 4>)},
    {"mfma_f32_16x16x16bf16_1k", kCdna, Mfma(16, kBf16, InRuns<4, 4>)},
    {"mfma_f32_16x16x32_fp8_fp8", "gfx942 gfx950", Mfma(32, kE4m3, InRuns<8, 4>)},
    {"mfma_f32_16x16x32_f16", "gfx950", Mfma(32, kF16, InRuns<8, 4>)},
    {"mfma_f32_16x16x32_bf16", "gfx950", Mfma(32, kBf16, InRuns<8, 4>)},
    {"wmma_f32_16x16x16_f16_w32", "gfx1100", Rdna3(kF16)},
    {"wmma_f32_16x16x16_bf16_w32", "gfx1100", Rdna3(kBf16)},
    {"wmma_f32_16x16x16_f16_w32_gfx12", "gfx1201", Rdna4(kF16, InRuns<4, 2>)},
    {"wmma_f32_16x16x16_bf16_w32_gfx12", "gfx1201", Rdna4(kBf16, InRuns<4, 2>)},
    {"wmma_f32_16x16x16_fp8_fp8_w32_gfx12", "gfx1201", Rdna4(kE4m3, InRuns<8, 2>)},
});

std::optional<Instruction> Scaled(int modifier) {
  constexpr std::array kFormats = {kE4m3, kE5m2, kE2m3, kE3m2, kE2m1};
  if (static_cast<size_t>(modifier) >= kFormats.size()) return std::nullopt;
  const Format format = kFormats[modifier];
  Instruction instruction = Mfma(128, format, format.bits() == 8 ? InRuns<16, 4> : InRuns<32, 4>);
  instruction.scaled = true;
  return instruction;
}

}  // namespace

std::optional<Instruction> FindInstruction(std::string_view builtin, std::string_view arch,
                                           int modifier) {
  if (builtin == "mfma_scale_f32_16x16x128_f8f6f4" && arch == "gfx950") return Scaled(modifier);
  for (const Listing& listing : kListings) {
    if (listing.builtin != builtin) continue;
    if (modifier != 0 || listing.architectures.find(arch) == std::string_view::npos) break;
    Instruction instruction = listing.instruction;
    if (instruction.format == kE4m3) instruction.format = Fp8Of(arch);
    return instruction;
  }
  return std::nullopt;
}

}  // namespace wave
