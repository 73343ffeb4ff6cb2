// Decides which candidates are worth compiling and trying.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "server/tuning/candidate.h"
#include "server/tuning/surrogate_model.h"

namespace gemmtune {

// A search gets its candidates' binaries here.
class BinaryProvider {
 public:
  enum class State : uint8_t { kMissing, kOrdered, kReady };

  virtual ~BinaryProvider() = default;

  // That of the binary which is furthest from ready.
  virtual State StateOf(const Candidate& candidate) = 0;
  // Has those that are missing compiled when there is nothing else to do. Returns their number.
  virtual int Order(const Candidate& candidate) = 0;
  // Says that the sweep is waiting for those on order.
  virtual void Hasten(const Candidate& candidate) = 0;
};

struct SearchLimits {
  // Binaries are ordered in batches, each about what the compilers make in one go.
  int batch_binaries = 0;
  int batches = 0;
  bool compiles_while_timing = false;

  // The allowance for trials. It is doubled for candidates that are worth a wait.
  double trial_seconds = 0;
  int least_trials = 0;  // However slow they are.
  int most_trials = 0;

  // The gain, as SurrogateModel::Gain, for which a candidate is tried if it is ready, for which its
  // binary is ordered, and for which the sweep waits until that arrives.
  double worth_trying = 0;
  double worth_ordering = 0;
  double worth_waiting = 0;

  // A finalist's first time is within this factor of the best. A CPU's first times vary more.
  double finalists_reach = 0;

  static SearchLimits For(const v1::Device& device, int compilers, bool brief = false);
};

// It hands out candidates one by one, and learns from each one's trial.
class Search {
 public:
  struct Move {
    Candidate* candidate = nullptr;  // Try this one now. Its binaries are ready.
    bool wait = false;               // Wait for any binary that is on order.

    bool done() const { return candidate == nullptr && !wait; }
  };

  Search(std::span<Candidate> candidates, const SearchLimits& limits, bool exhaustive,
         BinaryProvider& provider);

  // Orders the first batch of binaries.
  void Begin();

  // The previous move's candidate must have been tried. It is not done while none is in the race
  // and open ones are worth compiling. In a hurry it takes what is ready, even if compilers are at
  // work.
  Move Next(bool hurry = false);

  int trials() const { return trials_; }
  // Those so far, and those that now look likely.
  int expected_trials() const { return trials_ + likely_trials_; }

 private:
  struct Option {
    Candidate* candidate = nullptr;
    double gain = 0;
  };

  void LearnFromLastTrial();
  // The open candidates that are worth trying, in the order in which to try them.
  std::vector<Option> Options();
  void OrderBatch(std::span<const Option> options);
  // The first of `options`: those with this gain, or when time is up, those that must be tried.
  std::span<const Option> Promising(std::span<const Option> options, double least_gain) const;
  Candidate* First(std::span<const Option> options, BinaryProvider::State state);
  bool DefaultLeads() const;
  bool HasTime(int allowances) const;
  bool Is(const Candidate& candidate, BinaryProvider::State state) {
    return provider_.StateOf(candidate) == state;
  }

  std::span<const Candidate> candidates_;
  SearchLimits limits_;
  BinaryProvider& provider_;
  std::vector<Candidate*> ranked_;       // All that were open at the start, by their estimates.
  std::optional<SurrogateModel> model_;  // It models those. An exhaustive search has none.

  Candidate* last_ = nullptr;
  bool last_was_free_ = false;  // The device would otherwise have waited for a compiler.
  int trials_ = 0;
  int likely_trials_ = 0;
  int paid_trials_ = 0;
  double seconds_ = 0;  // The paid trials took this long.
  int batches_ = 0;
  bool has_waited_ = false;
  std::vector<const Candidate*> on_order_;  // Those that ordered a binary.
};

}  // namespace gemmtune
