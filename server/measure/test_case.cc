#include "server/measure/test_case.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <functional>
#include <span>
#include <utility>

#include "ops/names.h"
#include "server/measure/reference.h"

namespace gemmtune {
namespace {

// Around an input is poison, so that a stray read spoils the answer. Around the result is this, so
// that a stray write shows even if it is a NaN.
constexpr uint8_t kResultGuard = 0xA5;

// The blocks that start first read the start of each input.
constexpr int64_t kLateBytes = 256 * kKiB;
constexpr int64_t kLateNanos = 100'000;

constexpr int kMostRegions = reference::InvertParameters::kMostRegions;
// Linears have the most operands: the tokens, a norm, and three for each part.
static_assert(2 + 3 * kMostParts + 2 <= kMostRegions,
              "each operand, and both sides of the workspace");

float WorstError(const reference::Comparison& comparison) {
  return std::bit_cast<float>(static_cast<uint32_t>(comparison.worst));
}

// Squares are added up as integers, which count this share of the absolute tolerance's square.
constexpr double kSquaresUnit = 0x1p-16;

// Returns ‖got − want‖ / ‖want‖, or zero if the squares were not added up.
double NormwiseError(const reference::Comparison& comparison) {
  return std::sqrt(static_cast<double>(comparison.error_squares) /
                   std::max(static_cast<double>(comparison.want_squares), 1.0));
}

std::string DescribeMismatch(const Operand& out, const reference::Comparison& comparison) {
  const auto first = static_cast<int64_t>(~comparison.first_inverted);
  const std::string matrix =
      out.batches > 1 ? fmt::format("matrix {}, ", first / out.cols / out.rows) : "";
  std::string text = fmt::format("{} of {} elements are wrong, the first at {}row {}, column {}",
                                 comparison.wrong, out.batches * out.rows * out.cols, matrix,
                                 first / out.cols % out.rows, first % out.cols);
  if (out.slot != v1::SLOT_OUT) text = fmt::format("in {}, {}", NameOf(out.slot), text);
  if (comparison.unwritten > 0) text += fmt::format(", and {} unwritten", comparison.unwritten);
  if (comparison.trampled > 0) {
    text += fmt::format(", and {} that must be left untouched", comparison.trampled);
  }
  if (std::isinf(WorstError(comparison))) return text;
  return text + fmt::format(" (up to {:.3g} times the tolerance)", WorstError(comparison));
}

}  // namespace

struct TestCase::Findings {
  std::array<reference::Comparison, kMostParts> comparisons;
  // An entry is not zero if its Watched has changed.
  std::array<reference::Bits, kMostRegions> changes;
  // These are digests of the results, one for each pair of launches.
  std::array<reference::Bits, (CheckOptions::kMostLaunches + 1) / 2> digests;
};

TestCase::TestCase(MeasureContext& measure, const v1::Problem& problem, Placement placement,
                   int variant)
    : measure_(measure),
      problem_(problem),
      variant_(variant),
      placement_(std::move(placement)),
      solved_(placement_.CutTo(ProblemToSolve(problem))) {}

StatusOr<std::unique_ptr<TestCase>> TestCase::Make(MeasureContext& measure,
                                                   const v1::Problem& problem,
                                                   const Placement& placement, int variant) {
  std::unique_ptr<TestCase> test_case(new TestCase(measure, problem, placement, variant));
  const Placement& solved = test_case->solved_;
  const int64_t bytes = placement.bytes() + RoundUp(solved.ReferenceBytes(), alignof(Findings));
  GT_ASSIGN_OR_RETURN(
      test_case->memory_,
      measure.Allocate(bytes + sizeof(Findings), "the operands and the reference result"));
  for (const PlacedOperand& placed : placement.operands()) {
    const reference::Region region = placed.RegionAt(test_case->base());
    const uint8_t guard = IsResult(placed.operand.slot) ? kResultGuard : reference::kPoison;
    GT_RETURN_IF_ERROR(measure.Memset(region.data, guard, region.bytes));
  }
  GT_RETURN_IF_ERROR(ReferenceOf(problem).Solve(measure, ProblemToSolve(problem), variant, solved,
                                                test_case->base(), test_case->want()));
  GT_RETURN_IF_ERROR(test_case->RepeatSolvedRows());
  return test_case;
}

Status TestCase::RepeatSolvedRows() const {
  for (const PlacedOperand& placed : placement_.operands()) {
    const Operand& whole = placed.operand;
    const Operand& corner = solved_.Find(whole.slot)->operand;
    if (IsResult(whole.slot) || (corner.rows == whole.rows && corner.cols == whole.cols)) continue;
    reference::Tensor bytes = placed.TensorAt(base());
    bytes.cols = whole.RowBytes();
    GT_RETURN_IF_ERROR(measure_.kernels().Run(reference::RepeatParameters{
        .bytes = bytes, .rows = corner.rows, .cols = corner.RowBytes()}));
  }
  return measure_.context().Synchronize();
}

Call TestCase::MakeCall() const {
  Call call = placement_.CallAt(base());
  ReferenceOf(problem_).CompleteCall(problem_, variant_, call);
  return call;
}

StatusOr<Verdict> TestCase::Check(const Executable& executable, const CheckOptions& options) {
  Call call = MakeCall();
  GT_RETURN_IF_ERROR(measure_.Equip(call, executable));
  GT_RETURN_IF_ERROR(measure_.Memset(static_cast<char*>(call.workspace) - kGuardBytes,
                                     reference::kPoison,
                                     RoundUp(call.workspace_bytes, 16) + 2 * kGuardBytes));
  GT_RETURN_IF_ERROR(measure_.Memset(findings(), 0, sizeof(Findings)));
  const std::vector<Watched> watched = Watch(call);
  GT_RETURN_IF_ERROR(PoisonAndDigest(watched));

  GT_ASSIGN_OR_RETURN(const Elapsed elapsed, Run(executable, call, options));

  const Tolerance tolerance = ReferenceOf(problem_).Accuracy(problem_, variant_);
  GT_RETURN_IF_ERROR(Compare(tolerance));
  GT_RETURN_IF_ERROR(PoisonAndDigest(watched));
  Findings found{};
  GT_RETURN_IF_ERROR(measure_.context().Download(&found, findings(), sizeof(found)));

  Verdict verdict{.micros = elapsed.micros};
  std::vector<std::string> faults;
  for (size_t i = 0; i < watched.size(); ++i) {
    if (found.changes[i] != 0) faults.push_back(watched[i].fault);
  }
  verdict.strayed = !faults.empty();
  const reference::Comparison* comparison = found.comparisons.data();
  const double normwise = tolerance.normwise;
  for (const PlacedOperand* result : Results()) {
    verdict.error = std::max<double>(verdict.error, WorstError(*comparison));
    verdict.digest = std::rotl(verdict.digest, 1) ^ comparison->digest;
    const double whole = NormwiseError(*comparison);
    if (normwise > 0) verdict.error = std::max(verdict.error, whole / normwise);
    if (comparison->wrong > 0) {
      faults.push_back(DescribeMismatch(result->operand, *comparison));
    } else if (whole > normwise) {
      faults.push_back(fmt::format("the error's norm is {:.3g} of the answer's, and may be {:.3g}",
                                   whole, normwise));
    }
    ++comparison;
  }
  const auto digests = std::span(found.digests).first((options.launches + 1) / 2);
  if (const auto before = std::ranges::adjacent_find(digests, std::not_equal_to());
      before != digests.end()) {
    faults.push_back(fmt::format("a later launch gave other bits than launch {}",
                                 2 * (before - digests.begin() + 1)));
  }
  verdict.fault = fmt::to_string(fmt::join(faults, "; "));
  return verdict;
}

std::vector<const PlacedOperand*> TestCase::Results() const {
  std::vector<const PlacedOperand*> results;
  for (const PlacedOperand& placed : placement_.operands()) {
    if (IsResult(placed.operand.slot)) results.push_back(&placed);
  }
  return results;
}

TestCase::Findings* TestCase::findings() const {
  return reinterpret_cast<Findings*>(want() + RoundUp(solved_.ReferenceBytes(), alignof(Findings)));
}

std::vector<TestCase::Watched> TestCase::Watch(const Call& call) const {
  char* const workspace = static_cast<char*>(call.workspace);
  std::vector<Watched> watched = {
      {{workspace - kGuardBytes, kGuardBytes}, "it wrote before its workspace"},
      {{workspace + RoundUp(call.workspace_bytes, 16), kGuardBytes},
       "it wrote past its workspace"}};
  for (const PlacedOperand& placed : placement_.operands()) {
    const v1::Slot slot = placed.operand.slot;
    watched.push_back({placed.RegionAt(base()),
                       IsResult(slot) ? "it wrote outside the result"
                                      : "it wrote in or beside the input " + NameOf(slot)});
  }
  return watched;
}

// With the result's own elements poisoned, its region is the same before and after a good launch.
Status TestCase::PoisonAndDigest(const std::vector<Watched>& watched) const {
  for (const PlacedOperand* result : Results()) {
    GT_RETURN_IF_ERROR(measure_.kernels().Run(reference::FillParameters{
        .target = result->TensorAt(base()), .distribution = reference::Distribution::kPoisoned}));
  }
  for (size_t i = 0; i < watched.size(); ++i) {
    GT_RETURN_IF_ERROR(measure_.kernels().Run(reference::DigestParameters{
        .region = watched[i].region, .digest = &findings()->changes[i]}));
  }
  return OkStatus();
}

// Inverts the start of all that an earlier kernel may be using, and then again, late. What a
// candidate reads in between is wrong, and what it writes in between is spoiled.
Status TestCase::WriteInputsLate(const Call& call) const {
  reference::InvertParameters invert{};
  reference::Region* region = invert.regions;
  *region++ = {static_cast<char*>(call.workspace),
               std::min(RoundUp(call.workspace_bytes, 16), kLateBytes)};
  for (const PlacedOperand& placed : placement_.operands()) {
    const v1::Slot slot = placed.operand.slot;
    if (problem_.constant_weights() &&
        (std::ranges::count(kWeightSlots, slot) > 0 || slot == v1::SLOT_B_SCALE))
      continue;
    const reference::Region whole = placed.RegionAt(base());
    *region++ = {whole.data + kGuardBytes,
                 std::min<int64_t>(whole.bytes - 2 * kGuardBytes, kLateBytes)};
  }
  GT_RETURN_IF_ERROR(measure_.kernels().Run(invert));
  invert.delay_nanos = kLateNanos;
  return measure_.kernels().Run(invert);
}

// Each launch overwrites the result of the one before, and a race may spoil only one in many. So
// the result is digested after every second launch. Within a pair, PDL can still overlap the two.
Status TestCase::Enqueue(const Executable& executable, const Call& call,
                         const CheckOptions& options) const {
  if (options.late_inputs) GT_RETURN_IF_ERROR(WriteInputsLate(call));
  for (int i = 0; i < options.launches; ++i) {
    GT_RETURN_IF_ERROR(executable.Run(call));
    if (options.launches <= 2 || (i % 2 == 0 && i + 1 < options.launches)) continue;
    for (const PlacedOperand* result : Results()) {
      GT_RETURN_IF_ERROR(measure_.kernels().Run(reference::DigestParameters{
          .region = result->RegionAt(base()), .digest = &findings()->digests.at(i / 2)}));
    }
  }
  return OkStatus();
}

StatusOr<Elapsed> TestCase::Run(const Executable& executable, const Call& call,
                                const CheckOptions& options) const {
  GT_ASSIGN_OR_RETURN(const std::unique_ptr<Graph> graph, measure_.context().Record([&] {
    return Enqueue(executable, call, options);
  }));
  return measure_.Time(*graph, options.launches * options.expected_micros);
}

Status TestCase::Compare(const Tolerance& tolerance) const {
  const double squares_scale =
      tolerance.normwise > 0 ? 1 / (kSquaresUnit * tolerance.absolute * tolerance.absolute) : 0;
  const auto* wanted = reinterpret_cast<const float*>(want());
  reference::Comparison* comparison = findings()->comparisons.data();
  for (const PlacedOperand* result : Results()) {
    const reference::Tensor got = result->TensorAt(base());
    const int64_t solved_rows = solved_.Find(result->operand.slot)->operand.rows;
    GT_RETURN_IF_ERROR(measure_.kernels().Run(
        reference::CompareParameters{.got = got,
                                     .want = wanted,
                                     .want_rows = solved_rows,
                                     .result = comparison++,
                                     .relative = static_cast<float>(tolerance.relative),
                                     .absolute = static_cast<float>(tolerance.absolute),
                                     .squares_scale = static_cast<float>(squares_scale)}));
    wanted += got.batches * solved_rows * got.cols;
  }
  return OkStatus();
}

}  // namespace gemmtune
