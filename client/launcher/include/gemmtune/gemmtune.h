/* Runs tuned kernels on the caller's memory and stream. docs/launcher.md is the manual.
 *
 * Every function may be called from any thread. Each struct starts with its own size, which the
 * caller sets to sizeof, and zero is the default of every other field. Later releases only append
 * fields, so a program keeps working with them.
 */
#ifndef GEMMTUNE_GEMMTUNE_H_
#define GEMMTUNE_GEMMTUNE_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define GEMMTUNE_API __attribute__((visibility("default")))

/* Later releases may add values. gemmtune_last_error() explains any but GEMMTUNE_OK. */
typedef enum gemmtune_status {
  GEMMTUNE_OK = 0,
  /* There is neither a winner nor a fallback. The result is the caller's to compute. */
  GEMMTUNE_NO_PLAN = 1,
  /* The result was not computed. Ask gemmtune_workspace_size(), and launch again. */
  GEMMTUNE_WORKSPACE_TOO_SMALL = 2,
  /* There is no winner, and on_miss is GEMMTUNE_ON_MISS_ERROR or this was a lookup. */
  GEMMTUNE_MISS = 3,
  GEMMTUNE_INVALID_ARGUMENT = 4,
  /* The request makes sense, but this machine, store or launcher cannot meet it. */
  GEMMTUNE_UNSUPPORTED = 5,
  /* The server cannot be reached. A launch never returns this. */
  GEMMTUNE_UNAVAILABLE = 6,
  GEMMTUNE_TIMED_OUT = 7,
  GEMMTUNE_FAILED = 8,
  /* The server wants a token, or a greater role. A launch never returns this. */
  GEMMTUNE_DENIED = 9
} gemmtune_status;

/* Why the calling thread's last failed call failed. It lasts until that thread's next failure. */
GEMMTUNE_API const char* gemmtune_last_error(void);

/* Returns the release, such as "0.2.0". */
GEMMTUNE_API const char* gemmtune_version(void);

/* ---- Launchers ---- */

typedef struct gemmtune_launcher gemmtune_launcher;

/* What a call does when no winner is in memory. */
enum gemmtune_on_miss {
  GEMMTUNE_ON_MISS_BACKGROUND = 0, /* Fall back now; fetch or tune a winner meanwhile. */
  GEMMTUNE_ON_MISS_WAIT = 1,       /* Wait for one, unless the stream is being captured. */
  GEMMTUNE_ON_MISS_FALLBACK = 2,   /* Fall back now; fetch a stored one, but never tune. */
  GEMMTUNE_ON_MISS_ERROR = 3       /* Look for a stored one, or return GEMMTUNE_MISS. */
};

enum gemmtune_option_flag {
  /* The vendor's library cannot win. */
  GEMMTUNE_NO_LIBRARY = 1 << 0,
  /* The vendor's library is no fallback, as the caller has its own. */
  GEMMTUNE_NO_LIBRARY_FALLBACK = 1 << 1
};

typedef struct gemmtune_options {
  uint64_t size;
  /* Where winners come from: a store, for which a private server is started, or a server's
   * "HOST:PORT", but not both. With neither, and no snapshot, it is the default store. */
  const char* db;
  const char* server;
  /* A file from `gemmtune export`. On its own it needs no server, compiler or network. */
  const char* snapshot;
  int32_t on_miss; /* A gemmtune_on_miss. */
  uint32_t flags;  /* It holds any gemmtune_option_flag. */
  /* The device memory that tuning may use. Zero picks a limit from the problem's size for
   * background tuning, and sets none where the caller waits. Background tuning also keeps within a
   * quarter of the memory that is free. */
  int64_t tuning_memory_bytes;
  /* How often the server is asked for better winners. Zero is a minute; negative is never. */
  double refresh_seconds;
  /* Takes warnings, on any thread, and must not call the launcher. Null is standard error. */
  void (*log)(void* context, const char* message);
  void* log_context;
  /* For a `server` that asks for them: files that hold a token, the authority that signed its
   * certificate, and the caller's own certificate and key. Each defaults to the variable of its
   * name, such as $GEMMTUNE_TLS_CA. See docs/security.md. */
  const char* token_file;
  const char* tls_ca;
  const char* tls_cert;
  const char* tls_key;
  /* The name of a user's kernel, or "NAME@VERSION". The launcher then runs only that kernel's
   * stored winners, as with GEMMTUNE_ON_MISS_ERROR. */
  const char* kernel;
} gemmtune_options;

