#include "client/workloads/model_traits.h"

#include <map>

namespace gemmtune {

std::optional<unsigned> FindTraits(const std::string& model_type) {
  constexpr unsigned kGpt = kUngated | kBiases | kFusedQkv;
  static const std::map<std::string, unsigned> kTraits = {{"llama", 0},
                                                          {"llama4", 0},
                                                          {"llama4_text", 0},
                                                          {"mistral", 0},
                                                          {"mixtral", 0},
                                                          {"qwen2", kQkvBias},
                                                          {"qwen2_moe", kQkvBias},
                                                          {"qwen2_vl", kQkvBias},
                                                          {"qwen2_5_vl", kQkvBias},
                                                          {"qwen3", 0},
                                                          {"qwen3_moe", 0},
                                                          {"gemma", 0},
                                                          {"gemma2", 0},
                                                          {"gemma3", 0},
                                                          {"gemma3_text", 0},
                                                          {"deepseek", 0},
                                                          {"deepseek_v2", 0},
                                                          {"deepseek_v3", 0},
                                                          {"kimi_k2", 0},
                                                          {"olmo", 0},
                                                          {"olmo2", 0},
                                                          {"olmoe", 0},
                                                          {"granite", 0},
                                                          {"cohere", 0},
                                                          {"gpt_oss", 0},
                                                          {"phi3", kFusedQkv | kFusedGate},
                                                          {"phi", kUngated | kBiases},
                                                          {"gpt2", kGpt},
                                                          {"gpt_bigcode", kGpt},
                                                          {"gpt_neox", kGpt},
                                                          {"bloom", kGpt},
                                                          {"falcon", kUngated | kFusedQkv},
                                                          {"mpt", kUngated | kFusedQkv},
                                                          {"nemotron", kUngated},
                                                          {"opt", kUngated | kBiases},
                                                          {"starcoder2", kUngated | kBiases},
                                                          {"bert", kUngated | kBiases},
                                                          {"roberta", kUngated | kBiases}};
  const auto known = kTraits.find(model_type);
  return known == kTraits.end() ? std::nullopt : std::optional(known->second);
}

}  // namespace gemmtune
