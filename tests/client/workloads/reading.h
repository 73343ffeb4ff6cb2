// A small file of each format, and what the readers make of a text.
#pragma once

#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include "client/workloads/workload.h"
#include "ops/problem_text.h"
#include "tests/support/matchers.h"

namespace gemmtune {

inline StatusOr<Workload> ReadText(std::string_view text, const ModelOptions& options = {},
                                   const char* name = "input") {
  static const TemporaryDirectory kDirectory = TemporaryDirectory::Create().value();
  const Path path = kDirectory.path() / name;
  std::filesystem::remove(path);
  std::ofstream(path, std::ios::binary) << text;
  return ReadWorkload(path, options);
}

using Rows = std::vector<std::string>;

// "2 gemm 8x16x32 bf16" for each problem, then "3 left out: int8 products". Or the error alone.
inline Rows RowsIn(std::string_view text, const ModelOptions& options = {},
                   const char* name = "input") {
  const StatusOr<Workload> workload = ReadText(text, options, name);
  if (!workload.ok()) return {MessageOf(workload.status())};
  Rows rows;
  for (const CountedProblem& row : workload->problems) {
    rows.push_back(fmt::format("{} {}", row.count, Describe(row.problem)));
  }
  for (const LeftOut& row : workload->left_out) {
    rows.push_back(fmt::format("{} left out: {}", row.count, row.kind));
  }
  return rows;
}

inline std::string NotesOn(std::string_view text, const ModelOptions& options = {}) {
  return fmt::to_string(fmt::join(ReadText(text, options).value().notes, "\n"));
}

inline auto IsRefused(const std::string& words) {
  return IsError(StatusCode::kInvalidArgument, words);
}

// `text` with its first `from` replaced. Throws if it has none.
inline std::string With(std::string_view text, std::string_view from, std::string_view to) {
  return std::string(text).replace(text.find(from), from.size(), to);
}

constexpr std::string_view kTable = R"(op,shape,dtype,layout,batch,bias,groups,count
gemm,8x16x32,f16,tn,4,1,,3
fp8_grouped_stacked,64x32x16,,,,,8,
sum,8x8,f32,,,,,2
)";

constexpr std::string_view kTunableOp = R"(Validator,PT_VERSION,2.9.0
GemmTunableOp_BFloat16_TN,tn_48_8_32_ld_32_32_48,Default,0.01
GemmAndBiasTunableOp_Half_NN,nn_48_8_32_ld_48_32_48,Gemm_Hipblaslt_7,0.01
GemmStridedBatchedTunableOp_float_NT,nt_48_8_32_B_6_ld_48_8_48,Default,0.01
)";

constexpr std::string_view kCublasLt =
    "[2026-01-02 03:04:05][cublasLt][7][Trace][cublasLtTSTMatmul] A=0X10 "
    "Adesc=[type=R_16BF rows=32 cols=48 ld=32] B=0X20 Bdesc=[type=R_16BF rows=32 cols=8 ld=32] "
    "C=0X30 Cdesc=[type=R_16BF rows=48 cols=8 ld=48] D=0X30 "
    "Ddesc=[type=R_16BF rows=48 cols=8 ld=48] "
    "computeDesc=[computeType=COMPUTE_32F scaleType=R_32F transa=OP_T] beta=0\n";

constexpr std::string_view kHipblasLtBench =
    "hipblaslt-bench --api_method c -m 48 -n 8 -k 32 --lda 32 --ldb 32 --ldd 48 --alpha -1.0 "
    "--transA T --transB N --batch_count 1 --a_type bf16_r --b_type bf16_r --d_type bf16_r "
    "--bias_type f32_r --compute_type f32_r\n";

constexpr std::string_view kHipblasLtProfile =
    "- { function: matmul, M: 48, N: 8, K: 32, transA: T, transB: N, : , : , bias_vector: false, "
    "a_type: f16_r, b_type: f16_r, d_type: f32_r, call_count: 5 }\n";

constexpr std::string_view kHipblasLtResults = R"(Git Version: 0123abcd
    transA,transB,grouped_gemm,batch_count,m,n,k,lda,a_type,b_type,d_type,bias_vector,us
    T,N,0,1,48,8,32,32,f8_r,f8_r,bf16_r,1,3.5
    --Solution index: 12
[1]:transA,transB,grouped_gemm,batch_count,m,n,k,lda,a_type,b_type,d_type,bias_vector,us
    N,T,0,2,48,8,32,48,f32_r,f32_r,f32_r,0,1.2e+03
)";

constexpr std::string_view kTrace = R"({"schemaVersion": 1, "traceEvents": [
{"ph": "X", "name": "aten::linear", "args": {"Input Dims": [[8, 32], [48, 32], [48]]}},
{"ph": "X", "name": "aten::addmm", "pid": 1, "tid": 1, "ts": 10.5, "dur": 4, "args": {
  "Input type": ["c10::Half", "c10::Half", "c10::Half", "Scalar", "Scalar"],
  "Concrete Inputs": ["", "", "", "1", "1"],
  "Input Strides": [[1], [32, 1], [1, 32], [], []],
  "Input Dims": [[48], [8, 32], [32, 48], [], []]}}
]}
)";

constexpr std::string_view kDenseModel = R"({
  "model_type": "llama",
  "hidden_size": 256,
  "intermediate_size": 704,
  "num_attention_heads": 8,
  "num_key_value_heads": 2,
  "head_dim": 64,
  "num_hidden_layers": 3,
  "vocab_size": 1001,
  "torch_dtype": "float16"
})";

constexpr std::string_view kSparseModel = R"({"model_type": "qwen3_moe", "hidden_size": 256,
  "intermediate_size": 704, "moe_intermediate_size": 96, "num_attention_heads": 4,
  "num_key_value_heads": 2, "num_hidden_layers": 5, "mlp_only_layers": [0, 1], "num_experts": 16,
  "num_experts_per_tok": 3, "vocab_size": 1000, "dtype": "bfloat16"})";

constexpr std::string_view kEveryFormat[] = {kTable,          kTunableOp,        kCublasLt,
                                             kHipblasLtBench, kHipblasLtProfile, kHipblasLtResults,
                                             kTrace,          kDenseModel,       kSparseModel};

}  // namespace gemmtune
