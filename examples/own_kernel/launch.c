/* Launches my_gemm by its name, from the snapshot that is the program's argument. */

#include <gemmtune/gemmtune.h>
#include <stdio.h>

enum { M = 24, N = 256, K = 256 };

static _Alignas(16) float a[M][K], b[N][K], out[M][N];

int main(int argc, char** argv) {
  if (argc != 2) return fprintf(stderr, "usage: %s SNAPSHOT\n", argv[0]), 2;
  for (int k = 0; k < K; ++k) {
    a[M - 1][k] = 1;
    b[N - 1][k] = (float)k;
  }

  const gemmtune_options options = {
      .size = sizeof(options), .snapshot = argv[1], .kernel = "my_gemm"};
  const gemmtune_problem problem = {.size = sizeof(problem),
                                    .backend = GEMMTUNE_CPU,
                                    .dtype = GEMMTUNE_F32,
                                    .m = M,
                                    .n = N,
                                    .k = K};
  const gemmtune_operands operands = {.size = sizeof(operands), .a = a, .b = b, .out = out};

  gemmtune_launcher* launcher = NULL;
  gemmtune_status status = gemmtune_create(&options, &launcher);
  if (status == GEMMTUNE_OK) status = gemmtune_launch(launcher, &problem, &operands);
  if (status == GEMMTUNE_OK) {
    printf("0 + 1 + ... + %d = %g\n", K - 1, out[M - 1][N - 1]);
  } else {
    fprintf(stderr, "%s\n", gemmtune_last_error());
  }
  gemmtune_destroy(launcher);
  return status == GEMMTUNE_OK ? 0 : 1;
}
