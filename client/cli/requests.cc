#include "client/cli/requests.h"

#include <utility>

#include "base/text.h"
#include "client/runtime/devices.h"
#include "ops/key.h"
#include "ops/problem.h"
#include "ops/problem_text.h"

namespace gemmtune {
namespace {

StatusOr<v1::Problem> ProblemOf(const Options& options) {
  v1::Problem problem;
  for (const auto& [name, text] : options.problem)
    GT_RETURN_IF_ERROR(SetField(problem, name, text));
  return Normalize(problem);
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
  GT_ASSIGN_OR_RETURN(*request.mutable_scope(), ScopeOf(options));
  GT_ASSIGN_OR_RETURN(*request.mutable_problem(), ProblemOf(options));
  return request;
}

}  // namespace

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
  *request.mutable_effort() = EffortOf(options);
  return request;
}

StatusOr<v1::LookupRequest> LookupRequestOf(const Options& options) {
  GT_ASSIGN_OR_RETURN(auto request, ScopedProblemOf<v1::LookupRequest>(options));
  GT_ASSIGN_OR_RETURN(*request.mutable_device(), SelectorOf(options));
  return request;
}

StatusOr<v1::CompileRequest> CompileRequestOf(const Options& options) {
  GT_ASSIGN_OR_RETURN(auto request, ScopedProblemOf<v1::CompileRequest>(options));
  request.set_arch(Printable(options.arch, 200));
  request.set_with_plans(!options.output.empty());
  return request;
}

}  // namespace gemmtune
