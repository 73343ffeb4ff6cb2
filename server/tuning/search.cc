#include "server/tuning/search.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace gemmtune {
namespace {

// What a trial costs: this many launches, and this much beside.
constexpr double kLaunchesInATrial = 6;
constexpr double kTrialOverheadSeconds = 0.0012;

// A space with no more candidates than this is tried in full.
constexpr size_t kSmallSpace = 4;

// A predicted gain is less than one. These are tried whatever that is, and in this order: the
// default first, so that it is what a short budget leaves.
constexpr double kDefaultGain = 3;
constexpr double kLibraryGain = 2;
constexpr double kCertainGain = 1;

// Once a sweep has waited, a further wait needs only this share of the gain, if the estimates have
// misled it. They have if the default takes this many times as long as the best.
constexpr double kFurtherWait = 0.4;
constexpr double kMisled = 1.02;

double EstimateOf(const Candidate* candidate) { return candidate->trial.estimate_us(); }

}  // namespace

// A GPU's trials are cheap, so they go on to candidates that only a very wrong estimate would hide.
// Compilers would disturb a CPU's times.
SearchLimits SearchLimits::For(const v1::Device& device, int compilers, bool brief) {
  const bool cpu = device.backend() == v1::BACKEND_CPU;
  SearchLimits limits = {.batch_binaries = std::clamp(cpu ? compilers : compilers - 1, 4, 32),
                         .batches = 2,
                         .compiles_while_timing = !cpu,
                         .trial_seconds = cpu ? 1.0 : 0.1,
                         .least_trials = cpu ? 4 : 12,
                         .most_trials = cpu ? 20 : 80,
                         .worth_trying = cpu ? 1e-4 : 1e-9,
                         .worth_ordering = cpu ? 0.01 : 0.001,
                         .worth_waiting = cpu ? 0.02 : 0.01,
                         .finalists_reach = cpu ? 1.15 : 1.05};
  if (brief) {
    limits.batches = 1;
    limits.trial_seconds /= 4;
    limits.least_trials /= 2;
    limits.most_trials /= 5;
    limits.worth_waiting *= 3;
  }
  return limits;
}

Search::Search(std::span<Candidate> candidates, const SearchLimits& limits, bool exhaustive,
               BinaryProvider& provider)
    : candidates_(candidates), limits_(limits), provider_(provider) {
  for (Candidate& candidate : candidates) {
    if (candidate.open()) ranked_.push_back(&candidate);
  }
  std::ranges::stable_sort(ranked_, {}, EstimateOf);
  if (!exhaustive && ranked_.size() > kSmallSpace) {
    model_.emplace(ranked_);
  } else if (limits.compiles_while_timing) {
    limits_.batch_binaries = std::numeric_limits<int>::max();
  }
}

void Search::Begin() { OrderBatch(Options()); }

Search::Move Search::Next(bool hurry) {
  LearnFromLastTrial();
  std::erase_if(on_order_,
                [&](const Candidate* c) { return Is(*c, BinaryProvider::State::kReady); });
  if (!limits_.compiles_while_timing && !hurry && !on_order_.empty()) {
    for (const Candidate* candidate : on_order_) provider_.Hasten(*candidate);
    return {.wait = true};
  }

  const std::vector<Option> options = Options();
  const auto promising = Promising(options, limits_.worth_waiting);
  const auto worth_a_trial =
      has_waited_ ? Promising(options, kFurtherWait * limits_.worth_waiting) : promising;
  const auto awaited = DefaultLeads() ? promising : worth_a_trial;
  likely_trials_ = static_cast<int>(promising.size());
  if (model_.has_value()) likely_trials_ = std::min(likely_trials_, limits_.least_trials);

  // A trial costs nothing while the sweep has a binary to wait for.
  const bool awaiting = First(awaited, BinaryProvider::State::kOrdered) != nullptr;
  for (const Option& option : awaited) provider_.Hasten(*option.candidate);
  last_was_free_ = awaiting;
  const bool explores = awaiting || (HasTime(1) && trials_ < limits_.most_trials);
  last_ = First(explores ? std::span(options) : worth_a_trial, BinaryProvider::State::kReady);
  if (last_ != nullptr) {
    ++trials_;
    return {.candidate = last_};
  }
  if (!awaiting) {
    const bool may_order = batches_ < limits_.batches || !Promising(options, kCertainGain).empty();
    if (!may_order || First(promising, BinaryProvider::State::kMissing) == nullptr) return {};
    OrderBatch(options);
    for (const Option& option : awaited) provider_.Hasten(*option.candidate);
  }
  has_waited_ = true;
  return {.wait = true};
}

