// Seeded random gemm problems, from a request to a launch of the winner. GEMMTUNE_TEST_PROBLEMS and
// GEMMTUNE_TEST_SEED choose them. The draws of a problem depend only on the seed plus its number,
// so a failure is repeated with that sum as the seed, and one problem.
#include <array>
#include <cstdio>
#include <deque>

#include "kernels_src/families.h"
#include "tests/server/measure/gemm_sweeps.h"
#include "tests/support/draws.h"

namespace gemmtune {
namespace {

// Compiling takes most of the time. So one problem in so many gets the usual search, on a budget,
// and each of the others a few random candidates, which are compiled some problems ahead.
constexpr int kSearchedOneIn = 12;
constexpr double kSearchSeconds = 0.3;
constexpr size_t kCompiledAhead = kOnCpu ? 2 : 16;

template <typename Items>
auto OneOf(Draws& draws, const Items& items) {
  return items[draws.Below(std::ssize(items))];
}

std::string DrawShape(Draws& draws) {
  struct Limits {
    int64_t m, n, k, batch;
  };
  constexpr Limits kSmall = {300, 300, 600, 1};
  constexpr Limits kMiddling = {1500, 1500, 3000, 1};
  const Limits most =
      OneOf(draws, std::array{kSmall, kSmall, kMiddling, kMiddling, Limits{200, 200, 300, 40},
                              Limits{64, 8000, 8000, 1}, Limits{100, 100, 200'000, 3},
                              Limits{6000, 6000, 3000, 2}});
  // Half of the extents are even over the range, and the others over its logarithm.
  const auto extent = [&](int64_t limit) {
    if (kOnCpu) limit = std::min<int64_t>(limit, 200);
    return draws.Below(2) == 0 ? 1 + draws.Below(limit) : draws.Extent(limit);
  };
  const std::array shape = {extent(most.m), extent(most.n), extent(most.k)};
  return fmt::format("shape={} batch={}", fmt::join(shape, "x"), extent(most.batch));
}

// An alignment that the rows do not have by themselves means padded rows, or an offset pointer.
std::string DrawProblem(Draws& draws) {
  std::string text = DrawShape(draws);
  const std::string type = OneOf(draws, std::array{"bf16", "bf16", "f16", "f16", "f32"});
  const std::string out_type = draws.Below(4) == 0 ? "f32" : type;
  text += fmt::format(" dtype={} out_dtype={}", type, out_type);
  text += fmt::format(" layout={}", OneOf(draws, std::array{"nt", "nt", "nn", "tn", "tt"}));
  if (draws.Below(3) == 0) text += " bias=1";
  if (draws.Below(6) == 0) text += " constant_weights=1";
  const int kind = static_cast<int>(draws.Below(5));
  if (kind == 0) return text;
  const auto alignment = [&](const std::string& of) {
    return kind <= 2 ? kFullAlignment
                     : std::max(OneOf(draws, std::array{2, 4, 8, 16, 16}), of == "f32" ? 4 : 2);
  };
  const std::array align = {alignment(type), alignment(type), alignment(out_type)};
  return text + fmt::format(" align={}", fmt::join(align, ","));
}

// One random candidate of a random family, and those that a few values of another one lead to.
v1::TuneRequest DrawRequest(Draws& draws, const Target& target) {
  const std::vector<std::vector<Config>> families = RunnableByFamily(target);
  if (families.empty() || (!kOnCpu && draws.Below(kSearchedOneIn) == 0)) {
    v1::TuneRequest request = JitRequest(target);
    request.mutable_effort()->set_budget_seconds(kSearchSeconds);
    return request;
  }
  const std::vector<Config> configs = OneOf(draws, families);
  v1::TuneRequest request = JitRequest(target, OneOf(draws, configs));
  request.mutable_effort()->set_exhaustive(true);
  const Config other = OneOf(draws, configs);
  for (int i = 0; i < (kOnCpu ? 0 : 2); ++i) {
    auto& restrictions = *request.mutable_scope()->mutable_restrictions();
    v1::Restriction& widened = restrictions[static_cast<int>(draws.Below(restrictions.size()))];
    if (other.contains(widened.name())) widened.add_values(other.at(widened.name()));
  }
  return request;
}

// Some inputs have one matrix for the whole batch, and some operands have their matrices
// interleaved, as the heads of attention are.
Arrangement DrawArrangement(Draws& draws, const Operand& operand, int alignment) {
  const auto padded = [&](int64_t bytes) {
    return RoundUp(bytes, alignment) + (draws.Extent(200) - 1) * alignment;
  };
  const int64_t offset = draws.Below(64) * alignment;
  const int64_t row = padded(operand.RowBytes());
  const int64_t kind = draws.Below(5);
  if (kind == 0) return {offset, padded(operand.batches * row), row};
  return {offset, row, kind == 1 && !IsResult(operand.slot) ? 0 : padded(operand.rows * row)};
}

class RandomGemms : public DeviceTest {
 protected:
  struct Case {
    int64_t seed;
    Draws draws;
    std::string problem;
    v1::TuneRequest request;
  };

  Case DrawCase(int64_t seed) const {
    Case drawn{seed, Draws(static_cast<uint32_t>(seed))};
    drawn.problem = DrawProblem(drawn.draws);
    drawn.request = DrawRequest(drawn.draws, {device(), ProblemOf(drawn.problem)});
    return drawn;
  }

  // With the problem's own rows, and with a random count that the winner holds for.
  Status LaunchAnywhere(MeasureContext& measure, Draws& draws, const v1::Winner& winner) const {
    GT_ASSIGN_OR_RETURN(const auto executable, Load(winner.plan()));
    const int64_t other_rows = 1 + draws.Below(executable->needs().rows().most());
    for (const int64_t rows : {RowsOf(winner.problem()), other_rows}) {
      const v1::Problem problem = WithRows(winner.problem(), rows);
      std::string where = fmt::format("with {} rows", rows);
      const Placement placement(problem, [&](const Operand& operand, int alignment) {
        const Arrangement drawn = DrawArrangement(draws, operand, alignment);
        where += fmt::format(", {} at {} by {} and {}", NameOf(operand.slot), drawn.offset,
                             drawn.pitch, drawn.batch_stride);
        return drawn;
      });
      GT_ASSIGN_OR_RETURN(const auto test_case, TestCase::Make(measure, problem, placement, 0));
      const StatusOr<Verdict> verdict = test_case->Check(*executable, {.late_inputs = !kOnCpu});
      const std::string fault = verdict.ok() ? verdict->fault : MessageOf(verdict.status());
      if (!fault.empty()) return Failure("{}, {}: {}", DescribeCandidate(winner), where, fault);
    }
    return OkStatus();
  }

  void Count(const v1::TuneResult& result) {
    ++tally_[result.winner().family()].wins;
    for (const v1::Trial& trial : result.trials()) {
      tally_[trial.family()].timed += trial.status() == v1::TRIAL_STATUS_TIMED ? 1 : 0;
    }
  }

  struct Tally {
    int timed = 0;
    int wins = 0;
  };
  std::map<std::string, Tally> tally_;
};

TEST_F(RandomGemms, EachGetsARightJitWinner) {
  const int64_t first = NumberFrom("GEMMTUNE_TEST_SEED", 1);
  const int64_t end = first + NumberFrom("GEMMTUNE_TEST_PROBLEMS", kOnCpu ? 4 : 500);
  const std::unique_ptr<Tuner> tuner = Start(BuiltInFamilies());
  MeasureContext measure = MeasureContextFor(ProblemOf("shape=1x1x1"));

  std::deque<Case> waiting;
  for (int64_t next = first; next < end || !waiting.empty(); waiting.pop_front()) {
    while (next < end && waiting.size() < kCompiledAhead) {
      waiting.push_back(DrawCase(next++));
      tuner->CompileAhead(waiting.back().request).IgnoreError();  // Tune says it again.
    }
    Case& current = waiting.front();
    const StatusOr<v1::TuneResult> result = Tune(*tuner, current.request);
    std::vector<std::string> faults = FaultsOf(result);
    if (result.ok()) {
      Count(*result);
      const Status launched = LaunchAnywhere(measure, current.draws, result->winner());
      if (!launched.ok()) faults.push_back(MessageOf(launched));
    }
    if (faults.empty()) continue;
    ADD_FAILURE() << fmt::format("seed {}, {}: {}", current.seed, current.problem,
                                 fmt::join(faults, "; "));
    ASSERT_OK(context_->Synchronize()) << "after that fault, this process can launch nothing more";
  }
  for (const auto& [family, tally] : tally_) {
    fmt::print("{}: {} candidates timed, {} winners\n", family, tally.timed, tally.wins);
  }
}

}  // namespace
}  // namespace gemmtune
