// wgmma with both operands in shared memory, and its accumulators. MMA_WIDTHS may name one of the
// lists below, of the widths that a binary has.
#pragma once

#include "kernels_src/gemm/sm90/device/settings.cuh"
// The settings define MMA_COLUMNS.
#include "kernels_src/device/wgmma.cuh"

#define WIDTHS_TO_64 WIDTH(40) WIDTH(48) WIDTH(56) WIDTH(64)
#define WIDTHS_TO_96 WIDTH(72) WIDTH(80) WIDTH(88) WIDTH(96)
#define WIDTHS_TO_128 WIDTH(104) WIDTH(112) WIDTH(120) WIDTH(128)
#define WIDTHS_TO_160 WIDTH(136) WIDTH(144) WIDTH(152) WIDTH(160)
#define WIDTHS_TO_192 WIDTH(168) WIDTH(176) WIDTH(184) WIDTH(192)
#define WIDTHS_TO_224 WIDTH(200) WIDTH(208) WIDTH(216) WIDTH(224)
#define WIDTHS_TO_256 WIDTH(232) WIDTH(240) WIDTH(248) WIDTH(256)
#ifndef MMA_WIDTHS
#define MMA_WIDTHS WIDTH(MMA_COLUMNS)
#endif

// Every launch uses at least this many of a slab's fragments.
constexpr int kLeastFragments = kSeveralWidths ? kFragments - 3 : kFragments;

// Calls visit<columns>(). `columns` must be one of MMA_WIDTHS.
template <typename Visit>
DEVICE_FUNCTION void WithWidth(int columns, Visit visit) {
#define WIDTH(n) \
  if ((n) == MMA_COLUMNS || columns == (n)) return visit.template operator()<n>();
  MMA_WIDTHS
#undef WIDTH
}

// Element i of fragment f of NamedSlab<7> is the register slab7_<i>_<f>. `id` is the number of the
// statement's operand that holds the 7.
// clang-format off
#define NAMED(id, f, i) "slab%" #id "_" #i "_" #f
#define FIRST_NAMED(f, ...) NAMED(0, f, 0) ", " NAMED(0, f, 1) ", " NAMED(0, f, 2) ", " NAMED(0, f, 3)
#define NEXT_NAMED(f, ...) ", " FIRST_NAMED(f)
#define FOR_ELEMENTS(LINE, f) LINE(f, 0) LINE(f, 1) LINE(f, 2) LINE(f, 3)

// `types` ends the instruction's name, and `flags` its operands.
#define WGMMA(n, types, flags)                                                      \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" TEXT_OF(n) types " {"            \
               FOR_COLUMNS(n, FIRST_NAMED, NEXT_NAMED) "}, %1, %2, %3" flags ";"    \
               :: "n"(kId), "l"(rows), "l"(columns), "n"(int{kAdd}),                \
                  "n"(int{kRowsTransposed}), "n"(int{kColumnsTransposed}))

#define CLEAR_ELEMENT(f, i) "mov.b32 " NAMED(0, f, i) ", 0;"
#define CLEAR_FRAGMENT(f, ...) FOR_ELEMENTS(CLEAR_ELEMENT, f)

#define COPY_ELEMENT(f, i) "mov.b32 %" #i ", " NAMED(4, f, i) ";"
#define COPY_FRAGMENT(f, ...)                                                       \
  asm volatile(FOR_ELEMENTS(COPY_ELEMENT, f)                                        \
               : "=f"(sums[f][0]), "=f"(sums[f][1]), "=f"(sums[f][2]), "=f"(sums[f][3]) : "n"(kId));

#define ADD_ELEMENT(f, i) \
  "fma.rn.f32 " NAMED(4, f, i) ", " NAMED(5, f, i) ", %" #i ", " NAMED(4, f, i) ";"
#define ADD_FRAGMENT(f, ...)                                                        \
  if constexpr ((f) < kColumns / 8)                                                 \
    asm volatile(FOR_ELEMENTS(ADD_ELEMENT, f)                                       \
                 :: "f"(factors.Of(f, 0)), "f"(factors.Of(f, 1)), "f"(factors.Of(f, 2)), \
                    "f"(factors.Of(f, 3)), "n"(kId), "n"(kOther));
// clang-format on

// A Slab in PTX registers that only inline assembly names. The optimizer would otherwise follow
// each accumulator through the main loop of each width, which doubles the time that it takes. All
// the statements are volatile, so none moves across a wait.
template <int kId>
struct NamedSlab {
  // A kernel calls it once, before its first branch.
  DEVICE_FUNCTION void Declare() const {
    asm volatile(".reg .b32 slab%0_0_<%1>, slab%0_1_<%1>, slab%0_2_<%1>, slab%0_3_<%1>;" ::"n"(kId),
                 "n"(kFragments));
  }

  DEVICE_FUNCTION void Clear() const {
    asm volatile(FOR_COLUMNS(MMA_COLUMNS, CLEAR_FRAGMENT, CLEAR_FRAGMENT)::"n"(kId));
  }

  // Starts slab = rows · columnsᵀ in the first kColumns, plus the sums so far if kAdd. Only 16-bit
  // operands may be transposed, which means that they are not stored along K. The sums of int8 are
  // integers.
  template <int kColumns, bool kAdd, int kElement, bool kRowsTransposed, bool kColumnsTransposed>
  DEVICE_FUNCTION void Wgmma(u64 rows, u64 columns) const {
    static_assert(
        kElement == kBf16 || kElement == kF16 ||
            ((kElement == kE4m3 || kElement == kInt8) && !kRowsTransposed && !kColumnsTransposed),
        "wgmma has no such operands");
#define WIDTH(n)                                                                      \
  if constexpr (kColumns == (n)) {                                                    \
    if constexpr (kElement == kBf16) WGMMA(n, "k16.f32.bf16.bf16", ", 1, 1, %4, %5"); \
    if constexpr (kElement == kF16) WGMMA(n, "k16.f32.f16.f16", ", 1, 1, %4, %5");    \
    if constexpr (kElement == kE4m3) WGMMA(n, "k32.f32.e4m3.e4m3", ", 1, 1");         \
    if constexpr (kElement == kInt8) WGMMA(n, "k32.s32.s8.s8", "");                   \
  }
    MMA_WIDTHS
#undef WIDTH
  }

  // Adds the first kColumns of another slab, each sum times factors.Of(its fragment, its element).
  template <int kColumns, int kOther, typename Factors>
  DEVICE_FUNCTION void AddScaled(NamedSlab<kOther> /*other*/, const Factors& factors) const {
    FOR_COLUMNS(MMA_COLUMNS, ADD_FRAGMENT, ADD_FRAGMENT);
  }

  // The slab's wgmmas have finished.
  DEVICE_FUNCTION void CopyTo(Slab& sums) const {
    FOR_COLUMNS(MMA_COLUMNS, COPY_FRAGMENT, COPY_FRAGMENT);
  }
};
