// Stores a tile whose sums have a row for each weight row and a column for each token.
#pragma once

#include "kernels_src/hopper/device/factors.cuh"
#include "kernels_src/hopper/device/output.cuh"

class SwappedEpilogue {
 public:
  DEVICE_FUNCTION SwappedEpilogue(const Params& params, const Seat& seat)
      : params_(params), seat_(seat) {}

  DEVICE_FUNCTION void Store(Sums& sums, const Factors& factors, const Tile& tile) const {
#pragma unroll
    for (int fragment = 0; fragment < kFragments; ++fragment) factors.Apply(sums, fragment);
    if (seat_.parts == 1) {
      StoreWhole(sums, tile);
    } else {
      OfferPart(sums);
    }
  }

  DEVICE_FUNCTION void Finish() const {}

  // Adds up the parts of the cluster's one tile, in a fixed order. Each block takes a share of the
  // tile, and reads it from the others' shared memory. Every thread of the cluster calls it.
  DEVICE_FUNCTION void AddParts(const Tile& tile) const {
    constexpr int kRowRuns = BLOCK_N / 4;
    const int runs = min(tile.m_end - tile.m, BLOCK_M) * kRowRuns;
    SyncCluster();
    for (int run = seat_.part * kThreads + threadIdx.x; run < runs; run += seat_.parts * kThreads) {
      const int token = run / kRowRuns;
      const int column = run % kRowRuns * 4;
      float4 parts[kMostParts];
#pragma unroll
      for (int part = 0; part < kMostParts; ++part) {
        const u32 address = InBlock(PartAt(token, column), seat_.RankOf(part, seat_.peer));
        parts[part] = part < seat_.parts ? LoadFromCluster(address) : float4{};
      }
      float4 sum = parts[0];
#pragma unroll
      for (int part = 1; part < kMostParts; ++part) {
        sum = {sum.x + parts[part].x, sum.y + parts[part].y, sum.z + parts[part].z,
               sum.w + parts[part].w};
      }
      StoreRun(params_, OutputRow(params_, tile.batch(), tile.m + token), tile.n + column,
               {Rounded(sum.x, sum.y), Rounded(sum.z, sum.w)});
    }
  }

 private:
  static constexpr int kMostParts = 8;

  // A part is kept where the stages were. The padding spreads a warp's writes over the banks.
  static DEVICE_FUNCTION u32 PartAt(int token, int column) {
    return Stage{0}.tokens() + (token * (BLOCK_N + 4) + column) * sizeof(float);
  }

  DEVICE_FUNCTION void OfferPart(const Sums& sums) const {
    constexpr int kConsumersDone = 1;
    SyncOn(kConsumersDone, kConsumerThreads);  // The others may still be reading the stages.
    const u32 first = PartAt(Lane() % 4 * 2, WarpRow() + Lane() / 4);
#pragma unroll
    for (int fragment = 0; fragment < kFragments; ++fragment) {
#pragma unroll
      for (int i = 0; i < kSlabs * 4; ++i) {
        const u32 offset =
            PartAt(fragment * 8 + i % 2, i / 4 * kMmaRows + i / 2 % 2 * 8) - PartAt(0, 0);
        StoreShared(first + offset, sums[i / 4][fragment][i % 4]);
      }
    }
  }

  // Transposing a fragment gives each lane two pairs of one token's results. Trading a pair with
  // its neighbour makes them four in a row.
  DEVICE_FUNCTION void StoreWhole(const Sums& sums, const Tile& tile) const {
    const bool odd = Lane() % 2 == 1;
    const int column = tile.n + WarpRow() + (odd ? 8 : 0) + (Lane() & 2) * 2;
#pragma unroll
    for (int fragment = 0; fragment < kFragments; ++fragment) {
      const int token = tile.m + fragment * 8 + Lane() / 4;
#pragma unroll
      for (int slab = 0; slab < kSlabs; ++slab) {
        const float(&four)[4] = sums[slab][fragment];
        const u32 low = Transposed(Rounded(four[0], four[1]));
        const u32 high = Transposed(Rounded(four[2], four[3]));
        const u32 traded = __shfl_xor_sync(kAllLanes, odd ? low : high, 1);
        if (token >= tile.m_end) continue;
        StoreRun(params_, OutputRow(params_, tile.batch(), token), column + slab * kMmaRows,
                 {odd ? traded : low, odd ? high : traded});
      }
    }
  }

  const Params& params_;
  const Seat& seat_;
};
