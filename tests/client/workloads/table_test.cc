// Tables.

#include "client/workloads/shape_file.h"
#include "tests/client/workloads/reading.h"

namespace gemmtune {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(Table, ReadsAColumnAsAFlag) {
  EXPECT_EQ(RowsIn(kTable), (Rows{"3 gemm 8x16x32 f16 layout=tn batch=4 bias",
                                  "1 fp8_grouped_stacked 64x32x16 e4m3 groups=8", "2 sum 64 f32"}));
}

TEST(Table, MergesWhatIsTheSameProblem) {
  EXPECT_EQ(RowsIn("shape,dtype,batch,count\n8x8x8,,,2\n4x4x4,,,\n8X8X8,BF16,1,5\n"),
            (Rows{"7 gemm 8x8x8 bf16", "1 gemm 4x4x4 bf16"}));
}

TEST(Table, IsTheSameHoweverItIsSaved) {
  for (const char* text : {
           "M,N,K\n16,4096,1280\n",
           "k,m,N\r\n1280,16,4096",
           "M,N,K\r16,4096,1280\r",
           "M;N;K\n16,0;4.096;1 280\n",
           "sep=;\nM;N;K;\n16;4096;1280;\n;;;\n",
           "M\tN\tK\tnote\n16\t4096\t1280\t\n",
           "  M     N \t K\n 16  4096  1280\n",
           "| M | N | K |\n|---|---:|---|\n| 16 | 4096 | 1280 |\n",
           "\"M\", \"N\", \"K\"\n'16', \"4,096\", \"1280\"\n",
           "M,N,K\n16.000,4.096e3,1.28E+03\n",
           "Shapes as M N K\nExported today, by hand\n\nM,N,K\n\n# qkv\n16,4096,1280 # a, b\n",
           "# M N K\n1.6e+01 4096 1280\n",
           "# N,M,K\nM,N,K\n16,4096,1280\nM,N,K\n",
           "#,layer,M (tokens),N,K\n1,\"up #2,\nfused\",16,4096,1280\n,Total,16,4096,1280\n",
           "```csv\nM,N,K,dtype,bias\n16,4096,1280,torch.bfloat16,FALSE\n```\n",
           "M,N,K\n\uFF11\uFF16,4\u00A0096,\x1B[1m1280\x1B[0m\n",
           "shape\n16 \u00D7 4096 \u00D7 1280\n",
           "M,N,K,dtype,note\n16,4096,1280\n",
       }) {
    EXPECT_EQ(RowsIn(text), Rows{"1 gemm 16x4096x1280 bf16"}) << text;
  }
}

TEST(Table, ReadsAitersColumns) {
  EXPECT_EQ(RowsIn("B,M,N,K,bias,dtype,outdtype\n4,8,16,32,True,torch.float16,torch.float32\n"),
            Rows{"1 gemm 8x16x32 f16 out_dtype=f32 batch=4 bias"});
  EXPECT_EQ(RowsIn("M,N,K,q_dtype_w\n8, 16, 32,torch.float8_e4m3fnuz\n8,8,8,torch.int8\n"
                   "4,4,4,torch.int8\n"),
            (Rows{"1 fp8_rowwise 8x16x32 e4m3", "1 gemm 8x8x8 bf16 weights=int8 quantize",
                  "1 gemm 4x4x4 bf16 weights=int8 quantize"}));
}

TEST(Table, ReadsQuantizedInputsAsTheLayersThatTheyAre) {
  const std::pair<const char*, const char*> cases[] = {
      {"int8,int8,f16,,", "1 gemm 8x16x32 f16 weights=int8 quantize"},
      {"f16,int8,,,", "1 gemm 8x16x32 f16 weights=int8"},
      {"bf16,nvfp4,,,", "1 gemm 8x16x32 bf16 weights=nvfp4"},
      {"bf16,int4,,,", "1 left out: bf16 by int4 products"},
      {"f16,int8,bf16,,", "1 left out: f16 by int8 products with bf16 output"},
      {"int8,int8,f32,,", "1 left out: int8 products with f32 output"},
      {"int8,int8,,nn,", "1 left out: int8 products in layout nn"},
      {"int8,int8,,,4", "1 left out: batched int8 products"},
  };
  const std::string header = "shape,a_type,b_type,out_dtype,layout,batch\n8x16x32,";
  for (const auto& [row, expected] : cases) EXPECT_EQ(RowsIn(header + row), Rows{expected}) << row;
  EXPECT_THAT(NotesOn(header + cases[0].first), HasSubstr("also round their tokens"));
}

TEST(Table, TakesAitersFormatFromTheFilesName) {
  const std::pair<const char*, const char*> cases[] = {
      {"a4w4_blockscale_untuned_gemm.csv", "1 mx_gemm 8x16x128 mxfp4 out_dtype=bf16"},
      {"a6w6_blockscale_untuned_gemm.csv", "1 mx_gemm 8x16x128 mxfp6_e2m3 out_dtype=bf16"},
      {"a8w8_blockscale_bpreshuffle_untuned_gemm.csv",
       "1 gemm 8x16x128 bf16 weights=fp8_block quantize"},
      {"a8w8_mxscale_untuned_gemm.csv", "1 left out: block-scaled e4m3 products"},
      {"a8w8_bpreshuffle_mxfp8_untuned_gemm.csv", "1 left out: mxfp8 products"},
      {"asm_a8w8_gemm.csv", "1 gemm 8x16x128 bf16 weights=int8 quantize"},
      {"a8w8_untuned_batched_gemm.csv", "1 left out: a8w8 products"},
      {"Llama-W4A16.csv", "1 left out: w4a16 products"},
      {"bf16_untuned_batched_gemm.csv", "1 gemm 8x16x128 bf16"},
      {"data8w8.csv", "1 gemm 8x16x128 bf16"},
  };
  for (const auto& [name, expected] : cases) {
    EXPECT_EQ(RowsIn("M,N,K\n8, 16, 128\n", {}, name), Rows{expected}) << name;
  }
  EXPECT_THAT(ReadText("M,N,K\n8,8,32\n", {}, "a4w4_gemm.csv").value().notes,
              testing::ElementsAre(HasSubstr("read as mxfp4, as the name of their file")));
}

TEST(Table, PutsItsOwnColumnsBeforeTheFilesName) {
  const char* const name = "a8w8_blockscale_tuned_gemm.csv";
  EXPECT_EQ(
      RowsIn("op,M,N,K,dtype\n,8,8,8,f16\ngemm,4,4,4,\nfp8_rowwise,8,8,8,\n,8,8,8,fp8\n", {}, name),
      (Rows{"1 gemm 8x8x8 f16", "1 gemm 4x4x4 bf16", "1 fp8_rowwise 8x8x8 e4m3",
            "1 gemm 8x8x8 bf16 weights=fp8_block quantize"}));
  EXPECT_EQ(RowsIn("M,N,K,q_dtype_w\n8,8,8,torch.float8_e4m3fn\n", {}, "a8w8_tuned_gemm.csv"),
            Rows{"1 fp8_rowwise 8x8x8 e4m3"});
}

TEST(Table, TakesAitersFormatFromAKernelsName) {
  EXPECT_EQ(RowsIn("cu_num,M,N,K,libtype,kernelId,splitK,us,kernelName\n"
                   "256,1,8,64,asm,2,0,5.4,_ZN5aiter9f4gemm_bf16_per1x32Fp4_8x8E\n"
                   "256,2,8,64,ck,2,0,5.4,a8w8_blockscale_1x128x128_v1\n"
                   "256,3,8,64,asm,2,0,5.4,_ZN5aiter9I8gemm_bf16_perTokenI8_8x8E\n"
                   "256,4,8,64,ck,2,0,5.4,a8w8_rowwise_64x16_v2\n"
                   "256,5,8,64,ck,2,0,5.4,bf16_batched_64x16_v2\n"),
            (Rows{"1 mx_gemm 1x8x64 mxfp4 out_dtype=bf16",
                  "1 gemm 2x8x64 bf16 weights=fp8_block quantize",
                  "1 gemm 3x8x64 bf16 weights=int8 quantize", "1 gemm 5x8x64 bf16",
                  "1 left out: a8w8 products"}));
}

TEST(Table, ReadsRocblasTypes) {
  const std::string text =
      "transA,transB,M,N,batch_count,K,alpha,beta,lda,ldb,ldc,input_type,output_type,compute_type,"
      "solution_index\nT,N,384,24,1,256,1,0,256,256,384,f16_r,f16_r,f32_r,11\n";
  EXPECT_EQ(RowsIn(text), Rows{"1 gemm 24x384x256 f16"});
  EXPECT_EQ(RowsIn(With(text, "384,f16_r,f16_r", "385,f16_r,f32_r")),
            Rows{"1 gemm 24x384x256 f16 out_dtype=f32 align=16,16,4"});
  EXPECT_EQ(RowsIn(With(text, "f16_r,f16_r", "i8_r,i32_r")),
            Rows{"1 left out: int8 products with int32 output"});
}

TEST(Table, IsNotBf16WhereAColumnHintsAtAnotherType) {
  const std::pair<const char*, const char*> cases[] = {
      {"M,N,K,dtpye\n8,8,8,f16\n",
       "input:2: dtpye is \"f16\", which suggests that the inputs are not bf16"},
      {"M,N,K,type\n8,8,8,half\n", "add a dtype column"},
      {"M,N,K,my_dtype\n8,8,8,q4_k\n", "my_dtype is \"q4_k\""},
      {"M,N,K,use_fp8\n8,8,8,True\n", "use_fp8 is"},
      {"M,N,K,dtype,weight_dtype\n8,8,8,bf16,int4\n", "remove this column"},
      {"M,N,K,dtype,quantization\n8,8,8,f16,awq\n", "the inputs are not f16"},
      {"M,N,K,dtype,scale_block\n8,8,8,fp8,128\n", "scale_block is"},
      {"M,N,K,bias,outdtype,splitK,us\n8,8,8,True,torch.bfloat16,0,1.5\n", "splitK marks"},
      {"M,N,K,activation\n8,8,8,fp8\n", "name that column a_type"},
      {"op,shape,activation\ngated,8x8x8,none\n", "but a gate needs one"},
      {"cu_num,M,N,K\n80,8,8,8\n", "cu_num marks"},
      {"transA,transB,M,N,K,lda,rocblas-Gflops\nN,T,8,8,8,8,1.5\n", "rocblas-Gflops marks"},
  };
  for (const auto& [text, words] : cases) EXPECT_THAT(ReadText(text), IsRefused(words)) << text;
}

TEST(Table, IsBf16WhereNoColumnSaysOtherwise) {
  for (const char* text : {
           "M,N,K,type,context,quantity,splitK\n8,8,8,qkv,long,3,2\n",
           "M,N,K,quant,weight_dtype,acc_type,fp8_tflops\n8,8,8,none,bfloat16,f32,1.5\n",
           "M,N,K,dtype,kv_dtype,cu_num,activation\n8,8,8,bf16,fp8,80,none\n",
       }) {
    EXPECT_EQ(RowsIn(text), Rows{"1 gemm 8x8x8 bf16"}) << text;
  }
}

TEST(Table, ChoosesTheOperationByTheTypes) {
  EXPECT_EQ(
      RowsIn("op,shape,a_type,b_type,activation\n,8x8x32,mxfp4,,\n,8x8x32,bf16,mxfp4,\n"
             ",8x8x8,tf32,,\n,8x8x8,,,gelu\nfp8_rowwise,8x8x8,,,SiLU\n"),
      (Rows{"1 mx_gemm 8x8x32 mxfp4", "1 mx_gemm 8x8x32 mxfp4 weight_only", "1 gemm 8x8x8 f32",
            "1 gemm 8x8x8 bf16 activation=gelu", "1 left out: fp8_rowwise with a fused SILU"}));
  EXPECT_THAT(ReadText("op,shape,a_type,b_type\nfp8_rowwise,8x8x8,e4m3,e5m2\n"),
              IsRefused("takes one type"));
}

TEST(Table, ReadsWholeLayersAsItPrintsThem) {
  const std::string text =
      "op,shape,weights,norm,bias,activation,residual,widths,groups,top_k\n"
      "linears,1x48x64,bf16,1,,none,,32 8 8,,\n"
      "gated,1x48x64,int8,1,,,,,,\n"
      "gated,2x48x64,,,,GELU_pytorch_tanh,,,,\n"
      "Linear,1x48x64,f16,,1,ReLU,1,,,\n"
      "experts,1x48x64,mxfp4,,,swiglu_clamped,,,32,4\n";
  const Rows want = {
      "1 linears 1x48x64 bf16 norm widths=32,8,8", "1 gated 1x48x64 bf16 weights=int8 norm",
      "1 gated 2x48x64 bf16 activation=gelu_tanh",
      "1 gemm 1x48x64 f16 bias activation=relu residual",
      "1 experts 1x48x64 bf16 groups=32 top_k=4 weights=mxfp4 activation=swiglu_clamped"};
  EXPECT_EQ(RowsIn(text), want);
  EXPECT_EQ(RowsIn(ToShapeFile(ReadText(text).value().problems)), want);
}

TEST(Table, FusesAnActivationOnlyIntoALinearLayer) {
  const std::pair<const char*, const char*> cases[] = {
      {",int8,,,,swish", "gemm 8x8x8 bf16 weights=int8 quantize activation=silu"},
      {",,,,,tanh", "left out: bf16 products with a fused TANH"},
      {",,,,,swiglu_clamped", "left out: bf16 products with a fused SWIGLU_CLAMPED"},
      {",f32,,,,relu", "left out: f32 products with a fused RELU"},
      {",fp8,,,,relu", "left out: e4m3 products with a fused RELU"},
      {",,f32,,,relu", "left out: bf16 products with a fused RELU and f32 output"},
      {",,,nn,,relu", "left out: bf16 products with a fused RELU in layout nn"},
      {",,,,2,relu", "left out: bf16 products with a fused RELU and a batch"},
      {"gated,,,,,relu2", "left out: gated with a fused RELU2"},
  };
  for (const auto& [row, want] : cases) {
    EXPECT_EQ(
        RowsIn(fmt::format("op,dtype,out_dtype,layout,batch,activation,shape\n{},8x8x8", row)),
        Rows{fmt::format("1 {}", want)});
  }
}

TEST(Table, ReadsMxProductsShufflesAndSums) {
  EXPECT_EQ(RowsIn("op,shape,dtype,weight_only,top_k,dims\n"
                   "mx_gemm,8x8x32,mxfp6_e3m2,1,,\nindex_shuffle,8x16,f32,,4,\n"
                   "sum,4x5x6,bf16,,,0 2\nsum,4x5x6,bf16,,,\"-1,0\"\nsum,4x5x6,,,,\n"),
            (Rows{"1 mx_gemm 8x8x32 mxfp6_e3m2 weight_only", "1 index_shuffle 8x16 f32 top_k=4",
                  "2 sum 4x5x6 bf16 dims=0,2", "1 sum 120 f32"}));
  EXPECT_EQ(RowsIn("op,shape,reduce_dim\nsum,4x5,1.0\n"), Rows{"1 sum 4x5 f32 dims=1"});
}

TEST(Table, NamesWhatNoOperationComputes) {
  EXPECT_EQ(RowsIn("op,shape,dtype,out_dtype,layout,batch\n"
                   ",8x8x8,double,,,\n"
                   ",8x8x8,fp8,half,,\n,8x8x8,fp8,,nn,\n,8x8x8,fp8,,,2\n"),
            (Rows{"1 left out: f64 products", "1 left out: e4m3 products with f16 output",
                  "1 left out: e4m3 products in layout nn", "1 left out: batched e4m3 products"}));
}

TEST(Table, SaysWhatItDidNotRead) {
  EXPECT_THAT(NotesOn("A title\nM,N,K,layuot\n8,8,8,nn\n"),
              AllOf(HasSubstr("not read: \"layuot\""), HasSubstr("are read as bf16"),
                    HasSubstr("line 1 is not a row")));
  EXPECT_THAT(NotesOn("M,N,K\n"), HasSubstr("no rows"));
  EXPECT_THAT(NotesOn(kTable, {.tokens = {1}}), HasSubstr("have no effect"));
  EXPECT_EQ(NotesOn(kTable), "");
}

TEST(Table, RefusesABadRowByLineAndCause) {
  const std::pair<const char*, const char*> cases[] = {
      {"M,N,K\n\n# c\n8,8,4o96\n", "input:4: K is \"4o96\", which is not a whole number"},
      {"M,N,K\r\n8,8,8\r\n8,8.5,8\r\n", "input:3: N is \"8.5\""},
      {"M,N,K\n8,8,8.00000000000000000001\n", "not a whole number"},
      {"M,N,K\n8,0,8\n", "input:2: N is 0"},
      {"M,N,K\n-8,8,8\n", "negative"},
      {"M,N,K\n8,8,99999999999999999999\n", "too large"},
      {"M,N,K\n8,8\n", "K is missing"},
      {"M,N,K\n8,4,096,8\n", "the row has 4 cells, but the header names 3"},
      {"M,N,K,\n8,4,096,8\n", "the row has 4 cells"},
      {"id M N K count\n1 8 8 8 1\n2 8 8 1\n", "input:3: the row has 4 cells"},
      {"M;N;K\n8;4.000;8\n", "may be 4 or a thousand times that"},
      {"M,N,K\n#REF!,8,8\n", "M is \"#REF!\""},
      {"M,N,K,count\n8,8,8, #N/A\n", "count is"},
      {"M,N,K,count\n8,8,8,0\n", "count is 0"},
      {"M,N,K,dtype\n8,8,8,bf61\n", "dtype is \"bf61\""},
      {"M,N,K,bias\n8,8,8,maybe\n", "bias is \"maybe\""},
      {"M,N,K,m\n8,8,8,9\n", "an earlier column"},
      {"shape,M,N,K\n8x8x8,8,8,9\n", "but M, N and K are 8x8x9"},
      {"op,shape\ngem,8x8x8\n", "op is \"gem\""},
      {"op,shape\ngemm,\n", "shape is missing"},
      {"a,M,N,K\n\"x,8,8,8\ny,4,4,4\n", "input:2: a quote opens a cell"},
      {"M,N,K\n8,8,x\nM,N,K\n8,8,8\n", "input:2: K is"},
      {"8,8,8\n", "needs a header"},
  };
  for (const auto& [text, words] : cases) EXPECT_THAT(ReadText(text), IsRefused(words)) << text;
}

TEST(Table, ReportsSeveralBadRowsAtOnce) {
  std::string text = "M,N,K\n";
  for (int i = 0; i < 30; ++i) text += "8,8,x\n8,8,8\n";
  EXPECT_THAT(ReadText(text),
              AllOf(IsRefused("input:2:"), IsRefused("input:20:"), IsRefused("stopped after 10")));
}

TEST(Table, IsColumnMajorWithTransposeColumns) {
  const char* const text = "m,n,k,transA,transB\n48,8,32,T,N\n";
  EXPECT_EQ(RowsIn(text), Rows{"1 gemm 8x48x32 bf16"});
  EXPECT_THAT(NotesOn(text), HasSubstr("column-major"));
}

}  // namespace
}  // namespace gemmtune
