// What the fields of a config.json mean.
#include <absl/strings/ascii.h>

#include <algorithm>

#include "base/text.h"
#include "client/workloads/configuration.h"
#include "client/workloads/model.h"
#include "client/workloads/model_traits.h"
#include "client/workloads/values.h"

namespace gemmtune {
namespace {

using Names = Configuration::Names;

constexpr int64_t kLargestVocabulary = 1 << 30;

unsigned TraitsOf(const Configuration& config, const std::string& architecture, Tally& tally) {
  if (const std::optional<unsigned> known = FindTraits(architecture)) return *known;
  const std::string activation =
      KeyOf(config.Text({"hidden_act", "hidden_activation", "activation_function"}));
  const bool gpt2_names = config.Has({"n_embd"});
  const bool gated = activation == "silu" || activation == "swish" || activation.ends_with("glu") ||
                     (activation.empty() && !gpt2_names);
  tally.Note(fmt::format("model_type {} is not known, so it is read as a plain decoder with {} MLP",
                         Quoted(architecture), gated ? "a gated" : "an ungated"));
  return gated ? 0U : kUngated;
}

void ReadAttention(Configuration& config, Model& model, Tally& tally) {
  const Names heads = {"num_attention_heads", "n_head", "n_heads"};
  model.heads = config.Size(heads);
  const bool one_kv_head =
      config.Flag({"multi_query"}, false) && !config.Flag({"new_decoder_architecture"}, false);
  model.kv_heads = one_kv_head ? 1
                               : config.Size({"num_key_value_heads", "num_kv_heads", "n_kv_heads",
                                              "n_head_kv", "attn_config.kv_n_heads"},
                                             model.heads);
  model.latent.kv_rank = config.Count({"kv_lora_rank"});
  if (model.latent.kv_rank > 0) {
    model.latent.q_rank = config.Count({"q_lora_rank"});
    model.latent.plain_dim = config.Size({"qk_nope_head_dim"});
    model.latent.rotary_dim = config.Count({"qk_rope_head_dim"});
    model.latent.value_dim = config.Size({"v_head_dim"});
  } else if (config.ok() && !config.Has({"head_dim"}) && model.hidden % model.heads != 0) {
    config.Reject(heads,
                  BadInput("{} heads do not divide the hidden size {}, and head_dim is missing",
                           model.heads, model.hidden));
  } else {
    model.head_dim = config.Size({"head_dim"}, model.hidden / model.heads);
  }
  model.attention_layers = model.layers;
  for (const std::string& kind : config.List({"layer_types"})) {
    if (model.attention_layers == 0 ||
        (kind.ends_with("attention") && !kind.starts_with("linear"))) {
      continue;
    }
    --model.attention_layers;
    tally.LeaveOut(fmt::format("layers of type {}", Quoted(kind)));
  }
}

int64_t LayersWithExperts(Configuration& config, int64_t layers) {
  if (config.Has({"moe_layers"})) return std::min(layers, std::ssize(config.List({"moe_layers"})));
  const int64_t first = config.Count({"first_k_dense_replace"});
  const int64_t from_zero = config.Size({"moe_layer_freq"}, 1);
  const int64_t from_one = config.Size({"interleave_moe_layer_step", "decoder_sparse_step"}, 1);
  const std::vector<std::string> dense = config.List({"mlp_only_layers"});
  int64_t count = 0;
  for (int64_t layer = first; layer < layers; ++layer) {
    const bool in_step = layer % from_zero == 0 && (layer + 1) % from_one == 0;
    if (in_step && std::ranges::count(dense, std::to_string(layer)) == 0) ++count;
  }
  return count;
}

void ReadMlps(Configuration& config, const std::string& architecture, Model& model) {
  const Names width = {"intermediate_size", "n_inner", "ffn_dim", "ffn_hidden_size", "d_ff"};
  Model::Experts& experts = model.experts;
  experts.count = config.Count({"num_local_experts", "num_experts", "n_routed_experts"});
  if (experts.count > 1) {
    const Names top_k = {"num_experts_per_tok", "experts_per_token", "moe_topk", "moe_k"};
    experts.top_k = config.Size(top_k, {}, experts.count);
    experts.layers = LayersWithExperts(config, model.layers);
    experts.width = config.Has({"moe_intermediate_size"}) ? config.Size({"moe_intermediate_size"})
                                                          : config.Size(width);
    const int64_t shared = architecture.starts_with("llama4")
                               ? 1
                               : config.Count({"n_shared_experts", "num_shared_experts"});
    const int64_t gated_width = config.Count({"shared_expert_intermediate_size"});
    experts.shared_gate = gated_width > 0;
    experts.shared_width =
        std::max({shared * experts.width, gated_width, config.Count({"shared_intermediate_size"})});
  }
  if (experts.layers == model.layers) return;
  if (config.Has({"intermediate_size_mlp"})) {
    model.mlp_width = config.Size({"intermediate_size_mlp"});
  } else {
    model.mlp_width =
        config.Size(width, model.gated ? std::nullopt : std::optional<int64_t>(4 * model.hidden));
  }
}

void ReadTypes(Configuration& config, Model& model, Tally& tally) {
  const Names dtype = {"torch_dtype", "dtype"};
  if (!config.Has(dtype)) tally.Note("the configuration names no dtype, so it is read as bf16");
  model.type = config.Has(dtype) ? FindType(config.Text(dtype)).value_or("") : "bf16";
  if (model.type != "bf16" && model.type != "f16" && model.type != "f32") {
    config.Reject(dtype, BadInput("the dtype is {}, but must be bfloat16, float16 or float32",
                                  Quoted(config.Text(dtype))));
  }
  const std::string method = config.Text({"quantization_config.quant_method"});
  model.fp8 = KeyOf(method).ends_with("fp8") ||
              KeyOf(config.Text({"quantization_config.quant_algo"})) == "fp8" ||
              (config.Text({"quantization_config.format"}) == "float-quantized" &&
               config.Text({"quantization_config.config_groups.group_0.weights.num_bits"}) == "8");
  if (model.fp8 && config.Has({"quantization_config.weight_block_size"})) {
    tally.Note("the model has an FP8 scale for each block; its products are tuned with one a row");
  } else if (!model.fp8 && !method.empty()) {
    tally.Note(fmt::format("no operation has the quantization {}, so the layers are read as {}",
                           Quoted(method), model.type));
  }
}

}  // namespace

bool IsModelConfiguration(const JsonDocument& document) {
  return Configuration::SectionOf(document).has_value() || document.values.contains("model_type");
}

std::optional<Model> ParseModel(const JsonDocument& document, Tally& tally) {
  Configuration config(document, tally);
  if (config.Flag({"is_encoder_decoder"}, false)) {
    config.Reject({"is_encoder_decoder"},
                  BadInput("an encoder-decoder is not read from its configuration; use a trace"));
    return std::nullopt;
  }
  const std::string architecture = absl::AsciiStrToLower(config.Text({"model_type"}));
  const unsigned traits = TraitsOf(config, architecture, tally);
  Model model;
  model.hidden = config.Size(Configuration::kHiddenSize);
  constexpr int64_t kMostLayers = 4096;
  model.layers =
      config.Size({"num_hidden_layers", "n_layer", "n_layers", "num_layers"}, {}, kMostLayers);
  model.vocabulary = config.Size({"vocab_size"}, 0, kLargestVocabulary);
  if (model.vocabulary == 0) tally.Note("vocab_size is missing, so there is no output layer");
  model.gated = (traits & kUngated) == 0;
  model.born_with_fused_qkv = (traits & kFusedQkv) != 0;
  model.born_with_fused_gate = (traits & kFusedGate) != 0;
  const bool biases =
      config.Flag({"use_bias", "enable_bias", "bias"}, (traits & kOtherBiases) != 0);
  model.mlp_bias = config.Flag({"mlp_bias"}, biases);
  model.output_bias = config.Flag({"attention_bias"}, biases);
  model.qkv_bias =
      config.Flag({"qkv_bias"}, model.output_bias || (traits & kBiases) == unsigned{kQkvBias});
  ReadAttention(config, model, tally);
  ReadMlps(config, architecture, model);
  ReadTypes(config, model, tally);
  if (config.Has({"vision_config.hidden_size", "audio_config.hidden_size"})) {
    tally.Note("only the language model is read, and not its vision or audio encoder");
  }
  return config.ok() ? std::optional(model) : std::nullopt;
}

}  // namespace gemmtune