/* `options` may be null. It reads the snapshot and opens `db` now, but not `server`. */
GEMMTUNE_API gemmtune_status gemmtune_create(const gemmtune_options* options,
                                             gemmtune_launcher** launcher);

/* No call may be in flight. Queued kernels and captured graphs stay valid. */
GEMMTUNE_API void gemmtune_destroy(gemmtune_launcher* launcher);

/* ---- Problems ---- */

enum gemmtune_backend { GEMMTUNE_CPU = 1, GEMMTUNE_CUDA = 2, GEMMTUNE_HIP = 3 };

enum gemmtune_op {
  GEMMTUNE_GEMM = 1,
  GEMMTUNE_FP8_ROWWISE = 2,
  GEMMTUNE_FP8_GROUPED_DYNAMIC = 3,
  GEMMTUNE_FP8_GROUPED_STACKED = 4,
  GEMMTUNE_MX_GEMM = 5,
  /* `a` is the scores of m tokens for n experts, and `out` the n + 2 counts. */
  GEMMTUNE_INDEX_SHUFFLE = 6,
  /* `a` and `out` are contiguous. It takes `rank`, `shape` and `dims` in place of m, n and k. */
  GEMMTUNE_SUM = 7,
  /* These are the two grouped operations for bf16 or f16, with no scales. */
  GEMMTUNE_GROUPED_DYNAMIC = 8,
  GEMMTUNE_GROUPED_STACKED = 9,
  /* Two or three linear layers of `a`, with `widths`: b, b2 and b3 give out, out2 and out3. */
  GEMMTUNE_LINEARS = 10,
  /* `b` is the gate and `b2` is up. Each has n rows. */
  GEMMTUNE_GATED = 11,
  /* m tokens of k elements, through `batch` experts of width n. b, b2 and b3 are the gate, up and
   * down. `out` is [m, k]. */
  GEMMTUNE_EXPERTS = 12
};

enum gemmtune_activation {
  GEMMTUNE_RELU = 1,
  GEMMTUNE_SILU = 2,
  GEMMTUNE_GELU = 3,
  GEMMTUNE_GELU_TANH = 4,
  GEMMTUNE_SWIGLU_CLAMPED = 5 /* Only a gate has it. */
};

enum gemmtune_dtype {
  GEMMTUNE_BF16 = 1,
  GEMMTUNE_F16 = 2,
  GEMMTUNE_F32 = 3,
  GEMMTUNE_E4M3 = 4, /* The device's own variant: fnuz on gfx942, and fn on all others. */
  GEMMTUNE_MXFP4 = 5,
  GEMMTUNE_MXFP6_E2M3 = 6,
  GEMMTUNE_MXFP6_E3M2 = 7,
  GEMMTUNE_INT32 = 9
};

/* docs/quantized.md describes each. Their E4M3 is OCP's `fn` variant on every device. */
enum gemmtune_weights {
  GEMMTUNE_WEIGHTS_FP8_TENSOR = 1,
  GEMMTUNE_WEIGHTS_FP8_ROW = 2,
  GEMMTUNE_WEIGHTS_FP8_BLOCK = 3,
  GEMMTUNE_WEIGHTS_INT8 = 4,
  GEMMTUNE_WEIGHTS_INT4 = 5,
  GEMMTUNE_WEIGHTS_INT4_ZERO = 6,
  GEMMTUNE_WEIGHTS_MXFP4 = 7,
  GEMMTUNE_WEIGHTS_NVFP4 = 8
};

