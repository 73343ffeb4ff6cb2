#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <optional>
#include <random>

#include "ops/index_shuffle.h"
#include "server/measure/host_numbers.h"
#include "server/measure/reference.h"

namespace gemmtune {
namespace {

enum ShuffleInputs {
  kRandom,
  kTied,
  kAllLeast,
  kSpecial,
  kPart,
  kNoExperts,
  kNoTokens,
  kTooManyTokens
};

// These are the bits of floats, whose upper halves are the same kinds of bf16. There are NaNs,
// infinities, subnormals and zeros, each of either sign.
constexpr std::array<uint32_t, 9> kSpecialScores = {0x7FC00000, 0xFFC10000, 0x7F810000,
                                                    0x7F800000, 0xFF800000, 0x00010000,
                                                    0x80010000, 0x00000000, 0x80000000};

// What a call asks for, beside its scores.
struct Limits {
  int64_t start = 0;
  int64_t end = 0;
  std::optional<int32_t> valid_tokens;
};

Limits LimitsOf(const Shuffle& shuffle, int variant) {
  const int64_t experts = shuffle.experts;
  switch (variant) {
    case kPart:
      return {experts / 3, experts - experts / 4, static_cast<int32_t>(shuffle.tokens * 2 / 3)};
    case kNoExperts:
      return {experts / 2, experts / 2};
    case kNoTokens:
      return {0, experts, -3};
    case kTooManyTokens:
      return {experts - 1, experts, std::numeric_limits<int32_t>::max()};
    default:
      return {0, experts};
  }
}

reference::FillParameters ScoresOf(const reference::Tensor& scores, int variant) {
  reference::FillParameters fill{.target = scores, .seed = v1::SLOT_A, .width = 1};
  if (variant == kTied) fill.distribution = reference::Distribution::kSigns;
  if (variant == kAllLeast) fill.centre = -std::numeric_limits<float>::infinity();
  if (variant == kSpecial) fill.centre = -8;  // Then even a negative zero is picked.
  return fill;
}

// Puts about top_k of them in each row, so that every kind is sometimes the last to be picked.
void PlantSpecialScores(const Shuffle& shuffle, int64_t pitch, std::byte* scores) {
  std::minstd_rand random(1);
  const int size = BytesOf(shuffle.type);
  for (int64_t token = 0; token < shuffle.tokens; ++token) {
    for (int64_t left = shuffle.top_k + token % 4; left > 0; --left) {
      const uint32_t code = kSpecialScores[random() % kSpecialScores.size()] >> (32 - 8 * size);
      std::memcpy(scores + token * pitch + random() % shuffle.experts * size, &code, size);
    }
  }
}

// The first top_k of them are the token's picks.
void RankExperts(std::span<const float> scores, int64_t top_k, std::vector<int32_t>& experts) {
  const auto outranks = [](float a, float b) { return a > b || (std::isnan(a) && !std::isnan(b)); };
  std::iota(experts.begin(), experts.end(), 0);
  std::ranges::partial_sort(experts, experts.begin() + top_k, [&](int32_t a, int32_t b) {
    return outranks(scores[a], scores[b]) || (!outranks(scores[b], scores[a]) && a < b);
  });
}

// The counts, the experts and the tokens, one after another.
std::vector<int32_t> Answer(const Shuffle& shuffle, const Limits& limits, int64_t pitch,
                            const std::byte* scores) {
  const int64_t tokens =
      std::clamp<int64_t>(limits.valid_tokens.value_or(shuffle.tokens), 0, shuffle.tokens);
  std::vector<std::vector<int32_t>> tokens_of(shuffle.experts);
  std::vector<float> row(shuffle.experts);
  std::vector<int32_t> ranked(shuffle.experts);
  for (int32_t token = 0; token < tokens; ++token) {
    Widen(shuffle.type, scores + token * pitch, row);
    RankExperts(row, shuffle.top_k, ranked);
    for (const int32_t expert : std::span(ranked).first(shuffle.top_k)) {
      if (expert >= limits.start && expert < limits.end) tokens_of[expert].push_back(token);
    }
  }

  const int64_t room = shuffle.tokens * shuffle.top_k;
  std::vector<int32_t> answer(shuffle.experts + 2 + 2 * room, reference::kAnyInteger);
  int32_t* const picks = &answer[shuffle.experts + 2];
  int32_t kept = 0;
  for (int32_t expert = 0; expert < shuffle.experts; ++expert) {
    answer[expert] = static_cast<int32_t>(tokens_of[expert].size());
    for (const int32_t token : tokens_of[expert]) {
      picks[kept] = static_cast<int32_t>(expert - limits.start);
      picks[room + kept++] = token;
    }
  }
  answer[shuffle.experts] = static_cast<int32_t>(shuffle.tokens);
  answer[shuffle.experts + 1] = kept;
  return answer;
}

class IndexShuffleReference final : public Reference {
 public:
  // These follow the order of ShuffleInputs.
  std::vector<std::string> Variants(const v1::Problem& /*problem*/) const override {
    return {"random scores",
            "tied scores",
            "every score -inf",
            "NaN, infinite, subnormal and zero scores",
            "some of the experts and tokens",
            "an empty range of experts",
            "a negative count of tokens",
            "one expert and too large a count of tokens"};
  }

  Status Solve(MeasureContext& measure, const v1::Problem& problem, int variant,
               const Placement& placement, std::byte* base, std::byte* want) const override {
    const Shuffle shuffle = *Shuffle::Of(problem);
    const Limits limits = LimitsOf(shuffle, variant);
    const reference::Tensor scores = placement.TensorAt(v1::SLOT_A, base);
    const int64_t bytes = (scores.rows - 1) * scores.pitch + scores.cols * BytesOf(shuffle.type);
    DeviceContext& context = measure.context();
    GT_RETURN_IF_ERROR(measure.kernels().Run(ScoresOf(scores, variant)));
    std::vector<std::byte> copy(bytes);
    GT_RETURN_IF_ERROR(context.Download(copy.data(), scores.data, bytes));
    if (variant == kSpecial) {
      PlantSpecialScores(shuffle, scores.pitch, copy.data());
      GT_RETURN_IF_ERROR(context.Upload(scores.data, copy.data(), bytes));
    }
    if (limits.valid_tokens.has_value()) {
      GT_RETURN_IF_ERROR(context.Upload(placement.TensorAt(v1::SLOT_VALID_TOKENS, base).data,
                                        &*limits.valid_tokens, sizeof(int32_t)));
    }
    const std::vector<int32_t> answer = Answer(shuffle, limits, scores.pitch, copy.data());
    GT_RETURN_IF_ERROR(context.Upload(want, answer.data(), placement.ReferenceBytes()));
    return context.Synchronize();
  }

  void CompleteCall(const v1::Problem& problem, int variant, Call& call) const override {
    const Limits limits = LimitsOf(*Shuffle::Of(problem), variant);
    call.scalars[Shuffle::kExpertStart] = limits.start;
    call.scalars[Shuffle::kExpertEnd] = limits.end;
    if (!limits.valid_tokens.has_value()) call.operands[v1::SLOT_VALID_TOKENS] = {};
  }
};

}  // namespace

const Reference& ShuffleReference() { return Instance<IndexShuffleReference>(); }

}  // namespace gemmtune
