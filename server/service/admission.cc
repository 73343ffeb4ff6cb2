#include "server/service/admission.h"

#include <absl/strings/match.h>

#include "base/numbers.h"
#include "server/tuning/tuner.h"

namespace gemmtune {

StatusOr<ConcurrencyLimiter::Place> ConcurrencyLimiter::Enter() {
  // It is taken first, so that whoever closes the room and finds it empty has seen the last call.
  const int ahead = taken_++;
  Place place(this);
  if (closed_) return absl::UnavailableError("it is shutting down");
  if (ahead < size_) return place;
  return Error(StatusCode::kResourceExhausted,
               "the server has {} {} in hand, which is its --max-queued; try again later", size_,
               kind_);
}

StatusOr<std::unique_ptr<Admission>> Admission::Open(const AccessSettings& access,
                                                     const Limits& limits) {
  std::unique_ptr<Admission> admission(new Admission(access, limits));
  if (!access.tokens.empty()) GT_RETURN_IF_ERROR(admission->tokens_.Follow(access.tokens));
  return admission;
}

StatusOr<Caller> Admission::Admit(std::string_view authorization, bool is_owner,
                                  Role needed) const {
  if (is_owner && access_.OwnerIsAdmin()) return Caller{Role::kAdmin, "the server's own user"};
  GT_ASSIGN_OR_RETURN(Caller caller, Identify(authorization));
  if (caller.role >= needed) return caller;
  if (caller.role == Role::kNone) {
    return absl::UnauthenticatedError(
        "a token is needed; name its file with --token-file or GEMMTUNE_TOKEN_FILE");
  }
  return Error(
      StatusCode::kPermissionDenied, "that needs the role {}, and the caller has only {}{}",
      NameOf(needed), NameOf(caller.role),
      access_.OwnerIsAdmin() ? "; run gemmtune on the server's host, as the server's user and with "
                               "no proxy between them, or start the server with --tokens"
                             : "");
}

StatusOr<Caller> Admission::Identify(std::string_view authorization) const {
  const Role least = access_.RoleWithoutToken();
  // A client may have a token in its environment that is meant for another server.
  if (authorization.empty() || access_.tokens.empty()) return Caller{least, "a caller"};
  constexpr absl::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase({authorization.data(), authorization.size()}, kScheme)) {
    return absl::UnauthenticatedError("the authorization must be \"Bearer TOKEN\"");
  }
  std::optional<Caller> holder = tokens_.HolderOf(authorization.substr(kScheme.size()));
  if (!holder.has_value()) return absl::UnauthenticatedError("the token is not known");
  holder->role = std::max(holder->role, least);
  return *std::move(holder);
}

Status Admission::Check(const v1::TuneRequest& request) const {
  if (request.has_kernel()) GT_RETURN_IF_ERROR(Check(request.kernel()));
  return Check(request.effort());
}

Status Admission::Check(const v1::CompileRequest& request) const {
  return request.has_kernel() ? Check(request.kernel()) : OkStatus();
}

Status Admission::Check(const v1::SubmitJobRequest& request) const {
  if (request.problems_size() > limits_.job_problems) {
    return BadInput("the job has {} problems, and the server's --max-job-problems is {}; split it",
                    request.problems_size(), limits_.job_problems);
  }
  if (request.has_kernel()) GT_RETURN_IF_ERROR(Check(request.kernel()));
  return Check(request.effort());
}

Status Admission::CheckKernelsAllowed() const {
  if (access_.allow_kernels) return OkStatus();
  return absl::PermissionDeniedError(
      "the server runs no user's kernel unless it is started with --allow-kernels; leave out "
      "--server to tune on this host");
}

Status Admission::Check(const v1::UserKernel& kernel) const {
  GT_RETURN_IF_ERROR(CheckKernelsAllowed());
  if (std::ssize(kernel.source()) > limits_.source_kib * kKiB) {
    return BadInput("the kernel's source has {} bytes, and the server's --max-source-kib is {}",
                    kernel.source().size(), limits_.source_kib);
  }
  return OkStatus();
}

Status Admission::Check(const v1::Effort& effort) const {
  GT_RETURN_IF_ERROR(CheckEffort(effort));
  if (effort.trial_timeout_seconds() <= limits_.trial_seconds) return OkStatus();
  return BadInput("the trial timeout is {} s, and the server's --max-trial-timeout is {}",
                  effort.trial_timeout_seconds(), limits_.trial_seconds);
}

}  // namespace gemmtune
