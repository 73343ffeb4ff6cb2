#include "server/jobs/device_worker.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "base/sleep.h"
#include "base/text.h"
#include "ops/problem_text.h"
#include "server/jobs/process_tag.h"
#include "server/jobs/without_source.h"

namespace gemmtune {
namespace {

using std::chrono::milliseconds;

constexpr milliseconds kPollInterval{200};
constexpr int kRenewalsInATerm = 10;
constexpr int kTasksAhead = 2;

// A host whose device is broken would otherwise fail the whole queue before the others got to it.
constexpr milliseconds kShortestBackOff{100};
constexpr milliseconds kLongestBackOff{10'000};

// Whoever watches a job on a private server is told that Triton is missing, and not left waiting.
KernelLevel KernelLevelOf(const v1::Device& device, const WorkOptions& options,
                          const Tuner& tuner) {
  if (!options.allow_kernels) return KernelLevel::kBuiltIn;
  const bool triton =
      options.only_job != 0 || (device.backend() != v1::BACKEND_CPU && tuner.CheckTriton().ok());
  return triton ? KernelLevel::kTriton : KernelLevel::kUsers;
}

LeaseHolder TakerFor(const v1::Device& device, const WorkOptions& options, const Tuner& tuner) {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), host.size() - 1);
  return {
      .device = device,
      .process = ProcessTag(getpid()),
      .name = fmt::format("{}:{}:{}", Printable(host.data(), host.size()), getpid(), device.id()),
      .only_job = options.only_job,
      .kernels = KernelLevelOf(device, options, tuner)};
}

}  // namespace

DeviceWorker::DeviceWorker(Store& store, Tuner& tuner, const v1::Device& device,
                           const WorkOptions& options)
    : queue_(store),
      tuner_(tuner),
      options_(options),
      holder_(TakerFor(device, options, tuner)),
      store_trouble_("the queue of " + device.id()),
      thread_([this](const std::stop_token& stop) { Work(stop); }) {}

void DeviceWorker::Work(const std::stop_token& stop) {
  const std::stop_callback on_stop(stop, [this] { Drain(); });
  const std::stop_token no_more = no_more_.get_token();
  milliseconds back_off{};
  while (!no_more.stop_requested()) {
    const StatusOr<std::optional<Lease>> lease = queue_.Take(holder_, options_.lease);
    if (!store_trouble_.Check(lease.status()) || !lease->has_value()) {
      SleepFor(kPollInterval, no_more);
    } else if (Attempt(**lease, stop)) {
      back_off = {};
    } else {
      back_off = std::clamp(2 * back_off, kShortestBackOff, kLongestBackOff);
      SleepFor(back_off, no_more);
    }
  }
  has_ended_ = true;
}

bool DeviceWorker::Attempt(const Lease& lease, const std::stop_token& stop) {
  const StatusOr<v1::TuneResult> result = Tune(lease, stop);
  if (result.ok()) {
    if (!result->cached()) return true;
    const Solution stored{.winner = result->winner()};
    EndLease([&] { return queue_.Finish(lease.id, stored, {}); }, stop).IgnoreError();
    return true;
  }

  const Status& error = result.status();
  const std::string subject =
      fmt::format("job {}: {}", lease.job_id, Describe(lease.request.problem()));
  if (absl::IsCancelled(error) || absl::IsAborted(error)) {
    spdlog::info("{} is given up: {}", subject, MessageOf(error));
    EndLease([&] { return queue_.Release(lease.id); }, stop).IgnoreError();
    return absl::IsCancelled(error);
  }
  // A user's kernel that is at fault must not make the device back off from other jobs.
  const bool kernel_at_fault = lease.request.has_kernel() && (absl::IsInvalidArgument(error) ||
                                                              absl::IsFailedPrecondition(error));
  const bool hopeless = kernel_at_fault || !tuner_.CheckRequest(lease.request, holder_.device).ok();
  const std::string reason = WithoutSource(MessageOf(error), lease.request.kernel());
  spdlog::warn("{} failed: {}", subject, reason);
  EndLease([&] { return queue_.Fail(lease.id, reason, hopeless); }, stop).IgnoreError();
  return hopeless;
}

// A new winner finishes its task as it is stored.
StatusOr<v1::TuneResult> DeviceWorker::Tune(const Lease& lease, const std::stop_token& stop) {
  const std::stop_source cancel;
  const std::stop_callback on_stop(stop, [&] { cancel.request_stop(); });
  const std::jthread keeper([&](const std::stop_token& done) { KeepLease(lease, cancel, done); });

  const Clock::time_point start = Clock::now();
  const auto save = [&](const v1::Winner& winner, std::span<const v1::Trial> trials,
                        std::span<const v1::Binary> binaries) {
    std::vector<v1::Trial> told(trials.begin(), trials.end());
    for (v1::Trial& trial : told)
      trial.set_reason(WithoutSource(trial.reason(), lease.request.kernel()));
    const Solution found{.winner = winner, .is_new = true, .trials = told, .binaries = binaries};
    const auto time = std::chrono::duration_cast<std::chrono::microseconds>(Clock::now() - start);
    return EndLease([&] { return queue_.Finish(lease.id, found, time); }, stop);
  };

  const bool looks_ahead =
      holder_.device.backend() != v1::BACKEND_CPU || options_.compile_ahead_for_cpu;
  std::jthread scout;
  const auto on_progress = [&](const v1::Progress& progress) {
    if (!looks_ahead || scout.joinable() || progress.phase() != v1::PHASE_TIMING) return;
    scout = std::jthread([&] { CompileAhead(stop); });
  };
  const TaskTerms terms{.urgency = lease.urgent ? Urgency::kRequest : Urgency::kJob, .save = save};
  return tuner_.TuneTask(lease.request, terms, cancel.get_token(), on_progress);
}

void DeviceWorker::KeepLease(const Lease& lease, const std::stop_source& lost,
                             const std::stop_token& done) {
  while (SleepFor(options_.lease / kRenewalsInATerm, done)) {
    if (!queue_.Renew(lease.id, options_.lease).value_or(true)) lost.request_stop();
  }
}

// Whatever goes wrong here is met again, and reported, when the task's turn comes.
void DeviceWorker::CompileAhead(const std::stop_token& stop) {
  const StatusOr<std::vector<v1::TuneRequest>> next = queue_.Peek(holder_, kTasksAhead);
  if (!next.ok()) return;
  for (const v1::TuneRequest& request : *next) {
    if (!stop.stop_requested()) tuner_.CompileAhead(request).IgnoreError();
  }
}

Status DeviceWorker::EndLease(const std::function<StatusOr<bool>()>& call,
                              const std::stop_token& stop) {
  StatusOr<bool> stood;
  do {
    stood = call();
    store_trouble_.Check(stood.status());
  } while (absl::IsAborted(stood.status()) && SleepFor(kPollInterval, stop));
  GT_RETURN_IF_ERROR(stood.status());
  return *stood ? OkStatus() : absl::CancelledError("its lease has ended");
}

}  // namespace gemmtune
