// The libraries' logs.

#include "tests/client/workloads/reading.h"

namespace gemmtune {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(TunableOp, SwapsToRowMajor) {
  EXPECT_EQ(RowsIn(kTunableOp), (Rows{"1 gemm 8x48x32 bf16", "1 gemm 8x48x32 f16 layout=nn bias",
                                      "1 gemm 8x48x32 f32 layout=tn batch=6"}));
}

TEST(TunableOp, ReadsScaledProducts) {
  const std::string row =
      "ScaledGemmTunableOp_Float8_e4m3fnuz_Float8_e4m3fnuz_BFloat16_TN,"
      "tn_48_8_32_ld_32_32_48_rw_1_bias_None\n";
  EXPECT_EQ(RowsIn(row + With(row, "None", "BFloat16") + With(row, "e4m3fnuz", "e5m2")),
            (Rows{"1 fp8_rowwise 8x48x32 e4m3", "1 fp8_rowwise 8x48x32 e4m3 bias",
                  "1 left out: e5m2 by e4m3 products"}));
}

TEST(TunableOp, ReadsCudasScaledProducts) {
  const std::string row =
      "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_BFloat16_TN,"
      "tn_48_8_128_ld_128_128_48_a_Float8_e4m3fn_b_Float8_e4m3fn_c_BFloat16_as_Float_bs_Float_"
      "ast_1_bst_1_dscale_0_fast_1_bias_None,Gemm_Cublaslt_3,0.01\n";
  const std::pair<std::string, const char*> cases[] = {
      {row, "1 fp8_rowwise 8x48x128 e4m3"},
      {With(row, "ast_1_bst_1", "ast_0_bst_0"), "1 fp8_rowwise 8x48x128 e4m3"},
      {With(row, "None", "BFloat16"), "1 fp8_rowwise 8x48x128 e4m3 bias"},
      {With(row, "a_Float8_e4m3fn", "a_Float8_e5m2"), "1 left out: e4m3 by e5m2 products"},
      {With(row, "c_BFloat16", "c_Half"), "1 left out: e4m3 products with f16 output"},
      {With(row, "dscale_0", "dscale_1"), "1 left out: e4m3 products with a fused output scale"},
      {With(row, "ast_1_bst_1", "ast_5_bst_4"), "1 gemm 8x48x128 bf16 weights=fp8_block quantize"},
      {With(row, "ast_1_bst_1", "ast_4_bst_5"),
       "1 left out: 128x128-scaled e4m3 by 1x128-scaled e4m3 products"},
      {With(With(row, "ast_1_bst_1", "ast_3_bst_3"), "None", "None_swz_SWIZZLE_MN_K4_NO_SWIZZLE"),
       "1 left out: mxfp8 products"},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(RowsIn(text), Rows{expected}) << text;
  EXPECT_THAT(ReadText(row.substr(0, row.find("_dscale"))),
              IsRefused("input:1: the signature is cut short"));
  EXPECT_THAT(ReadText(With(row, "None", "No")), IsRefused("the bias is \"No\""));
  EXPECT_THAT(ReadText(With(row, "None", "None_new_1")), IsRefused("ends in \"_new_1\""));
}

TEST(TunableOp, ReadsBlockScaledProducts) {
  const std::string fp4 =
      "ScaledGemmTunableOp_Float4_e2m1fn_x2_Float4_e2m1fn_x2_BFloat16_TN,tn_48_8_64_ld_64_64_48";
  const std::string cuda = fp4 +
                           "_a_Float4_e2m1fn_x2_b_Float4_e2m1fn_x2_c_BFloat16_as_Float8_e8m0fnu_"
                           "bs_Float8_e8m0fnu_ast_3_bst_3_dscale_0_fast_0_bias_None\n";
  const std::string fp8 =
      "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e4m3fn_BFloat16_TN,"
      "tn_48_8_64_ld_64_64_48_rw_0_bias_None";
  EXPECT_EQ(RowsIn(cuda + fp4 + "_rw_0_bias_None\n" + With(cuda, "ast_3_bst_3", "ast_2_bst_2") +
                   With(cuda, "None", "BFloat16") + fp8 + "_swz_2_2"),
            (Rows{"2 mx_gemm 8x48x64 mxfp4 out_dtype=bf16", "1 left out: nvfp4 products",
                  "1 left out: mxfp4 products with a bias", "1 left out: mxfp8 products"}));
  EXPECT_THAT(NotesOn(fp8), HasSubstr("MXFP8 has the same key"));
}

TEST(TunableOp, ReadsEpilogues) {
  const std::string row = "GemmAndBiasTunableOp_Half_TN,tn_48_8_32_ld_32_32_48";
  EXPECT_EQ(RowsIn(row + "_bias_None\n" + row + "_act_GELU\n" + row + "_act_RELU_bias_None\n"),
            (Rows{"1 gemm 8x48x32 f16", "1 gemm 8x48x32 f16 bias activation=gelu_tanh",
                  "1 left out: f16 products with a fused RELU and a non-zero beta"}));
}

TEST(TunableOp, ReadsEveryModeOfF32) {
  const char* const tf32 = "GemmTunableOp_tf32_TN,tn_384_24_256_ld_256_256_384\n";
  EXPECT_EQ(RowsIn(tf32), Rows{"1 gemm 24x384x256 f32"});
  EXPECT_THAT(NotesOn(tf32), HasSubstr("TF32"));
  EXPECT_EQ(
      RowsIn("GemmTunableOp_bfx9_TN,tn_48_8_32_ld_32_32_48_compute_bf16x9_r\n"
             "GemmAndBiasTunableOp_bfx9_TN,tn_48_8_32_ld_32_32_48_compute_bf16x9_r_bias_None"),
      Rows{"2 gemm 8x48x32 f32"});
}

TEST(TunableOp, LeavesOutWildcards) {
  EXPECT_EQ(RowsIn("GemmTunableOp_Half_TN,tn_48_8_32_ld_32_32_48,Default,0.1\n"
                   "GemmTunableOp_Half_TN,tn_48_*_32_ld_32_32_48,Default,0.1\n"
                   "GemmStridedBatchedTunableOp_Half_NN,nn_*_8_32_B_*_ld_*_32_*,Default,0.1\n"),
            (Rows{"1 gemm 8x48x32 f16", "2 left out: TunableOp rows with * for an extent"}));
}

TEST(TunableOp, SurvivesASpreadsheet) {
  for (const char* text :
       {"\"GemmTunableOp_Half_TN\";\"tn_48_8_32_ld_32_32_48\";0,01\n",
        "GemmTunableOp_Half_TN  tn_48_8_32\n", "tn_48_8_32_ld_32_32_48\tGemmTunableOp_Half_TN\n"}) {
    EXPECT_EQ(RowsIn(text), Rows{"1 gemm 8x48x32 f16"}) << text;
  }
}

TEST(TunableOp, TakesTheAlignmentOfPaddedRows) {
  EXPECT_EQ(RowsIn("GemmTunableOp_Half_TN,tn_48_8_32_ld_34_64_49\n"),
            Rows{"1 gemm 8x48x32 f16 align=16,4,2"});
}

TEST(TunableOp, RefusesADamagedRow) {
  EXPECT_THAT(ReadText(With(kTunableOp, "tn_48_8", "tn_48_x")), IsRefused("input:2: n is \"x\""));
  EXPECT_THAT(ReadText(With(kTunableOp, "_8_32_ld_32_32_48", "")), IsRefused("input:2: the sig"));
  EXPECT_THAT(ReadText(With(kTunableOp, "16_TN", "16_NN")), IsRefused("signature's layout"));
  EXPECT_THAT(ReadText(With(kTunableOp, "GemmTunableOp", "Gemm")), IsRefused("has no operator"));
}

TEST(CublasLt, CountsCallsAndNothingElse) {
  const std::string call(kCublasLt);
  const std::string log = "{\"step\": 1}\ninput shape is fine\nit said \"hello\n" +
                          With(call, "[Trace]", "[Api]") + "[rank0] " + call +
                          With(call, "TSTMatmul", "MatmulAlgoGetHeuristic") + With(call, "\n", "") +
                          call;
  EXPECT_EQ(RowsIn(log), Rows{"3 gemm 8x48x32 bf16"});
  EXPECT_THAT(NotesOn(log), AllOf(HasSubstr("the JSON that"), HasSubstr("4 lines are not rows")));
}

TEST(CublasLt, ReadsEpiloguesScalesAndBatches) {
  const auto computing = [](const char* more) {
    return With(kCublasLt, "OP_T", fmt::format("OP_T {}", more));
  };
  EXPECT_EQ(
      RowsIn(computing("epilogue=EPILOGUE_BIAS") + computing("epilogue=EPILOGUE_DEFAULT") +
             computing("epilogue=EPILOGUE_GELU_BIAS") + computing("epilogue=EPILOGUE_BGRADA")),
      (Rows{"1 gemm 8x48x32 bf16 bias", "1 gemm 8x48x32 bf16",
            "1 gemm 8x48x32 bf16 bias activation=gelu_tanh",
            "1 left out: bf16 products with a fused BGRADA"}));
  EXPECT_EQ(
      RowsIn(computing("epilogue=EPILOGUE_SWISH_BIAS_EXT") + computing("epilogue=EPILOGUE_RELU") +
             computing("epilogue=EPILOGUE_GELU_AUX_BIAS") +
             computing("epilogue=EPILOGUE_RELU amaxDPointer=0X40") +
             With(computing("epilogue=EPILOGUE_RELU"), "beta=0", "beta=1")),
      (Rows{"1 gemm 8x48x32 bf16 bias activation=silu", "1 gemm 8x48x32 bf16 activation=relu",
            "1 left out: bf16 products with a fused GELU_AUX",
            "1 left out: bf16 products with a fused amax",
            "1 left out: bf16 products with a fused RELU and a non-zero beta"}));
  const auto scaled = [&](const std::string& type, const std::string& mode) {
    const std::string call = computing(fmt::format("aScaleMode={0} bScaleMode={0}", mode).c_str());
    return With(With(call, "R_16BF", type), "R_16BF", type);
  };
  EXPECT_EQ(RowsIn(scaled("R_8F_E4M3", "OUTER_VEC_32F") + scaled("R_4F_E2M1", "VEC32_UE8M0") +
                   scaled("R_4F_E2M1", "VEC16_UE4M3") + scaled("R_8F_E4M3", "VEC128_32F")),
            (Rows{"1 fp8_rowwise 8x48x32 e4m3", "1 mx_gemm 8x48x32 mxfp4 out_dtype=bf16",
                  "1 left out: nvfp4 products", "1 left out: 1x128-scaled e4m3 products"}));
  EXPECT_EQ(RowsIn(With(scaled("R_8F_E4M3", "VEC128_32F"), "VEC128", "BLK128x128")),
            Rows{"1 gemm 8x48x32 bf16 weights=fp8_block quantize"});
  EXPECT_EQ(RowsIn(With(kCublasLt, "Ddesc=[", "Ddesc=[batchCount=3 ")),
            Rows{"1 gemm 8x48x32 bf16 batch=3"});
}

TEST(CublasLt, DoesNotSwapRowMajorMatrices) {
  EXPECT_EQ(RowsIn("[Trace][cublasLtMatmul] Adesc=[type=R_16F rows=8 cols=32 order=ORDER_ROW] "
                   "Bdesc=[type=R_16F rows=48 cols=32 order=ORDER_ROW] "
                   "Ddesc=[type=R_16F rows=8 cols=48 order=ORDER_ROW] computeDesc=[transb=OP_T]"),
            Rows{"1 gemm 8x48x32 f16"});
}

TEST(CublasLt, RefusesADamagedCall) {
  EXPECT_THAT(ReadText(kCublasLt.substr(0, kCublasLt.find("transa"))),
              IsRefused("input:1: computeDesc is missing or cut short"));
  EXPECT_THAT(ReadText(With(kCublasLt, "cols=48", "cols=40")), IsRefused("does not give 48x8"));
  EXPECT_THAT(ReadText(With(kCublasLt, "cols=48", "cols=4B")), IsRefused("Adesc: cols is \"4B\""));
}

TEST(HipblasLt, TakesOnlyBiasVectorForABias) {
  EXPECT_EQ(RowsIn(std::string(kHipblasLtBench) + "loss 0.5\n" +
                   With(kHipblasLtBench, "--bias_type", "--bias_vector --bias_type")),
            (Rows{"1 gemm 8x48x32 bf16", "1 gemm 8x48x32 bf16 bias"}));
}

TEST(HipblasLt, GivesATypedCommandItsDefaults) {
  EXPECT_EQ(RowsIn("./hipblaslt-bench --sizem=48 -n 8 -k 32\nhipblaslt-bench --help\n"),
            Rows{"1 gemm 8x48x32 f16 layout=nn"});
}

TEST(HipblasLt, ReadsAProfileWithEmptyKeys) {
  EXPECT_EQ(RowsIn(kHipblasLtProfile), Rows{"5 gemm 8x48x32 f16 out_dtype=f32"});
}

TEST(HipblasLt, ReadsResultsUnderRepeatedHeaders) {
  EXPECT_EQ(RowsIn(kHipblasLtResults),
            (Rows{"1 fp8_rowwise 8x48x32 e4m3 bias", "1 gemm 8x48x32 f32 layout=tn batch=2"}));
}

TEST(HipblasLt, ReadsACommandOfSeveralLines) {
  for (const char* text : {
           "hipblaslt-bench -m 384 -n 24 -k 256 \\\n  --transA T --transB N \\\n  --precision "
           "bf16_r\n",
           "X=1 \\\r\nhipblaslt-bench \\ \r\n-m 384 -n 24 -k 256 \\\r\n\r\n--transA T -r "
           "\\\r\nbf16_r",
           "hipblaslt-bench -m 384 -n 24 -k 256\n    --transA T --transB N\n    -r bf16_r\n",
           "hipblaslt-bench -m 384 -n 24 -k 256 --transA T -r bf16_r | tail -n 1\n",
           "hipblaslt-bench -m 384 -n 24 -k 256 --transA T -r bf16_r # -r f32_r\n",
       }) {
    EXPECT_EQ(RowsIn(text), Rows{"1 gemm 24x384x256 bf16"}) << text;
  }
  EXPECT_THAT(ReadText("\nhipblaslt-bench -m 8 \\\n -n 8 -k 8 \\\n"),
              IsRefused("input:2: the command is cut short"));
  EXPECT_THAT(ReadText("hipblaslt-bench -m 8 \\\n -n 8 -k 8\nhipblaslt-bench -m 8\n"),
              IsRefused("input:3: n is missing"));
}

TEST(HipblasLt, TakesEachTypeThatACommandLacksFromItsPrecision) {
  EXPECT_EQ(RowsIn("hipblaslt-bench -m 48 -n 8 -k 32 --transA T --a_type f8_r --b_type f8_r\n"),
            Rows{"1 left out: e4m3 products with f16 output"});
}

TEST(HipblasLt, ReadsMxProducts) {
  const auto command = [](const char* more) {
    return fmt::format("hipblaslt-bench -m 48 -n 8 -k 64 --transA T -r bf16_r {}\n", more);
  };
  EXPECT_EQ(RowsIn(command("--a_type f4_r --b_type f4_r --scaleA 3 --scaleB 1001 --lda 72") +
                   command("--a_type bf6_r --scaleA 3") +
                   command("--a_type f4_r --b_type f6_r --scaleA 3 --scaleB 3") +
                   command("--a_type f4_r --b_type f4_r --scaleA 6 --scaleB 6")),
            (Rows{"1 mx_gemm 8x48x64 mxfp4 out_dtype=bf16 align=16,4,16",
                  "1 mx_gemm 8x48x64 mxfp6_e3m2 out_dtype=bf16 weight_only",
                  "1 left out: mxfp6_e2m3 by mxfp4 products", "1 left out: nvfp4 products"}));
}

TEST(HipblasLt, ReadsGroupsThatShareNAndK) {
  const std::string command =
      "hipblaslt-bench --grouped_gemm -m 48 -n 8 -k 32 -m 48 -n 5 -k 32 --transA T -r bf16_r\n";
  EXPECT_EQ(
      RowsIn(command + With(command, "-m 48", "-m 40") + With(command, "A T", "A N") +
             With(kHipblasLtResults, "T,N,0", "T,N,2")),
      (Rows{"1 grouped_stacked 13x48x32 bf16 groups=2", "1 gemm 8x48x32 f32 layout=tn batch=2",
            "1 left out: grouped products whose groups differ in N or K",
            "1 left out: grouped bf16 products in layout nn",
            "1 left out: grouped products whose extents are not logged"}));
}

TEST(HipblasLt, NamesWhatNoOperationComputes) {
  const auto with = [](const char* more) { return With(kHipblasLtBench, "--transB N", more); };
  EXPECT_EQ(RowsIn(with("--activation_type clamp") + with("--gradient --bias_vector") +
                   with("-n 0") + with("--activation_type none")),
            (Rows{"1 gemm 8x48x32 bf16", "1 left out: bf16 products with a fused CLAMP",
                  "1 left out: bf16 products with a fused gradient",
                  "1 left out: products with an extent of 0"}));
  EXPECT_EQ(RowsIn(With(kHipblasLtProfile, "call_count", "activation: RELU, call_count")),
            Rows{"5 left out: f16 products with a fused RELU and f32 output"});
}

TEST(HipblasLt, ReadsActivations) {
  const auto with = [](const char* more) { return With(kHipblasLtBench, "--transB N", more); };
  EXPECT_EQ(
      RowsIn(with("--activation_type gelu --bias_vector --beta 0.000000") +
             with("--activation_type swish") + with("--activation_type relu --beta 1.0") +
             with("--activation_type gelu --use_e")),
      (Rows{"1 gemm 8x48x32 bf16 bias activation=gelu_tanh", "1 gemm 8x48x32 bf16 activation=silu",
            "1 left out: bf16 products with a fused RELU and a non-zero beta",
            "1 left out: bf16 products with a fused GELU_TANH and an auxiliary output"}));
}

TEST(HipblasLt, RefusesADamagedRow) {
  EXPECT_THAT(ReadText(With(kHipblasLtBench, "-k 32", "")), IsRefused("input:1: k is missing"));
  EXPECT_THAT(ReadText(kHipblasLtBench.substr(0, 80)), IsRefused("cut short"));
  EXPECT_THAT(ReadText(With(kHipblasLtProfile, "5 }", "")), IsRefused("cut short"));
  EXPECT_THAT(ReadText(With(kHipblasLtProfile, "A: T", "A: X")), IsRefused("transA is \"X\""));
  EXPECT_THAT(ReadText(With(kHipblasLtResults, ",f32_r,f32_r,f32_r,0", "")),
              IsRefused("input:6: the row has 9 cells"));
}

TEST(Logs, SayWhenTheyAreMixed) {
  const std::string log = std::string(kCublasLt) + std::string(kHipblasLtBench);
  EXPECT_EQ(RowsIn(log), Rows{"2 gemm 8x48x32 bf16"});
  EXPECT_THAT(NotesOn(log), HasSubstr("mixes formats"));
}

}  // namespace
}  // namespace gemmtune
