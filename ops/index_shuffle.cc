#include "ops/index_shuffle.h"

#include <algorithm>

#include "ops/names.h"
#include "ops/problem.h"

namespace gemmtune {

std::optional<Shuffle> Shuffle::Of(const v1::Problem& problem) {
  if (problem.op() != v1::OPERATION_INDEX_SHUFFLE) return std::nullopt;
  return Shuffle{.tokens = problem.shape(0),
                 .experts = problem.shape(1),
                 .top_k = problem.top_k(),
                 .type = problem.dtype()};
}

Status IndexShuffle::Complete(v1::Problem& problem) const {
  if (problem.dtype() == v1::DATA_TYPE_UNSPECIFIED) problem.set_dtype(v1::DATA_TYPE_BF16);
  if (problem.out_dtype() == v1::DATA_TYPE_UNSPECIFIED) problem.set_out_dtype(v1::DATA_TYPE_INT32);
  if (problem.top_k() == 0) problem.set_top_k(1);

  const Shuffle shuffle = *Shuffle::Of(problem);
  if (shuffle.type != v1::DATA_TYPE_BF16 && shuffle.type != v1::DATA_TYPE_F32) {
    return BadInput("index_shuffle takes bf16 or f32, not {}", NameOf(shuffle.type));
  }
  if (problem.out_dtype() != v1::DATA_TYPE_INT32) {
    return BadInput("out_dtype is {}, but index_shuffle gives int32", NameOf(problem.out_dtype()));
  }
  if (shuffle.experts > Shuffle::kMostExperts) {
    return BadInput("E is {}, but must be from 1 to {}", shuffle.experts, Shuffle::kMostExperts);
  }
  const int64_t most = std::min(shuffle.experts, Shuffle::kMostPicks);
  if (shuffle.top_k < 1 || shuffle.top_k > most) {
    return BadInput("top_k is {}, but with {} experts it must be from 1 to {}", shuffle.top_k,
                    shuffle.experts, most);
  }
  if (shuffle.tokens * shuffle.top_k > kLargestExtent) {
    return BadInput("{} tokens with top_k {} make more than {} picks", shuffle.tokens,
                    shuffle.top_k, kLargestExtent);
  }
  return OkStatus();
}

std::vector<Operand> IndexShuffle::Operands(const v1::Problem& problem) const {
  const Shuffle shuffle = *Shuffle::Of(problem);
  const auto integers = [](v1::Slot slot, int64_t count) {
    return Operand{.slot = slot, .type = v1::DATA_TYPE_INT32, .cols = count, .flat = true};
  };
  return {{v1::SLOT_A, shuffle.type, 1, shuffle.tokens, shuffle.experts},
          integers(v1::SLOT_OUT, shuffle.experts + 2),
          integers(v1::SLOT_VALID_TOKENS, 1),
          integers(v1::SLOT_EXPERT_INDICES, shuffle.tokens * shuffle.top_k),
          integers(v1::SLOT_TOKEN_INDICES, shuffle.tokens * shuffle.top_k)};
}

// A comparison for each score.
Work IndexShuffle::Cost(const v1::Problem& problem) const {
  return {.flops = static_cast<double>(problem.shape(0) * problem.shape(1)),
          .bytes = OperandBytes(problem)};
}

}  // namespace gemmtune
