#include "manifest/kernel.h"

#include <algorithm>
#include <vector>

#include "base/hash.h"
#include "base/text.h"
#include "manifest/check.h"
#include "ops/kernel_versions.h"
#include "ops/key.h"
#include "ops/problem.h"
#include "ops/problem_text.h"

namespace gemmtune {
namespace {

v1::Problem PerRequestPartOf(v1::Problem problem) {
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  v1::Problem::GetReflection()->ListFields(problem, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    if (!IsPerRequest(field->name())) v1::Problem::GetReflection()->ClearField(&problem, field);
  }
  return problem;
}

StatusOr<v1::Problem> Combine(v1::Problem problem, const v1::Problem& overriding) {
  problem.MergeFrom(overriding);
  return Normalize(problem);
}

// The message has no map, so it has one encoding.
std::string VersionOf(v1::UserKernel kernel) {
  std::sort(kernel.mutable_params()->begin(), kernel.mutable_params()->end(),
            [](const v1::Parameter& a, const v1::Parameter& b) { return a.name() < b.name(); });
  std::sort(kernel.mutable_constexprs()->begin(), kernel.mutable_constexprs()->end(),
            [](const v1::Constexpr& a, const v1::Constexpr& b) { return a.name() < b.name(); });
  return Sha256(kernel.SerializeAsString()).substr(0, kVersionDigits);
}

}  // namespace

StatusOr<v1::Problem> ProblemFor(const v1::UserKernel& kernel, const v1::Problem& given) {
  GT_ASSIGN_OR_RETURN(const v1::Problem asked, Combine(kernel.problem(), given));
  GT_ASSIGN_OR_RETURN(const v1::Problem own, Combine(kernel.problem(), PerRequestPartOf(given)));
  if (asked.SerializeAsString() == own.SerializeAsString()) return own;
  return BadInput("{} computes {}, and not {}; its manifest says which", kernel.name(),
                  Describe(own), Describe(asked));
}

StatusOr<v1::Scope> ScopeFor(const v1::UserKernel& kernel, v1::Scope given) {
  const std::string version = VersionOf(kernel);
  if ((!given.kernel().empty() && given.kernel() != kernel.name()) ||
      (!given.kernel_version().empty() && given.kernel_version() != version)) {
    return BadInput("the scope names {}, but the kernel is {}@{}", Quoted(KernelNameIn(given)),
                    kernel.name(), version);
  }
  given.set_kernel(kernel.name());
  given.set_kernel_version(version);
  return Normalize(given);
}

}  // namespace gemmtune
