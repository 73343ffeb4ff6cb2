#include "tests/emulator/sample.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/numbers.h"
#include "ops/gemm_spec.h"
#include "ops/problem.h"
#include "tests/emulator/prepacked_sample.h"
#include "tests/emulator/verdict.h"

namespace gemmtune {
namespace {

// The values of a GEMM's operand, with any block scales applied: by batch, line, then K.
std::vector<double> AlongK(const Tensors& tensors, v1::Slot slot, v1::Slot scale_slot,
                           const Format& format, bool k_major) {
  const Tensor& tensor = tensors.at(slot);
  const Operand& shape = tensor.operand();
  std::vector<double> values(shape.batches * shape.rows * shape.cols);
  tensor.ForEach([&](Index i) {
    const int64_t offset = k_major ? i.row * shape.cols + i.col : i.col * shape.rows + i.row;
    double& value = values[i.batch * shape.rows * shape.cols + offset] = tensor.Value(i);
    if (!format.has_block_scales()) return;
    value *= tensors.at(scale_slot).Value({0, i.row / format.scale.rows, i.col / format.scale.k});
  });
  return values;
}

double EntryIf(bool present, const Tensors& tensors, v1::Slot slot, Index index, double absent) {
  return present ? tensors.at(slot).Value(index) : absent;
}

}  // namespace

Sample::Sample(v1::Problem problem, const std::string& arch, bool awkward)
    : problem_(std::move(problem)), awkward_(awkward), random_(RowsOf(problem_) * 2 + awkward) {
  for (const Operand& operand : OperationOf(problem_).Operands(problem_)) {
    if (operand.slot == v1::SLOT_VALID_TOKENS && !awkward) continue;
    const int alignment =
        std::max({AlignmentOf(problem_.align(), operand.slot), BytesOf(operand.type), 1});
    Tensor& tensor =
        tensors_.try_emplace(operand.slot, operand, arch, alignment, awkward).first->second;
    const auto part = std::ranges::find(kWeightSlots, operand.slot) - kWeightSlots.begin();
    if (part < kMostParts && problem_.weights() != v1::WEIGHT_FORMAT_UNSPECIFIED) {
      prepacked_[part] = DrawPrepacked(PartSpec(static_cast<int>(part)), random_, tensor);
    } else if (!IsResult(operand.slot) && operand.slot != v1::SLOT_IDS) {
      DrawNumbers(tensor);
    }
  }
  if (tensors_.contains(v1::SLOT_IDS)) DrawIds();
  if (problem_.norm()) scalars_[LayerScalars::kEps] = std::bit_cast<uint32_t>(kEps);
  if (problem_.quantize()) RoundTokensToFp8();
  if (tensors_.contains(v1::SLOT_ROW_COUNTS)) DrawRowCounts();
  if (tensors_.contains(v1::SLOT_B_SCALE) &&
      tensors_.at(v1::SLOT_B_SCALE).operand().type == v1::DATA_TYPE_E8M0)
    DrawMxScales();
  if (problem_.op() == v1::OPERATION_INDEX_SHUFFLE) DrawRouting();
}

// Any code of a microscaling format. Otherwise either sign, and from a quarter to two in size, so
// that no term is too small to be missed.
void Sample::DrawNumbers(Tensor& tensor) {
  const wave::Format& format = tensor.format();
  const uint32_t quarter = (format.bias - 2) << format.mantissa_bits;
  tensor.ForEach([&](Index index) {
    const uint32_t bits = random_();
    const uint32_t magnitude = quarter + bits / 2 % (3 << format.mantissa_bits);
    tensor.SetCode(index, format.bits() < 8 ? bits : magnitude + bits % 2 * format.sign());
  });
}

void Sample::DrawRowCounts() {
  const int64_t rows = RowsOf(problem_);
  const int64_t groups = problem_.groups();
  const bool stacked = GemmSpec::Of(problem_)->grouping == Grouping::kContiguous;
  const int64_t most = stacked ? CeilDiv(3 * rows, 2 * groups) : rows;
  for (int64_t group = 0; group < groups; ++group) {
    row_counts_.push_back(group % 4 == 1 ? 0 : 1 + static_cast<int64_t>(random_() % most));
  }
  if (awkward_) {
    if (groups > 1) row_counts_[1] = -3;
    row_counts_[groups - 1 - groups / 4] = (int64_t{1} << 40) + 1;
  }
  for (int64_t group = 0; group < groups; ++group) {
    tensors_.at(v1::SLOT_ROW_COUNTS).SetCode({0, 0, group}, row_counts_[group]);
  }
}

// Results stay within f16's range. Extreme scales of A are undone by those of B.
void Sample::DrawMxScales() {
  const bool extreme = awkward_ && !problem_.weight_only();
  for (const auto& [slot, sign] : {std::pair(v1::SLOT_A_SCALE, 1), {v1::SLOT_B_SCALE, -1}}) {
    if (!tensors_.contains(slot)) continue;
    Tensor& scales = tensors_.at(slot);
    const int shift = extreme ? sign * 100 : 0;
    scales.ForEach([&](Index index) {
      scales.SetCode(index, 123 + random_() % 4 + (index.col % 3 - 1) * shift);
    });
    const Operand& shape = scales.operand();
    if (awkward_ && shape.rows > 2) scales.SetCode({0, shape.rows / 2, shape.cols - 1}, 0xFF);
  }
}

// Each token then has three bits of mantissa, and each row 1.75 as its largest. So a kernel that
// rounds them to E4M3 changes none.
void Sample::RoundTokensToFp8() {
  Tensor& tokens = tensors_.at(v1::SLOT_A);
  const wave::Format& format = tokens.format();
  const int dropped = format.mantissa_bits - 3;
  const uint32_t largest = (format.bias * 8 + 6) << dropped;
  tokens.ForEach([&](Index index) {
    const uint32_t code = tokens.Code(index) >> dropped << dropped;
    const bool is_largest = index.col == index.row * 37 % tokens.operand().cols;
    tokens.SetCode(index, (code & format.sign()) |
                              (is_largest ? largest : std::min(code & ~format.sign(), largest)));
  });
}

void Sample::DrawRouting() {
  const int64_t tokens = problem_.shape(0);
  const int64_t experts = problem_.shape(1);
  scalars_ = {0, experts};
  if (!awkward_) return;
  scalars_ = {experts / 5, experts - experts / 4};
  tensors_.at(v1::SLOT_VALID_TOKENS)
      .SetCode({}, tokens % 2 == 0 ? tokens - tokens / 3 : tokens + 5);

  Tensor& scores = tensors_.at(v1::SLOT_A);
  const uint32_t sign = scores.format().sign();
  const uint32_t infinity = sign - (1U << scores.format().mantissa_bits);
  const std::array<uint32_t, 5> magnitudes = {0, 1, sign / 2, infinity, infinity + 1};
  scores.ForEach([&](Index index) {
    if (index.row % 2 == 1) return;
    const uint32_t bits = random_();
    const uint32_t choices = 1 + index.row / 2 % magnitudes.size();
    scores.SetCode(index, magnitudes[bits / 2 % choices] + bits % 2 * sign);
  });
}

Status Sample::Check(const Tensors& after) const {
  Verdict verdict(tensors_, after);
  if (problem_.op() == v1::OPERATION_SUM) {
    ExpectSum(verdict);
  } else if (problem_.op() == v1::OPERATION_INDEX_SHUFFLE) {
    ExpectShuffle(verdict);
  } else if (problem_.op() == v1::OPERATION_EXPERTS) {
    ExpectExperts(verdict);
  } else if (GemmSpec::Of(problem_)->fused()) {
    ExpectFused(verdict);
  } else {
    ExpectProduct(verdict);
  }
  return verdict.Conclude();
}

void Sample::ExpectProduct(Verdict& verdict) const {
  const int64_t m = problem_.shape(0);
  const int64_t n = problem_.shape(1);
  const int64_t k = problem_.shape(2);
  const GemmSpec spec = *GemmSpec::Of(problem_);
  const auto a = AlongK(tensors_, v1::SLOT_A, v1::SLOT_A_SCALE, spec.a, spec.a_k_major);
  const auto b = spec.b.prepacked
                     ? prepacked_[0]
                     : AlongK(tensors_, v1::SLOT_B, v1::SLOT_B_SCALE, spec.b, spec.b_k_major);
  const auto expect_row = [&](int64_t batch, int64_t row, int64_t group) {
    for (int64_t col = 0; col < n; ++col) {
      double sum = 0;
      double magnitude = 0;
      for (int64_t i = 0; i < k; ++i) {
        const double term = a[(batch * m + row) * k + i] * b[(group * n + col) * k + i];
        sum += term;
        magnitude += std::abs(term);
      }
      const double scale =
          EntryIf(spec.a.has_row_scales(), tensors_, v1::SLOT_A_SCALE, {batch, 0, row}, 1) *
          EntryIf(tensors_.contains(v1::SLOT_B_SCALE) && spec.b.has_row_scales(), tensors_,
                  v1::SLOT_B_SCALE, {group, 0, col}, 1);
      const double bias = EntryIf(spec.bias, tensors_, v1::SLOT_BIAS, {0, 0, col}, 0);
      verdict.ExpectNear({batch, row, col}, sum * scale + bias,
                         magnitude * std::abs(scale) + std::abs(bias));
    }
  };

  const bool stacked = GemmSpec::Of(problem_)->grouping == Grouping::kContiguous;
  int64_t first = 0;
  for (int64_t group = 0; group < tensors_.at(v1::SLOT_B).operand().batches; ++group) {
    const int64_t count =
        row_counts_.empty() ? m : std::clamp<int64_t>(row_counts_[group], 0, m - first);
    for (int64_t row = 0; row < count; ++row) expect_row(stacked ? 0 : group, first + row, group);
    if (stacked) {
      first += count;
    } else if (!problem_.no_zero_output()) {
      for (int64_t i = count * n; i < m * n; ++i) {
        verdict.Expect(v1::SLOT_OUT, {group, i / n, i % n}, 0);
      }
    }
  }
}

void Sample::ExpectSum(Verdict& verdict) const {
  const Tensor& input = tensors_.at(v1::SLOT_A);
  std::vector<double> sums(tensors_.at(v1::SLOT_OUT).operand().cols);
  std::vector<double> magnitudes(sums.size());
  input.ForEach([&](Index index) {
    int64_t rest = index.col;
    int64_t result = 0;
    int64_t stride = 1;
    for (int d = problem_.shape_size() - 1; d >= 0; rest /= problem_.shape(d--)) {
      if (std::ranges::count(problem_.dims(), d) != 0) continue;
      result += rest % problem_.shape(d) * stride;
      stride *= problem_.shape(d);
    }
    sums[result] += input.Value(index);
    magnitudes[result] += std::abs(input.Value(index));
  });
  tensors_.at(v1::SLOT_OUT).ForEach([&](Index index) {
    verdict.ExpectNear(index, sums[index.col], magnitudes[index.col]);
  });
}

void Sample::ExpectShuffle(Verdict& verdict) const {
  const int64_t tokens = problem_.shape(0);
  const int64_t experts = problem_.shape(1);
  const double valid = EntryIf(tensors_.contains(v1::SLOT_VALID_TOKENS), tensors_,
                               v1::SLOT_VALID_TOKENS, {}, tokens);
  std::vector<std::vector<int64_t>> picked_by(experts);
  for (int64_t token = 0; token < tokens && token < valid; ++token) {
    std::vector<std::pair<bool, double>> scores;
    for (int64_t expert = 0; expert < experts; ++expert) {
      const double score = tensors_.at(v1::SLOT_A).Value({0, token, expert});
      scores.emplace_back(std::isnan(score), std::isnan(score) ? 0 : score);
    }
    std::vector<int64_t> ranking(experts);
    std::iota(ranking.begin(), ranking.end(), 0);
    std::ranges::stable_sort(ranking, std::greater(), [&](int64_t e) { return scores[e]; });
    for (int64_t pick = 0; pick < problem_.top_k(); ++pick)
      picked_by[ranking[pick]].push_back(token);
  }

  int64_t kept = 0;
  for (int64_t expert = 0; expert < experts; ++expert) {
    if (expert < scalars_[0] || expert >= scalars_[1]) picked_by[expert].clear();
    verdict.Expect(v1::SLOT_OUT, {0, 0, expert}, picked_by[expert].size());
    for (const int64_t token : picked_by[expert]) {
      verdict.Expect(v1::SLOT_EXPERT_INDICES, {0, 0, kept}, expert - scalars_[0]);
      verdict.Expect(v1::SLOT_TOKEN_INDICES, {0, 0, kept++}, token);
    }
  }
  verdict.Expect(v1::SLOT_OUT, {0, 0, experts}, tokens);
  verdict.Expect(v1::SLOT_OUT, {0, 0, experts + 1}, kept);
  for (; kept < tokens * problem_.top_k(); ++kept) {
    verdict.AllowAnything(v1::SLOT_EXPERT_INDICES, {0, 0, kept});
    verdict.AllowAnything(v1::SLOT_TOKEN_INDICES, {0, 0, kept});
  }
}

}  // namespace gemmtune
