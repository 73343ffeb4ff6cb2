// The parameters of the checking kernels. The host includes this file too.
#pragma once

#include "kernels_src/device/sections.cuh"

namespace reference {

using Index = long long;
using Bits = unsigned long long;

// `batches` row-major matrices. Distances are in bytes, and `type` is a v1::DataType.
struct Tensor {
  char* data;
  Index pitch;
  Index batch_stride;
  Index batches;
  Index rows;
  Index cols;
  Index type;
};

// Memory that starts and ends on a multiple of 16 bytes.
struct Region {
  char* data;
  Index bytes;
};

// Every bit of a poisoned number is set, which makes it a NaN in each floating-point type but E4M3
// `fnuz`, where it is -240.
constexpr unsigned char kPoison = 0xFF;

// Wanted values are floats, but for those that are made of one of these bytes. Where a NaN is
// wanted, any will do.
constexpr unsigned char kMustStayPoisoned = 0xFF;
constexpr unsigned char kMustBeZero = 0xFE;

// Integers are wanted as they are, and exactly. This one stands for any.
constexpr int kAnyInteger = -1;

// What an element is set to.
enum class Distribution : Index {
  kNormal,   // centre + width · x, where x is about N(0, 1).
  kUniform,  // The same, where x is from -1 to 1.
  kPoisoned,
  kSigns,  // centre ± width.
  // An element's bits are one of the `width` whole numbers from `centre` on. There are at most 256.
  kCodes,
  // These are like kNormal around zero, for a `width` that is a power of two. But quantizing each
  // `block` elements of a row to E4M3, or to int8, changes none of them.
  kExactInE4m3,
  kExactInInt8,
};

struct FillParameters {
  Tensor target;
  Distribution distribution;
  Bits seed;
  float centre;
  float width;
  Index block;
};

// Copies the first `rows` by `cols` bytes of each matrix over the rest of it, again and again.
struct RepeatParameters {
  Tensor bytes;
  Index rows;
  Index cols;
};

// Folds a hash of the region into `digest` by exclusive or, so a second pass over unchanged memory
// undoes the first.
struct DigestParameters {
  Region region;
  Bits* digest;
};

// Adds one to each number. It is the unrelated kernel that a candidate is timed behind.
struct IncrementParameters {
  float* numbers;
  Index count;
};

// It starts as zeros.
struct Comparison {
  Bits wrong;           // Elements outside the tolerance.
  Bits unwritten;       // Those of them that are still poisoned.
  Bits trampled;        // Those of them that should be.
  Bits first_inverted;  // The complement of the first one's index.
  Bits worst;           // The bits of a float: the largest error, as a fraction of the tolerance.
  Bits digest;          // It covers every element's bits.
  // These are the squared norms of the error and of the right answer, times squares_scale.
  Bits error_squares;
  Bits want_squares;
};

struct CompareParameters {
  Tensor got;
  const float* want;  // Contiguous.
  Index want_rows;    // Each of its matrices has so many rows, which repeat in those of `got`.
  Comparison* result;
  float relative;
  float absolute;
  float squares_scale;  // With zero, no squares are added up.
};

// Lets dependent launches start, waits, and then inverts every bit of the regions. It is one block.
struct InvertParameters {
  static constexpr int kMostRegions = 14;

  Region regions[kMostRegions];
  Index delay_nanos;
};

// Rows of A and of the result that belong to one GEMM.
struct RowSpan {
  Index product;
  Index first;
  Index count;
};

// want = (A · a_scale)·(B · b_scale) + bias, for each GEMM. A tensor that is absent has no data.
struct MultiplyParameters {
  static constexpr int kTile = 128;

  Tensor a;  // If it has one matrix, the GEMMs share it, its scales and the result.
  Tensor b;
  Tensor a_scale;
  Tensor b_scale;
  Tensor bias;           // If it has one matrix, the GEMMs share it.
  float* want;           // Contiguous. Rows outside the spans are left alone.
  const RowSpan* spans;  // Each has at most kTile rows. It is null if each GEMM has all M rows.
  Index span_count;
  Index m;
  Index n;
  Index k;
  Index a_k_major;
  Index b_k_major;
  gemmtune::Sections<Index> sections;  // These describe a B that is prepacked.
};

// One of the steps between a layer's GEMMs. It writes `out`, which is f32.
struct LayerParameters {
  enum class Step : Index {
    kNormalize,  // It is `in` over its rows' root mean square, times the vector `other`.
    kActivate,   // It is the activation of `in`, plus any `other`.
    kGate,       // `in` is the gate, and `other` is up.
    // Row r is the sum over j < terms of row indices[r · terms + j] of `in`, times that entry of
    // any vector `other`. A negative index adds nothing.
    kMix,
  };

  Step step;
  Tensor out;
  Tensor in;
  Tensor other;
  const int* indices;
  Index terms;
  float eps;
};

// The threads in a block of a GPU.
constexpr int kGpuThreads = 256;
constexpr int kGpuInvertThreads = 1024;

}  // namespace reference
