#include "server/tuning/finals.h"

#include <algorithm>
#include <cmath>

namespace gemmtune {
namespace {

// The finalists are this many at most, and within this factor of the best in the first round.
constexpr int kMostFinalists = 5;
constexpr double kWithinReach = 1.15;

// A difference is not believed before kClearRounds. Time runs out at kSeconds, but not before
// kLeastRounds unless those would pass kMostSeconds.
constexpr int kClearRounds = 5;
constexpr int kMostRounds = 15;
constexpr int kLeastRounds = 3;
constexpr double kSeconds = 0.08;
constexpr double kMostSeconds = 2;

// Of a time: the spread, or the wait for the device, that makes it noisy.
constexpr double kNoise = 0.05;

}  // namespace

Finals::Finals(std::span<Candidate> candidates) {
  std::vector<Candidate*> timed;
  for (Candidate& candidate : candidates) {
    if (candidate.safe_to_time) timed.push_back(&candidate);
  }
  std::ranges::sort(timed, {}, [](const Candidate* c) { return c->first_micros; });
  const double best = (*std::ranges::find_if(timed, &Candidate::in_the_race))->first_micros;
  int places = kMostFinalists;
  for (Candidate* candidate : timed) {
    const bool qualifies =
        candidate->in_the_race() && candidate->first_micros <= kWithinReach * best && places-- > 0;
    if (qualifies || candidate->is_baseline) finalists_.push_back({.candidate = candidate});
  }
}

std::vector<Candidate*> Finals::NextRound(double seconds_spent) {
  const bool late = seconds_spent > (rounds_ >= kLeastRounds ? kSeconds : kMostSeconds);
  if (late || rounds_ >= kMostRounds || (rounds_ >= kClearRounds && IsClear())) return {};
  std::vector<Candidate*> round;
  for (size_t i = 0; i < finalists_.size(); ++i) {
    Candidate* const candidate = finalists_[(i + rounds_) % finalists_.size()].candidate;
    if (candidate->safe_to_time) round.push_back(candidate);
  }
  ++rounds_;
  return round;
}

void Finals::Add(const Candidate& candidate, double micros, double waited_micros) {
  Finalist& finalist = *std::ranges::find(finalists_, &candidate, &Finalist::candidate);
  finalist.micros.insert(std::ranges::upper_bound(finalist.micros, micros), micros);
  if (waited_micros > kNoise * micros) ++finalist.disturbed;
}

Candidate* Finals::Conclude() {
  for (const Finalist& finalist : finalists_) {
    v1::Trial& trial = finalist.candidate->trial;
    if (trial.status() != v1::TRIAL_STATUS_TIMED || finalist.micros.empty()) continue;
    trial.set_time_us(finalist.Quantile(0.5));
    trial.set_spread(finalist.Spread());
    trial.set_samples(static_cast<int>(finalist.micros.size()));
  }
  const std::vector<const Finalist*> standings = Standings();
  return standings.empty() ? nullptr : standings.front()->candidate;
}

double Finals::TimeOf(const Candidate& candidate) const {
  const auto found = std::ranges::find(finalists_, &candidate, &Finalist::candidate);
  return found == finalists_.end() || !candidate.safe_to_time ? 0 : found->Quantile(0.5);
}

bool Finals::IsNoisy(const Candidate& candidate) const {
  const Finalist& finalist = *std::ranges::find(finalists_, &candidate, &Finalist::candidate);
  return finalist.Spread() > kNoise || 2 * finalist.disturbed > std::ssize(finalist.micros);
}

double Finals::Finalist::Quantile(double fraction) const {
  if (micros.empty()) return candidate->first_micros;
  const double place = fraction * static_cast<double>(micros.size() - 1);
  return std::lerp(micros[static_cast<size_t>(place)],
                   micros[static_cast<size_t>(std::ceil(place))], place - std::floor(place));
}

std::vector<const Finals::Finalist*> Finals::Standings() const {
  std::vector<const Finalist*> standings;
  for (const Finalist& finalist : finalists_) {
    if (finalist.candidate->in_the_race()) standings.push_back(&finalist);
  }
  std::ranges::sort(standings, {}, [](const Finalist* f) { return f->Quantile(0.5); });
  return standings;
}

bool Finals::IsClear() const {
  const std::vector<const Finalist*> standings = Standings();
  return standings.size() < 2 || standings[0]->Quantile(0.75) < standings[1]->Quantile(0.25);
}

}  // namespace gemmtune
