// Hopper's tensor cores: a warpgroup multiplies 64 rows by up to MMA_COLUMNS, over 32 bytes of K.
// MMA_COLUMNS is a macro because the instruction's text names each register.
#pragma once

#include "kernels_src/device/numbers.cuh"

constexpr int kFragments = MMA_COLUMNS / 8;

// A thread's part of 64 rows. Warp w has rows 16w to 16w + 15 of them. In fragment f, lane l has
// columns 8f + 2 · (l % 4) and the next: first of the warp's row l / 4, then of its row l / 4 + 8.
using Fragment = float[4];
using Slab = Fragment[kFragments];

DEVICE_FUNCTION void FenceOperand(Slab& slab) {
#pragma unroll
  for (int i = 0; i < kFragments * 4; ++i) asm volatile("" : "+f"(slab[i / 4][i % 4])::"memory");
}

// COLUMNS_n lists the fragments of n columns, each with its four operand numbers.
#define COLUMNS_8(FIRST, NEXT) FIRST(0, 3, 4, 5, 6)
#define COLUMNS_16(FIRST, NEXT) COLUMNS_8(FIRST, NEXT) NEXT(1, 7, 8, 9, 10)
#define COLUMNS_24(FIRST, NEXT) COLUMNS_16(FIRST, NEXT) NEXT(2, 11, 12, 13, 14)
#define COLUMNS_32(FIRST, NEXT) COLUMNS_24(FIRST, NEXT) NEXT(3, 15, 16, 17, 18)
#define COLUMNS_40(FIRST, NEXT) COLUMNS_32(FIRST, NEXT) NEXT(4, 19, 20, 21, 22)
#define COLUMNS_48(FIRST, NEXT) COLUMNS_40(FIRST, NEXT) NEXT(5, 23, 24, 25, 26)
#define COLUMNS_56(FIRST, NEXT) COLUMNS_48(FIRST, NEXT) NEXT(6, 27, 28, 29, 30)
#define COLUMNS_64(FIRST, NEXT) COLUMNS_56(FIRST, NEXT) NEXT(7, 31, 32, 33, 34)
#define COLUMNS_72(FIRST, NEXT) COLUMNS_64(FIRST, NEXT) NEXT(8, 35, 36, 37, 38)
#define COLUMNS_80(FIRST, NEXT) COLUMNS_72(FIRST, NEXT) NEXT(9, 39, 40, 41, 42)
#define COLUMNS_88(FIRST, NEXT) COLUMNS_80(FIRST, NEXT) NEXT(10, 43, 44, 45, 46)
#define COLUMNS_96(FIRST, NEXT) COLUMNS_88(FIRST, NEXT) NEXT(11, 47, 48, 49, 50)
#define COLUMNS_104(FIRST, NEXT) COLUMNS_96(FIRST, NEXT) NEXT(12, 51, 52, 53, 54)
#define COLUMNS_112(FIRST, NEXT) COLUMNS_104(FIRST, NEXT) NEXT(13, 55, 56, 57, 58)
#define COLUMNS_120(FIRST, NEXT) COLUMNS_112(FIRST, NEXT) NEXT(14, 59, 60, 61, 62)
#define COLUMNS_128(FIRST, NEXT) COLUMNS_120(FIRST, NEXT) NEXT(15, 63, 64, 65, 66)
#define COLUMNS_136(FIRST, NEXT) COLUMNS_128(FIRST, NEXT) NEXT(16, 67, 68, 69, 70)
#define COLUMNS_144(FIRST, NEXT) COLUMNS_136(FIRST, NEXT) NEXT(17, 71, 72, 73, 74)
#define COLUMNS_152(FIRST, NEXT) COLUMNS_144(FIRST, NEXT) NEXT(18, 75, 76, 77, 78)
#define COLUMNS_160(FIRST, NEXT) COLUMNS_152(FIRST, NEXT) NEXT(19, 79, 80, 81, 82)
#define COLUMNS_168(FIRST, NEXT) COLUMNS_160(FIRST, NEXT) NEXT(20, 83, 84, 85, 86)
#define COLUMNS_176(FIRST, NEXT) COLUMNS_168(FIRST, NEXT) NEXT(21, 87, 88, 89, 90)
#define COLUMNS_184(FIRST, NEXT) COLUMNS_176(FIRST, NEXT) NEXT(22, 91, 92, 93, 94)
#define COLUMNS_192(FIRST, NEXT) COLUMNS_184(FIRST, NEXT) NEXT(23, 95, 96, 97, 98)
#define COLUMNS_200(FIRST, NEXT) COLUMNS_192(FIRST, NEXT) NEXT(24, 99, 100, 101, 102)
#define COLUMNS_208(FIRST, NEXT) COLUMNS_200(FIRST, NEXT) NEXT(25, 103, 104, 105, 106)
#define COLUMNS_216(FIRST, NEXT) COLUMNS_208(FIRST, NEXT) NEXT(26, 107, 108, 109, 110)
#define COLUMNS_224(FIRST, NEXT) COLUMNS_216(FIRST, NEXT) NEXT(27, 111, 112, 113, 114)
#define COLUMNS_232(FIRST, NEXT) COLUMNS_224(FIRST, NEXT) NEXT(28, 115, 116, 117, 118)
#define COLUMNS_240(FIRST, NEXT) COLUMNS_232(FIRST, NEXT) NEXT(29, 119, 120, 121, 122)
#define COLUMNS_248(FIRST, NEXT) COLUMNS_240(FIRST, NEXT) NEXT(30, 123, 124, 125, 126)
#define COLUMNS_256(FIRST, NEXT) COLUMNS_248(FIRST, NEXT) NEXT(31, 127, 128, 129, 130)