/* As a group size: all of a row's weights share one scale. */
enum { GEMMTUNE_WHOLE_ROW = -1 };

enum { GEMMTUNE_MOST_RANK = 5 };

/* All storage is row-major. */
enum gemmtune_layout {
  GEMMTUNE_NT = 1, /* A is [M,K] and B is [N,K]: a linear layer. */
  GEMMTUNE_NN = 2, /* A is [M,K] and B is [K,N]. */
  GEMMTUNE_TN = 3, /* A is [K,M] and B is [K,N]. */
  GEMMTUNE_TT = 4  /* A is [K,M] and B is [N,K]. */
};

enum gemmtune_problem_flag {
  GEMMTUNE_BIAS = 1 << 0,
  /* FP8: add partial sums into fp32 at least every 128 elements of K. */
  GEMMTUNE_PRECISE = 1 << 1,
  /* The two dynamic operations: leave the rows past a group's count untouched. */
  GEMMTUNE_NO_ZERO_OUTPUT = 1 << 2,
  /* A promise that no work still in flight writes B, so that a kernel may load it early. */
  GEMMTUNE_CONSTANT_WEIGHTS = 1 << 3,
  /* Return GEMMTUNE_WORKSPACE_TOO_SMALL where a replaced plan would have fitted the workspace. */
  GEMMTUNE_LATEST_PLAN_ONLY = 1 << 4,
  /* Return GEMMTUNE_NO_PLAN where a GPU's winner was not timed against the vendor's library. */
  GEMMTUNE_COMPARED_ONLY = 1 << 5,
  /* GEMMTUNE_MX_GEMM: A is plain bf16, and has no scales. */
  GEMMTUNE_WEIGHT_ONLY = 1 << 6,
  /* A problem's first call waits a few seconds at most for a stored winner before it falls back. */
  GEMMTUNE_AWAIT_LOOKUP = 1 << 7,
  /* With 8-bit `weights`: a kernel may round A to the same type. */
  GEMMTUNE_QUANTIZE = 1 << 8,
  /* With int4 `weights`: they were packed with a group_index. */
  GEMMTUNE_ACT_ORDER = 1 << 9,
  /* Apply RMSNorm to A first, with the weight `norm` and `eps`. */
  GEMMTUNE_NORM = 1 << 10,
  GEMMTUNE_RESIDUAL = 1 << 11,
  /* GEMMTUNE_EXPERTS: the ids are int32_t, and the shares have the type of A. */
  GEMMTUNE_INT32_IDS = 1 << 12,
  GEMMTUNE_HALF_SHARES = 1 << 13,
  /* Return GEMMTUNE_NO_PLAN where the plan calls the vendor's library. */
  GEMMTUNE_JIT_ONLY = 1 << 14,
  /* The caller waits for the host, so a JIT kernel that nearly ties with the library runs instead.
   */
  GEMMTUNE_HOST_BOUND = 1 << 15
};

/* As the batch stride of a gemm's A or B: every product reads the same matrix. */
enum { GEMMTUNE_BROADCAST = -1 };

/* In elements, or in bytes where those are packed. Zero is that of a contiguous tensor. */
typedef struct gemmtune_strides {
  int64_t row;   /* It leads from one row to the next: the leading dimension. */
  int64_t batch; /* It leads from one matrix, or one group's scales, to the next. */
} gemmtune_strides;

