#include "client/cli/requests.h"

#include <utility>

#include "base/text.h"
#include "manifest/kernel.h"
#include "manifest/reader.h"
#include "ops/kernel_versions.h"
#include "ops/key.h"
#include "ops/problem.h"
#include "ops/problem_text.h"
#include "runtime/devices.h"

namespace gemmtune {
namespace {

// It is not normalized.
StatusOr<v1::Problem> ProblemOf(const Options& options) {
  v1::Problem problem;
  for (const auto& [name, text] : options.problem)
    GT_RETURN_IF_ERROR(SetField(problem, name, text));
  return problem;
}

StatusOr<v1::Restriction> ParseRestriction(const std::string& text) {
  const std::vector<std::string> sides = Split(text, "=");
  if (sides.size() != 2 || sides[0].empty() || sides[1].empty()) {
    return BadInput("--set is {}, but must be NAME=V1,V2", Quoted(text));
  }
  const std::string what = "a value in --set " + Quoted(text);
  GT_ASSIGN_OR_RETURN(const std::vector<int64_t> values, ParseWholeNumbers(what, sides[1]));
  v1::Restriction restriction;
  restriction.set_name(sides[0]);
  for (const int64_t value : values) {
    if (!std::in_range<int32_t>(value)) return BadInput("{} is too large", what);
    restriction.add_values(static_cast<int32_t>(value));
  }
  return restriction;
}

template <typename Request>
StatusOr<Request> ScopedProblemOf(const Options& options) {
  Request request;
  GT_ASSIGN_OR_RETURN(const v1::Scope scope, ScopeOf(options));
  GT_ASSIGN_OR_RETURN(const v1::Problem problem, ProblemOf(options));
  if (options.kernel.empty()) {
    *request.mutable_scope() = scope;
    GT_ASSIGN_OR_RETURN(*request.mutable_problem(), Normalize(problem));
    return request;
  }
  GT_ASSIGN_OR_RETURN(*request.mutable_kernel(), ReadManifest(options.kernel));
  GT_ASSIGN_OR_RETURN(*request.mutable_scope(), ScopeFor(request.kernel(), scope));
  GT_ASSIGN_OR_RETURN(*request.mutable_problem(), ProblemFor(request.kernel(), problem));
  return request;
}

}  // namespace

void DefaultTo(v1::Backend backend, v1::DeviceSelector& selector) {
  if (backend == v1::BACKEND_UNSPECIFIED ||
      selector.selector_case() != v1::DeviceSelector::SELECTOR_NOT_SET)
    return;
  selector.set_id(DeviceId{backend, 0}.ToString());
}

StatusOr<v1::Scope> ScopeOf(const Options& options) {
  if (options.use_persistent && options.no_use_persistent) {
    return BadInput("--use_persistent and --no_use_persistent are mutually exclusive");
  }
  std::vector<std::string> restrictions = options.restrictions;
  if (options.use_persistent) restrictions.emplace_back("persistent=1");
  if (options.no_use_persistent) restrictions.emplace_back("persistent=0");
  if (options.no_use_tma) restrictions.emplace_back("tma=0");
  v1::Scope scope;
  scope.set_no_library(options.no_library);
  scope.set_family(Printable(options.family, 100));
  for (const std::string& text : restrictions) {
    GT_ASSIGN_OR_RETURN(*scope.add_restrictions(), ParseRestriction(text));
  }
  return Normalize(scope);
}

StatusOr<v1::DeviceSelector> SelectorOf(const Options& options) {
  v1::DeviceSelector selector;
  if (!options.target.empty()) selector.set_target(Printable(options.target, 500));
  if (options.device.empty()) return selector;
  GT_ASSIGN_OR_RETURN(const DeviceId id, DeviceId::Parse(options.device));
  selector.set_id(id.ToString());
  return selector;
}

v1::Effort EffortOf(const Options& options) {
  v1::Effort effort;
  effort.set_exhaustive(options.exhaustive);
  effort.set_force(options.force);
  effort.set_budget_seconds(options.budget_seconds);
  effort.set_trial_timeout_seconds(options.trial_timeout_seconds);
  effort.set_retune_noisy(options.stale);
  return effort;
}

StatusOr<v1::TuneRequest> TuneRequestOf(const Options& options) {
  GT_ASSIGN_OR_RETURN(auto request, ScopedProblemOf<v1::TuneRequest>(options));
  GT_ASSIGN_OR_RETURN(*request.mutable_device(), SelectorOf(options));
  if (request.has_kernel()) DefaultTo(request.kernel().backend(), *request.mutable_device());
  *request.mutable_effort() = EffortOf(options);
  return request;
}

StatusOr<v1::LookupRequest> LookupRequestOf(const Options& options) {
  const bool by_name = options.kernel.find_first_of("./") == std::string::npos;
  Options unnamed = options;
  if (by_name) unnamed.kernel.clear();
  GT_ASSIGN_OR_RETURN(const auto asked, ScopedProblemOf<v1::TuneRequest>(unnamed));
  v1::LookupRequest request;
  *request.mutable_problem() = asked.problem();
  *request.mutable_scope() = asked.scope();
  if (by_name) GT_RETURN_IF_ERROR(SetKernelName(*request.mutable_scope(), options.kernel));
  GT_ASSIGN_OR_RETURN(*request.mutable_device(), SelectorOf(options));
  // A GPU need not be the server's own, as it must for tuning.
  if (asked.kernel().backend() == v1::BACKEND_CPU)
    DefaultTo(v1::BACKEND_CPU, *request.mutable_device());
  return request;
}

StatusOr<v1::CompileRequest> CompileRequestOf(const Options& options) {
  GT_ASSIGN_OR_RETURN(auto request, ScopedProblemOf<v1::CompileRequest>(options));
  request.set_arch(Printable(options.arch, 200));
  request.set_with_plans(!options.output.empty());
  return request;
}

}  // namespace gemmtune
