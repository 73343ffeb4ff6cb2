#include "manifest/triton.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include <cmath>
#include <set>

#include "manifest/expression.h"
#include "manifest/vocabulary.h"
#include "ops/gemm_spec.h"

namespace gemmtune {

std::map<std::string, v1::Argument> TritonArgumentsOf(const v1::Problem& problem,
                                                      const v1::Device& device) {
  std::map<std::string, v1::Argument> arguments = ArgumentsOf(problem);
  arguments["multiprocessors"].mutable_integer()->set_addend(device.multiprocessors());
  const auto add_strides = [&](const std::string& operand, char outer, char inner) {
    arguments[operand + '_' + outer + "_stride"] = arguments.at(operand + "_row_stride");
    arguments[operand + '_' + inner + "_stride"].mutable_integer()->set_addend(1);
  };
  if (const std::optional<GemmSpec> spec = GemmSpec::Of(problem)) {
    spec->a_k_major ? add_strides("a", 'm', 'k') : add_strides("a", 'k', 'm');
    spec->b_k_major ? add_strides("b", 'n', 'k') : add_strides("b", 'k', 'n');
    add_strides("out", 'm', 'n');
  }
  return arguments;
}

std::optional<std::variant<int64_t, float>> NumberIn(const std::string& argument) {
  if (int64_t whole = 0; absl::SimpleAtoi(argument, &whole)) return whole;
  if (float real = 0; absl::SimpleAtof(argument, &real) && std::isfinite(real)) return real;
  return std::nullopt;
}

std::vector<std::string> VariablesUsedBy(const v1::UserKernel& kernel) {
  std::set<std::string> names;
  for (const auto* texts : {&kernel.require(), &kernel.grid()}) {
    for (const std::string& text : *texts) {
      for (std::string& name : Expression::VariablesIn(text)) names.insert(std::move(name));
    }
  }
  return {names.begin(), names.end()};
}

bool MayBeConstantOf(const v1::UserKernel& kernel, const std::string& name) {
  return name == "num_warps" || name == "num_stages" || name == "num_ctas" ||
         absl::StrContains(kernel.source(), name);
}

}  // namespace gemmtune
