// For sweeps in which a failing candidate is a bug, and no skip.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "kernels_src/families.h"
#include "kernels_src/framework/family.h"
#include "ops/names.h"
#include "tests/support/device_test.h"

namespace gemmtune {

// The candidates that can run, best estimate first, for each JIT family that has any.
inline std::vector<std::vector<Config>> RunnableByFamily(const Target& target) {
  std::vector<std::vector<Config>> families;
  for (const Family* family : BuiltInFamilies()) {
    if (family->is_library()) continue;
    std::multimap<double, Config> ranked;
    for (const Config& config : family->Candidates(target)) {
      if (!family->Check(target, config)) ranked.emplace(family->Estimate(target, config), config);
    }
    if (ranked.empty()) continue;
    families.emplace_back();
    for (const auto& [estimate, config] : ranked) families.back().push_back(config);
  }
  return families;
}

// A sweep that only JIT kernels can win, and whose winner is checked across its range of rows. It
// is restricted to the values in `config`.
inline v1::TuneRequest JitRequest(const Target& target, const Config& config = {}) {
  v1::TuneRequest request;
  *request.mutable_problem() = target.problem;
  request.mutable_device()->set_id(target.device.id());
  request.set_across_range(true);
  request.mutable_effort()->set_force(true);
  request.mutable_scope()->set_no_library(true);
  for (const auto& [name, value] : config) {
    v1::Restriction& restriction = *request.mutable_scope()->add_restrictions();
    restriction.set_name(name);
    restriction.add_values(value);
  }
  return request;
}

// The message is a Trial or a Winner.
template <typename Message>
std::string DescribeCandidate(const Message& candidate) {
  std::string text = candidate.family();
  for (const auto& [name, value] : Config(candidate.config().begin(), candidate.config().end())) {
    text += fmt::format(" {}={}", name, value);
  }
  return text;
}

// A line for each way in which a JIT family failed, with the first candidate that did.
inline std::vector<std::string> FaultsOf(const StatusOr<v1::TuneResult>& result) {
  if (!result.ok()) return {MessageOf(result.status())};
  std::map<std::pair<std::string, v1::TrialStatus>, std::vector<const v1::Trial*>> failed;
  for (const v1::Trial& trial : result->trials()) {
    const v1::TrialStatus status = trial.status();
    if (trial.family() != "cublaslt" && trial.family() != "library_sequence" &&
        (status == v1::TRIAL_STATUS_COMPILE_FAILED || status == v1::TRIAL_STATUS_WRONG_RESULT ||
         status == v1::TRIAL_STATUS_CRASHED || status == v1::TRIAL_STATUS_TIMED_OUT)) {
      failed[{trial.family(), status}].push_back(&trial);
    }
  }
  std::vector<std::string> faults;
  faults.reserve(failed.size());
  for (const auto& [kind, trials] : failed) {
    faults.push_back(fmt::format("{} {} ({}: {})", trials.size(), NameOf(kind.second),
                                 DescribeCandidate(*trials[0]),
                                 Printable(trials[0]->reason(), 300)));
  }
  return faults;
}

}  // namespace gemmtune
