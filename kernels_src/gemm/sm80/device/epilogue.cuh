// Turns a tile's accumulators into the result, by way of the shared memory where the stages were.
// That arranges them in rows of tokens, and brings together those of the warps that share K.
#pragma once

#include "kernels_src/device/epilogue.cuh"
#include "kernels_src/gemm/sm80/device/output.cuh"
#include "kernels_src/gemm/sm80/device/schedule.cuh"

// A thread has the same kRun columns in each row that it stores. They are neighbours if the result
// takes vectors. Otherwise those of neighbouring threads are, so a warp still writes whole sectors.
class Epilogue {
 public:
  // It asks for the columns' scales and bias, so the main loop hides the wait for them.
  DEVICE_FUNCTION Epilogue(const Params& params, const Tile& tile) : params_(params), tile_(tile) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const int n = tile.n + min(Column(i), Width() - 1);
      if (kScaled) scales_[i] = LoadNumber<kF32>(params.b_scale.Row(tile.group, 0), n);
      if (params.bias != nullptr)
        bias_[i] = reinterpret_cast<const Storage<kOutType>*>(params.bias)[n];
    }
  }

  // The warps along M take turns, as a whole tile may not fit. The memory is free when it returns.
  DEVICE_FUNCTION void Store(const Accumulators& sums, const WarpCoord& coord) const {
    __syncthreads();
#pragma unroll 1
    for (int turn = 0; turn < kWarpsM && turn * kWarpM < tile_.m_end - tile_.m; ++turn) {
      if (coord.m == turn) Stage(sums, coord);
      __syncthreads();
      if (kGrouping == Grouping::kNone && params_.split_k > 1) {
        StoreRows<kF32>(tile_.m + turn * kWarpM);
      } else {
        StoreRows<kOutType>(tile_.m + turn * kWarpM);
      }
      __syncthreads();
    }
  }

 private:
  static constexpr int kThreadsOfRow = kBlockN / kRun;
  static constexpr int kRowsAtOnce = kThreads / kThreadsOfRow;
  // With few warps, a thread must have several rows under way to hide the latency of each.
  static constexpr int kRowsInFlight = kWarpsK > 2 || kWarpM < 4 * kRowsAtOnce ? 1 : 4;
  static constexpr int kPitch = kBlockN + 4;  // A fragment's stores then fall in 32 banks.
  static_assert(kRowsAtOnce * kThreadsOfRow == kThreads);

  // Returns the address of the accumulator that the warps at `warp_k` have for a token of this
  // turn.
  static DEVICE_FUNCTION u32 Address(int warp_k, int token, int column) {
    return SharedBase() + ((warp_k * kWarpM + token) * kPitch + column) * sizeof(float);
  }

  static DEVICE_FUNCTION int Column(int i) {
    const int thread = threadIdx.x % kThreadsOfRow;
    return kVectorStores ? thread * kRun + i : i * kThreadsOfRow + thread;
  }

  static DEVICE_FUNCTION void Stage(const Accumulators& sums, const WarpCoord& coord) {
    const int token = Lane() % 4 * 2;
    const int column = coord.n * kWarpN + Lane() / 4;
#pragma unroll
    for (int j = 0; j < kWeightFragments; ++j) {
#pragma unroll
      for (int i = 0; i < kTokenFragments * 4; ++i) {
        StoreShared(Address(coord.k, token + i / 4 * kMmaColumns + i % 2,
                            column + j * kMmaRows + i / 2 % 2 * 8),
                    sums[j][i / 4][i % 4]);
      }
    }
  }

  // Adds in a fixed order, so the bits are the same every time.
  static DEVICE_FUNCTION void Collect(float (&run)[kRun], int token) {
#pragma unroll
    for (int warp_k = 0; warp_k < kWarpsK; ++warp_k) {
      u32 words[kRun];
      if constexpr (kVectorStores) LoadShared(Address(warp_k, token, Column(0)), words);
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        if constexpr (!kVectorStores) words[i] = LoadShared(Address(warp_k, token, Column(i)));
        run[i] = warp_k == 0 ? FloatOfBits(words[i]) : run[i] + FloatOfBits(words[i]);
      }
    }
  }

  // The columns from the tile's first to the result's edge.
  DEVICE_FUNCTION int Width() const { return static_cast<int>(params_.n) - tile_.n; }

  DEVICE_FUNCTION void ApplyFactors(float (&run)[kRun], int m) const {
    const float scale = kScaled ? LoadNumber<kF32>(params_.a_scale.Row(tile_.batch(), 0), m) : 1;
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      run[i] =
          ResultOf(Scaled<kScaled>(run[i], scale, scales_[i]), Number<kOutType>::ToFloat(bias_[i]));
    }
  }

  template <int kTarget>
  DEVICE_FUNCTION void StoreColumns(u8* row, const float (&run)[kRun]) const {
    if constexpr (kVectorStores) {
      StoreRun<kTarget>(row, tile_.n + Column(0), run);
    } else {
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        if (Column(i) < Width()) StoreElement<kTarget>(row, tile_.n + Column(i), run[i]);
      }
    }
  }

  template <int kTarget>
  DEVICE_FUNCTION void StoreRows(int top) const {
    if (Column(0) >= Width()) return;
    const int tokens = min(kWarpM, tile_.m_end - top);
    int token = threadIdx.x / kThreadsOfRow;
    u8* row = params_.out.Row(tile_.batch() * params_.split_k + tile_.part, i64{top} + token);
#pragma unroll 1
    for (; token < tokens; token += kRowsInFlight * kRowsAtOnce) {
      float runs[kRowsInFlight][kRun];
#pragma unroll
      for (int i = 0; i < kRowsInFlight; ++i) {
        Collect(runs[i], token + i * kRowsAtOnce);
        ApplyFactors(runs[i], top + min(token + i * kRowsAtOnce, tokens - 1));
      }
#pragma unroll
      for (int i = 0; i < kRowsInFlight; ++i, row += kRowsAtOnce * params_.out.pitch) {
        if (token + i * kRowsAtOnce < tokens) StoreColumns<kTarget>(row, runs[i]);
      }
    }
  }

  const Params& params_;
  const Tile& tile_;
  float scales_[kRun];
  Storage<kOutType> bias_[kRun] = {};  // It stays as loaded: converting it would wait for the load.
};