/* What to compute, and where. docs/operations.md defines each operation. */
typedef struct gemmtune_problem {
  uint32_t size;
  int32_t op;        /* A gemmtune_op. Zero is GEMMTUNE_GEMM. */
  int32_t backend;   /* A gemmtune_backend. It has no default. */
  int32_t device;    /* The ordinal of a GPU. */
  int32_t dtype;     /* A gemmtune_dtype. Zero is the operation's default. */
  int32_t out_dtype; /* Likewise. */
  int32_t layout;    /* A gemmtune_layout, for a gemm. Zero is GEMMTUNE_NT. */
  uint32_t flags;    /* It holds any gemmtune_problem_flag. */
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t batch; /* The products of a gemm, or the groups. Zero is one. */
  gemmtune_strides a;
  gemmtune_strides b;
  gemmtune_strides out;
  gemmtune_strides a_scale;
  gemmtune_strides b_scale;

  /* For GEMMTUNE_INDEX_SHUFFLE. Picks from expert_start up to expert_end are kept. */
  int32_t top_k; /* Zero is one. */
  int32_t expert_start;
  int32_t expert_end; /* Zero is n. */

  /* These are for GEMMTUNE_SUM. */
  int32_t rank;
  int64_t shape[GEMMTUNE_MOST_RANK];
  uint64_t dims; /* Bit d is set if dimension d is summed. Zero sums them all. */

  /* For GEMMTUNE_GEMM, GEMMTUNE_GROUPED_STACKED and the layers. With a gemmtune_weights, each B is
   * what gemmtune_pack_weight() made, aligned to 16 bytes. It holds its scales, and takes no
   * strides. */
  int32_t weights;
  int32_t group_size;  /* For int4: 32, 64, 128 or GEMMTUNE_WHOLE_ROW. Zero is 128. */
  int32_t scale_dtype; /* For int4: GEMMTUNE_BF16 or GEMMTUNE_F16. Zero is `dtype`. */

  /* These are for the layers. GEMMTUNE_EXPERTS has a `top_k` too. */
  int32_t activation; /* A gemmtune_activation. Zero is none, or for a gate GEMMTUNE_SILU. */
  double eps;         /* Zero is the least normal float. */
  int64_t widths[3];  /* They add up to n. The third may be zero. */
  gemmtune_strides b2;
  gemmtune_strides b3;
  gemmtune_strides out2;
  gemmtune_strides out3;
  gemmtune_strides residual;
} gemmtune_problem;

/* What changes from call to call. All memory is on the problem's device, and the result overlaps
 * nothing else. An operand that the problem does not have is null. */
typedef struct gemmtune_operands {
  uint64_t size;
  void* stream; /* A cudaStream_t or hipStream_t. A CPU's work is done when the launch returns. */
  const void* a;
  const void* b;
  void* out;
  const void* bias;       /* [N], in the result's type. */
  const void* a_scale;    /* float, or E8M0 bytes for GEMMTUNE_MX_GEMM. */
  const void* b_scale;    /* Likewise. */
  const void* row_counts; /* int64_t, one for each group. */
  void* workspace;        /* Aligned to 256, and this call's alone until its work is done. */
  int64_t workspace_bytes;

  /* These are for GEMMTUNE_INDEX_SHUFFLE, and all hold int32_t. */
  const void* valid_tokens; /* One count, or null if all tokens take part. */
  void* expert_indices;     /* [m * top_k] */
  void* token_indices;      /* [m * top_k] */

  /* These are for the layers. With GEMMTUNE_BIAS each B has one, which for experts is [batch, N].
   */
  const void* b2;
  const void* b3;
  const void* bias2;
  const void* bias3;
  void* out2;
  void* out3;
  const void* norm;     /* [K], in the type of A. */
  const void* residual; /* Like `out`. */
  const void* ids;      /* [m, top_k], int64_t. One that is no expert's adds nothing. */
  const void* shares;   /* [m, top_k], float. */
} gemmtune_operands;

/* Queues the work on the stream, which may be under capture. With a winner in memory it takes no
 * lock, allocates nothing and waits for nothing. */
GEMMTUNE_API gemmtune_status gemmtune_launch(gemmtune_launcher* launcher,
                                             const gemmtune_problem* problem,
                                             const gemmtune_operands* operands);

/* The workspace that the launch needs. It treats a miss as the launch does, and fails as that
 * would. The answer stays sufficient if a new winner arrives. Only the stream and the pointers'
 * alignment are read from `operands`: null, or a null pointer, stands for fresh memory. */
