/* One linear layer on the CPU, tuned at its first call. Usage: example_c [STORE]
 * For a GPU, name GEMMTUNE_CUDA, and pass device memory and a stream. */
#include <gemmtune/gemmtune.h>
#include <stdio.h>
#include <stdlib.h>

enum { M = 4, N = 128, K = 256 };

static float x[M][K], w[N][K], out[M][N];

static void check(gemmtune_status status) {
  if (status == GEMMTUNE_OK) return;
  fprintf(stderr, "%s\n", gemmtune_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  for (int k = 0; k < K; ++k) {
    for (int m = 0; m < M; ++m) x[m][k] = m;
    for (int n = 0; n < N; ++n) w[n][k] = n;
  }

  const gemmtune_options options = {
      .size = sizeof options, .db = argc > 1 ? argv[1] : NULL, .on_miss = GEMMTUNE_ON_MISS_WAIT};
  gemmtune_launcher* launcher;
  check(gemmtune_create(&options, &launcher));

  const gemmtune_problem problem = {.size = sizeof problem,
                                    .backend = GEMMTUNE_CPU,
                                    .dtype = GEMMTUNE_F32,
                                    .m = M,
                                    .n = N,
                                    .k = K};
  gemmtune_operands operands = {.size = sizeof operands, .a = x, .b = w, .out = out};
  check(gemmtune_workspace_size(launcher, &problem, &operands, &operands.workspace_bytes));
  operands.workspace = aligned_alloc(256, (operands.workspace_bytes / 256 + 1) * 256);
  check(gemmtune_launch(launcher, &problem, &operands));

  printf("out[2][3] = %g\n", out[2][3]);
  free(operands.workspace);
  gemmtune_destroy(launcher);
  return 0;
}
