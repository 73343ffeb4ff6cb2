#include "server/tuning/subject.h"

#include "kernels_src/user/user_family.h"
#include "manifest/check.h"
#include "manifest/kernel.h"
#include "ops/key.h"
#include "ops/names.h"
#include "ops/problem.h"
#include "server/tuning/listing.h"

namespace gemmtune {

template <typename Request>
StatusOr<Subject> Subject::From(const Request& request) {
  Subject subject;
  if (!request.has_kernel()) {
    GT_ASSIGN_OR_RETURN(subject.problem_, Normalize(request.problem()));
    GT_ASSIGN_OR_RETURN(subject.scope_, Normalize(request.scope()));
    if (subject.scope_.kernel().empty()) return subject;
    return Unmet("the server keeps no source of {}; tune it with `gemmtune tune --kernel`",
                 subject.scope_.kernel());
  }
  const v1::UserKernel& kernel = request.kernel();
  GT_RETURN_IF_ERROR(CheckKernel(kernel));
  GT_ASSIGN_OR_RETURN(subject.problem_, ProblemFor(kernel, request.problem()));
  GT_ASSIGN_OR_RETURN(subject.scope_, ScopeFor(kernel, request.scope()));
  subject.own_family_ = MakeUserFamily(kernel, subject.problem_);
  subject.own_backend_ = kernel.backend();
  return subject;
}

StatusOr<Subject> Subject::Of(const v1::TuneRequest& request) {
  if (request.has_kernel() && request.across_range()) {
    return BadInput("a user's kernel holds where its manifest says, so it takes no across_range");
  }
  return From(request);
}

StatusOr<Subject> Subject::Of(const v1::CompileRequest& request) { return From(request); }

StatusOr<std::vector<Candidate>> Subject::Candidates(const Families& built_in,
                                                     const v1::Device& device) const {
  const Target target = {device, problem_};
  if (!is_user_kernel()) return ListCandidates(built_in, target, scope_);
  if (device.backend() != own_backend_) {
    return BadInput("{} is a {} kernel, but {} takes {} kernels", scope_.kernel(),
                    NameOf(own_backend_), device.arch(), NameOf(device.backend()));
  }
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
  if (Candidate* const rival = CandidateOf(winner, *others)) rival->is_rival = true;
  for (Candidate& other : *others) {
    other.may_win = false;
    other.is_baseline &= other.family->is_library();
    if (other.open() && (other.is_rival || other.is_baseline))
      candidates.push_back(std::move(other));
  }
}

}  // namespace gemmtune
