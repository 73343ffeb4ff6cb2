// From a model's layers to problems: joined as engines join them, and shared among devices.
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <set>

#include "base/numbers.h"
#include "base/text.h"
#include "client/workloads/model.h"
#include "ops/index_shuffle.h"
#include "ops/operation.h"
#include "ops/weight_formats.h"

namespace gemmtune {
namespace {

// One device's share, split as Megatron does it: a block's first GEMM by N, its last by K.
StatusOr<int64_t> ShareOf(const std::vector<Layer::Part>& parts, int64_t devices) {
  using enum Layer::Share;
  int64_t total = 0;
  for (const auto& [size, share, pieces] : parts) {
    if (share == kWhole || share == kUnknown) {
      total += size;
    } else if (share == kVocabulary || pieces % devices == 0 ||
               (share == kKeyValueHeads && devices % pieces == 0)) {
      total += size / pieces * CeilDiv(pieces, devices);
    } else {
      const char* const what = share == kHeads           ? "attention heads"
                               : share == kKeyValueHeads ? "key-value heads"
                                                         : "columns of a layer";
      return BadInput("--tp {} does not divide the {} {}", devices, pieces, what);
    }
  }
  return total;
}

void NoteUnknownShares(const Layers& layers, Tally& tally) {
  std::set<std::string> names;
  for (const Layer& layer : layers) {
    if (layer.n.front().share != Layer::Share::kUnknown) continue;
    std::vector<std::string> words = Split(layer.name, ".");
    std::erase(words, "weight");
    names.insert(words.back());
  }
  if (names.empty()) return;
  tally.Note(
      fmt::format("how engines split these layers is not known, so each GPU has them whole: {}",
                  fmt::join(names, ", ")));
}

// An engine rounds the tokens beforehand, where an operation takes them so.
void TakeRoundedTokens(v1::Problem& problem) {
  const bool by_rows = problem.weights() == v1::WEIGHT_FORMAT_FP8_ROW ||
                       problem.weights() == v1::WEIGHT_FORMAT_FP8_TENSOR;
  if (problem.op() == v1::OPERATION_EXPERTS) return;
  if (!by_rows || !problem.quantize() || problem.dtype() != v1::DATA_TYPE_BF16) return;
  problem.set_op(problem.groups() > 0 ? v1::OPERATION_FP8_GROUPED_STACKED
                                      : v1::OPERATION_FP8_ROWWISE);
  problem.set_dtype(v1::DATA_TYPE_E4M3);
  problem.clear_weights();
  problem.clear_quantize();
  problem.clear_constant_weights();
}

// An engine keeps each weight as [N, K], and joins those of a block that share their input.
Layers AsEnginesRunThem(const Layers& layers) {
  Layers joined;
  absl::flat_hash_map<std::string, size_t> places;
  for (Layer layer : layers) {
    layer.problem.clear_layout();
    TakeRoundedTokens(layer.problem);
    const std::string key =
        fmt::format("{} {} {} {} {}", layer.joint, layer.k.front().size, layer.count,
                    layer.rows_per_token, layer.problem.SerializeAsString());
    const auto [place, is_new] = places.emplace(key, joined.size());
    if (is_new || layer.joint.empty()) {
      joined.push_back(std::move(layer));
    } else {
      std::ranges::copy(layer.n, std::back_inserter(joined[place->second].n));
    }
  }
  return joined;
}

// The problems of one forward pass, before equal ones are merged.
class ForwardPass {
 public:
  ForwardPass(int64_t tokens, int64_t devices, Tally& tally)
      : tokens_(tokens), devices_(devices), tally_(tally) {}

  // A problem that an earlier call has added keeps its count, since both are the same pass.
  Status Add(const Layers& layers) {
    const absl::flat_hash_set<std::string> earlier = added_;
    for (const Layer& layer : layers) {
      v1::Problem problem = layer.problem;
      GT_ASSIGN_OR_RETURN(const int64_t n, ShareOf(layer.n, devices_));
      GT_ASSIGN_OR_RETURN(const int64_t k, ShareOf(layer.k, devices_));
      for (const int64_t extent : {layer.fixed_rows + layer.rows_per_token * tokens_, n, k}) {
        problem.add_shape(extent);
      }
      // A group that is the whole row shrinks with the row.
      if (problem.group_size() > kUsualGroupSize) problem.set_group_size(k);
      if (layer.shuffles && earlier.empty()) GT_RETURN_IF_ERROR(AddShuffle(layer));
      if (earlier.contains(*added_.insert(problem.SerializeAsString()).first)) continue;
      GT_RETURN_IF_ERROR(AddGemm(problem, layer.count));
    }
    return OkStatus();
  }

 private:
  Status AddGemm(const v1::Problem& problem, int64_t count) {
    if (problem.groups() == 0 || problem.dtype() != v1::DATA_TYPE_F32) {
      return tally_.Add(problem, count);
    }
    tally_.LeaveOut("f32 experts", count);
    return OkStatus();
  }

  Status AddShuffle(const Layer& experts) {
    if (experts.problem.groups() > Shuffle::kMostExperts ||
        experts.rows_per_token > std::min(Shuffle::kMostPicks, experts.problem.groups())) {
      tally_.LeaveOut("index_shuffle with so many experts or picks", experts.count);
      return OkStatus();
    }
    v1::Problem shuffle;
    shuffle.set_op(v1::OPERATION_INDEX_SHUFFLE);
    shuffle.add_shape(tokens_);
    shuffle.add_shape(experts.problem.groups());
    shuffle.set_top_k(experts.rows_per_token);
    return tally_.Add(shuffle, experts.count);
  }

  int64_t tokens_;
  int64_t devices_;
  Tally& tally_;
  absl::flat_hash_set<std::string> added_;
};

}  // namespace

Status CheckModelOptions(const ModelOptions& options) {
  if (options.tokens.empty()) {
    return BadInput("a model's configuration does not give M; add --tokens, as in --tokens 1,16");
  }
  if (options.tensor_parallel < 1) {
    return BadInput("--tp is {}, but must be at least 1", options.tensor_parallel);
  }
  for (const int64_t tokens : options.tokens) {
    if (tokens < 1 || tokens > kLargestExtent) {
      return BadInput("--tokens has {}, but each must be from 1 to {}", tokens, kLargestExtent);
    }
  }
  return OkStatus();
}

Status AddLayers(const Layers& all, const ModelOptions& options, Tally& tally) {
  Layers layers;
  Layers compiled;
  for (const Layer& layer : all) (layer.compiled ? compiled : layers).push_back(layer);
  if (options.tensor_parallel > 1) NoteUnknownShares(layers, tally);
  const Layers joined = AsEnginesRunThem(layers);
  // `patch` does not split layers among devices.
  const bool for_patch = options.tensor_parallel == 1 && !options.unfused && !options.one_pass;
  for (const int64_t tokens : options.tokens) {
    ForwardPass pass(tokens, options.tensor_parallel, tally);
    GT_RETURN_IF_ERROR(pass.Add(options.unfused ? layers : joined));
    if (!for_patch) continue;
    GT_RETURN_IF_ERROR(pass.Add(layers));
    GT_RETURN_IF_ERROR(pass.Add(compiled));
  }
  return OkStatus();
}

}  // namespace gemmtune
