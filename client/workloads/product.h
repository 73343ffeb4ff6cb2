// A GEMM as some file describes it, and the operation that computes it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "gemmtune/v1/problem.pb.h"
#include "ops/gemm_spec.h"

namespace gemmtune {

// How an input's elements are scaled.
enum class Scales {
  kNotInBlocks,   // It has no scale, one for the tensor, or one for each row.
  kMx,            // Each 32 elements along K share an E8M0 scale.
  kNv,            // Each 16 share an E4M3 scale.
  kRowBlocks,     // Each 128 share an f32 scale.
  kSquareBlocks,  // Each 128 by 128 share one.
  kOtherBlocks,
};

// `recipe` is the number of one of PyTorch's ScalingTypes.
Scales ScalesOfRecipe(int64_t recipe);

// The name of the format: "e2m1" with kMx is "mxfp4".
std::string WithScales(const std::string& element, Scales scales);

// The activation that a fused function's name means, in any spelling, or else none. "GELU" is the
// exact one.
v1::Activation ActivationNamed(std::string_view fused);

// Names an epilogue of cuBLASLt's or hipBLASLt's. Their GELU is the approximation by tanh. They add
// beta times a matrix before the activation, where a problem's residual comes after it.
std::string EpilogueName(std::string_view spelling, bool has_beta);

// Whether the text is that of a factor other than zero.
bool IsNonZero(std::string_view factor);

// What decides a GEMM's operation. Types are named as FindType and WithScales name them. An input
// that has none takes the other's or bf16, and a result takes the operation's default.
struct ProductKind {
  std::string a;
  std::string b;
  std::string out;
  Grouping grouping = Grouping::kNone;
  // It names what the kernel does besides the GEMM and its bias: "GELU" or "amax".
  std::string fused;
};

// Sets the operation, the types and the activation of `problem`. If no operation computes exactly
// this GEMM, it returns the reason instead, as a name for all such GEMMs: "e4m3 products in layout
// nn".
std::optional<std::string> ChooseOperation(const ProductKind& kind, v1::Problem& problem);

// A GEMM that a program ran, in row-major terms.
struct LoggedProduct {
  struct Matrix {
    bool transposed = false;
    // The pitch is in elements, or 0 if it is not known.
    int64_t pitch = 0;
  };

  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t batch = 1;
  int64_t groups = 1;  // It counts only if the kind has a grouping.
  Matrix a;
  Matrix b;
  Matrix out;
  ProductKind kind;
  // These are as Problem's.
  bool bias = false;
  bool precise = false;
  bool no_zero_output = false;
  bool constant_weights = false;
};

// The row-major GEMM of a column-major call, whose fields were filled in as BLAS names them.
LoggedProduct FromColumnMajor(LoggedProduct call);

// Fills in all of a problem but what ChooseOperation sets.
v1::Problem ToProblem(const LoggedProduct& product);

}  // namespace gemmtune
