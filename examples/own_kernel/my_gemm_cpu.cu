// out = A·Bᵀ in fp32, for the CPU. Each row of B meets ROWS rows of A, LANES elements at a time.

extern "C" void my_gemm(const float* a, const float* b, float* out, long long m, long long n,
                        long long k) {
  for (long long row = 0; row < m; row += ROWS) {
    for (long long column = 0; column < n; ++column) {
      float sums[ROWS][LANES] = {};
      for (long long depth = 0; depth < k; depth += LANES) {
        for (int i = 0; i < ROWS; ++i) {
          for (int lane = 0; lane < LANES; ++lane) {
            sums[i][lane] += a[(row + i) * k + depth + lane] * b[column * k + depth + lane];
          }
        }
      }
      for (int i = 0; i < ROWS; ++i) {
        float total = 0;
        for (const float sum : sums[i]) total += sum;
        out[(row + i) * n + column] = total;
      }
    }
  }
}
