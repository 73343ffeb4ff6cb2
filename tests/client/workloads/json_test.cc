// Model configurations.

#include "tests/client/workloads/reading.h"

namespace gemmtune {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::IsSupersetOf;

TEST(Model, FusesAsAServingEngineDoes) {
  EXPECT_EQ(RowsIn(kDenseModel, {.tokens = {4}}),
            (Rows{"3 gemm 4x768x256 f16", "3 gemm 4x256x512 f16", "3 gemm 4x1408x256 f16",
                  "3 gemm 4x256x704 f16", "1 gemm 4x1001x256 f16"}));
  EXPECT_EQ(RowsIn(kDenseModel, {.tokens = {1, 4, 16}}).size(), 15U);
}

TEST(Model, KeepsLayersApartWhenUnfused) {
  EXPECT_EQ(RowsIn(kDenseModel, {.tokens = {4}, .unfused = true}),
            (Rows{"3 gemm 4x512x256 f16", "6 gemm 4x128x256 f16", "3 gemm 4x256x512 f16",
                  "6 gemm 4x704x256 f16", "3 gemm 4x256x704 f16", "1 gemm 4x1001x256 f16"}));
}

TEST(Model, CopiesAKeyValueHeadWhenDevicesOutnumberThem) {
  EXPECT_EQ(RowsIn(kDenseModel, {.tokens = {4}, .tensor_parallel = 8}),
            (Rows{"3 gemm 4x192x256 f16", "3 gemm 4x256x64 f16", "3 gemm 4x176x256 f16",
                  "3 gemm 4x256x88 f16", "1 gemm 4x126x256 f16"}));
}

TEST(Model, KnowsWhatAnArchitectureLeavesUnsaid) {
  EXPECT_EQ(
      RowsIn(R"({"model_type": "gpt2", "n_embd": 64, "n_head": 4, "n_layer": 2,
                       "n_inner": null, "vocab_size": 99})",
             {.tokens = {4}, .unfused = true}),
      (Rows{"2 gemm 4x192x64 bf16 bias", "2 gemm 4x64x64 bf16 bias", "2 gemm 4x256x64 bf16 bias",
            "2 gemm 4x64x256 bf16 bias", "1 gemm 4x99x64 bf16"}));
  EXPECT_THAT(RowsIn(With(kDenseModel, "llama", "qwen2"), {.tokens = {4}}),
              IsSupersetOf({"3 gemm 4x768x256 f16 bias", "3 gemm 4x256x512 f16"}));
  EXPECT_THAT(NotesOn(With(kDenseModel, "llama", "novel"), {.tokens = {4}}),
              HasSubstr("\"novel\" is not known"));
}

TEST(Model, ReadsLatentAttentionAndSharedExperts) {
  EXPECT_EQ(
      RowsIn(kLatentModel, {.tokens = {4}, .tensor_parallel = 2}),
      (Rows{"5 fp8_rowwise 4x208x256 e4m3", "5 fp8_rowwise 4x96x128 e4m3",
            "5 fp8_rowwise 4x144x64 e4m3", "5 fp8_rowwise 4x256x80 e4m3",
            "2 fp8_rowwise 4x704x256 e4m3", "2 fp8_rowwise 4x256x352 e4m3", "3 gemm 4x16x256 bf16",
            "3 index_shuffle 4x16 bf16 top_k=3", "3 fp8_grouped_stacked 12x96x256 e4m3 groups=16",
            "3 fp8_grouped_stacked 12x256x48 e4m3 groups=16", "3 fp8_rowwise 4x192x256 e4m3",
            "3 fp8_rowwise 4x256x96 e4m3", "1 gemm 4x500x256 bf16"}));
  EXPECT_THAT(NotesOn(kLatentModel, {.tokens = {4}}), HasSubstr("scale for each block"));
}

TEST(Model, ReadsInterleavedExpertsUnderTextConfig) {
  const char* const text = R"({"vision_config": {"hidden_size": 7}, "torch_dtype": "float16",
    "text_config": {"model_type": "llama4_text", "hidden_size": 64, "num_attention_heads": 4,
      "num_hidden_layers": 5, "interleave_moe_layer_step": 2, "num_local_experts": 8,
      "num_experts_per_tok": 1, "intermediate_size": 80, "intermediate_size_mlp": 112}})";
  EXPECT_THAT(RowsIn(text, {.tokens = {4}}),
              IsSupersetOf({"3 gemm 4x224x64 f16", "2 gemm 4x160x64 f16", "2 gemm 4x8x64 f16",
                            "2 fp8_grouped_stacked 4x160x64 e4m3 groups=8"}));
  EXPECT_THAT(NotesOn(text, {.tokens = {4}}), HasSubstr("the model's are not FP8"));
}

TEST(Model, NamesLayersThatAreNotAttention) {
  const std::string text =
      With(kDenseModel, "{", R"({"layer_types": ["mamba", "full_attention", "mamba"],)");
  EXPECT_THAT(RowsIn(text, {.tokens = {4}}),
              IsSupersetOf({"1 gemm 4x768x256 f16", "2 left out: layers of type \"mamba\""}));
}

TEST(Model, ToleratesHandEditing) {
  const std::string text = "// mine\n" + With(With(kDenseModel, "256", "\"256.0\" /* was 128 */"),
                                              "\"float16\"", "\"FP16\", \"limit\": Infinity,");
  EXPECT_THAT(RowsIn(text, {.tokens = {4}}), Contains("3 gemm 4x768x256 f16"));
}

TEST(Model, RefusesWhatItCannotRead) {
  const ModelOptions four = {.tokens = {4}};
  EXPECT_THAT(ReadText(kDenseModel), IsRefused("add --tokens"));
  EXPECT_THAT(ReadText(kDenseModel, {.tokens = {0}}), IsRefused("--tokens has 0"));
  EXPECT_THAT(ReadText(kDenseModel, {{4}, 0}), IsRefused("--tp is 0"));
  EXPECT_THAT(ReadText(kDenseModel, {{4}, 3}), IsRefused("--tp 3 does not divide the 8 attention"));
  EXPECT_THAT(ReadText(With(kDenseModel, "704", "7.5"), four),
              IsRefused("input:4: intermediate_size is \"7.5\""));
  EXPECT_THAT(ReadText(With(kDenseModel, ": 8,", ": 0,"), four), IsRefused("input:5: num_att"));
  EXPECT_THAT(ReadText(With(kDenseModel, "256", "null"), four),
              IsRefused("hidden_size is missing"));
  EXPECT_THAT(ReadText(With(kDenseModel, "float16", "int8"), four), IsRefused("input:10: the dt"));
}

}  // namespace
}  // namespace gemmtune
