// A Sample's results for the layers.
#include <numbers>

#include "ops/experts.h"
#include "tests/emulator/verdict.h"

namespace gemmtune {
namespace {

double ExactActivation(v1::Activation activation, double x) {
  switch (activation) {
    case v1::ACTIVATION_RELU:
      return std::max(x, 0.0);
    case v1::ACTIVATION_SILU:
      return x / (1 + std::exp(-x));
    case v1::ACTIVATION_GELU:
      return x * std::erfc(-x / std::numbers::sqrt2) / 2;
    case v1::ACTIVATION_GELU_TANH:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case v1::ACTIVATION_SWIGLU_CLAMPED:
      return std::min(x, 7.0) / (1 + std::exp(-1.702 * std::min(x, 7.0)));
    default:
      return x;
  }
}

constexpr double kSteepest = 1.13;

}  // namespace

// An exact value, and how far from it a kernel's may be.
struct Sample::Inexact {
  double value = 0;
  double error = 0;
};

GemmSpec Sample::PartSpec(int part) const {
  if (Experts::Of(problem_).has_value()) return *GemmSpec::Of(Experts::PartOf(problem_, part));
  return GemmSpec::Of(problem_)->Part(part);
}

// A token may pick an expert twice. Awkward ids may also be no expert's.
void Sample::DrawIds() {
  Tensor& ids = tensors_.at(v1::SLOT_IDS);
  const int64_t count = problem_.groups();
  ids.ForEach([&](Index index) {
    const int64_t id =
        static_cast<int64_t>(random_() % (awkward_ ? count + 2 : count)) - (awkward_ ? 1 : 0);
    ids.SetCode(index, id);
    ids_.push_back(id);
  });
}

Sample::Inexact Sample::Rounded(const Inexact& number) const {
  const int mantissa_bits = tensors_.at(v1::SLOT_OUT).format().mantissa_bits;
  return {
      number.value,
      number.error + std::ldexp(std::abs(number.value) + number.error, -mantissa_bits - 1) + 1e-5};
}

std::vector<Sample::Inexact> Sample::Token(int64_t row) const {
  std::vector<Inexact> token(problem_.shape(2));
  double squares = 0;
  for (int64_t k = 0; k < std::ssize(token); ++k) {
    token[k].value = tensors_.at(v1::SLOT_A).Value({0, row, k});
    squares += token[k].value * token[k].value;
  }
  for (int64_t k = 0; problem_.norm() && k < std::ssize(token); ++k) {
    token[k] = Rounded({token[k].value / std::sqrt(squares / token.size() + kEps) *
                        tensors_.at(v1::SLOT_NORM).Value({0, 0, k})});
  }
  return token;
}

// The terms' errors are independent, and their sum is allowed three times its bound's root of
// squares.
Sample::Inexact Sample::Product(const std::vector<Inexact>& token, int part, int64_t matrix,
                                int64_t column) const {
  const GemmSpec spec = PartSpec(part);
  const int64_t row = matrix * spec.n + column;
  double sum = 0;
  double squared_errors = 0;
  for (int64_t k = 0; k < spec.k; ++k) {
    const double weight = spec.b.prepacked
                              ? prepacked_[part][row * spec.k + k]
                              : tensors_.at(kWeightSlots[part]).Value({matrix, column, k});
    sum += token[k].value * weight;
    squared_errors += std::pow((token[k].error + std::abs(token[k].value) * 0x1p-18) * weight, 2);
  }
  const double bias = problem_.bias() ? tensors_.at(kBiasSlots[part]).Value({0, 0, row}) : 0;
  return {sum + bias, Rounded({sum, 3 * std::sqrt(squared_errors)}).error};
}

Sample::Inexact Sample::Gate(const Inexact& gate, const Inexact& up) const {
  const bool clamped = problem_.activation() == v1::ACTIVATION_SWIGLU_CLAMPED;
  const double left = ExactActivation(problem_.activation(), gate.value);
  const double right = clamped ? std::clamp(up.value, -7.0, 7.0) + 1 : up.value;
  return Rounded({left * right, kSteepest * gate.error * (std::abs(right) + up.error) +
                                    std::abs(left) * up.error});
}

void Sample::ExpectFused(Verdict& verdict) const {
  const GemmSpec spec = *GemmSpec::Of(problem_);
  for (int64_t row = 0; row < spec.m; ++row) {
    const std::vector<Inexact> token = Token(row);
    for (int part = 0; part < (spec.gated ? 1 : spec.parts()); ++part) {
      for (int64_t column = 0; column < spec.Part(part).n; ++column) {
        const Inexact product = Product(token, part, 0, column);
        Inexact result = spec.gated
                             ? Gate(product, Product(token, 1, 0, column))
                             : Rounded({ExactActivation(problem_.activation(), product.value),
                                        kSteepest * product.error});
        if (spec.residual)
          result = Rounded({result.value + tensors_.at(v1::SLOT_RESIDUAL).Value({0, row, column}),
                            result.error});
        verdict.Expect(kResultSlots[part], {0, row, column}, result.value, result.error);
      }
    }
  }
}

void Sample::ExpectExperts(Verdict& verdict) const {
  const Experts layer = *Experts::Of(problem_);
  for (int64_t row = 0; row < layer.tokens; ++row) {
    const std::vector<Inexact> token = Token(row);
    std::vector<Inexact> sums(layer.hidden);
    for (int64_t pick = row * layer.top_k; pick < (row + 1) * layer.top_k; ++pick) {
      const int64_t expert = ids_[pick];
      if (expert < 0 || expert >= layer.count) continue;
      std::vector<Inexact> inner(layer.width);
      for (int64_t i = 0; i < layer.width; ++i)
        inner[i] = Gate(Product(token, 0, expert, i), Product(token, 1, expert, i));
      const double share = tensors_.at(v1::SLOT_SHARES).Value({0, 0, pick});
      for (int64_t column = 0; column < layer.hidden; ++column) {
        const Inexact term = Product(inner, Experts::kDown, expert, column);
        sums[column].value += share * term.value;
        sums[column].error += std::abs(share) * term.error;
      }
    }
    for (int64_t column = 0; column < layer.hidden; ++column) {
      verdict.Expect(v1::SLOT_OUT, {0, row, column}, sums[column].value,
                     Rounded(sums[column]).error);
    }
  }
}

}  // namespace gemmtune
