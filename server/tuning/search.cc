#include "server/tuning/search.h"

#include <algorithm>
#include <cmath>
#include <map>

namespace gemmtune {
namespace {

// What a trial costs: this many launches, and this much beside.
constexpr double kLaunchesInATrial = 4;
constexpr double kTrialOverheadSeconds = 0.001;

// A step that gains less than this ends the climb.
constexpr double kLeastGain = 0.005;

// So few candidates are all tried.
constexpr size_t kSmallSpace = 4;

double EstimateOf(const Candidate* candidate) { return candidate->trial.estimate_us(); }

using Change = Config::value_type;

// What turns one candidate into another, if that is no more than two parameters.
std::vector<Change> FewChanges(const Candidate& from, const Candidate& to) {
  std::vector<Change> changes;
  if (from.family != to.family || from.config.size() != to.config.size()) return changes;
  auto old = from.config.begin();
  for (const Change& parameter : to.config) {
    if (parameter != *old++) changes.push_back(parameter);
    if (changes.size() > 2) return {};
  }
  return changes;
}

bool IsRequired(const Candidate& candidate) {
  return candidate.is_baseline || candidate.family->is_library();
}

}  // namespace

// A GPU's compile takes as long as several hundred trials, so each allowance of binaries is what
// the pool makes in one go.
SearchLimits SearchLimits::For(const v1::Device& device, int compilers) {
  const bool cpu = device.backend() == v1::BACKEND_CPU;
  return {.first_candidates = cpu ? 16 : 48,
          .first_binaries = std::clamp(compilers - 1, 4, 32),
          .first_seconds = cpu ? 1.0 : 0.18,
          .leaders = 3,
          .step_candidates = cpu ? 8 : 24,
          .climb_binaries = std::clamp(compilers, 2, 32),
          .climb_seconds = cpu ? 1.0 : 0.12,
          .least_candidates = cpu ? 3 : 8,
          .worth_compiling = 1.2};
}

// Estimates order the candidates of one family far better than they compare families. So families
// take turns, and one whose best estimate is twice another's gets a quarter as many.
Search::Search(std::span<Candidate> candidates, const SearchLimits& limits, bool exhaustive,
               MissingBinaries missing)
    : limits_(limits),
      exhaustive_(exhaustive),
      missing_(std::move(missing)),
      climb_room_{.binaries = limits.climb_binaries, .seconds = limits.climb_seconds} {
  Wave open;
  for (Candidate& candidate : candidates) {
    if (candidate.open()) open.push_back(&candidate);
  }
  exhaustive_ |= open.size() <= kSmallSpace;
  std::ranges::stable_sort(open, {}, EstimateOf);

  struct Standing {
    double best = 0;
    int taken = 0;
  };
  std::map<const Family*, Standing> standings;
  std::multimap<double, Option> by_turn;
  for (Candidate* candidate : open) {
    const double estimate = std::max(EstimateOf(candidate), 1e-3);
    Standing& family = standings.try_emplace(candidate->family, Standing{estimate}).first->second;
    const double turn = family.taken++ * family.best * family.best;
    // The default goes first of all, so that it is what a short budget leaves.
    const double required_turn = candidate->family->is_library() ? -1 : -2;
    by_turn.emplace(IsRequired(*candidate) ? required_turn : turn,
                    Option{candidate, estimate <= limits.worth_compiling * family.best});
  }
  for (const auto& [turn, option] : by_turn) ranked_.push_back(option);
}

Search::Wave Search::Next() {
  const Wave leaders = Leaders();
  if (leaders.empty() || exhaustive_) return FirstWave();
  const double best = leaders.front()->trial.time_us();
  const double before = std::exchange(best_micros_, best);
  return before == 0 || best < before * (1 - kLeastGain) ? Climb(leaders) : Wave();
}

Search::Wave Search::FirstWave() {
  Wave wave;
  std::vector<Option> options;
  bool retrying = false;
  for (const Option& option : ranked_) {
    if (!option.candidate->open()) {
      retrying = true;
    } else {
      wave.push_back(option.candidate);
      options.push_back({option.candidate, option.worth_compiling || retrying});
    }
  }
  if (exhaustive_ || options.empty()) return wave;
  const auto typical = std::ranges::find_if_not(wave, [](auto* c) { return IsRequired(*c); });
  Room room{limits_.first_candidates, limits_.first_binaries, limits_.first_seconds};
  return Take(options, typical == wave.end() ? 0 : EstimateOf(*typical), room);
}

Search::Wave Search::Climb(const Wave& leaders) {
  if (climb_room_.seconds <= 0) return {};
  std::vector<Option> options;
  std::set<const Candidate*> listed;
  for (const Candidate* leader : leaders) {
    for (Candidate* candidate : NeighboursOf(*leader)) {
      if (candidate->open() && listed.insert(candidate).second) {
        options.push_back(
            {candidate, leader == leaders.front() &&
                            EstimateOf(candidate) <= limits_.worth_compiling * EstimateOf(leader)});
      }
    }
  }
  climb_room_.candidates = limits_.step_candidates;
  return Take(options, best_micros_, climb_room_);
}

// They differ from it in one parameter, or in two where one of the changes cannot be made alone, as
// when a wider tile leaves room for fewer stages.
Search::Wave Search::NeighboursOf(const Candidate& leader) const {
  std::set<Change> possible_alone;
  for (const Option& option : ranked_) {
    const std::vector<Change> changes = FewChanges(leader, *option.candidate);
    if (changes.size() == 1) possible_alone.insert(changes.front());
  }
  Wave neighbours;
  for (const Option& option : ranked_) {
    const std::vector<Change> changes = FewChanges(leader, *option.candidate);
    if (changes.size() == 1 || !std::ranges::includes(possible_alone, changes)) {
      neighbours.push_back(option.candidate);
    }
  }
  return neighbours;
}

// The library has no neighbours to try, so it is a leader only if nothing else is.
Search::Wave Search::Leaders() const {
  Wave leaders;
  for (const Option& option : ranked_) {
    if (option.candidate->in_the_race()) leaders.push_back(option.candidate);
  }
  std::ranges::sort(leaders, {}, [](const Candidate* candidate) {
    return std::pair(candidate->family->is_library(), candidate->trial.time_us());
  });
  leaders.resize(std::min<size_t>(leaders.size(), limits_.leaders));
  return leaders;
}

Search::Wave Search::Take(const std::vector<Option>& options, double launch_micros, Room& room) {
  const double trial_seconds = kTrialOverheadSeconds + kLaunchesInATrial * launch_micros / 1e6;
  Wave wave;
  int chosen = 0;
  std::set<std::string> compiling;
  for (const auto& [candidate, worth_compiling] : options) {
    const bool required = IsRequired(*candidate);
    const bool out_of_time = room.seconds < trial_seconds && chosen >= limits_.least_candidates;
    if (!required && (chosen >= room.candidates || out_of_time)) break;

    std::vector<std::string> keys = missing_(*candidate);
    std::erase_if(keys, [&](const std::string& key) { return compiling.contains(key); });
    if (!required && !keys.empty() && (!worth_compiling || room.binaries <= 0)) continue;
    compiling.insert(keys.begin(), keys.end());
    room.binaries -= static_cast<int>(keys.size());
    wave.push_back(candidate);
    if (required) continue;
    room.seconds -= trial_seconds;
    ++chosen;
  }
  return wave;
}

}  // namespace gemmtune
