// For a handful of tokens, where a launch lasts little longer than reading the weights. Both
// operands go from global memory straight into the registers of mma.sync, so there is no stage,
// barrier or descriptor to set up, and the first load is issued at once.
//
// A block has BLOCK_N rows of weights, and its warps take turns along K, a chunk at a time. One
// load of a warp reads a whole line of 128 bytes from each of four rows. The tensor cores see the
// two halves of a line as two columns, and the matching halves of eight tokens as 16 rows. Half of
// the sums pair a first half with a second, and are dropped.
#include "kernels_src/common/cuda.cuh"
#include "kernels_src/direct/loads.cuh"

constexpr int kThreads = WARPS * kWarpThreads;
constexpr int kLineBytes = 128;
constexpr int kHalfBytes = kLineBytes / 2;
constexpr int kChunkBytes = BLOCK_K * sizeof(Storage<TYPE>);
constexpr int kLines = kChunkBytes / kLineBytes;
constexpr int kQuads = BLOCK_N / 4;   // Of weight rows.
constexpr int kOctets = BLOCK_M / 8;  // Of tokens.
static_assert(kChunkBytes % kLineBytes == 0 && BLOCK_N % 4 == 0 && BLOCK_M % 8 == 0);

// The rows of a warp's sums lie this far apart in shared memory, which keeps them off one bank.
constexpr int kPartPitch = BLOCK_N | 4;

struct Operand {
  u8* data;
  i64 pitch;
  i64 batch_stride;

  DEVICE_FUNCTION u8* Row(u32 row) const { return data + blockIdx.y * batch_stride + row * pitch; }
};

struct Params {
  Operand a;
  Operand b;
  Operand out;
  const u8* bias;
  i64 m;
  i64 n;
  i64 chunks;    // In a row. There are at least WARPS.
  i64 early;     // Let the next kernel start at once, and not after the last load.
  i64 prefetch;  // Bring the first weights into L2 while the kernel ahead finishes.
  i64 preload;   // Load them instead. They must be constant.
};

using Sums = float[kOctets][kQuads][4];

// A lane's share of a chunk.
struct Chunk {
  u32 weights[kQuads][kLines][4];
  u32 tokens[kOctets][kLines][2][4];
};

// Nothing is masked: the last block steps back to stay within the weights, and the last token
// stands in for those past it.
class Reader {
 public:
  DEVICE_FUNCTION Reader(const Params& params, int first_row)
      : params_(params),
        weights_(params.b.Row(first_row + Lane() / 8) + Lane() % 8 * 16),
        // Blocks start at different chunks, so that they do not all ask for the same tokens at
        // once.
        first_chunk_(__umulhi(blockIdx.x * 0x9E3779B9U, static_cast<u32>(params.chunks))) {}

  DEVICE_FUNCTION void PrefetchWeights(u32 turn) const {
    ForEachWeight(turn, [](const u8* address, int, int) { PrefetchSector(address); });
  }

  DEVICE_FUNCTION void LoadWeights(u32 turn, Chunk& chunk) const {
    ForEachWeight(turn, [&](const u8* address, int quad, int line) {
      LoadGlobalOnce(address, chunk.weights[quad][line]);
    });
  }

  DEVICE_FUNCTION void LoadTokens(u32 turn, Chunk& chunk) const {
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet) {
      const int token = min(octet * 8 + Lane() / 4, static_cast<int>(params_.m) - 1);
      const u8* const start = params_.a.Row(token) + Lane() % 4 * 16 + Offset(turn);
#pragma unroll
      for (int half = 0; half < 2 * kLines; ++half) {
        LoadGlobal(start + half * kHalfBytes, chunk.tokens[octet][half / 2][half % 2]);
      }
    }
  }

 private:
  DEVICE_FUNCTION u32 Offset(u32 turn) const {
    const u32 chunk = first_chunk_ + turn;
    return min(chunk, chunk - static_cast<u32>(params_.chunks)) * kChunkBytes;
  }

  template <typename Visit>
  DEVICE_FUNCTION void ForEachWeight(u32 turn, Visit visit) const {
    const u8* row = weights_ + Offset(turn);
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad, row += 4 * params_.b.pitch) {
#pragma unroll
      for (int line = 0; line < kLines; ++line) visit(row + line * kLineBytes, quad, line);
    }
  }

  const Params& params_;
  const u8* weights_;
  u32 first_chunk_;
};

