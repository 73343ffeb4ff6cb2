// A mixed-input GEMM for few tokens: prepacked weights are dequantized in registers, and are the
// rows of mma.sync (swap-AB). A CTA has WARPS_K teams, which take turns along K. A team's WARPS_N
// warps share its tokens, and each has WARP_TILES tiles of 16 weight rows.
#include "kernels_src/device/epilogue.cuh"
#include "kernels_src/device/group_window.cuh"
#include "kernels_src/device/warp_lanes.cuh"
#include "kernels_src/gemm/mixed/ring.cuh"

constexpr int kThreads = WARPS_N * WARPS_K * kWarpThreads;
constexpr int kBlockN = WARPS_N * kWarpRows;
constexpr int kOctets = BLOCK_M / 8;
constexpr bool kPartials = OUT_TYPE == kF32;  // The reduce step then follows.

using Accumulators = float[WARP_TILES][kOctets][4];

// CTAs that share weights are neighbours. It returns false for a CTA that no group needs.
DEVICE_FUNCTION bool FindTile(const Params& params, Tile& tile) {
  const u32 across = params.tiles_n;
  GroupOfTile found{0, 0, static_cast<u32>(params.m), static_cast<u32>(params.tiles_m), blockIdx.x};
  if (GROUPED &&
      !GroupWindow<WarpLanes, BLOCK_M, true>(params.row_counts, params.groups, params.m, across)
           .Find(blockIdx.x, found)) {
    return false;
  }
  const u32 column = found.down == 1 ? found.index : found.index / found.down;
  tile.m = found.first_row + (found.index - column * found.down) * BLOCK_M;
  tile.tokens = min(found.row_end - tile.m, u32{BLOCK_M});
  tile.part = &params.weights.OfTile<RESULTS>(column);
  tile.n = (column - (RESULTS > 1 ? static_cast<u32>(tile.part->first_tile) : 0)) * kColumns;
  tile.group = found.group;
  tile.split = blockIdx.y;
  return true;
}

DEVICE_FUNCTION void SyncTeam() {
  if constexpr (WARPS_N == 1) {
    __syncwarp();
  } else {
    __syncthreads();
  }
}

DEVICE_FUNCTION void AddScaled(Accumulators& sums, Accumulators& partial,
                               const LaneTile (&tiles)[WARP_TILES], int group) {
#pragma unroll
  for (int i = 0; i < WARP_TILES * kOctets * 4; ++i) {
    const int tile = i / (kOctets * 4);
    float& part = partial[tile][i / 4 % kOctets][i % 4];
    sums[tile][i / 4 % kOctets][i % 4] += part * tiles[tile].rows[i % 4 / 2].Scale(group);
    part = 0;
  }
}

DEVICE_FUNCTION void MultiplyStep(Accumulators& sums, LaneTile (&tiles)[WARP_TILES],
                                  const Ring& ring, u32 stage, int step) {
#pragma unroll
  for (int tile = 0; tile < WARP_TILES; ++tile) ring.Load(stage, step, tile, tiles[tile]);
  Accumulators partial = {};
#pragma unroll
  for (int first = 0; first < kStepMmas; first += 2) {
    u32 tokens[kOctets][4];
#pragma unroll
    for (int octet = 0; octet < kOctets; ++octet)
      ring.LoadTokens(stage, step * kStepMmas + first, octet, tokens[octet]);
#pragma unroll
    for (int i = 0; i < 2 * WARP_TILES; ++i) {
      const int second = i / WARP_TILES;
      u32 rows[4];
      tiles[i % WARP_TILES].Dequantize(first + second, rows);
#pragma unroll
      for (int octet = 0; octet < kOctets; ++octet) {
        MultiplyAdd<TYPE>((kScalesSums ? partial : sums)[i % WARP_TILES][octet], rows,
                          {tokens[octet][2 * second], tokens[octet][2 * second + 1]});
      }
    }
    if (kScalesSums && (first + 2) % kGroupMmas == 0)
      AddScaled(sums, partial, tiles, first / kGroupMmas);
  }
}

// The turns of one K split. A team takes every WARPS_Kth of them.
struct Turns {
  u32 first;
  u32 end;
  int team;

  // A turn past the end is an empty group of copies.
  DEVICE_FUNCTION void Fill(const Ring& ring, u32 stage, u32 turn) const {
    if (turn < end) ring.Fill(stage, turn);
    CommitCopies();
  }
};

// Every stage is in flight but the one that is being multiplied. All teams make as many rounds, so
// that they can share a barrier.
DEVICE_FUNCTION void MainLoop(Accumulators& sums, const WarpRows& rows, const Ring& ring,
                              const Turns& turns) {
  LaneTile tiles[WARP_TILES];
#pragma unroll
  for (int i = 0; i < 2 * WARP_TILES; ++i)
    tiles[i / 2].rows[i % 2].Start(rows.weights, rows[i * 8 + Lane() / 4]);

  u32 stage = ring.first();
#pragma unroll 1
  for (u32 round = turns.first; round < turns.end; round += WARPS_K) {
    const u32 turn = round + turns.team;
    AwaitCopyGroups<STAGES - 1>();
    SyncTeam();
    if (turn < turns.end) {
#pragma unroll
      for (int step = 0; step < kTurnSteps; ++step) MultiplyStep(sums, tiles, ring, stage, step);
    }
    SyncTeam();
    turns.Fill(ring, stage, turn + STAGES * WARPS_K);
    stage = ring.After(stage);
  }
}

