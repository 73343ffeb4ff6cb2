// What a call must get past before any work is done for it.
#pragma once

#include <atomic>
#include <memory>
#include <string_view>

#include "base/status.h"
#include "gemmtune/v1/tuner.pb.h"
#include "server/service/access.h"
#include "server/service/server_limits.h"

namespace gemmtune {

// Room for a number of long calls of one kind. Safe to call from any thread.
class ConcurrencyLimiter {
 public:
  struct Leave {
    void operator()(ConcurrencyLimiter* room) const { --room->taken_; }
  };
  // It is held for the length of a call.
  using Place = std::unique_ptr<ConcurrencyLimiter, Leave>;

  // `kind` is a literal that names the calls, in the plural.
  ConcurrencyLimiter(int size, const char* kind) : size_(size), kind_(kind) {}

  // RESOURCE_EXHAUSTED while it is full, and UNAVAILABLE once it is closed.
  StatusOr<Place> Enter();
  void Close() { closed_ = true; }
  bool empty() const { return taken_ == 0; }

 private:
  const int size_;
  const char* const kind_;
  std::atomic<int> taken_ = 0;
  std::atomic<bool> closed_ = false;
};

// Safe to call from any thread.
class Admission {
 public:
  static StatusOr<std::unique_ptr<Admission>> Open(const AccessSettings& access,
                                                   const Limits& limits);

  // `authorization` is that entry of the call's metadata, or empty, and `is_owner` says that the
  // caller has proved to be the server's user. UNAUTHENTICATED or PERMISSION_DENIED unless the
  // caller has the role.
  StatusOr<Caller> Admit(std::string_view authorization, bool is_owner, Role needed) const;

  Status Check(const v1::TuneRequest& request) const;
  Status Check(const v1::CompileRequest& request) const;
  Status Check(const v1::SubmitJobRequest& request) const;
  // PERMISSION_DENIED unless the server was started with --allow-kernels.
  Status CheckKernelsAllowed() const;

  ConcurrencyLimiter& sweeps() { return sweeps_; }
  ConcurrencyLimiter& watches() { return watches_; }

 private:
  Admission(AccessSettings access, const Limits& limits)
      : access_(std::move(access)), limits_(limits) {}

  StatusOr<Caller> Identify(std::string_view authorization) const;
  Status Check(const v1::UserKernel& kernel) const;
  Status Check(const v1::Effort& effort) const;

  const AccessSettings access_;
  const Limits limits_;
  TokenFile tokens_;
  ConcurrencyLimiter sweeps_{limits_.queued, "requests to tune or compile"};
  ConcurrencyLimiter watches_{limits_.queued, "watches of jobs"};
};

}  // namespace gemmtune
