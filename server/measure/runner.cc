#include "server/measure/runner.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "ops/problem.h"
#include "ops/row_range.h"
#include "runtime/needs.h"
#include "server/measure/memory_share.h"
#include "server/measure/reference.h"

namespace gemmtune {
namespace {

// What is left of the free memory serves the driver, the vendor's library and other processes.
constexpr double kUsableMemory = 0.9;
// A sweep on a device with no other users gets at least this much of all its memory.
constexpr double kUncontestedMemory = 0.8;

// The check's own launch times a candidate well enough if it is this long, or if it is a tenth as
// long and kHopeless times the best.
constexpr double kLongLaunchMicros = 20'000;
constexpr double kHopeless = 2;

constexpr double kDirtyRunMicros = 5000;

// The test cases at the edges of a range are kept if those of one packing take no more than this
// share of a sweep's memory.
constexpr double kKeptShare = 0.125;

// There is one for each variant at the range's end, and two with fewer rows.
double BytesOfEdgeCases(const v1::Problem& problem) {
  const v1::Problem largest = WithRows(problem, RowRange::Of(RowsOf(problem)).most);
  const size_t cases = ReferenceOf(problem).Variants(problem).size() + 2;
  return static_cast<double>(cases) *
         static_cast<double>(CheckingBytes(largest, Packing::kAwkward));
}

ipc::Measurement Outcome(v1::TrialStatus status, const std::string& reason = "") {
  ipc::Measurement measurement;
  measurement.set_status(status);
  measurement.set_reason(Printable(reason, 1000));
  return measurement;
}

ipc::Measurement Judge(const Verdict& verdict, const Executable& executable) {
  const bool right = verdict.fault.empty();
  ipc::Measurement measurement =
      Outcome(right ? v1::TRIAL_STATUS_TIMED : v1::TRIAL_STATUS_WRONG_RESULT, verdict.fault);
  if (std::isfinite(verdict.error)) measurement.set_error(verdict.error);
  measurement.set_digest(verdict.digest);
  // The library's usual failing is to sum in a narrower type, which harms nothing else.
  measurement.set_tainted(verdict.strayed || (!right && !executable.uses_library()));
  return measurement;
}

ipc::Measurement WithTime(ipc::Measurement measurement, const Elapsed& elapsed) {
  measurement.set_time_us(elapsed.micros);
  measurement.set_waited_us(elapsed.waited_micros);
  return measurement;
}

bool IsDependent(const v1::Plan& plan) {
  return std::ranges::any_of(plan.steps(),
                             [](const v1::Step& step) { return step.launch().dependent(); });
}

v1::TrialStatus StatusOfRefusal(const ipc::Test& test, const Status& refusal, bool loaded) {
  if (absl::IsResourceExhausted(refusal)) return v1::TRIAL_STATUS_OVER_LIMIT;
  if (test.kind() != ipc::Test::TRY) return v1::TRIAL_STATUS_WRONG_RESULT;
  if (std::ranges::any_of(test.plan().steps(), &v1::Step::has_library)) {
    return v1::TRIAL_STATUS_PRUNED;
  }
  return loaded ? v1::TRIAL_STATUS_OVER_LIMIT : v1::TRIAL_STATUS_COMPILE_FAILED;
}

}  // namespace

StatusOr<ipc::Measurement> Runner::Handle(const ipc::RunnerRequest& request) {
  if (request.has_test()) return Test(request.test());
  TearDown();
  executables_.clear();
  if (!request.prepare().same_range() || !memory_is_ample_) Release();
  if (request.has_prepare()) {
    problem_ = request.prepare().problem();
    if (!measure_.has_value()) GT_RETURN_IF_ERROR(Acquire(request.prepare()));
    GT_RETURN_IF_ERROR(SetUp());
  }
  ipc::Measurement ready;
  ready.set_exclusive(context_.IsExclusive());
  return ready;
}

Status Runner::Acquire(const ipc::Prepare& prepare) {
  GT_ASSIGN_OR_RETURN(
      const CheckingKernels kernels,
      CheckingKernels::Load(context_, {prepare.kernels().begin(), prepare.kernels().end()}));
  const v1::Device& device = context_.driver().device();
  background_ = prepare.background();
  GT_ASSIGN_OR_RETURN(const int64_t free_bytes, context_.FreeBytes());
  auto bytes = static_cast<int64_t>(kUsableMemory * static_cast<double>(free_bytes));
  if (background_) {
    const int64_t free_before = free_bytes + ContextBytes(device);
    GT_RETURN_IF_ERROR(CheckFitsInBackground(device, problem_, free_before));
    bytes = BackgroundShare(device, free_before);
  }
  auto alone =
      static_cast<int64_t>(kUncontestedMemory * static_cast<double>(device.memory_bytes()));
  if (const int64_t limit = prepare.memory_limit_bytes(); limit > 0) {
    bytes = std::min(bytes, limit);
    alone = std::min(alone, limit);
  }
  measure_.emplace(context_, kernels, bytes, prepare.launch_timeout_seconds(),
                   std::max<int64_t>(alone - bytes, 0));
  memory_is_ample_ =
      !background_ && BytesOfEdgeCases(problem_) <= kKeptShare * static_cast<double>(bytes);
  return OkStatus();
}

Status Runner::CheckShare() const {
  if (!background_) return OkStatus();
  const v1::Device& device = measure_->device();
  GT_ASSIGN_OR_RETURN(const int64_t free_bytes, context_.FreeBytes());
  const int64_t used = measure_->bytes_used();
  if (used <= BackgroundShare(device, free_bytes + used + ContextBytes(device))) return OkStatus();
  return Error(StatusCode::kResourceExhausted,
               "the free memory of {} has shrunk to {}, so tuning has given its own back",
               device.id(), FormatBytes(free_bytes));
}

void Runner::Release() {
  edge_cases_.clear();
  measure_.reset();
}

Status Runner::SetUp() {
  if (timer_ != nullptr) return OkStatus();
  GT_ASSIGN_OR_RETURN(test_case_, TestCase::Make(*measure_, problem_, Packing::kContiguous, 0));
  GT_ASSIGN_OR_RETURN(timer_, Timer::Make(*measure_, *test_case_));
  return context_.Synchronize();
}

void Runner::TearDown() {
  timer_ = nullptr;
  test_case_ = nullptr;
}

StatusOr<TestCase*> Runner::EdgeCase(int64_t rows, Packing packing, int variant) {
  std::unique_ptr<TestCase>& kept = edge_cases_[{rows, packing, variant}];
  if (kept == nullptr) {
    GT_ASSIGN_OR_RETURN(kept,
                        TestCase::Make(*measure_, WithRows(problem_, rows), packing, variant));
  }
  return kept.get();
}

StatusOr<ipc::Measurement> Runner::Test(const ipc::Test& test) {
  if (!measure_.has_value()) return Failure("the runner was given a plan before a problem");
  binaries_.insert(binaries_.end(), test.binaries().begin(), test.binaries().end());
  GT_RETURN_IF_ERROR(CheckShare());
  if (test.kind() != ipc::Test::CHECK_EDGES) GT_RETURN_IF_ERROR(SetUp());
  measure_->TakeCrowdedOut();  // The timer does without copies that it cannot have.

  const StatusOr<const Executable*> executable = Load(test);
  const StatusOr<ipc::Measurement> measurement =
      executable.ok() ? Perform(test, **executable) : executable.status();
  if (measurement.ok()) return measurement;

  const std::string reason = MessageOf(measurement.status());
  if (context_.Synchronize().ok()) {
    ipc::Measurement refusal =
        Outcome(StatusOfRefusal(test, measurement.status(), executable.ok()), reason);
    refusal.set_accident(measure_->TakeCrowdedOut() || absl::IsUnavailable(measurement.status()));
    return refusal;
  }
  ipc::Measurement crash = Outcome(v1::TRIAL_STATUS_CRASHED, reason);
  crash.set_tainted(true);
  return crash;
}

StatusOr<const Executable*> Runner::Load(const ipc::Test& test) {
  std::unique_ptr<Executable>& executable = executables_[test.id()];
  if (executable == nullptr) {
    GT_ASSIGN_OR_RETURN(executable, Executable::Load(context_.driver(), test.plan(), binaries_));
  }
  return executable.get();
}

StatusOr<ipc::Measurement> Runner::Perform(const ipc::Test& test, const Executable& executable) {
  if (test.kind() == ipc::Test::TRY) return Try(test, executable);
  if (test.kind() == ipc::Test::CHECK_DIRTY) return CheckDirty(test, executable);
  if (test.kind() == ipc::Test::CHECK_EDGES) return CheckEdges(test, executable);
  const bool sustained = test.kind() == ipc::Test::TIME_SUSTAINED;
  GT_ASSIGN_OR_RETURN(const Elapsed sample, timer_->Sample(executable, test.known_us(), sustained));
  return WithTime(Outcome(v1::TRIAL_STATUS_TIMED), sample);
}

StatusOr<ipc::Measurement> Runner::Try(const ipc::Test& test, const Executable& executable) {
  const bool dependent = IsDependent(test.plan());
  GT_ASSIGN_OR_RETURN(const Verdict verdict,
                      test_case_->Check(executable, {.late_inputs = dependent}));
  const ipc::Measurement measurement = Judge(verdict, executable);
  if (measurement.tainted()) return measurement;

  Elapsed elapsed{.micros = verdict.micros};
  if (dependent) {
    GT_ASSIGN_OR_RETURN(elapsed, timer_->Once(executable));
  }
  const bool hopeless = test.best_us() > 0 && elapsed.micros > kHopeless * test.best_us();
  if (elapsed.micros < (hopeless ? kLongLaunchMicros / 10 : kLongLaunchMicros)) {
    GT_ASSIGN_OR_RETURN(elapsed, timer_->Briefly(executable, elapsed.micros));
  }
  return WithTime(measurement, elapsed);
}

StatusOr<ipc::Measurement> Runner::CheckDirty(const ipc::Test& test, const Executable& executable) {
  const double launches =
      std::clamp<double>(kDirtyRunMicros / test.known_us(), 2, CheckOptions::kMostLaunches);
  GT_ASSIGN_OR_RETURN(const Verdict verdict,
                      test_case_->Check(executable, {.launches = static_cast<int>(launches),
                                                     .expected_micros = test.known_us()}));
  return Judge(verdict, executable);
}

StatusOr<ipc::Measurement> Runner::CheckEdges(const ipc::Test& test, const Executable& executable) {
  TearDown();  // An edge case may need all the memory.
  const std::vector<std::string> variants = ReferenceOf(problem_).Variants(problem_);
  const CheckOptions options{.late_inputs = IsDependent(test.plan()),
                             .expected_micros = test.known_us()};
  const bool padded = !NeedsContiguous(test.plan().needs());
  const Packing packing = padded ? Packing::kAwkward : Packing::kContiguous;
  for (const int64_t rows : test.rows()) {
    const bool last = rows == *test.rows().rbegin();
    for (int variant = 0; variant < (last ? std::ssize(variants) : 1); ++variant) {
      const std::string where = fmt::format("with {} rows, {} operands and {}", rows,
                                            padded ? "padded" : "contiguous", variants[variant]);
      GT_ASSIGN_OR_RETURN(TestCase* const test_case, EdgeCase(rows, packing, variant));
      StatusOr<Verdict> verdict = test_case->Check(executable, options);
      if (!memory_is_ample_) edge_cases_.clear();
      if (!verdict.ok()) return Annotate(verdict.status(), where);
      if (verdict->fault.empty()) continue;
      verdict->fault = where + ": " + verdict->fault;
      return Judge(*verdict, executable);
    }
  }
  return Outcome(v1::TRIAL_STATUS_TIMED);
}

}  // namespace gemmtune
