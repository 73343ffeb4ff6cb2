#include <algorithm>

#include "base/text.h"
#include "client/workloads/model.h"
#include "client/workloads/values.h"

namespace gemmtune {
namespace {

// A field's spellings, the usual one first.
using Names = std::initializer_list<const char*>;

const Names kHiddenSize = {"hidden_size", "n_embd", "d_model", "n_embed", "dim"};

// Small enough that no product of three overflows.
constexpr int64_t kLargestField = 1 << 20;
constexpr int64_t kLargestVocabulary = 1 << 30;

// What a configuration does not say, as it is in the model's code.
enum Trait : unsigned {
  kUngated = 1,
  kQkvBias = 2,
  kOtherBiases = 4,
  kBiases = kQkvBias | kOtherBiases,
  kFusedQkv = 8,
  kFusedGate = 16,
};

const std::map<std::string, unsigned>& Architectures() {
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
  return kTraits;
}

// Where the language model's fields are. Nothing if they are nowhere.
std::optional<std::string> SectionOf(const JsonDocument& document) {
  for (const std::string section : {"text_config.", "llm_config.", "language_config.", ""}) {
    const auto present = [&](const char* name) { return document.values.contains(section + name); };
    if (std::ranges::any_of(kHiddenSize, present)) return section;
  }
  return std::nullopt;
}

// A bad field is recorded with its line and reads as 1, so that parsing goes on and finds the rest.
class Configuration {
 public:
  Configuration(const JsonDocument& document, Tally& tally)
      : document_(document), section_(SectionOf(document).value_or("")), tally_(tally) {}

  bool ok() const { return ok_; }
  bool Has(Names names) const { return Find(names).value != nullptr; }

  std::string Text(Names names) const { return Find(names).text; }

  std::vector<std::string> List(Names names) const {
    return Has(names) ? Find(names).value->items : std::vector<std::string>();
  }

  // One that must be at least 1, and must be there unless `otherwise` is given.
  int64_t Size(Names names, std::optional<int64_t> otherwise = {}, int64_t most = kLargestField) {
    if (Has(names)) return Number(names, 1, most);
    return otherwise.has_value() ? *otherwise : Fail(1, BadInput("{} is missing", *names.begin()));
  }

  // One that is 0 if it is not there.
  int64_t Count(Names names) { return Has(names) ? Number(names, 0, kLargestField) : 0; }

  bool Flag(Names names, bool otherwise) {
    const Field field = Find(names);
    Record record;
    record.Set(field.name, field.text);
    const StatusOr<bool> flag = record.Flag(field.name, otherwise);
    return flag.ok() ? *flag : Fail(field.value->line, flag.status()) != 0;
  }

  void Reject(Names names, const Status& error) {
    Fail(Has(names) ? Find(names).value->line : 1, error);
  }

 private:
  struct Field {
    std::string name;
    std::string text;
    const JsonValue* value = nullptr;
  };

  // A field that is null is not there.
  Field Find(Names names) const {
    for (const std::string& section : {section_, std::string()}) {
      for (const char* name : names) {
        const auto found = document_.values.find(section + name);
        if (found == document_.values.end()) continue;
        std::string text = fmt::to_string(fmt::join(found->second.items, ", "));
        MakePlain(text);
        text = Split(text, "\n").front();
        if (!text.empty()) return {name, text, &found->second};
      }
    }
    return {};
  }

  int64_t Number(Names names, int64_t least, int64_t most) {
    const Field field = Find(names);
    const StatusOr<int64_t> number = ParseNumber(field.name, field.text);
    if (!number.ok()) return Fail(field.value->line, number.status());
    if (*number >= least && *number <= most) return *number;
    return Fail(field.value->line,
                BadInput("{} is {}, but must be from {} to {}", field.name, *number, least, most));
  }

  int64_t Fail(int64_t line, const Status& error) {
    tally_.Check(line, error);
    ok_ = false;
    return 1;
  }

  const JsonDocument& document_;
  std::string section_;
  Tally& tally_;
  bool ok_ = true;
};

unsigned TraitsOf(const Configuration& config, const std::string& architecture, Tally& tally) {
  const auto known = Architectures().find(architecture);
  if (known != Architectures().end()) return known->second;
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
  return SectionOf(document).has_value() || document.values.contains("model_type");
}

std::optional<Model> ParseModel(const JsonDocument& document, Tally& tally) {
  Configuration config(document, tally);
  if (config.Flag({"is_encoder_decoder"}, false)) {
    config.Reject({"is_encoder_decoder"},
                  BadInput("an encoder-decoder is not read from its configuration; use a trace"));
    return std::nullopt;
  }
  std::string architecture = config.Text({"model_type"});
  std::ranges::transform(architecture, architecture.begin(),
                         [](unsigned char c) { return std::tolower(c); });
  const unsigned traits = TraitsOf(config, architecture, tally);
  Model model;
  model.hidden = config.Size(kHiddenSize);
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