void Search::LearnFromLastTrial() {
  const Candidate* const tried = std::exchange(last_, nullptr);
  if (tried == nullptr || !model_.has_value() || tried->family->is_library()) return;
  if (!last_was_free_) {
    seconds_ += kTrialOverheadSeconds + kLaunchesInATrial * tried->first_micros / 1e6;
    ++paid_trials_;
  }
  if (tried->trial.status() == v1::TRIAL_STATUS_TIMED) {
    model_->Learn(std::ranges::find(ranked_, tried) - ranked_.begin(), tried->first_micros);
  }
}

std::vector<Search::Option> Search::Options() {
  double best = BestMicros(candidates_);
  const bool measured = best > 0;
  std::vector<Option> options;
  for (size_t i = 0; i < ranked_.size(); ++i) {
    Candidate& candidate = *ranked_[i];
    if (!candidate.open()) continue;
    if (!candidate.worth_compiling && Is(candidate, BinaryProvider::State::kMissing)) continue;
    const bool library = candidate.family->is_library();
    double gain = library ? kLibraryGain : kCertainGain;
    if (model_.has_value() && !library) {
      const bool proven = candidate.won_nearby && Is(candidate, BinaryProvider::State::kReady);
      if (best > 0 && !proven) gain = model_->Gain(i, best, measured);
      // Until one has a time, the first stands in for the best, and must be tried.
      if (best == 0) best = model_->Micros(i);
    }
    if (candidate.is_baseline && !library) gain = kDefaultGain;
    if (gain >= limits_.worth_trying) options.push_back({&candidate, gain});
  }
  std::ranges::stable_sort(options, std::greater(), &Option::gain);
  return options;
}

void Search::OrderBatch(std::span<const Option> options) {
  int binaries = 0;
  for (const auto& [candidate, gain] : options) {
    if (binaries >= limits_.batch_binaries || gain < limits_.worth_ordering) break;
    if (!Is(*candidate, BinaryProvider::State::kMissing)) continue;
    binaries += provider_.Order(*candidate);
    on_order_.push_back(candidate);
  }
  ++batches_;
}

std::span<const Search::Option> Search::Promising(std::span<const Option> options,
                                                  double least_gain) const {
  if (!HasTime(2)) least_gain = kCertainGain;
  return {options.begin(), std::ranges::partition_point(options, [&](const Option& option) {
            return option.gain >= least_gain;
          })};
}

Candidate* Search::First(std::span<const Option> options, BinaryProvider::State state) {
  for (const Option& option : options) {
    if (Is(*option.candidate, state)) return option.candidate;
  }
  return nullptr;
}

bool Search::DefaultLeads() const {
  const double bar = kMisled * BestMicros(candidates_);
  return std::ranges::any_of(ranked_, [&](const Candidate* candidate) {
    return candidate->is_baseline && !candidate->family->is_library() && candidate->in_the_race() &&
           candidate->trial.time_us() <= bar;
  });
}

bool Search::HasTime(int allowances) const {
  return paid_trials_ < allowances * limits_.least_trials ||
         (paid_trials_ < allowances * limits_.most_trials &&
          seconds_ < allowances * limits_.trial_seconds);
}

}  // namespace gemmtune
