#include "client/cli/answer_text.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "client/cli/tables.h"
#include "client/report/wording.h"
#include "ops/key.h"
#include "ops/names.h"
#include "ops/operation.h"
#include "ops/problem_text.h"
#include "runtime/needs.h"

namespace gemmtune {
namespace {

constexpr size_t kCandidatesShown = 5;

using Trials = google::protobuf::RepeatedPtrField<v1::Trial>;

// `candidate` is a Trial or a Winner.
template <typename Candidate>
std::string KernelOf(const Candidate& candidate) {
  return fmt::format("{} {}", candidate.family(), fmt::join(SettingsOf(candidate.config()), " "));
}

std::string ProblemTextOf(const v1::Winner& winner) {
  const std::string flags = FlagsOf(winner.scope());
  return Describe(winner.problem()) + (flags.empty() ? "" : " " + flags);
}

std::string HeadingOf(const v1::Winner& winner, std::string_view outcome) {
  return OneLine(fmt::format("{} on {} ({}): {}", ProblemTextOf(winner), winner.device().id(),
                             winner.device().name(), outcome)) +
         "\n";
}

struct Mark {
  bool (v1::Winner::*applies)() const;
  const char* name;
  const char* meaning;
};

constexpr Mark kMarks[] = {
    {&v1::Winner::stale, "stale",
     "the kernels, the compiler or the timing have changed; `tune` replaces it"},
    {&v1::Winner::noisy, "noisy", "its times varied, or the device was busy; --force replaces it"},
    {&v1::Winner::partial, "partial", "the budget ran out before the search was done"},
};

std::string NotesOn(const v1::Winner& winner) {
  std::string text;
  for (const v1::Alternate& alternate : winner.alternates()) {
    const v1::Rows& rows = alternate.rows();
    const std::string calls = alternate.stand_in()
                                  ? "host-bound calls"
                                  : fmt::format("{} to {} rows", rows.least(), rows.most());
    text += OneLine(fmt::format("{} run {}", calls, KernelOf(alternate.trial()))) + "\n";
  }
  for (const Mark& mark : kMarks) {
    if ((winner.*mark.applies)()) text += fmt::format("{}: {}\n", mark.name, mark.meaning);
  }
  return text;
}

// What the author of a kernel wants to know beside its time.
std::string OwnKernelNotes(const v1::Winner& winner) {
  if (winner.scope().kernel().empty()) return "";
  const v1::Trial& rival = winner.built_in();
  std::string text = "no built-in winner was timed beside it\n";
  if (winner.has_built_in()) {
    text = OneLine(fmt::format("vs built-in: {}; its winner takes {}, as {}",
                               SpeedUp(rival.time_us(), winner.time_us()),
                               FormatMicros(rival.time_us()), KernelOf(rival))) +
           "\n";
  }
  const v1::Needs& needs = winner.plan().needs();
  const v1::Rows& rows = needs.rows();
  text += fmt::format("it holds for M = {}", rows.least());
  if (rows.most() > rows.least()) text += fmt::format(" to {}", rows.most());
  if (rows.most() > rows.least() && rows.multiple() > 1) {
    text += fmt::format(" in steps of {}", rows.multiple());
  }
  return text + (NeedsContiguous(needs) ? ", on contiguous operands\n" : "\n");
}

// The winner, then the fastest of the others.
std::string Ranking(const v1::Winner& winner, const Trials& trials) {
  const Work work = OperationOf(winner.problem()).Cost(winner.problem());
  std::vector<Row> rows = {{"", "time", "TFLOP/s", "TB/s", "vs default", "vs library", "kernel"}};
  const auto add = [&](const char* mark, const auto& candidate) {
    const double time_us = candidate.time_us();
    rows.push_back({mark, FormatMicros(time_us), fmt::format("{:.3g}", work.flops / time_us / 1e6),
                    fmt::format("{:.3g}", work.bytes / time_us / 1e6),
                    SpeedUp(winner.default_time_us(), time_us),
                    SpeedUp(winner.library_time_us(), time_us), KernelOf(candidate)});
  };
  add("*", winner);
  std::vector<const v1::Trial*> others;
  for (const v1::Trial& trial : trials) {
    if (trial.status() == v1::TRIAL_STATUS_TIMED && KernelOf(trial) != KernelOf(winner)) {
      others.push_back(&trial);
    }
  }
  std::ranges::stable_sort(others, {}, &v1::Trial::time_us);
  others.resize(std::min(others.size(), kCandidatesShown - 1));
  for (const v1::Trial* trial : others) {
    add("", *trial);
    if (!trial->reason().empty()) rows.back().back() += fmt::format(" ({})", trial->reason());
  }
  return Table(rows);
}

// How many candidates ended in each way, with the first one's reason.
std::string Tally(const Trials& trials) {
  if (trials.empty()) return "";
  std::map<v1::TrialStatus, std::vector<const v1::Trial*>> by_status;
  for (const v1::Trial& trial : trials) by_status[trial.status()].push_back(&trial);
  std::vector<Row> rows;
  for (const auto& [status, alike] : by_status) {
    const std::string& reason = alike.front()->reason();
    rows.push_back({fmt::format("{:>4}", alike.size()), NameOf(status),
                    alike.size() > 1 && !reason.empty() ? "such as: " + reason : reason});
  }
  std::string text = CountOf(trials.size(), "candidate", "candidates") + ":\n" + Table(rows);
  // Where nothing compiled, the log is in the error.
  const auto failed = by_status.find(v1::TRIAL_STATUS_COMPILE_FAILED);
  if (failed != by_status.end() && (by_status.contains(v1::TRIAL_STATUS_TIMED) ||
                                    by_status.contains(v1::TRIAL_STATUS_COMPILED))) {
    const v1::Trial& first = *failed->second.front();
    text += fmt::format("the compiler's log for {}:\n{}\n", OneLine(KernelOf(first)),
                        Printable(first.reason(), std::string::npos));
  }
  return text;
}

std::string MatchOf(const v1::LookupResponse& response) {
  switch (response.match()) {
    case v1::MATCH_EXACT:
      return "cached, an exact match";
    case v1::MATCH_ROW_RANGE:
      return "cached, the nearest in the row range";
    case v1::MATCH_OTHER_DEVICE:
      return "cached, from another device of the architecture";
    default:
      return "cached";
  }
}

}  // namespace

std::string ToText(const v1::ListDevicesResponse& response) {
  std::vector<Row> devices = {{"device", "name", "arch", "multiprocessors", "memory"}};
  for (const v1::Device& device : response.devices()) {
    devices.push_back({device.id(), device.name(), device.arch(),
                       std::to_string(device.multiprocessors()),
                       FormatBytes(static_cast<double>(device.memory_bytes()))});
  }
  std::vector<Row> backends;
  for (const v1::BackendState& state : response.backends()) {
    const bool compiles = state.compiler_error().empty();
    backends.push_back({NameOf(state.backend()), compiles ? "compiler:" : "no compiler:",
                        compiles ? state.compiler() : state.compiler_error()});
    if (!state.device_error().empty())
      backends.push_back({"", "unavailable:", state.device_error()});
  }
  if (!response.triton().empty()) backends.push_back({"triton", "compiler:", response.triton()});
  if (!response.triton_error().empty()) {
    backends.push_back({"triton", "no compiler:", response.triton_error()});
  }
  std::vector<Row> targets = {{"target", "servers"}};
  for (const v1::DeviceKind& kind : response.targets()) {
    const char* const idle = kind.in_fleet() ? "offline" : "-";
    targets.push_back({DeviceKey(kind.device()), kind.online() ? "online" : idle});
  }
  return Table(devices) + "\n" + Table(backends) + "\n" + Table(targets);
}

std::string ToText(const v1::TuneResult& result) {
  const v1::Winner& winner = result.winner();
  const std::string outcome =
      result.cached() ? "cached" : fmt::format("tuned in {:.2f} s", winner.tuning_seconds());
  return HeadingOf(winner, outcome) + Ranking(winner, result.trials()) + OwnKernelNotes(winner) +
         NotesOn(winner) + Tally(result.trials());
}

std::string ToText(const v1::LookupResponse& response) {
  const v1::Winner& winner = response.winner();
  return HeadingOf(winner, MatchOf(response)) + Ranking(winner, {}) + OwnKernelNotes(winner) +
         NotesOn(winner);
}

std::string ToText(const v1::CompileResult& result) {
  return Tally(result.trials()) + (result.cached() ? "every binary was cached\n" : "");
}

std::string ToText(const v1::ListWinnersResponse& response, PagedTable& table) {
  std::vector<Row> rows = {{"problem", "device", "time", "vs library", "marks", "kernel"}};
  for (const v1::Winner& winner : response.winners()) {
    const Row marks = MarksOf(winner);
    rows.push_back({ProblemTextOf(winner), winner.device().name(), FormatMicros(winner.time_us()),
                    SpeedUp(winner.library_time_us(), winner.time_us()),
                    marks.empty() ? "-" : fmt::to_string(fmt::join(marks, ",")), KernelOf(winner)});
  }
  return table.Page(rows);
}

std::string ToText(const v1::PruneResponse& response) {
  return fmt::format(
      "dropped {} and {}, {} in all{}\n", CountOf(response.trials(), "trial", "trials"),
      CountOf(response.binaries(), "binary", "binaries"),
      FormatBytes(static_cast<double>(response.bytes())),
      response.jobs() > 0 ? ", and " + CountOf(response.jobs(), "old job", "old jobs") : "");
}

std::string ToText(const v1::ImportResponse& response) {
  return fmt::format("imported {}; skipped {} for which the stored one is as good\n",
                     CountOf(response.imported(), "winner", "winners"), response.skipped());
}

}  // namespace gemmtune