// Any order along K will do, as long as tokens and weights agree on it.
DEVICE_FUNCTION void Multiply(Sums& sums, const Chunk& chunk) {
#pragma unroll
  for (int pair = 0; pair < 2 * kLines; ++pair) {
    const int line = pair / 2;
    const int word = pair % 2 * 2;
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet) {
      const auto& halves = chunk.tokens[octet][line];
      const u32 rows[] = {halves[0][word], halves[1][word], halves[0][word + 1],
                          halves[1][word + 1]};
#pragma unroll
      for (int quad = 0; quad < kQuads; ++quad) {
        const u32 columns[] = {chunk.weights[quad][line][word],
                               chunk.weights[quad][line][word + 1]};
        MultiplyAdd<TYPE>(sums[octet][quad], rows, columns);
      }
    }
  }
}

DEVICE_FUNCTION u32 PlaceOfPart(int warp, int token, int row) {
  return SharedBase() + ((warp * BLOCK_M + token) * kPartPitch + row) * sizeof(float);
}

// Adds up the warps' sums in a fixed order.
DEVICE_FUNCTION void Store(const Params& params, const Sums& sums, int warp, int first_row) {
#pragma unroll
  for (int octet = 0; octet < kOctets; ++octet) {
#pragma unroll
    for (int quad = 0; quad < kQuads; ++quad) {
      StoreShared(PlaceOfPart(warp, octet * 8 + Lane() / 4, quad * 4 + Lane() % 4),
                  sums[octet][quad][0] + sums[octet][quad][3]);
    }
  }
  __syncthreads();

#pragma unroll 1
  for (u32 index = threadIdx.x; index < static_cast<u32>(params.m) * BLOCK_N; index += kThreads) {
    const int token = index / BLOCK_N;
    const int row = index % BLOCK_N;
    if (first_row + row < blockIdx.x * BLOCK_N) continue;  // It is the block before's.
    float sum = 0;
#pragma unroll
    for (int part = 0; part < WARPS; ++part) {
      sum += FloatOfBits(LoadShared(PlaceOfPart(part, token, row)));
    }
    if (params.bias != nullptr) sum += LoadNumber<OUT_TYPE>(params.bias, first_row + row);
    StoreNumber<OUT_TYPE>(params.out.Row(token), first_row + row, sum);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads, RESIDENT_BLOCKS)
    direct_mma(const __grid_constant__ Params params) {
  const int warp = threadIdx.x / kWarpThreads;
  const int first_row = min(blockIdx.x * BLOCK_N, static_cast<u32>(params.n) - BLOCK_N);
  const Reader reader(params, first_row);
  Chunk chunk;

  if (params.early) LetNextKernelStart();
  if (params.prefetch) reader.PrefetchWeights(warp);
  if (!params.preload) WaitForKernelAhead();
  reader.LoadWeights(warp, chunk);
  WaitForKernelAhead();

  // A warp has one chunk in flight. The other warps keep the memory busy while it multiplies.
  Sums sums = {};
#pragma unroll 1
  for (u32 turn = warp;;) {
    reader.LoadTokens(turn, chunk);
    Multiply(sums, chunk);
    turn += WARPS;
    if (turn >= static_cast<u32>(params.chunks)) break;
    reader.LoadWeights(turn, chunk);
  }
  LetNextKernelStart();
  Store(params, sums, warp, first_row);
}
