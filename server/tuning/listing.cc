#include "server/tuning/listing.h"

#include <absl/algorithm/container.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "base/text.h"
#include "ops/names.h"
#include "ops/problem_text.h"

namespace gemmtune {
namespace {

using Values = std::map<std::string, std::set<int>>;

bool IsZeroWhenMissing(const std::string& name) { return name == "tma" || name == "persistent"; }

bool Meets(const Config& config, const v1::Restriction& restriction) {
  const auto found = config.find(restriction.name());
  if (found == config.end() && !IsZeroWhenMissing(restriction.name())) return false;
  return absl::c_linear_search(restriction.values(), found == config.end() ? 0 : found->second);
}

bool IsInScope(const Family& family, const Config& config, const v1::Scope& scope) {
  return !(family.is_library() && scope.no_library()) &&
         (scope.family().empty() || scope.family() == family.name()) &&
         absl::c_all_of(scope.restrictions(), [&](const v1::Restriction& restriction) {
           return Meets(config, restriction);
         });
}

std::string Caption(const Target& target) {
  return fmt::format("{} on {}", Describe(target.problem), target.device.arch());
}

Status CheckNames(const v1::Scope& scope, const Values& offered, const Target& target) {
  std::vector<std::string> names;
  for (const auto& [name, unused] : offered) names.push_back(name);
  for (const v1::Restriction& restriction : scope.restrictions()) {
    if (!offered.contains(restriction.name()) && !IsZeroWhenMissing(restriction.name())) {
      return BadInput("no kernel for {} has the parameter {}; they have {}", Caption(target),
                      Quoted(restriction.name()), fmt::join(names, ", "));
    }
  }
  return OkStatus();
}

Status EmptyScope(const v1::Scope& scope, const Values& offered, const Target& target) {
  std::string text = fmt::format("no candidate for {} meets the restrictions", Caption(target));
  for (const v1::Restriction& restriction : scope.restrictions()) {
    const auto found = offered.find(restriction.name());
    text += fmt::format("; {}={} was asked for, and they have {}", restriction.name(),
                        fmt::join(restriction.values(), ","),
                        fmt::join(found == offered.end() ? std::set{0} : found->second, ","));
  }
  return Unmet("{}{}", text, scope.no_library() ? "; the library may not win" : "");
}

// The family of the scope must be one of those that serve the target.
Status CheckFamily(const v1::Scope& scope, const Families& families,
                   const std::set<std::string>& serving, const Target& target) {
  if (scope.family().empty() || serving.contains(scope.family())) return OkStatus();
  const bool exists = std::ranges::count(families, scope.family(), &Family::name) > 0;
  return Error(exists ? StatusCode::kFailedPrecondition : StatusCode::kInvalidArgument,
               "the family {} {}; those for {} are {}", Quoted(scope.family()),
               exists ? "does not serve this problem" : "is unknown", Caption(target),
               fmt::join(serving, ", "));
}

}  // namespace

Candidate MakeCandidate(const Family& family, Config config, const Target& target) {
  Candidate candidate{.family = &family, .config = std::move(config)};
  // The library promises nothing for other row counts.
  candidate.vouches_for_range = !family.is_library();
  candidate.trial.set_family(family.name());
  candidate.trial.mutable_config()->insert(candidate.config.begin(), candidate.config.end());
  if (const std::optional<Skip> skip = family.Check(target, candidate.config)) {
    candidate.Close(skip->status, skip->reason);
  } else {
    candidate.trial.set_estimate_us(family.Estimate(target, candidate.config));
  }
  return candidate;
}

std::vector<Candidate> Shortlist(const Families& families, const Target& target,
                                 const v1::Scope& scope, size_t most) {
  std::multimap<double, std::pair<const Family*, Config>> best;
  for (const Family* family : families) {
    for (Config& config : family->Candidates(target)) {
      if (!IsInScope(*family, config, scope) || family->Check(target, config).has_value()) continue;
      // The library's choices are always tried, whatever their estimates.
      const double estimate = family->is_library() ? 0 : family->Estimate(target, config);
      best.emplace(estimate, std::pair(family, std::move(config)));
      if (best.size() > most) best.erase(std::prev(best.end()));
    }
  }
  std::vector<Candidate> candidates;
  candidates.reserve(best.size());
  for (auto& [estimate, entry] : best) {
    candidates.push_back(MakeCandidate(*entry.first, std::move(entry.second), target));
  }
  return candidates;
}

StatusOr<std::vector<Candidate>> ListCandidates(const Families& families, const Target& target,
                                                const v1::Scope& scope) {
  std::vector<Candidate> candidates;
  Values offered;
  std::set<std::string> serving;
  bool has_default = false;
  bool has_library_default = false;
  for (const Family* family : families) {
    bool& has_baseline = family->is_library() ? has_library_default : has_default;
    std::vector<Config> configs = family->Candidates(target);
    if (!configs.empty()) serving.insert(family->name());
    for (Config& config : configs) {
      if (!scope.restrictions().empty()) {
        for (const auto& [name, value] : config) offered[name].insert(value);
      }
      const bool may_win = IsInScope(*family, config, scope);
      if (!may_win && (!family->is_library() || has_baseline)) continue;
      Candidate candidate = MakeCandidate(*family, std::move(config), target);
      candidate.may_win = may_win;
      candidate.is_baseline = candidate.open() && !std::exchange(has_baseline, true);
      if (may_win || candidate.is_baseline) candidates.push_back(std::move(candidate));
    }
  }
  if (serving.empty()) {
    const std::string cause = MissingInstructions(target);
    return Unmet("there is no kernel for {}{}{}", Caption(target), cause.empty() ? "" : ": ",
                 cause);
  }
  GT_RETURN_IF_ERROR(CheckFamily(scope, families, serving, target));
  GT_RETURN_IF_ERROR(CheckNames(scope, offered, target));
  if (std::ranges::none_of(candidates, &Candidate::may_win)) {
    return EmptyScope(scope, offered, target);
  }
  return candidates;
}

Status NothingRuns(std::span<const Candidate> candidates, const Target& target) {
  std::map<v1::TrialStatus, std::vector<const Candidate*>> by_status;
  for (const Candidate& candidate : candidates) {
    if (candidate.may_win) by_status[candidate.trial.status()].push_back(&candidate);
  }
  std::vector<std::string> counts;
  counts.reserve(by_status.size());
  for (const auto& [status, alike] : by_status) {
    // A compiler's log is what the kernel's author has to go by.
    const size_t longest = status == v1::TRIAL_STATUS_COMPILE_FAILED ? 1500 : 400;
    counts.push_back(fmt::format("{} {} ({}: {})", alike.size(), NameOf(status),
                                 alike.front()->trial.family(),
                                 Printable(alike.front()->trial.reason(), longest)));
  }
  // A precondition that fails tells callers not to ask again.
  const bool may_pass = std::ranges::any_of(candidates, &Candidate::had_accident);
  return Error(may_pass ? StatusCode::kInternal : StatusCode::kFailedPrecondition,
               "no candidate for {} can run: {}", Caption(target), fmt::join(counts, "; "));
}

}  // namespace gemmtune
