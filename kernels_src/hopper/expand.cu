// Expands MX operands to bf16 in the workspace, for the product that follows. A thread takes one
// group. expansion.cc is the other side of its definitions and its parameters.
#include "kernels_src/hopper/device/common_instructions.cuh"
#include "kernels_src/hopper/device/unpack.cuh"

using Format = Unpacker<PACKED_TYPE>;

constexpr int kThreads = 256;
constexpr int kBoxRowWords = 32;

struct Matrix {
  const u8* data;
  i64 pitch;
  const u8* scales;  // Null if the elements are bf16 already.
  i64 scale_pitch;
  i64 alignment;
  i64 rows;
  u32* expanded;
};

struct Params {
  Matrix weights;
  Matrix tokens;
  i64 groups;         // In a row.
  i64 padded_groups;  // In an expanded row. Those past the end are zeros.
  i64 weight_blocks;  // They come first in the grid.
  i64 box_rows;       // The rows that each box has room for.
};

struct Place {
  i64 row;
  u32 group;

  DEVICE_FUNCTION Place(const Params& params, u32 block) {
    const u64 index = u64{block} * kThreads + threadIdx.x;
    row = index / static_cast<u32>(params.padded_groups);
    group = index - row * params.padded_groups;
  }
};

template <int kWords>
DEVICE_FUNCTION void LoadGroup(const Matrix& matrix, Place place, u32 (&words)[kWords]) {
  const u8* const bytes = matrix.data + place.row * matrix.pitch + i64{place.group} * kWords * 4;
  if (matrix.alignment >= 4) {
#pragma unroll
    for (int i = 0; i < kWords; ++i) words[i] = reinterpret_cast<const u32*>(bytes)[i];
  } else {
#pragma unroll
    for (int i = 0; i < kWords * 4; ++i) {
      words[i / 4] = (i % 4 == 0 ? 0 : words[i / 4]) | u32{bytes[i]} << i % 4 * 8;
    }
  }
}

// In the order of Format::ElementAt.
DEVICE_FUNCTION void ExpandGroup(const Matrix& matrix, Place place, Pairs& pairs) {
  const u32 scale =
      matrix.scales[place.row * matrix.scale_pitch + place.group / (kMxBlock / kGroupElements)];
  u32 words[Format::kGroupWords];
  LoadGroup(matrix, place, words);
  Format::Spread(words, pairs);
  MultiplyPairs(pairs, Format::FirstFactor(scale));
  MultiplyPairs(pairs, Format::SecondFactor(scale));
}

// Both elements are in the same half of their pairs.
DEVICE_FUNCTION u32 Halves(u32 first, u32 second, int half) {
  return __byte_perm(first, second, half == 0 ? 0x5410 : 0x7632);
}

// Row by row, in the order of K.
extern "C" __global__ void __launch_bounds__(kThreads)
    hopper_expand_rows(const __grid_constant__ Params params) {
  LetNextKernelStart();
  const bool weights = blockIdx.x < params.weight_blocks;
  const Matrix& matrix = weights ? params.weights : params.tokens;
  const Place place(params, blockIdx.x - (weights ? 0 : params.weight_blocks));
  const bool inside = place.row < matrix.rows;
  WaitForKernelAhead();

  Pairs pairs = {};
  if (inside) ExpandGroup(matrix, place, pairs);
  Pairs ordered;
#pragma unroll
  for (int i = 0; i < kGroupPairs; ++i) {
    const int pair = i / 2 * 2;
    ordered[Format::ElementAt(pair, i % 2) / 2] = Halves(pairs[pair], pairs[pair + 1], i % 2);
  }

  // The two lanes of a block trade half a group, so that each store fills whole sectors.
  const bool odd = threadIdx.x % 2 == 1;
  u32 first[4];
  u32 second[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const u32 traded = __shfl_xor_sync(~0U, odd ? ordered[i] : ordered[i + 4], 1);
    first[i] = odd ? traded : ordered[i];
    second[i] = odd ? ordered[i + 4] : traded;
  }
  if (!inside) return;
  uint4* const target = reinterpret_cast<uint4*>(matrix.expanded) +
                        2 * (place.row * params.groups + place.group) - odd;
  target[0] = {first[0], first[1], first[2], first[3]};
  target[2] = {second[0], second[1], second[2], second[3]};
}

// The tokens alone, in the boxes that unpack.cuh describes.
extern "C" __global__ void __launch_bounds__(kThreads)
    hopper_expand_boxes(const __grid_constant__ Params params) {
  LetNextKernelStart();
  const Matrix& tokens = params.tokens;
  const Place place(params, blockIdx.x);
  const bool filled = place.row < tokens.rows && place.group < params.groups;
  const bool packed = tokens.scales != nullptr;
  if (filled) {
    const i64 group_bytes = 4 * (packed ? Format::kGroupWords : kGroupPairs);
    PrefetchSector(tokens.data + place.row * tokens.pitch + place.group * group_bytes);
    if (packed) PrefetchSector(tokens.scales + place.row * tokens.scale_pitch + place.group / 2);
  }
  WaitForKernelAhead();

  Pairs pairs = {};
  if (filled && packed) {
    ExpandGroup(tokens, place, pairs);
  } else if (filled) {
    Pairs plain;
    LoadGroup(tokens, place, plain);
#pragma unroll
    for (int i = 0; i < kGroupPairs; ++i) {
      pairs[i] =
          Halves(plain[Format::ElementAt(i, 0) / 2], plain[Format::ElementAt(i, 1) / 2], i % 2);
    }
  }
  if (place.row >= tokens.rows) return;
#pragma unroll
  for (int i = 0; i < kGroupPairs; ++i) {
    const PairPlace to(place.group, i);
    tokens.expanded[(to.box * params.box_rows + place.row) * kBoxRowWords + to.word] = pairs[i];
  }
}
