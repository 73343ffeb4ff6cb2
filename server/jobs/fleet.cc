#include "server/jobs/fleet.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>

#include <algorithm>

#include "base/sleep.h"
#include "base/text.h"
#include "ops/problem.h"

namespace gemmtune {
namespace {

constexpr auto kWatchInterval = std::chrono::milliseconds(50);

// Returns the words in lower case. Whole words keep "a10" from naming an A100, and "h200" a GH200.
std::vector<std::string> WordsOf(std::string_view text) {
  std::vector<std::string> words = Split(absl::AsciiStrToLower(std::string(text)), " -_/()@:");
  std::erase(words, "");
  return words;
}

bool Fits(const std::vector<std::string>& words, const v1::Device& device) {
  const std::vector<std::string> own = WordsOf(DeviceKey(device));
  return !words.empty() && absl::c_search(own, words) != own.end();
}

std::string ListOf(std::span<const v1::DeviceKind> kinds) {
  std::vector<std::string> keys;
  for (const v1::DeviceKind& kind : kinds) keys.push_back(Quoted(DeviceKey(kind.device())));
  return fmt::to_string(fmt::join(keys, ", "));
}

Status NobodyHas(const v1::Device& device) {
  return Unmet(
      "the server has no device like {} to tune on, and neither has any running server of its "
      "store; start one, or queue the problem with `batch`",
      Quoted(DeviceKey(device)));
}

}  // namespace

StatusOr<v1::Device> MatchTarget(std::string_view target, std::span<const v1::DeviceKind> kinds) {
  const std::vector<std::string> words = WordsOf(target);
  std::vector<v1::DeviceKind> fitting;
  for (const v1::DeviceKind& kind : kinds) {
    if (DeviceKey(kind.device()) == target) return kind.device();
    if (Fits(words, kind.device())) fitting.push_back(kind);
  }
  if (fitting.size() == 1) return fitting.front().device();
  if (!fitting.empty()) {
    return BadInput("the target {} fits {}; name one of them", Quoted(target), ListOf(fitting));
  }
  return BadInput(
      "the target {} fits none of the store's kinds of device, which are {}; run `gemmtune serve` "
      "or `tune` on such a device once, or import its winners",
      Quoted(target), ListOf(kinds));
}

StatusOr<std::vector<v1::DeviceKind>> Fleet::Kinds() {
  GT_ASSIGN_OR_RETURN(std::vector<v1::DeviceKind> kinds, queue_.Kinds());
  for (const v1::Device& own : tuner_.devices().devices()) {
    const auto alike = [&](const auto& kind) { return DeviceKey(kind.device()) == DeviceKey(own); };
    if (std::ranges::none_of(kinds, alike)) *kinds.emplace_back().mutable_device() = own;
  }
  return kinds;
}

StatusOr<v1::Device> Fleet::Resolve(const v1::DeviceSelector& selector) {
  if (selector.has_like() || !selector.id().empty()) return tuner_.Resolve(selector);
  if (!selector.has_target()) return DefaultDevice();
  GT_ASSIGN_OR_RETURN(const std::vector<v1::DeviceKind> kinds, Kinds());
  GT_ASSIGN_OR_RETURN(const v1::Device device, MatchTarget(selector.target(), kinds));
  return OwnLike(device).value_or(device);
}

StatusOr<std::optional<v1::Device>> Fleet::Probed(const v1::Device& device) {
  GT_ASSIGN_OR_RETURN(const v1::DeviceKind kind, KindOf(device));
  return kind.in_fleet() ? kind.device() : OwnLike(device);
}

Status Fleet::CheckServed(const v1::Device& device) {
  const std::optional<v1::Device> own = OwnLike(device);
  GT_ASSIGN_OR_RETURN(const v1::DeviceKind kind, KindOf(device));
  return own.has_value() && !kind.in_fleet() ? tuner_.CheckTools(*own) : OkStatus();
}

Status Fleet::CheckTriton(const v1::Device& device) const {
  return OwnLike(device).has_value() ? tuner_.CheckTriton() : OkStatus();
}

StatusOr<v1::TuneResult> Fleet::Tune(const v1::TuneRequest& given, const std::stop_token& stop,
                                     const ProgressCallback& on_progress) {
  v1::TuneRequest request = given;
  GT_ASSIGN_OR_RETURN(*request.mutable_problem(), Normalize(given.problem()));
  GT_ASSIGN_OR_RETURN(*request.mutable_scope(), Normalize(given.scope()));
  GT_ASSIGN_OR_RETURN(const v1::Device device, Resolve(given.device()));
  *request.mutable_device()->mutable_like() = device;
  // Even without the device, the tuner answers from the store.
  StatusOr<v1::TuneResult> result = tuner_.Tune(request, stop, on_progress);
  if (!absl::IsFailedPrecondition(result.status()) || OwnLike(device).has_value()) return result;
  // The servers that have the device may not allow users' kernels, and the caller would wait
  // forever.
  if (request.has_kernel() || !request.scope().kernel().empty()) return result;

  GT_ASSIGN_OR_RETURN(const v1::DeviceKind kind, KindOf(device));
  if (!kind.online()) return NobodyHas(device);
  GT_RETURN_IF_ERROR(tuner_.CheckRequest(request, kind.device()));
  *request.mutable_device()->mutable_like() = kind.device();
  auto job = [this, request](const std::stop_token& cancel, const ProgressCallback& report) {
    return Delegate(request, cancel, report);
  };
  return delegated_.Join(request.SerializeAsString(), std::move(job), stop, on_progress);
}

std::optional<v1::Device> Fleet::OwnLike(const v1::Device& device) const {
  for (const v1::Device& own : tuner_.devices().devices()) {
    if (DeviceKey(own) == DeviceKey(device)) return own;
  }
  return std::nullopt;
}

StatusOr<v1::Device> Fleet::DefaultDevice() {
  GT_ASSIGN_OR_RETURN(const v1::Device first, tuner_.Resolve({}));
  if (first.backend() != v1::BACKEND_CPU) return first;
  GT_ASSIGN_OR_RETURN(std::vector<v1::DeviceKind> gpus, queue_.Kinds());
  std::erase_if(gpus, [](const v1::DeviceKind& kind) {
    return !kind.in_fleet() || kind.device().backend() == v1::BACKEND_CPU;
  });
  if (gpus.size() <= 1) return gpus.empty() ? first : gpus.front().device();
  return BadInput("the server has no GPU, and its fleet has {}; name one with --target",
                  ListOf(gpus));
}

StatusOr<v1::DeviceKind> Fleet::KindOf(const v1::Device& device) {
  GT_ASSIGN_OR_RETURN(const std::vector<v1::DeviceKind> kinds, queue_.Kinds());
  for (const v1::DeviceKind& kind : kinds) {
    if (DeviceKey(kind.device()) == DeviceKey(device)) return kind;
  }
  return v1::DeviceKind();
}

StatusOr<v1::TuneResult> Fleet::Delegate(const v1::TuneRequest& request,
                                         const std::stop_token& stop,
                                         const ProgressCallback& report) {
  v1::Job wanted;
  *wanted.mutable_device() = request.device().like();
  *wanted.mutable_effort() = request.effort();
  wanted.set_across_range(request.across_range());
  v1::Task task;
  *task.mutable_problem() = request.problem();
  *task.mutable_scope() = request.scope();
  GT_ASSIGN_OR_RETURN(const v1::Job job, queue_.SubmitUrgent(wanted, task));
  StatusOr<v1::TuneResult> result = Await(job, stop, report);
  // That also stops its sweep. If it fails, the job is worked off, and pruned some day.
  queue_.Remove(job.id()).IgnoreError();
  return result;
}

StatusOr<v1::TuneResult> Fleet::Await(const v1::Job& job, const std::stop_token& stop,
                                      const ProgressCallback& report) {
  v1::Progress progress;
  while (SleepFor(kWatchInterval, stop)) {
    const StatusOr<v1::Job> now = queue_.Get(job.id());
    if (absl::IsAborted(now.status())) continue;
    GT_RETURN_IF_ERROR(now.status());
    if (now->finished_at_ms() != 0) return ResultOf(job);
    GT_RETURN_IF_ERROR(store_.CheckLastWrite());
    const bool running = now->state() == v1::JOB_STATE_RUNNING;
    if (!running) {
      const StatusOr<v1::DeviceKind> kind = KindOf(job.device());
      if (kind.ok() && !kind->online()) return NobodyHas(job.device());
    }
    if (const v1::Phase phase = running ? v1::PHASE_TIMING : v1::PHASE_WAITING;
        phase != progress.phase()) {
      progress.set_phase(phase);
      report(progress);
    }
  }
  return absl::CancelledError("the request was cancelled");
}

StatusOr<v1::TuneResult> Fleet::ResultOf(const v1::Job& job) {
  GT_ASSIGN_OR_RETURN(const Page<v1::Task> page,
                      queue_.ListTasks(job.id(), v1::TASK_STATE_UNSPECIFIED, 0, 1));
  const v1::Task task = page.items.empty() ? v1::Task() : page.items.front();
  if (task.state() == v1::TASK_STATE_FAILED) return Unmet("{}: {}", task.worker(), task.reason());
  if (!task.has_winner()) return absl::CancelledError("the request's job was cancelled");
  v1::TuneResult result;
  result.set_cached(task.state() == v1::TASK_STATE_CACHED);
  *result.mutable_winner() = task.winner();
  GT_ASSIGN_OR_RETURN(std::vector<v1::Trial> trials, store_.TrialsOf(Key::Of(task.winner())));
  for (v1::Trial& trial : trials) *result.add_trials() = std::move(trial);
  return result;
}

}  // namespace gemmtune
