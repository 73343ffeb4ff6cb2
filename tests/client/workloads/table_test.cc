// Tables.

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
            (Rows{"1 fp8_rowwise 8x16x32 e4m3", "2 left out: int8 products"}));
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
  EXPECT_THAT(NotesOn("A title\nM,N,K,dtpye\n8,8,8,f16\n"),
              AllOf(HasSubstr("not read: \"dtpye\""), HasSubstr("line 1 is not a row")));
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
