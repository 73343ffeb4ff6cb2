// out = A·Bᵀ in fp32, for CUDA and HIP. A block of 16x16 threads makes a BLOCK_M x BLOCK_N tile.

extern "C" __global__ void my_gemm(const float* a, const float* b, float* out, long long m,
                                   long long n, long long k) {
  constexpr int kSide = 16;
  constexpr int kDepth = 16;
  __shared__ float a_tile[kDepth][BLOCK_M + 1];
  __shared__ float b_tile[kDepth][BLOCK_N + 1];

  const int x = threadIdx.x % kSide;
  const int y = threadIdx.x / kSide;
  const long long first_row = (long long)blockIdx.y * BLOCK_M;
  const long long first_column = (long long)blockIdx.x * BLOCK_N;
  float sums[BLOCK_M / kSide][BLOCK_N / kSide] = {};

  for (long long start = 0; start < k; start += kDepth) {
    // The manifest requires whole tiles along M, so only N and K have edges to mind.
    const long long depth = start + x;
    for (int i = y; i < BLOCK_M; i += kSide) {
      a_tile[x][i] = depth < k ? a[(first_row + i) * k + depth] : 0;
    }
    for (int j = y; j < BLOCK_N; j += kSide) {
      b_tile[x][j] = depth < k && first_column + j < n ? b[(first_column + j) * k + depth] : 0;
    }
    __syncthreads();
    for (int d = 0; d < kDepth; ++d) {
      for (int i = 0; i < BLOCK_M / kSide; ++i) {
        for (int j = 0; j < BLOCK_N / kSide; ++j) {
          sums[i][j] += a_tile[d][y + i * kSide] * b_tile[d][x + j * kSide];
        }
      }
    }
    __syncthreads();
  }

  for (int i = 0; i < BLOCK_M / kSide; ++i) {
    for (int j = 0; j < BLOCK_N / kSide; ++j) {
      const long long column = first_column + x + j * kSide;
      if (column < n) out[(first_row + y + i * kSide) * n + column] = sums[i][j];
    }
  }
}
