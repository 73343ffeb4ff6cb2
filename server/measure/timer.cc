#include "server/measure/timer.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace gemmtune {
namespace {

constexpr double kCachesOfInput = 3;
constexpr double kMostSets = 64;
constexpr double kMostLaunches = 512;

// How long a run lasts, in microseconds. A CPU's times vary more.
constexpr double kBriefGpuRun = 200;
constexpr double kBriefCpuRun = 2000;
constexpr double kGpuSample = 1000;
constexpr double kCpuSample = 5000;
// The gaps between runs of this length are too short for a GPU to stay under its power limit.
constexpr double kSustainedSample = 3000;
// A run is stretched to go through every set, unless that would take longer than this.
constexpr double kLongestRotation = 4000;

// The unrelated kernel is like a small elementwise one of a framework, and does not use PDL. Its
// size changes from launch to launch, so that no candidate wins by where one size leaves its blocks
// placed.
constexpr std::array<int64_t, 4> kUnrelatedElements = {1024, 256, 1024, 4096};
// Its time is taken off, and what is left is never under this share, whatever the noise.
constexpr double kLeastOwnShare = 0.1;

// Returns the test case's call on a copy of its inputs, which takes InputBytes from `target` on.
StatusOr<Call> CopyInputs(DeviceContext& context, const TestCase& test_case, std::byte* target) {
  Call call = test_case.MakeCall();
  for (const PlacedOperand& placed : test_case.placement().operands()) {
    void*& data = call.operands[placed.operand.slot].data;
    if (IsResult(placed.operand.slot) || data == nullptr) continue;
    const reference::Region region = placed.RegionAt(test_case.base());
    GT_RETURN_IF_ERROR(context.Copy(target, region.data, region.bytes));
    data = target + (placed.offset - placed.start);
    target += region.bytes;
  }
  return call;
}

}  // namespace

int InputSets(const v1::Device& device, const v1::Problem& problem, int64_t spare_bytes) {
  const int64_t set_bytes = Placement(problem, Packing::kContiguous).InputBytes();
  // A launch does not read the weights of an expert that has no tokens.
  const double read_bytes =
      std::min(static_cast<double>(set_bytes), OperationOf(problem).Cost(problem).bytes);
  const double wanted =
      std::ceil(kCachesOfInput * static_cast<double>(device.cache_bytes()) / read_bytes);
  const int64_t affordable = 1 + spare_bytes / set_bytes;
  return static_cast<int>(
      std::clamp(std::min(wanted, static_cast<double>(affordable)), 1.0, kMostSets));
}

StatusOr<std::unique_ptr<Timer>> Timer::Make(MeasureContext& measure, const TestCase& test_case) {
  std::unique_ptr<Timer> timer(new Timer(measure));
  if (!timer->on_cpu()) GT_RETURN_IF_ERROR(timer->Calibrate());
  const int64_t set_bytes = test_case.placement().InputBytes();
  // The other half is left for workspaces.
  const int copies = InputSets(measure.device(), test_case.problem(), measure.bytes_left() / 2) - 1;
  if (copies > 0)
    timer->copies_ = measure.Allocate(copies * set_bytes, "the inputs").value_or(nullptr);
  for (int i = 0; i < copies && timer->copies_ != nullptr; ++i) {
    GT_ASSIGN_OR_RETURN(
        timer->sets_.emplace_back(),
        CopyInputs(measure.context(), test_case, timer->copies_.get() + i * set_bytes));
  }
  timer->sets_.push_back(test_case.MakeCall());
  return timer;
}

StatusOr<Elapsed> Timer::Once(const Executable& executable) {
  GT_ASSIGN_OR_RETURN(const Run run, Record(executable, 1, 0));
  return Time(run);
}

StatusOr<Elapsed> Timer::Briefly(const Executable& executable, double known_micros) {
  const int launches = LaunchesFor(on_cpu() ? kBriefCpuRun : kBriefGpuRun, known_micros);
  GT_ASSIGN_OR_RETURN(const Run run, Record(executable, launches, known_micros));
  GT_ASSIGN_OR_RETURN(const Elapsed first, Time(run));
  GT_ASSIGN_OR_RETURN(const Elapsed second, Time(run));
  return first.micros < second.micros ? first : second;
}

