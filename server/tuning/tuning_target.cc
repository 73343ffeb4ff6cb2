#include "server/tuning/tuning_target.h"

#include <optional>
#include <utility>

#include "kernels_src/user/triton_family.h"
#include "kernels_src/user/user_family.h"
#include "manifest/check.h"
#include "manifest/kernel.h"
#include "ops/key.h"
#include "ops/names.h"
#include "ops/problem.h"
#include "server/tuning/listing.h"

namespace gemmtune {
namespace {

// A winner serves a range of rows, but its tile may be listed only for the rows that it was tuned
// at.
std::optional<Candidate> AtOtherRows(const Families& built_in, const v1::Winner& winner,
                                     const Target& target) {
  if (!winner.has_problem()) return std::nullopt;
  const Target tuned = {target.device, WithRows(target.problem, RowsOf(winner.problem()))};
  StatusOr<std::vector<Candidate>> listed = ListCandidates(built_in, tuned, {});
  const Candidate* const found = listed.ok() ? CandidateOf(winner, *listed) : nullptr;
  if (found == nullptr) return std::nullopt;
  return MakeCandidate(*found->family, found->config, target);
}

}  // namespace

template <typename Request>
StatusOr<TuningTarget> TuningTarget::From(const Request& request) {
  TuningTarget tuning_target;
  if (!request.has_kernel()) {
    GT_ASSIGN_OR_RETURN(tuning_target.problem_, Normalize(request.problem()));
    GT_ASSIGN_OR_RETURN(tuning_target.scope_, Normalize(request.scope()));
    if (tuning_target.scope_.kernel().empty()) return tuning_target;
    return Unmet("the server keeps no source of {}; tune it with `gemmtune tune --kernel`",
                 tuning_target.scope_.kernel());
  }
  const v1::UserKernel& kernel = request.kernel();
  GT_RETURN_IF_ERROR(CheckKernel(kernel));
  GT_ASSIGN_OR_RETURN(tuning_target.problem_, ProblemFor(kernel, request.problem()));
  GT_ASSIGN_OR_RETURN(tuning_target.scope_, ScopeFor(kernel, request.scope()));
  tuning_target.kernel_ = std::make_shared<v1::UserKernel>(kernel);
  if (!kernel.triton()) tuning_target.own_family_ = MakeUserFamily(kernel, tuning_target.problem_);
  return tuning_target;
}

StatusOr<TuningTarget> TuningTarget::Of(const v1::TuneRequest& request) {
  if (request.has_kernel() && request.across_range()) {
    return BadInput("a user's kernel holds where its manifest says, so it takes no across_range");
  }
  return From(request);
}

StatusOr<TuningTarget> TuningTarget::Of(const v1::CompileRequest& request) { return From(request); }

Status TuningTarget::CheckBackend(const v1::Device& device) const {
  if (is_triton()) {
    if (device.backend() != v1::BACKEND_CPU) return OkStatus();
    return BadInput(
        "{} is a triton kernel, which needs a GPU and not the cpu; `compile --arch` needs none",
        scope_.kernel());
  }
  if (!is_user_kernel() || device.backend() == kernel_->backend()) return OkStatus();
  return BadInput("{} is a {} kernel, but {} takes {} kernels", scope_.kernel(),
                  NameOf(kernel_->backend()), device.arch(), NameOf(device.backend()));
}

Status TuningTarget::DescribeTriton(const Toolchain& toolchain, CompilePool& pool,
                                    const std::stop_token& stop) {
  const Target target = {toolchain.device, problem_};
  const SharedBuild build = pool.Request(toolchain, TritonDescriptionSource(*kernel_, target));
  pool.Wait([&] { return build->done(); }, stop, Clock::time_point::max());
  if (!build->done()) return absl::CancelledError("the request was cancelled");
  const StatusOr<Compilation>& result = build->result();
  if (!result.ok()) {
    return Error(build->had_accident() ? StatusCode::kInternal : StatusCode::kInvalidArgument, "{}",
                 MessageOf(result.status()));
  }
  v1::TritonDescription description;
  description.ParseFromString(result->binary.code());
  GT_ASSIGN_OR_RETURN(own_family_, MakeTritonFamily(*kernel_, target, description));
  return OkStatus();
}

StatusOr<std::vector<Candidate>> TuningTarget::Candidates(const Families& built_in,
                                                          const v1::Device& device) const {
  const Target target = {device, problem_};
  if (!is_user_kernel()) return ListCandidates(built_in, target, scope_);
  GT_RETURN_IF_ERROR(CheckBackend(device));
  GT_ASSIGN_OR_RETURN(std::vector<Candidate> candidates,
                      ListCandidates({own_family_.get()}, target, scope_));
  // A manifest promises nothing about the row counts that it does not rule out.
  for (Candidate& candidate : candidates) candidate.vouches_for_range = false;
  return candidates;
}

void AddRivals(const Families& built_in, const v1::Winner& winner, const Target& target,
               std::vector<Candidate>& candidates) {
  StatusOr<std::vector<Candidate>> others = ListCandidates(built_in, target, {});
  if (!others.ok()) return;
  if (Candidate* const listed = CandidateOf(winner, *others)) {
    listed->is_rival = true;
  } else if (std::optional<Candidate> rival = AtOtherRows(built_in, winner, target)) {
    others->emplace_back(*std::move(rival)).is_rival = true;
  }
  for (Candidate& other : *others) {
    other.may_win = false;
    other.is_baseline &= other.family->is_library();
    if (other.open() && (other.is_rival || other.is_baseline))
      candidates.push_back(std::move(other));
  }
}

}  // namespace gemmtune
