// The part of cuBLASLt's API that is used. A result of zero is success.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/shared_library.h"

namespace gemmtune::cuda::lt {

// These are opaque. They live on the stack, so that a call allocates nothing.
using Layout = std::array<uint64_t, 8>;
using Algorithm = std::array<uint64_t, 8>;
using Preference = std::array<uint64_t, 8>;
using Description = std::array<uint64_t, 32>;

struct Choice {
  Algorithm algorithm;
  size_t workspace_bytes;
  int state;
  float waves;
  std::array<int, 4> reserved;
};

enum Type { kF32 = 0, kF16 = 2, kBf16 = 14, kE4m3 = 28 };
enum LayoutAttribute { kBatchCount = 5, kBatchStride = 6 };

enum DescriptionAttribute {
  kTransposeA = 3,
  kTransposeB = 4,
  kEpilogue = 7,
  kBiasPointer = 8,
  kAScalePointer = 17,
  kBScalePointer = 18,
  kFastAccumulation = 25,
  kAScaleMode = 31,
  kBScaleMode = 32,
};

enum PreferenceAttribute {
  kMostWorkspace = 1,
  kReductionSchemes = 3,
  kAlignmentA = 5,
  kAlignmentB = 6,
  kAlignmentC = 7,
  kAlignmentD = 8,
};

constexpr int kComputeInF32 = 68;
constexpr uint32_t kBiasEpilogue = 4;
constexpr int32_t kScaleForEachRow = 3;
constexpr uint32_t kReduceInF32 = 2;

struct Api {
  SharedLibrary library;

  size_t (*GetVersion)() = library["cublasLtGetVersion"];
  const char* (*GetStatusString)(int result) = library["cublasLtGetStatusString"];
  int (*Create)(void** handle) = library["cublasLtCreate"];
  int (*LayoutInit)(Layout* layout, size_t size, Type type, uint64_t rows, uint64_t cols,
                    int64_t pitch) = library["cublasLtMatrixLayoutInit_internal"];
  int (*LayoutSet)(Layout* layout, LayoutAttribute attribute, const void* value,
                   size_t size) = library["cublasLtMatrixLayoutSetAttribute"];
  int (*DescriptionInit)(Description* description, size_t size, int compute,
                         Type scale) = library["cublasLtMatmulDescInit_internal"];
  int (*DescriptionSet)(Description* description, DescriptionAttribute attribute, const void* value,
                        size_t size) = library["cublasLtMatmulDescSetAttribute"];
  int (*PreferenceInit)(Preference* preference,
                        size_t size) = library["cublasLtMatmulPreferenceInit_internal"];
  int (*PreferenceSet)(Preference* preference, PreferenceAttribute attribute, const void* value,
                       size_t size) = library["cublasLtMatmulPreferenceSetAttribute"];
  int (*GetHeuristic)(void* handle, const Description* description, const Layout* a,
                      const Layout* b, const Layout* c, const Layout* d,
                      const Preference* preference, int wanted, Choice* choices,
                      int* found) = library["cublasLtMatmulAlgoGetHeuristic"];
  int (*Matmul)(void* handle, const Description* description, const float* alpha, const void* a,
                const Layout* a_layout, const void* b, const Layout* b_layout, const float* beta,
                const void* c, const Layout* c_layout, void* d, const Layout* d_layout,
                const Algorithm* algorithm, void* workspace, size_t workspace_bytes,
                void* stream) = library["cublasLtMatmul"];
};

}  // namespace gemmtune::cuda::lt