#define TEXT(tokens) #tokens
#define TEXT_OF(macro) TEXT(macro)
#define PASTE(a, b) a##b
#define FOR_COLUMNS(n, FIRST, NEXT) PASTE(COLUMNS_, n)(FIRST, NEXT)
#define FIRST_NAMES(f, w, x, y, z) "%" #w ", %" #x ", %" #y ", %" #z
#define NEXT_NAMES(f, w, x, y, z) ", " FIRST_NAMES(f, w, x, y, z)
#define REGISTERS(f, ...) , "+f"(sums[f][0]), "+f"(sums[f][1]), "+f"(sums[f][2]), "+f"(sums[f][3])

// clang-format off
#define WGMMA_FROM_REGISTERS(types, add)                                            \
  asm volatile("{ .reg .b32 a<4>; mov.b64 {a0, a1}, %0; mov.b64 {a2, a3}, %1;\n"    \
               "wgmma.mma_async.sync.aligned.m64n" TEXT_OF(MMA_COLUMNS) types " {"  \
               FOR_COLUMNS(MMA_COLUMNS, FIRST_NAMES, NEXT_NAMES)                    \
               "}, {a0, a1, a2, a3}, %2, " add ", 1, 1, 0; }"                       \
               : "+l"(left), "+l"(right), "+l"(columns)                             \
                 FOR_COLUMNS(MMA_COLUMNS, REGISTERS, REGISTERS))
// clang-format on

// Starts sums = rows · columnsᵀ for 16-bit rows in registers, plus the sums so far if `add`, which
// is known at compile time. Lane l has a pair of the warp's row l / 4 from column 2 · (l % 4), then
// that of row l / 4 + 8, and then both again eight columns on.
template <int kElement>
DEVICE_FUNCTION void Wgmma(Slab& sums, const u32 (&rows)[4], u64 columns, bool add = true) {
  static_assert(kElement == kBf16 || kElement == kF16);
  // The rows go in twos, so that the accumulators keep their operand numbers.
  u64 left;
  u64 right;
  asm("mov.b64 %0, {%1, %2};" : "=l"(left) : "r"(rows[0]), "r"(rows[1]));
  asm("mov.b64 %0, {%1, %2};" : "=l"(right) : "r"(rows[2]), "r"(rows[3]));
  if (kElement == kBf16 && add) WGMMA_FROM_REGISTERS("k16.f32.bf16.bf16", "1");
  if (kElement == kBf16 && !add) WGMMA_FROM_REGISTERS("k16.f32.bf16.bf16", "0");
  if (kElement == kF16 && add) WGMMA_FROM_REGISTERS("k16.f32.f16.f16", "1");
  if (kElement == kF16 && !add) WGMMA_FROM_REGISTERS("k16.f32.f16.f16", "0");
}
