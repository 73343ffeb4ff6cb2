#include "server/tuning/finals.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "ops/problem.h"
#include "runtime/driver.h"

namespace gemmtune {
namespace {

constexpr size_t kMostFinalists = 6;
constexpr size_t kBriefFinalists = 3;
// A short launch that leads by more than this in a GPU's first round is sure to be clearly faster.
constexpr double kCloseCall = 1.03;

// A difference is not believed before kClearRounds. Time runs out at kSeconds, but not before
// kLeastRounds unless those would pass kMostSeconds.
constexpr int kClearRounds = 5;
constexpr int kMostRounds = 15;
constexpr int kLeastRounds = 3;
constexpr double kSeconds = 0.08;
constexpr double kMostSeconds = 2;

// A GPU lowers its clocks after 20 to 100 ms over its power limit. Sustained rounds count from
// kHeatingSeconds on, and have that much longer.
constexpr double kHeatingSeconds = 0.07;
// Only the tensor cores draw that much power, from about this many operations for each byte.
constexpr double kLeastHeatingIntensity = 200;
// A shorter launch is not worth the time.
constexpr double kShortestSustainedMicros = 50;
// The clocks have fallen if a round is this much slower than the median one.
constexpr double kFallenClocks = 1.015;

// A runner-up that may be faster by no more than this is not worth further rounds.
constexpr double kTie = 1.005;
// Times at the power limit vary more, so a tie there is wider.
constexpr double kTieAtTheLimit = 1.01;

// A time is noisy if its spread, or its wait for the device, exceeds this share of it.
constexpr double kNoise = 0.05;

}  // namespace

Finals::Kind Finals::KindFor(const Target& target, double micros) {
  const Work work = OperationOf(target.problem).Cost(target.problem);
  const bool heats = target.device.backend() != v1::BACKEND_CPU &&
                     work.flops >= kLeastHeatingIntensity * work.bytes;
  if (!heats || micros > kSelfHeatingMicros) return kOrdinary;
  return micros >= kShortestSustainedMicros ? kSustained : kAtFullSpeed;
}

Finals::Kind Finals::BriefKindFor(const Target& target, double micros) {
  const bool steady =
      target.device.backend() != v1::BACKEND_CPU && micros < kShortestSustainedMicros;
  return steady ? kTieBreak : kBrief;
}

bool Finals::MayFadeAtThePowerLimit(const Target& target, const Candidate& winner) {
  const auto has_large_clusters = [](const v1::Step& step) {
    return CountOf(step.launch().cluster()) > 2;
  };
  return KindFor(target, winner.first_micros) == kSustained &&
         std::ranges::any_of(winner.plan.steps(), has_large_clusters);
}

Finals::Finals(std::span<Candidate> candidates, double reach, Kind kind) : kind_(kind) {
  for (Candidate& candidate : candidates) {
    if (candidate.safe_to_time) entrants_.push_back({.candidate = &candidate});
  }
  if (kind == kTieBreak) {
    AdmitACloseCall();
  } else {
    AdmitTheFastest(reach);
  }
}

void Finals::AdmitTheFastest(double reach) {
  std::vector<const Entrant*> best = Standings(0);
  best.resize(std::min(best.size(), kind_ == kBrief ? kBriefFinalists : kMostFinalists));
  // The runner-up is always one, as the best may have had a lucky time.
  const double bar =
      std::max(reach * best[0]->Median(), best[std::min<size_t>(1, best.size() - 1)]->Median());
  for (const Entrant& entrant : entrants_) {
    if (entrant.candidate->is_compared() && (kind_ != kBrief || entrant.Median() <= bar))
      finalists_.push_back(entrant.candidate);
  }
  for (const Entrant* entrant : best) {
    if (!entrant->candidate->is_compared() && entrant->Median() <= bar)
      finalists_.push_back(entrant->candidate);
  }
}

void Finals::AdmitACloseCall() {
  const std::vector<const Entrant*> standings = Standings(0);
  const auto baseline = std::ranges::find_if(
      standings, [](const Entrant* entrant) { return entrant->candidate->is_baseline; });
  if (baseline == standings.begin() || baseline == standings.end()) return;
  if ((*baseline)->Median() <= kCloseCall * standings.front()->Median())
    finalists_ = {standings.front()->candidate, (*baseline)->candidate};
}

std::vector<Candidate*> Finals::NextRound(double seconds_spent) {
  CloseRound();
  std::erase_if(finalists_, [](const Candidate* candidate) { return !candidate->safe_to_time; });
  if (IsOver(seconds_spent)) finalists_.clear();
  if (finalists_.empty()) return {};
  std::rotate(finalists_.begin(), finalists_.begin() + 1, finalists_.end());
  heating_ = sustained() && seconds_spent < kHeatingSeconds;
  if (!heating_) ++rounds_;
  return finalists_;
}

void Finals::Add(const Candidate& candidate, double micros, double waited_micros) {
  if (heating_) return;
  Entrant& entrant = *std::ranges::find(entrants_, &candidate, &Entrant::candidate);
  round_.push_back({&entrant, micros, waited_micros > kNoise * micros});
}

void Finals::CloseRound() {
  if (round_.empty()) return;
  if (kind_ == kAtFullSpeed || sustained()) ScaleRound();
  if (clocks_fell_) round_.clear();
  for (const auto& [entrant, micros, disturbed] : std::exchange(round_, {})) {
    entrant->micros.Add(sustained() ? std::midpoint(entrant->candidate->first_micros, micros)
                                    : micros);
    entrant->disturbed += disturbed ? 1 : 0;
  }
  if (kind_ == kAtFullSpeed) ScaleToTheMedianRound();
}

// The clocks move between rounds by more than the finalists differ, so all rounds are scaled to one
// pace. A round in whose middle they fall is still unfair, and the others outvote it.
void Finals::ScaleRound() {
  Series ratios;
  for (const Sample& sample : round_)
    ratios.Add(sample.micros / sample.entrant->candidate->first_micros);
  const double slowdown = ratios.Median();
  if (slowdown_ == 0) slowdown_ = slowdown;
  clocks_fell_ = !sustained() && rounds_ > kLeastRounds && slowdown > kFallenClocks * slowdown_;
  if (clocks_fell_) return;
  slowdowns_.Add(slowdown);
  for (Sample& sample : round_) sample.micros *= slowdown_ / slowdown;
}

// No single round, which may have been disturbed, then sets the times.
void Finals::ScaleToTheMedianRound() {
  const double factor = slowdowns_.Median() / slowdown_;
  slowdown_ = slowdowns_.Median();
  for (Entrant& entrant : entrants_) {
    for (double& micros : entrant.micros.ascending) micros *= factor;
  }
}

Candidate* Finals::Conclude() {
  std::vector<const Entrant*> standings = Standings(1);
  if (standings.empty()) standings = Standings(0);  // The budget has run out.
  if (standings.empty()) return nullptr;
  double least_first = HUGE_VAL;
  for (const Entrant* finalist : standings)
    least_first = std::min(least_first, finalist->candidate->trial.time_us());
  const double drift = std::max(standings.front()->Median() / least_first, 1.0);

  for (const Entrant& entrant : entrants_) {
    v1::Trial& trial = entrant.candidate->trial;
    if (trial.status() != v1::TRIAL_STATUS_TIMED) continue;
    trial.clear_reason();  // Earlier finals may have given one.
    trial.set_time_us(entrant.Median() * (entrant.micros.empty() ? drift : 1));
    if (entrant.micros.empty()) continue;
    trial.set_spread(entrant.micros.Spread());
    trial.set_samples(entrant.micros.size());
  }
  // If the best finalists have failed, the next best needs finals of its own.
  const Entrant* const best = Standings(0).front();
  if (best->Median() * kTie < standings.front()->Median()) return nullptr;
  return sustained() ? FirstToKeepUpWithTheLibrary(standings) : standings.front()->candidate;
}

// The library's first choice is what a user has without tuning. A user's GPU may always be at full
// speed, or always at its power limit, so a lead in one state does not make up for the other.
Candidate* Finals::FirstToKeepUpWithTheLibrary(std::span<const Entrant* const> standings) {
  const auto found = std::ranges::find_if(standings, [](const Entrant* entrant) {
    return entrant->candidate->is_baseline && entrant->candidate->family->is_library();
  });
  if (found == standings.end()) return standings.front()->candidate;
  const Entrant& library = **found;
  for (const Entrant* entrant : std::span(standings.begin(), found)) {
    Candidate& candidate = *entrant->candidate;
    if (candidate.first_micros > kTie * library.candidate->first_micros) {
      candidate.trial.set_reason("behind the library at full speed");
    } else if (entrant->MedianAtTheLimit() > kTieAtTheLimit * library.MedianAtTheLimit()) {
      candidate.trial.set_reason("behind the library at the power limit");
    } else {
      return &candidate;
    }
  }
  return library.candidate;
}

double Finals::TimeOf(const Candidate& candidate) const {
  const auto found = std::ranges::find(entrants_, &candidate, &Entrant::candidate);
  return candidate.safe_to_time ? found->Median() : 0;
}

bool Finals::IsNoisy(const Candidate& candidate) const {
  const Entrant& entrant = *std::ranges::find(entrants_, &candidate, &Entrant::candidate);
  if (entrant.micros.empty()) return false;
  // Scaling has taken what the finalists share out of their own spreads.
  if (kind_ == kAtFullSpeed && slowdowns_.Spread() > kNoise) return true;
  return entrant.micros.Spread() > kNoise || 2 * entrant.disturbed > entrant.micros.size();
}

void Finals::Series::Add(double value) {
  ascending.insert(std::ranges::upper_bound(ascending, value), value);
}

double Finals::Series::Quantile(double fraction) const {
  const double place = fraction * (size() - 1);
  return std::lerp(ascending[static_cast<size_t>(place)],
                   ascending[static_cast<size_t>(std::ceil(place))], place - std::floor(place));
}

double Finals::Entrant::Median() const {
  if (!micros.empty()) return micros.Median();
  return candidate->in_the_race() ? candidate->trial.time_us() : candidate->first_micros;
}

std::vector<const Finals::Entrant*> Finals::Standings(int samples) const {
  std::vector<const Entrant*> standings;
  for (const Entrant& entrant : entrants_) {
    if (entrant.candidate->in_the_race() && entrant.micros.size() >= samples) {
      standings.push_back(&entrant);
    }
  }
  std::ranges::sort(standings, {}, &Entrant::Median);
  return standings;
}

bool Finals::IsOver(double seconds_spent) const {
  const bool brief = kind_ == kBrief || kind_ == kTieBreak;
  if (clocks_fell_ || (brief && rounds_ >= kLeastRounds)) return true;
  const double seconds = kSeconds + (sustained() ? kHeatingSeconds : 0);
  if (seconds_spent > (rounds_ >= kLeastRounds ? seconds : kMostSeconds)) return true;
  if (rounds_ < kClearRounds) return false;
  const std::vector<const Entrant*> standings = Standings(rounds_);
  return rounds_ >= kMostRounds || standings.size() < 2 ||
         standings[0]->micros.Quantile(0.75) < kTie * standings[1]->micros.Quantile(0.25);
}

}  // namespace gemmtune