GEMMTUNE_API gemmtune_status gemmtune_workspace_size(gemmtune_launcher* launcher,
                                                     const gemmtune_problem* problem,
                                                     const gemmtune_operands* operands,
                                                     int64_t* bytes);

/* Loads the problem's winner, whatever on_miss is. It tunes one first if none is stored, or only a
 * noisy or partial one. `operands` is as for gemmtune_workspace_size(). */
GEMMTUNE_API gemmtune_status gemmtune_warmup(gemmtune_launcher* launcher,
                                             const gemmtune_problem* problem,
                                             const gemmtune_operands* operands);

/* Waits until background lookups and tuning have ended, well or not, and misses are reported. A
 * negative timeout is none. */
GEMMTUNE_API gemmtune_status gemmtune_wait(gemmtune_launcher* launcher, double timeout_seconds);

/* From now on a call keeps its plan, and so its result keeps its bits. Stored winners are loaded
 * first: now for the problems that have been called, and for any other in its first call. */
GEMMTUNE_API gemmtune_status gemmtune_freeze(gemmtune_launcher* launcher);

/* The calls launched each way. */
typedef struct gemmtune_stats {
  uint64_t size;
  int64_t jit;      /* A winner that is a compiled kernel. */
  int64_t library;  /* A winner that is the vendor's library. */
  int64_t fallback; /* A miss that something else stood in for. */
} gemmtune_stats;

GEMMTUNE_API gemmtune_status gemmtune_get_stats(gemmtune_launcher* launcher, gemmtune_stats* stats);

/* ---- Quantized weights ---- */

/* Weights as a checkpoint holds them, contiguous and in the host's memory. With several groups,
 * each array has the groups as its first dimension. One that the format lacks is null. */
typedef struct gemmtune_checkpoint_weight {
  uint64_t size;
  const void* values;         /* [N, K], or with 4 bits [N, K/2], the even element low. */
  const void* scale;          /* One, [N], [ceil(N/128), ceil(K/128)] or [N, ceil(K/group)]. */
  const uint8_t* zero;        /* It has the shape of `scale`. */
  const float* global_scale;  /* NVFP4 has one, which multiplies. */
  const int32_t* group_index; /* [K], GPTQ's g_idx. It goes with GEMMTUNE_ACT_ORDER. */
} gemmtune_checkpoint_weight;

/* The size of the B of a GEMMTUNE_GEMM, or of a GEMMTUNE_GROUPED_STACKED for a stack. Neither this
 * nor packing depends on `m`, or on the device. */
GEMMTUNE_API gemmtune_status gemmtune_packed_size(const gemmtune_problem* problem, int64_t* bytes);

/* Writes the problem's B to `packed`, in the host's memory, which has room for `bytes`. */
GEMMTUNE_API gemmtune_status gemmtune_pack_weight(const gemmtune_problem* problem,
                                                  const gemmtune_checkpoint_weight* weight,
                                                  void* packed, int64_t bytes);

/* The name of the packing, "fragments_v1". Packed bytes are good for as long as it is the same. */
GEMMTUNE_API const char* gemmtune_packing(void);

/* ---- Scripting ---- */

/* Ask the launcher's server, as `gemmtune tune --json` and `gemmtune lookup --json` do. `fields`
 * holds a name, its value, the next name and so on, and then null. The names are a shape file's
 * columns and "device", and for tuning "force", "exhaustive" and "budget". Give `*json` to
 * gemmtune_free(). */
GEMMTUNE_API gemmtune_status gemmtune_tune(gemmtune_launcher* launcher, const char* const* fields,
                                           char** json);
GEMMTUNE_API gemmtune_status gemmtune_lookup(gemmtune_launcher* launcher, const char* const* fields,
                                             char** json);
GEMMTUNE_API void gemmtune_free(char* json);

#ifdef __cplusplus
}
#endif

#endif /* GEMMTUNE_GEMMTUNE_H_ */