StatusOr<Elapsed> Timer::Sample(const Executable& executable, double known_micros, bool sustained) {
  Call equipped = sets_.front();
  GT_RETURN_IF_ERROR(measure_.Equip(equipped, executable));
  Run& run = kept_[{&executable, sustained}];
  if (run.workspace != equipped.workspace) {
    const double micros = on_cpu() ? kCpuSample : sustained ? kSustainedSample : kGpuSample;
    const int launches = LaunchesFor(micros, known_micros);
    GT_ASSIGN_OR_RETURN(run, Record(executable, launches, known_micros));
    // A GPU's first run of a graph also uploads it.
    if (!on_cpu() && launches > 1) GT_RETURN_IF_ERROR(Time(run).status());
  }
  return Time(run);
}

Status Timer::Calibrate() {
  constexpr int kMany = 65;
  constexpr int kRepeats = 4;
  GT_ASSIGN_OR_RETURN(unrelated_,
                      measure_.Allocate(kUnrelatedElements.back() * sizeof(float), "timing"));
  const auto least_micros = [&](int kernels) -> StatusOr<double> {
    GT_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> graph, measure_.context().Record([&] {
      Status status;
      for (int i = 0; i < kernels; ++i) status.Update(RunUnrelatedKernel(i));
      return status;
    }));
    double least = HUGE_VAL;
    for (int i = 0; i < kRepeats; ++i) {
      GT_ASSIGN_OR_RETURN(const Elapsed elapsed, measure_.Time(*graph, 0));
      least = std::min(least, elapsed.micros);
    }
    return least;
  };
  GT_ASSIGN_OR_RETURN(const double one, least_micros(1));
  GT_ASSIGN_OR_RETURN(const double many, least_micros(kMany));
  unrelated_micros_ = (many - one) / (kMany - 1);
  graph_micros_ = one - unrelated_micros_;
  return OkStatus();
}

Status Timer::RunUnrelatedKernel(int launch) const {
  if (on_cpu()) return OkStatus();
  return measure_.kernels().Run(reference::IncrementParameters{
      .numbers = reinterpret_cast<float*>(unrelated_.get()),
      .count = kUnrelatedElements.at(launch % kUnrelatedElements.size())});
}

int Timer::LaunchesFor(double run_micros, double known_micros) const {
  const double wanted = std::ceil(run_micros / (known_micros + unrelated_micros_));
  const auto launches = static_cast<int64_t>(std::clamp(wanted, 1.0, kMostLaunches));
  const int64_t sets = std::ssize(sets_);
  const bool rotates = static_cast<double>(sets) * known_micros <= kLongestRotation;
  return static_cast<int>(rotates ? RoundUp(launches, sets) : launches);
}

StatusOr<Timer::Run> Timer::Record(const Executable& executable, int launches,
                                   double known_micros) {
  Call equipped = sets_.front();
  GT_RETURN_IF_ERROR(measure_.Equip(equipped, executable));
  // A GPU's graphs are replayed as recorded. If each starts at the first set, it starts at the one
  // that was used longest ago, whichever graph ran before it.
  if (!on_cpu()) next_set_ = 0;
  const auto enqueue = [this, &executable, equipped, launches]() -> Status {
    Call call = equipped;
    for (int i = 0; i < launches; ++i) {
      call.operands = sets_[next_set_++ % sets_.size()].operands;
      GT_RETURN_IF_ERROR(RunUnrelatedKernel(i));
      GT_RETURN_IF_ERROR(executable.Run(call));
    }
    return OkStatus();
  };
  GT_ASSIGN_OR_RETURN(std::unique_ptr<Graph> graph, measure_.context().Record(enqueue));
  return Run{std::move(graph), launches, launches * known_micros, equipped.workspace};
}

StatusOr<Elapsed> Timer::Time(const Run& run) const {
  GT_ASSIGN_OR_RETURN(const Elapsed all, measure_.Time(*run.graph, run.expected_micros));
  const double own = all.micros - graph_micros_ - run.launches * unrelated_micros_;
  return Elapsed{.micros = std::max(own, kLeastOwnShare * all.micros) / run.launches,
                 .waited_micros = all.waited_micros / run.launches};
}

}  // namespace gemmtune
