#include "ops/gemm_spellings.h"

#include <string>
#include <vector>

#include "base/text.h"
#include "ops/fusions.h"
#include "ops/names.h"
#include "ops/weight_formats.h"

namespace gemmtune {
namespace {

constexpr int64_t kMostGroups = 65536;

// "bf16, f16 or f32".
std::string Alternatives(std::vector<std::string> names) {
  const std::string last = names.back();
  names.pop_back();
  return names.empty() ? last : fmt::format("{} or {}", fmt::join(names, ", "), last);
}

class SpelledGemm final : public Operation {
 public:
  explicit SpelledGemm(const GemmSpelling& spelling) : spelling_(spelling) {}

  std::vector<std::string> ExtentNames() const override { return {"M", "N", "K"}; }
  std::vector<std::string> Fields() const override {
    std::vector<std::string> fields =
        Split(fmt::format("{} {} {}", spelling_.fields, spelling_.fusions,
                          spelling_.takes_weight_formats ? kWeightFields : ""),
              " ");
    std::erase(fields, "");
    return fields;
  }

  Status Complete(v1::Problem& problem) const override {
    GT_RETURN_IF_ERROR(CompleteWeights(problem));
    GT_RETURN_IF_ERROR(CompleteTypes(problem));
    if (problem.layout() == v1::LAYOUT_UNSPECIFIED && std::ranges::count(Fields(), "layout") > 0) {
      problem.set_layout(v1::LAYOUT_NT);
    }
    if (problem.batch() == 1) problem.clear_batch();
    if (problem.batch() < 0 || problem.batch() > kLargestExtent) {
      return BadInput("batch is {}, but must be from 1 to {}", problem.batch(), kLargestExtent);
    }
    if (spelling_.grouping != Grouping::kNone &&
        (problem.groups() < 1 || problem.groups() > kMostGroups)) {
      return BadInput("groups is {}, but {} needs from 1 to {}", problem.groups(),
                      NameOf(problem.op()), kMostGroups);
    }
    const GemmSpec spec = *GemmSpec::Of(problem);
    if (spec.b.has_block_scales() && !spec.b.prepacked && spec.k % spec.b.scale.k != 0) {
      return BadInput("K is {0}, but must be a multiple of {1}, as each {1} elements share a scale",
                      spec.k, spec.b.scale.k);
    }
    return CompleteFusions(problem);
  }

  std::vector<Operand> Operands(const v1::Problem& problem) const override {
    return GemmSpec::Of(problem)->Operands();
  }

  Work Cost(const v1::Problem& problem) const override { return GemmSpec::Of(problem)->Cost(); }

  Tolerance Accuracy(const v1::Problem& problem) const override {
    return GemmSpec::Of(problem)->Accuracy();
  }

 private:
  Status CompleteTypes(v1::Problem& problem) const {
    if (problem.dtype() == v1::DATA_TYPE_UNSPECIFIED) {
      problem.set_dtype(spelling_.inputs.front().element);
    }
    const v1::DataType input = problem.dtype();
    if (problem.out_dtype() == v1::DATA_TYPE_UNSPECIFIED) {
      problem.set_out_dtype(spelling_.DefaultResult(input));
    }
    std::vector<std::string> inputs;
    for (const Format& format : spelling_.inputs) inputs.push_back(NameOf(format.element));
    if (std::ranges::count(inputs, NameOf(input)) == 0) {
      return BadInput("{} takes {}, not {}", NameOf(problem.op()), Alternatives(inputs),
                      NameOf(input));
    }
    std::vector<std::string> results;
    for (const v1::DataType result : spelling_.results) {
      const bool own = result == GemmSpelling::kOwnType;
      if (problem.out_dtype() == (own ? input : result)) return OkStatus();
      results.push_back(own ? "its own type" : NameOf(result));
    }
    return BadInput("out_dtype is {}, but {} of {} gives {}", NameOf(problem.out_dtype()),
                    NameOf(problem.op()), NameOf(input), Alternatives(results));
  }

  const GemmSpelling& spelling_;
};

}  // namespace

const Operation& OperationFor(const GemmSpelling& spelling) {
  static const std::vector<SpelledGemm> all(spellings::kAll.begin(), spellings::kAll.end());
  return all.at(&spelling - spellings::kAll.data());
}

}  // namespace gemmtune
