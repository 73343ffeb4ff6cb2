#include "server/measure/runner_process.h"

#include <algorithm>
#include <csignal>

#include "base/text.h"
#include "server/measure/placement.h"

namespace gemmtune {
namespace {

// A process never unloads a binary.
constexpr size_t kMostBinaries = 500;
// On a CPU each takes a descriptor, of which a process usually has 1024.
constexpr size_t kMostBinariesInASweep = 900;

// The runner limits each launch itself. This is for one that is stuck elsewhere.
constexpr double kPatienceInLaunches = 50;
constexpr double kPatienceToRelease = 10;

wire::Measurement Lost(v1::TrialStatus status, const std::string& reason) {
  wire::Measurement measurement;
  measurement.set_status(status);
  measurement.set_reason(reason);
  measurement.set_tainted(true);
  return measurement;
}

}  // namespace

Status CheckFits(const v1::Device& device, const v1::Problem& problem, int64_t limit_bytes) {
  const Placement placement(problem, Packing::kContiguous);
  const int64_t bytes = placement.bytes() + placement.ReferenceBytes();
  const bool limited = limit_bytes > 0 && limit_bytes < device.memory_bytes();
  const int64_t most = limited ? limit_bytes : device.memory_bytes();
  if (bytes <= most) return OkStatus();
  return Error(StatusCode::kResourceExhausted,
               "the operands and the reference result take {} of memory, and {} {}",
               FormatBytes(bytes), limited ? "the limit for tuning is" : device.id() + " has",
               FormatBytes(most));
}

double DefaultLaunchTimeout(const v1::Device& device, const v1::Problem& problem) {
  const Work work = OperationOf(problem).Cost(problem);
  return device.backend() == v1::BACKEND_CPU ? 10 + work.flops / 2e8 + work.bytes / 2e7
                                             : 3 + work.flops / 5e11 + work.bytes / 5e9;
}

Status RunnerProcess::Start() {
  if (worker_ != nullptr && worker_->IsAlive()) return OkStatus();
  Discard();
  GT_ASSIGN_OR_RETURN(worker_, Worker::Start({"runner", device_.id()}));
  return OkStatus();
}

Status RunnerProcess::Prepare(wire::Prepare prepare, const std::stop_token& stop) {
  *prepare_.mutable_prepare() = std::move(prepare);
  prepared_ = false;
  return EnsurePrepared(stop);
}

StatusOr<wire::Measurement> RunnerProcess::Test(wire::Test test,
                                                std::span<const v1::Binary* const> binaries,
                                                const std::stop_token& stop) {
  if (binaries_sent_.size() >= kMostBinariesInASweep) Discard();
  GT_RETURN_IF_ERROR(EnsurePrepared(stop));
  wire::RunnerRequest request;
  *request.mutable_test() = std::move(test);
  for (const v1::Binary* binary : binaries) {
    if (binaries_sent_.insert(binary->hash()).second) {
      *request.mutable_test()->add_binaries() = *binary;
    }
  }
  StatusOr<wire::Measurement> answer = Ask(request, stop);
  if (const std::optional<Exit>& exit = worker_->exit(); exit && !stop.stop_requested()) {
    const bool late = exit->signal == SIGALRM || absl::IsDeadlineExceeded(answer.status());
    answer = late ? Lost(v1::TRIAL_STATUS_TIMED_OUT,
                         fmt::format("a launch did not return within {:.3g} s",
                                     prepare_.prepare().launch_timeout_seconds()))
                  : Lost(v1::TRIAL_STATUS_CRASHED, "the runner " + MessageOf(answer.status()));
  }
  if (answer.ok() && !answer->tainted()) return answer;
  Discard();
  return stop.stop_requested() ? absl::CancelledError("cancelled") : answer;
}

void RunnerProcess::Release() {
  if (!std::exchange(prepared_, false)) return;
  wire::RunnerRequest request;
  request.mutable_release();
  if (binaries_sent_.size() > kMostBinaries ||
      !worker_->Ask<wire::Measurement>(request, {}, kPatienceToRelease).ok()) {
    Discard();
  }
}

Status RunnerProcess::EnsurePrepared(const std::stop_token& stop) {
  if (prepared_) return OkStatus();
  GT_RETURN_IF_ERROR(Start());
  const Status status = Ask(prepare_, stop).status();
  prepared_ = status.ok();
  if (prepared_) return status;
  const bool lost = worker_->exit().has_value() && !stop.stop_requested();
  Discard();
  return lost ? Failure("the runner for {} was lost while making the inputs: {}", device_.id(),
                        MessageOf(status))
              : status;
}

StatusOr<wire::Measurement> RunnerProcess::Ask(const wire::RunnerRequest& request,
                                               const std::stop_token& stop) {
  const wire::Prepare& prepare = prepare_.prepare();
  const double launch_seconds =
      std::max(prepare.launch_timeout_seconds(), DefaultLaunchTimeout(device_, prepare.problem()));
  return worker_->Ask<wire::Measurement>(request, stop, kPatienceInLaunches * launch_seconds);
}

void RunnerProcess::Discard() {
  worker_ = nullptr;
  prepared_ = false;
  binaries_sent_.clear();
}

}  // namespace gemmtune
