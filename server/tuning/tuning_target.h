// What a request is about: a problem, and either the built-in families or a user's kernel.
#pragma once

#include <memory>
#include <stop_token>
#include <vector>

#include "base/status.h"
#include "gemmtune/v1/tuner.pb.h"
#include "kernels_src/framework/family.h"
#include "server/tuning/candidate.h"

namespace gemmtune {

class TuningTarget {
 public:
  // They check all that they read. FAILED_PRECONDITION for a scope that names a kernel which the
  // request does not bring.
  static StatusOr<TuningTarget> Of(const v1::TuneRequest& request);
  static StatusOr<TuningTarget> Of(const v1::CompileRequest& request);

  // Both are normalized.
  const v1::Problem& problem() const { return problem_; }
  const v1::Scope& scope() const { return scope_; }

  bool is_user_kernel() const { return kernel_ != nullptr; }
  bool is_triton() const { return is_user_kernel() && kernel_->triton(); }

  // INVALID_ARGUMENT if the user's kernel is for another kind of device.
  Status CheckBackend(const v1::Device& device) const;

  // Has a compile worker find a Triton kernel's candidates for the toolchain's device. It must come
  // before Candidates. INVALID_ARGUMENT if the module and the manifest do not fit together.
  Status DescribeTriton(const Toolchain& toolchain, CompilePool& pool, const std::stop_token& stop);

  // ListCandidates, of the user's kernel or else of `built_in`. They must not outlive this object.
  StatusOr<std::vector<Candidate>> Candidates(const Families& built_in,
                                              const v1::Device& device) const;

 private:
  template <typename Request>
  static StatusOr<TuningTarget> From(const Request& request);

  v1::Problem problem_;
  v1::Scope scope_;
  std::shared_ptr<const v1::UserKernel> kernel_;
  std::shared_ptr<const Family> own_family_;
};

// Adds what a user's kernel is timed beside, none of which may win: the candidate that is the
// built-in winner, and the library's default.
void AddRivals(const Families& built_in, const v1::Winner& winner, const Target& target,
               std::vector<Candidate>& candidates);

}  // namespace gemmtune