// The teams' partials take the place of the stages.
DEVICE_FUNCTION u32 PlaceOfPartial(int team, u32 token, u32 row) {
  return SharedBase() +
         ((team * BLOCK_M + token) * (kBlockN + kPartialPadding) + row) * sizeof(float);
}

DEVICE_FUNCTION void SharePartials(const Accumulators& sums, int team, int member) {
  if (WARPS_N == 1) __syncthreads();
#pragma unroll
  for (int i = 0; i < WARP_TILES * kOctets * 4; ++i) {
    const int tile = i / (kOctets * 4);
    const int octet = i / 4 % kOctets;
    StoreShared(PlaceOfPartial(team, octet * 8 + Lane() % 4 * 2 + i % 2,
                               member * kWarpRows + tile * kTileRows + i % 4 / 2 * 8 + Lane() / 4),
                sums[tile][octet][i % 4]);
  }
  __syncthreads();
}

// A thread finishes one column of the result, for a share of the tokens. It adds the teams'
// partials in a fixed order.
class Epilogue {
 public:
  // The loads are here, so that the main loop hides them.
  DEVICE_FUNCTION Epilogue(const Params& params, const Tile& tile) : params_(params), tile_(tile) {
    const u32 column = min(tile.n + threadIdx.x % kColumns, static_cast<u32>(tile.part->n) - 1);
#pragma unroll
    for (int matrix = 0; matrix < kMatrices; ++matrix)
      factors_[matrix] = WeightsOf(tile, matrix).RowFactor(column);
    if (!kPartials && tile.part->bias != nullptr)
      bias_ = reinterpret_cast<const Storage<OUT_TYPE>*>(tile.part->bias)[column];
  }

  DEVICE_FUNCTION void Store() const {
    constexpr int kTokensAtOnce = kThreads / kColumns;
    static_assert(kTokensAtOnce > 0);
    const u32 column = tile_.n + threadIdx.x % kColumns;
    if (threadIdx.x >= kTokensAtOnce * kColumns || column >= tile_.part->n) return;
#pragma unroll 2
    for (u32 token = threadIdx.x / kColumns; token < tile_.tokens; token += kTokensAtOnce) {
      const u32 row = tile_.m + token;
      const float residual =
          RESIDUAL ? LoadNumber<TYPE>(params_.weights.residual.Row(row), column) : 0;
      const float result =
          GATED ? Gated<ACTIVATION>(Total(token, 0), Total(token, kMatrices - 1))
                : ResultOf<!kPartials>(Total(token, 0), Number<OUT_TYPE>::ToFloat(bias_));
      StoreNumber<OUT_TYPE>(tile_.part->out.Row(tile_.split, row), column,
                            RESIDUAL ? result + residual : result);
    }
  }

 private:
  static constexpr int kMatrices = kBlockN / kColumns;

  DEVICE_FUNCTION float Total(u32 token, int matrix) const {
    float sum = 0;
#pragma unroll
    for (int team = 0; team < WARPS_K; ++team) {
      sum += FloatOfBits(
          LoadShared(PlaceOfPartial(team, token, matrix * kColumns + threadIdx.x % kColumns)));
    }
    return Scaled<true>(sum, LaneRow::Correction(), factors_[matrix]);
  }

  const Params& params_;
  const Tile& tile_;
  float factors_[kMatrices];
  Storage<OUT_TYPE> bias_ = 0;
};

extern "C" __global__ void __launch_bounds__(kThreads, RESIDENT_BLOCKS)
    mixed_mma(const __grid_constant__ Params params) {
  const int team = Warp() / WARPS_N;
  const int member = Warp() % WARPS_N;
  if (GROUPED) PdlWait();
  Tile tile;
  if (!FindTile(params, tile)) return;
  const WarpRows rows(tile, member);
  const Ring ring(params, tile, rows, team, member);
  const u32 first = tile.split * static_cast<u32>(params.split_turns);
  const u32 all = (rows.Steps() + kTurnSteps - 1) / kTurnSteps;
  const Turns turns{first, min(first + static_cast<u32>(params.split_turns), all), team};
  if (blockIdx.x < params.prefetching_blocks) {
    const u32 end = min(turns.end, first + static_cast<u32>(params.prefetch) * WARPS_K);
#pragma unroll 1
    for (u32 turn = first + team; turn < end; turn += WARPS_K) ring.Prefetch(turn);
  }
  PdlWait();

#pragma unroll 1
  for (u32 i = 0, stage = ring.first(); i < STAGES; ++i, stage = ring.After(stage))
    turns.Fill(ring, stage, first + i * WARPS_K + team);
  const Epilogue epilogue(params, tile);
  Accumulators sums = {};
  MainLoop(sums, rows, ring, turns);
  PdlLaunchDependents();
  SharePartials(sums, team, member);
  epilogue.Store();
}
