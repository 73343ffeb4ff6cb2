// Profiler traces.

#include <cstring>

#include "tests/client/workloads/reading.h"

namespace gemmtune {
namespace {

using testing::HasSubstr;

struct Event {
  const char* name = "mm";
  const char* dims = "[8,32],[32,48]";
  const char* strides = "[32,1],[1,32]";
  const char* types = R"("float","float")";
  const char* values = "";
  const char* when = R"("ts":0,"dur":1)";
};

// Chrome's other form, a bare array. The name comes last, after what depends on it.
std::string TraceOf(const std::vector<Event>& events) {
  std::vector<std::string> texts;
  texts.reserve(events.size());
  for (const Event& event : events) {
    texts.push_back(fmt::format(R"({{"args":{{"Input Dims":[{}],"Input Strides":[{}],)"
                                R"("Input type":[{}],"Concrete Inputs":[{}]}},)"
                                R"({},"ph":"X","name":"{}{}"}})",
                                event.dims, event.strides, event.types, event.values, event.when,
                                std::strchr(event.name, ':') == nullptr ? "aten::" : "",
                                event.name));
  }
  return fmt::format("[{}]", fmt::join(texts, ",\n"));
}

TEST(Trace, CountsTheProductAndNotTheLayerAroundIt) {
  EXPECT_EQ(RowsIn(kTrace), Rows{"1 gemm 8x48x32 f16 bias"});
}

TEST(Trace, ReadsTheLayoutFromTheStrides) {
  EXPECT_EQ(
      RowsIn(TraceOf({{},
                      {},
                      {.strides = "[32,1],[48,1]"},
                      {.strides = "[1,8],[48,1]"},
                      {.strides = "[1,8],[1,32]"},
                      {.strides = "[64,2],[0,0]"},
                      {.strides = "[33,1],[1,32]"},
                      {.dims = "[1,32],[32,1]", .strides = "[1,1],[1,1]"},
                      {"bmm", "[5,8,32],[5,32,48]", "[256,32,1],[1536,48,1]"}})),
      (Rows{"2 gemm 8x48x32 f32", "2 gemm 8x48x32 f32 layout=nn", "1 gemm 8x48x32 f32 layout=tn",
            "1 gemm 8x48x32 f32 layout=tt", "1 gemm 8x48x32 f32 align=4,16,16", "1 gemm 1x1x32 f32",
            "1 gemm 8x48x32 f32 layout=nn batch=5"}));
  EXPECT_THAT(NotesOn(TraceOf({{.strides = ""}})), HasSubstr("no strides"));
}

TEST(Trace, TakesOnlyAnAddedRowForABias) {
  EXPECT_EQ(RowsIn(With(kTrace, "[[48],", "[[8, 48],")), Rows{"1 gemm 8x48x32 f16"});
  EXPECT_EQ(RowsIn(With(kTrace, R"("1", "1")", R"("0", "1")")), Rows{"1 gemm 8x48x32 f16"});
  EXPECT_EQ(RowsIn(TraceOf(
                {{"baddbmm", "[5,8,48],[5,8,32],[5,32,48]", "", R"("float","float","float")"}})),
            Rows{"1 gemm 8x48x32 f32 batch=5"});
}

TEST(Trace, ReadsAnOutputType) {
  EXPECT_EQ(
      RowsIn(TraceOf({{.types = R"("c10::Half","c10::Half","Scalar")", .values = R"("","","6")"}})),
      Rows{"1 gemm 8x48x32 f16 out_dtype=f32"});
}

TEST(Trace, ReadsScaledProducts) {
  const Event scaled = {"_scaled_mm", "[8,32],[32,48],[8,1],[1,48],[48],[],[],[]", "[32,1],[1,32]",
                        R"("c10::Float8_e4m3fn","c10::Float8_e4m3fn","float","float")",
                        R"("","","","","","","15","True")"};
  Event in_blocks = scaled;
  in_blocks.dims = "[8,32],[32,48],[8,2],[2,3]";
  Event in_one_block = scaled;
  in_one_block.dims = "[8,32],[32,48],[8,1],[1,3]";
  Event with_no_type = scaled;
  with_no_type.types = R"("c10::Float8_e4m3fn","c10::Float8_e4m3fn","float","float","","","")";
  with_no_type.values = "";
  const Event mx = {"_scaled_mm", "[8,32],[32,48],[512],[512]", "[32,1],[1,32]",
                    R"("c10::Float4_e2m1fn_x2","c10::Float4_e2m1fn_x2","c10::Float8_e8m0fnu",)"
                    R"("c10::Float8_e8m0fnu")",
                    scaled.values};
  EXPECT_EQ(RowsIn(TraceOf({scaled, in_blocks, in_one_block, with_no_type, mx})),
            (Rows{"1 fp8_rowwise 8x48x32 e4m3 bias", "1 mx_gemm 8x48x64 mxfp4 out_dtype=bf16",
                  "2 left out: block-scaled e4m3 products",
                  "1 left out: e4m3 products with e4m3 output"}));
}

TEST(Trace, TellsTheUsualBlocksByTheShapesOfTheirScales) {
  Event blocks = {"_scaled_mm", "[8,256],[256,384],[8,2],[2,3]", "[256,1],[1,256]",
                  R"("c10::Float8_e4m3fn","c10::Float8_e4m3fn","float","float")",
                  R"("","","","","","","15","False")"};
  EXPECT_EQ(RowsIn(TraceOf({blocks})), Rows{"1 gemm 8x384x256 bf16 weights=fp8_block quantize"});
  blocks.dims = "[8,256],[256,384],[8,2],[2,384]";
  EXPECT_EQ(RowsIn(TraceOf({blocks})), Rows{"1 left out: block-scaled e4m3 products"});
}

TEST(Trace, ReadsInt8Weights) {
  EXPECT_EQ(RowsIn(TraceOf({{"_weight_int8pack_mm", "[8,32],[48,32],[48]", "[32,1],[32,1],[1]",
                             R"("c10::Half","signed char","c10::Half")"}})),
            Rows{"1 gemm 8x48x32 f16 weights=int8"});
}

TEST(Trace, ReadsScalingRecipes) {
  const std::string trace = TraceOf(
      {{"_scaled_mm_v2", "[16,64],[64,48],[[16,1]],[],[],[[1,48]],[],[],[],[],[],[]",
        "[64,1],[1,64],[[1,1]],[],[],[[48,1]],[],[],[],[],[],[]",
        R"("c10::Float8_e4m3fn","c10::Float8_e4m3fn","TensorList","ScalarList","ScalarList",)"
        R"("TensorList","ScalarList","ScalarList","","Scalar","ScalarList","Scalar")",
        R"("","","","[1]","[]","","[1]","[]","","15","[]","False")"}});
  const auto both = [](const std::string& text, const char* from, const char* to) {
    return With(With(text, from, to), from, to);
  };
  const std::string fp4 = both(trace, "Float8_e4m3fn", "Float4_e2m1fn_x2");
  const std::pair<std::string, const char*> cases[] = {
      {trace, "1 fp8_rowwise 16x48x64 e4m3"},
      {With(trace, "[[1,48]],[],[],[]", "[[1,48]],[],[],[48]"), "1 fp8_rowwise 16x48x64 e4m3 bias"},
      {both(trace, R"("[1]")", R"("[4]")"), "1 left out: 1x128-scaled e4m3 products"},
      {With(With(trace, R"("[1]")", R"("[4]")"), R"("[1]")", R"("[5]")"),
       "1 gemm 16x48x64 bf16 weights=fp8_block quantize"},
      {both(trace, R"("[1]")", R"("[3]")"), "1 left out: mxfp8 products"},
      {both(fp4, R"("[1]")", R"("[3]")"), "1 mx_gemm 16x48x128 mxfp4 out_dtype=bf16"},
      {both(fp4, R"("[1]")", R"("[2, 0]")"), "1 left out: nvfp4 products"},
      {With(trace, R"("15","[]")", R"("15","[0, 0]")"),
       "1 left out: aten::_scaled_mm_v2 with a contraction_dim"},
  };
  for (const auto& [text, expected] : cases) EXPECT_EQ(RowsIn(text), Rows{expected}) << text;
  EXPECT_THAT(ReadText(With(trace, R"("[1]")", R"("")")),
              IsRefused("a scaling recipe, was not recorded"));
  EXPECT_EQ(RowsIn(TraceOf({{"_scaled_addmm", "[8,48],[8,32],[32,48]", "[48,1],[32,1],[1,32]",
                             R"("c10::BFloat16","c10::Float8_e4m3fn","c10::Float8_e4m3fn")",
                             R"("","","","","[0]","[]","","[0]","[]","[]")"}})),
            Rows{"1 fp8_rowwise 8x48x32 e4m3"});
}

TEST(Trace, ReadsGroupedProducts) {
  const char* const halves = R"("c10::BFloat16","c10::BFloat16","int")";
  const char* const fp8 = R"("c10::Float8_e4m3fn","c10::Float8_e4m3fn","float","float","int")";
  const char* const stacked = "[32,1],[1536,1,32]";
  EXPECT_EQ(RowsIn(TraceOf({{"_grouped_mm", "[8,32],[4,32,48],[4]", stacked, halves},
                            {"_grouped_mm", "[4,8,32],[4,32,48]", "[256,32,1],[1536,1,32]", halves},
                            {"_scaled_grouped_mm", "[8,32],[4,32,48],[8],[4,48],[4]", stacked, fp8},
                            {"_scaled_grouped_mm_v2", "[8,32],[4,32,48]", stacked, fp8,
                             R"("","","","[1]","[]","","[1]","[]","","","15","[]")"},
                            {"_grouped_mm", "[8,32],[4,32,48],[4]", "[32,1],[1536,48,1]", halves},
                            {"_grouped_mm", "[8,32],[32,48],[4]", "[1,8],[48,1]", halves}})),
            (Rows{"1 grouped_stacked 8x48x32 bf16 groups=4", "1 gemm 8x48x32 bf16 batch=4",
                  "2 fp8_grouped_stacked 8x48x32 e4m3 groups=4",
                  "1 left out: grouped bf16 products in layout nn",
                  "1 left out: grouped products that share out K or N"}));
}

TEST(Trace, NamesWhatNoOperationComputes) {
  EXPECT_EQ(RowsIn(TraceOf({{.types = R"("signed char","signed char")"},
                            {"_addmm_activation", "[48],[8,32],[32,48]", "",
                             R"("float","float","float")", R"("","","","1","1","True")"},
                            {"_weight_int4pack_mm"}})),
            (Rows{"1 left out: int8 products with int8 output",
                  "1 left out: f32 products with a fused GELU_TANH",
                  "1 left out: aten::_weight_int4pack_mm, which takes int4 weights"}));
}

TEST(Trace, TellsTheCpusGeluFromAGpusEpilogue) {
  const auto activated = [](const char* added, const char* values, const char* when) {
    return Event{
        "_addmm_activation", added, "", R"("c10::Half","c10::Half","c10::Half")", values, when};
  };
  const char* const bias = "[48],[8,32],[32,48]";
  const char* const gelu = R"("","","","1","1","True")";
  const char* const relu = R"("","","","1","1","False")";
  EXPECT_EQ(RowsIn(TraceOf({activated(bias, gelu, R"("ts":10,"dur":9)"),
                            {.name = "gelu_", .when = R"("ts":12,"dur":2)"},
                            activated(bias, gelu, R"("ts":20,"dur":9)"),
                            {.name = "gelu_", .when = R"("ts":30,"dur":2)"},
                            activated(bias, relu, R"("ts":40,"dur":9)"),
                            activated("[8,48],[8,32],[32,48]", relu, R"("ts":50,"dur":9)")})),
            (Rows{"1 gemm 8x48x32 f16 bias activation=gelu",
                  "1 gemm 8x48x32 f16 bias activation=gelu_tanh",
                  "1 gemm 8x48x32 f16 bias activation=relu",
                  "1 left out: f16 products with a fused RELU and a non-zero beta"}));
}

TEST(Trace, ReadsThePackagesOwnCalls) {
  const char* const halves = R"("c10::Half","c10::Half","","","","c10::Half")";
  const char* const bytes = R"("unsigned char","unsigned char","unsigned char","unsigned char")";
  const std::pair<Event, const char*> cases[] = {
      {{"gemmtune::linear", "[2,8,32],[48,32],[48]", "[256,32,1],[32,1]", halves,
        R"("","","","160")"},
       "1 gemm 16x48x32 f16 bias"},
      {{"gemmtune::linear", "[32],[48,32],[]", "[1],[1,48]", halves, R"("","","","8","6")"},
       "1 gemm 1x48x32 f16 out_dtype=f32 layout=nn constant_weights"},
      {{"gemmtune::matmul", "[5,8,32],[32,48]", "[256,32,1],[48,1]"},
       "1 gemm 40x48x32 f32 layout=nn"},
      {{"gemmtune::matmul", "[5,8,32],[32,48]", "[256,1,8],[48,1]"},
       "1 gemm 8x48x32 f32 layout=tn batch=5"},
      {{"gemmtune::matmul", "[8,32],[5,32,48]", "[32,1],[1536,1,32]"},
       "1 gemm 8x48x32 f32 batch=5"},
      {{"gemmtune::fp8_rowwise", "[8,32],[48,32]", "",
        R"("c10::Float8_e4m3fn","c10::Float8_e4m3fn")", R"("","","","","","2")"},
       "1 fp8_rowwise 8x48x32 e4m3 precise"},
      {{"gemmtune::grouped", "[8,32],[4,48,32]", "", halves},
       "1 grouped_stacked 8x48x32 f16 groups=4"},
      {{"gemmtune::grouped_into", "[4,8,32],[4,48,32],[],[],[4],[4,8,48]", "", halves,
        R"("","","","","","","8","4")"},
       "1 grouped_dynamic 8x48x32 f16 groups=4 no_zero_output"},
      {{"gemmtune::mx_gemm", "[8,32],[48,32],[8,2],[48,2]", "", bytes}, "1 mx_gemm 8x48x64 mxfp4"},
      {{"gemmtune::mx_gemm", "[8,48],[48,48],[8,2],[48,2]", "", bytes},
       "1 left out: mxfp6 products, as a trace does not say whether they are E2M3 or E3M2"},
      {{"gemmtune::sum", "[4,5,6],[]", "", R"("float")", R"("","[0, -1]")"},
       "1 sum 4x5x6 f32 dims=0,2"},
      {{"gemmtune::sum", "[4,0],[]", "", R"("float")", R"("","[]")"},
       "1 left out: gemmtune::sum beyond the operation's limits"},
      {{"gemmtune::index_shuffle", "[8,16]", "", R"("float")", R"("","","2")"},
       "1 index_shuffle 8x16 f32 top_k=2"},
  };
  for (const auto& [event, expected] : cases) EXPECT_EQ(RowsIn(TraceOf({event})), Rows{expected});
}

TEST(Trace, DoesNotCountTheCallsThatComputeAnother) {
  const Event grouped = {"_grouped_mm",
                         "[8,32],[2,32,48]",
                         "[32,1],[1536,1,32]",
                         R"("c10::Half","c10::Half")",
                         "",
                         R"("ts":10,"dur":9)"};
  EXPECT_EQ(RowsIn(TraceOf({grouped,
                            {.when = R"("ts":11,"dur":2)"},
                            {.when = R"("ts":14,"dur":2)"},
                            {.when = R"("ts":19,"dur":2)"}})),
            (Rows{"1 grouped_stacked 8x48x32 f16 groups=2", "1 gemm 8x48x32 f32"}));
}

TEST(Trace, CountsWhatATensorSubclassReallyRuns) {
  EXPECT_EQ(RowsIn(TraceOf({{.when = R"("ts":10,"dur":9)"},
                            {.name = "_int_mm",
                             .types = R"("signed char","signed char")",
                             .when = R"("ts":12,"dur":5)"}})),
            Rows{"1 gemm 8x48x32 bf16 weights=int8 quantize"});
}

TEST(Trace, CountsOnlyWhatAutocastReallyRuns) {
  EXPECT_EQ(RowsIn(TraceOf({{.when = R"("ts":10,"dur":9)"},
                            {.types = R"("c10::Half","c10::Half")", .when = R"("ts":12,"dur":5)"},
                            {.when = R"("ts":13,"dur":1,"tid":2)"}})),
            (Rows{"1 gemm 8x48x32 f16", "1 gemm 8x48x32 f32"}));
}

TEST(Trace, RefusesWhatItCannotRead) {
  EXPECT_THAT(ReadText(TraceOf({{}, {.dims = ""}})), IsRefused("input:2: aten::mm has no Input D"));
  EXPECT_THAT(ReadText(TraceOf({{.dims = "[8,32],[16,48]"}})), IsRefused("cannot be multiplied"));
  EXPECT_THAT(ReadText(TraceOf({{.dims = "[8,null],[32,48]"}})), IsRefused("not a whole number"));
  EXPECT_THAT(ReadText(TraceOf({{"relu"}})), IsRefused("has no aten::mm"));
  EXPECT_THAT(ReadText(kTrace.substr(0, 200)), IsRefused("input:3: the JSON is cut short"));
  EXPECT_THAT(ReadText(With(kTrace, "10.5,", "10.5")), IsRefused("input:3: this is not JSON"));
  EXPECT_THAT(ReadText(std::string(kTrace) + std::string(kTrace)), IsRefused("input:9: there is"));
  EXPECT_THAT(ReadText("{\"a\":" + std::string(100000, '[')), IsRefused("nested more than"));
}

}  // namespace
}  // namespace gemmtune
