#include "client/workloads/product.h"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <map>

#include "client/workloads/values.h"
#include "ops/gemm_spellings.h"
#include "ops/names.h"
#include "ops/problem.h"

namespace gemmtune {
namespace {

struct ScaledFormat {
  std::string_view element;
  Scales scales;
  const char* name;
};

constexpr ScaledFormat kScaledFormats[] = {
    {"e2m1", Scales::kMx, "mxfp4"},
    {"e2m3", Scales::kMx, "mxfp6_e2m3"},
    {"e3m2", Scales::kMx, "mxfp6_e3m2"},
    {"e4m3", Scales::kMx, "mxfp8"},
    {"e2m1", Scales::kNv, "nvfp4"},
    {"e4m3", Scales::kRowBlocks, "1x128-scaled e4m3"},
    {"e4m3", Scales::kSquareBlocks, "128x128-scaled e4m3"},
};

// A GEMM of these inputs is a linear layer with quantized weights.
struct QuantizedInputs {
  std::string_view tokens;  // It is empty if they are bf16 or f16, and so are not rounded.
  std::string_view weights;
  v1::WeightFormat format;
};

constexpr QuantizedInputs kQuantizedInputs[] = {
    {"int8", "int8", v1::WEIGHT_FORMAT_INT8},
    {"1x128-scaled e4m3", "128x128-scaled e4m3", v1::WEIGHT_FORMAT_FP8_BLOCK},
    {"", "int8", v1::WEIGHT_FORMAT_INT8},
    {"", "128x128-scaled e4m3", v1::WEIGHT_FORMAT_FP8_BLOCK},
    {"", "nvfp4", v1::WEIGHT_FORMAT_NVFP4},
};

bool IsHalf(std::string_view type) { return type == "bf16" || type == "f16"; }

const QuantizedInputs* FindQuantized(std::string_view tokens, std::string_view weights) {
  const auto* const found =
      std::ranges::find_if(kQuantizedInputs, [&](const QuantizedInputs& each) {
        return each.weights == weights && each.tokens == (IsHalf(tokens) ? "" : tokens);
      });
  return found == std::end(kQuantizedInputs) ? nullptr : found;
}

// The result is unspecified for a type or a format that no problem has.
v1::DataType TypeNamed(const std::string& name) {
  static const auto kTypes = [] {
    std::map<std::string, v1::DataType> types;
    for (int number = 1; number <= v1::DataType_MAX; ++number) {
      types[NameOf(static_cast<v1::DataType>(number))] = static_cast<v1::DataType>(number);
    }
    return types;
  }();
  const auto found = kTypes.find(name);
  return found == kTypes.end() ? v1::DATA_TYPE_UNSPECIFIED : found->second;
}

// The result is null if no operation takes this type.
const GemmSpelling* SpellingFor(v1::DataType input, Grouping grouping) {
  const auto* const found = std::ranges::find_if(spellings::kAll, [&](const GemmSpelling& each) {
    return each.grouping == grouping &&
           std::ranges::count(each.inputs, input, &Format::element) > 0;
  });
  return found == spellings::kAll.end() ? nullptr : found;
}

bool HasField(const GemmSpelling& spelling, std::string_view field) {
  return spelling.fields.find(field) != std::string_view::npos;
}

bool Gives(const GemmSpelling& spelling, v1::DataType input, v1::DataType out) {
  return std::ranges::any_of(spelling.results, [&](v1::DataType result) {
    return out == (result == GemmSpelling::kOwnType ? input : result);
  });
}

// Only an activation of a bf16 or f16 linear layer can be fused. For anything else this gives the
// words, if any, that its name needs.
std::optional<std::string> MisfitOfFusion(const ProductKind& kind, const GemmSpelling& spelling,
                                          v1::DataType input, const v1::Problem& problem) {
  if (kind.fused.empty()) return std::nullopt;
  const v1::Activation activation = ActivationNamed(kind.fused);
  if (activation == v1::ACTIVATION_UNSPECIFIED || activation == v1::ACTIVATION_SWIGLU_CLAMPED ||
      spelling.op != v1::OPERATION_GEMM || BitsOf(input) != 16) {
    return "";
  }
  if (!kind.out.empty() && TypeNamed(kind.out) != input) return " and " + kind.out + " output";
  if (problem.batch() > 1) return " and a batch";
  if (problem.layout() == v1::LAYOUT_UNSPECIFIED || problem.layout() == v1::LAYOUT_NT) {
    return std::nullopt;
  }
  return fmt::format(" in layout {}", NameOf(problem.layout()));
}

std::string InputType(const std::string& own, const std::string& other) {
  return !own.empty() ? own : !other.empty() ? other : "bf16";
}

// Zero, which is the default, unless the rows are padded.
int AlignmentOf(const LoggedProduct::Matrix& matrix, int64_t rows, int64_t cols,
                v1::DataType type) {
  if (matrix.transposed) std::swap(rows, cols);
  if (rows == 1 || matrix.pitch <= cols || type == v1::DATA_TYPE_UNSPECIFIED) return 0;
  return CommonAlignment(static_cast<uint64_t>(matrix.pitch) * BitsOf(type) / 8);
}

}  // namespace

Scales ScalesOfRecipe(int64_t recipe) {
  constexpr Scales kFromTwo[] = {Scales::kNv, Scales::kMx, Scales::kRowBlocks,
                                 Scales::kSquareBlocks};
  if (recipe <= 1) return Scales::kNotInBlocks;
  return recipe - 2 < std::ssize(kFromTwo) ? kFromTwo[recipe - 2] : Scales::kOtherBlocks;
}

std::string WithScales(const std::string& element, Scales scales) {
  if (scales == Scales::kNotInBlocks) return element;
  for (const ScaledFormat& format : kScaledFormats) {
    if (format.element == element && format.scales == scales) return format.name;
  }
  return "block-scaled " + element;
}

v1::Activation ActivationNamed(std::string_view fused) {
  static const std::map<std::string, v1::Activation> kActivations = {
      {"relu", v1::ACTIVATION_RELU},
      {"silu", v1::ACTIVATION_SILU},
      {"swish", v1::ACTIVATION_SILU},
      {"gelu", v1::ACTIVATION_GELU},
      {"gelutanh", v1::ACTIVATION_GELU_TANH},
      {"gelunew", v1::ACTIVATION_GELU_TANH},
      {"gelupytorchtanh", v1::ACTIVATION_GELU_TANH},
      {"swigluclamped", v1::ACTIVATION_SWIGLU_CLAMPED}};
  const auto found = kActivations.find(KeyOf(fused));
  return found == kActivations.end() ? v1::ACTIVATION_UNSPECIFIED : found->second;
}

std::string EpilogueName(std::string_view spelling, bool has_beta) {
  const std::string name = KeyOf(spelling) == "gelu" ? "GELU_TANH" : FusedName(spelling);
  const bool is_activation = ActivationNamed(name) != v1::ACTIVATION_UNSPECIFIED;
  return is_activation && has_beta ? name + " and a non-zero beta" : name;
}

bool IsNonZero(std::string_view factor) {
  double value = 0;
  return !factor.empty() && (!absl::SimpleAtod(std::string(factor), &value) || value != 0);
}

std::optional<std::string> ChooseOperation(const ProductKind& kind, v1::Problem& problem) {
  const std::string a = InputType(kind.a, kind.b);
  const std::string b = InputType(kind.b, kind.a);
  const auto products = [&] {
    return fmt::format("{}{} products", kind.grouping == Grouping::kNone ? "" : "grouped ",
                       a == b ? a : a + " by " + b);
  };
  const QuantizedInputs* const quantized = FindQuantized(a, b);
  // Such a layer takes tokens of its result's type, and rounds them itself.
  const std::string result = IsHalf(kind.out) ? kind.out : "bf16";
  const v1::DataType input = TypeNamed(quantized == nullptr ? b : IsHalf(a) ? a : result);
  const v1::DataType out = TypeNamed(kind.out);
  const GemmSpelling* const spelling = SpellingFor(input, kind.grouping);
  if (spelling == nullptr) return products();
  const bool weight_only = quantized == nullptr && a != b;
  if (weight_only && (a != "bf16" || !HasField(*spelling, "weight_only"))) return products();
  if (quantized != nullptr && !spelling->takes_weight_formats) return products();
  const auto has = [&](std::string_view field) {
    return quantized == nullptr && HasField(*spelling, field);
  };
  if (const auto misfit = MisfitOfFusion(kind, *spelling, input, problem)) {
    return fmt::format("{} with a fused {}{}", products(), kind.fused, *misfit);
  }
  if (!kind.out.empty() && (quantized == nullptr ? !Gives(*spelling, input, out) : out != input)) {
    return fmt::format("{} with {} output", products(), kind.out);
  }
  if (problem.bias() && !HasField(*spelling, "bias")) return products() + " with a bias";
  if (problem.batch() == 1) problem.clear_batch();
  if (problem.batch() > 1 && !has("batch")) return "batched " + products();
  if (problem.layout() == v1::LAYOUT_NT) problem.clear_layout();
  if (problem.layout() != v1::LAYOUT_UNSPECIFIED && !has("layout")) {
    return fmt::format("{} in layout {}", products(), NameOf(problem.layout()));
  }
  problem.set_op(spelling->op);
  problem.set_dtype(input);
  problem.set_out_dtype(out);
  problem.set_activation(ActivationNamed(kind.fused));
  if (weight_only) problem.set_weight_only(true);
  if (quantized != nullptr) {
    problem.set_weights(quantized->format);
    if (!IsHalf(a)) problem.set_quantize(true);
    // The weights are packed, and the pitch of rounded tokens is not that of the layer's input.
    problem.mutable_align()->clear_b();
    if (!IsHalf(a)) problem.mutable_align()->clear_a();
  }
  return std::nullopt;
}

LoggedProduct FromColumnMajor(LoggedProduct call) {
  std::swap(call.m, call.n);
  std::swap(call.a, call.b);
  std::swap(call.kind.a, call.kind.b);
  return call;
}

v1::Problem ToProblem(const LoggedProduct& product) {
  constexpr v1::Layout kLayouts[2][2] = {{v1::LAYOUT_NN, v1::LAYOUT_NT},
                                         {v1::LAYOUT_TN, v1::LAYOUT_TT}};
  const ProductKind& kind = product.kind;
  v1::Problem problem;
  for (const int64_t extent : {product.m, product.n, product.k}) problem.add_shape(extent);
  problem.set_layout(kLayouts[product.a.transposed][product.b.transposed]);
  problem.set_batch(product.batch);
  if (kind.grouping != Grouping::kNone) problem.set_groups(product.groups);
  problem.set_bias(product.bias);
  problem.set_precise(product.precise);
  problem.set_no_zero_output(product.no_zero_output);
  problem.set_constant_weights(product.constant_weights);
  const v1::DataType a = TypeNamed(InputType(kind.a, kind.b));
  const v1::DataType b = TypeNamed(InputType(kind.b, kind.a));
  const GemmSpelling* const spelling = SpellingFor(b, kind.grouping);
  const v1::DataType out =
      kind.out.empty() && spelling != nullptr ? spelling->DefaultResult(b) : TypeNamed(kind.out);
  problem.mutable_align()->set_a(AlignmentOf(product.a, product.m, product.k, a));
  problem.mutable_align()->set_b(AlignmentOf(product.b, product.k, product.n, b));
  problem.mutable_align()->set_out(AlignmentOf(product.out, product.m, product.n, out));
  return problem;
}

}  // namespace gemmtune
