// From a tile's sums to the result, by way of the shared memory where the stages were. That turns
// the sums into rows of tokens, and brings together those of the warps that share K.
#pragma once

#include "kernels_src/ampere/device/output.cuh"
#include "kernels_src/ampere/device/schedule.cuh"

// A thread has the same kRun columns in each row that it stores. They are neighbours if the result
// takes vectors. Otherwise those of neighbouring threads are, so a warp still writes whole sectors.
class Epilogue {
 public:
  // It asks for the columns' scales and bias, so the main loop hides the wait for them.
  DEVICE_FUNCTION Epilogue(const Params& params, const Tile& tile) : params_(params), tile_(tile) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const int n = tile.n + min(Column(i, params.vector_stores), Width() - 1);
      if (kScaled) scales_[i] = LoadNumber<kF32>(params.b_scale.Row(tile.group, 0), n);
      if (params.bias == nullptr) continue;
      bias_[i] = params.out_type == kF32 ? static_cast<const u32*>(params.bias)[n]
                                         : static_cast<const u16*>(params.bias)[n];
    }
  }

  // The warps along M take turns, as a whole tile may not fit. The memory is free when it returns.
  DEVICE_FUNCTION void Store(const Sums& sums, const Seat& seat) {
    WidenBias();
    __syncthreads();
#pragma unroll 1
    for (int turn = 0; turn < kWarpsM && turn * kWarpM < tile_.m_end - tile_.m; ++turn) {
      if (seat.m == turn) Stage(sums, seat);
      __syncthreads();
      if (params_.vector_stores) {
        StoreRows<true>(tile_.m + turn * kWarpM);
      } else {
        StoreRows<false>(tile_.m + turn * kWarpM);
      }
      __syncthreads();
    }
  }

 private:
  static constexpr int kThreadsOfRow = kBlockN / kRun;
  static constexpr int kRowsAtOnce = kThreads / kThreadsOfRow;
  static constexpr int kPitch = kBlockN + 4;  // A fragment's stores then fall in 32 banks.
  static_assert(kRowsAtOnce * kThreadsOfRow == kThreads);

  // Of the sum that the warps at `warp_k` have for a token of this turn.
  static DEVICE_FUNCTION u32 Address(int warp_k, int token, int column) {
    return SharedBase() + ((warp_k * kWarpM + token) * kPitch + column) * sizeof(float);
  }

  static DEVICE_FUNCTION int Column(int i, bool vector) {
    const int thread = threadIdx.x % kThreadsOfRow;
    return vector ? thread * kRun + i : i * kThreadsOfRow + thread;
  }

  static DEVICE_FUNCTION void Stage(const Sums& sums, const Seat& seat) {
    const int token = Lane() % 4 * 2;
    const int column = seat.n * kWarpN + Lane() / 4;
#pragma unroll
    for (int j = 0; j < kWeightFragments; ++j) {
#pragma unroll
      for (int i = 0; i < kTokenFragments * 4; ++i) {
        StoreShared(Address(seat.k, token + i / 4 * kMmaColumns + i % 2,
                            column + j * kMmaRows + i / 2 % 2 * 8),
                    sums[j][i / 4][i % 4]);
      }
    }
  }

  // Adds in a fixed order, so the bits are the same every time.
  template <bool kVector>
  static DEVICE_FUNCTION void Collect(float (&run)[kRun], int token) {
#pragma unroll
    for (int warp_k = 0; warp_k < kWarpsK; ++warp_k) {
      u32 words[kRun];
      if constexpr (kVector) LoadShared(Address(warp_k, token, Column(0, kVector)), words);
#pragma unroll
      for (int i = 0; i < kRun; ++i) {
        if constexpr (!kVector) words[i] = LoadShared(Address(warp_k, token, Column(i, kVector)));
        run[i] = warp_k == 0 ? FloatOfBits(words[i]) : run[i] + FloatOfBits(words[i]);
      }
    }
  }

  // The columns from the tile's first to the result's edge.
  DEVICE_FUNCTION int Width() const { return static_cast<int>(params_.n) - tile_.n; }

  DEVICE_FUNCTION void WidenBias() {
#pragma unroll
    for (u32& bits : bias_) {
      if (params_.out_type == kBf16) bits = BitsOfFloat(Number<kBf16>::ToFloat(bits));
      if (params_.out_type == kF16) bits = BitsOfFloat(Number<kF16>::ToFloat(bits));
    }
  }

  DEVICE_FUNCTION void ApplyFactors(float (&run)[kRun], int m) const {
    const float scale = kScaled ? LoadNumber<kF32>(params_.a_scale.Row(tile_.batch(), 0), m) : 1;
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      run[i] = (kScaled ? run[i] * scale * scales_[i] : run[i]) + FloatOfBits(bias_[i]);
    }
  }

  template <bool kVector>
  DEVICE_FUNCTION void StoreRows(int top) const {
    if (Column(0, kVector) >= Width()) return;
    const int type = params_.out_type;
    const int tokens = min(kWarpM, tile_.m_end - top);
    int token = threadIdx.x / kThreadsOfRow;
    u8* row = params_.out.Row(tile_.batch() * params_.split_k + tile_.part, i64{top} + token);
#pragma unroll 1
    for (; token < tokens; token += kRowsAtOnce, row += kRowsAtOnce * params_.out.pitch) {
      float run[kRun];
      Collect<kVector>(run, token);
      ApplyFactors(run, top + token);
      if constexpr (kVector) {
        StoreRun(type, row, tile_.n + Column(0, kVector), run);
      } else {
#pragma unroll
        for (int i = 0; i < kRun; ++i) {
          const int column = Column(i, kVector);
          if (column < Width()) StoreElement(type, row, tile_.n + column, run[i]);
        }
      }
    }
  }

  const Params& params_;
  const Tile& tile_;
  float scales_[kRun];
  u32 bias_[kRun] = {};  // As it was loaded, until Store: converting it would wait for the load.
};
