#include "client/report/report.h"

#include <absl/time/time.h>

#include <algorithm>
#include <map>
#include <set>

#include "client/report/sweep.h"
#include "client/report/wording.h"
#include "ops/key.h"
#include "ops/names.h"
#include "ops/problem.h"
#include "ops/problem_text.h"

namespace gemmtune {
namespace {

constexpr size_t kMostBars = 7;

using Tuned = Findings::Tuned;
using Untuned = Findings::Untuned;

// What belongs in one section.
struct Group {
  v1::Device device;
  v1::Scope scope;
  std::vector<const Tuned*> tuned;
  std::vector<const Untuned*> untuned;
};

std::vector<Group> GroupsOf(const Findings& findings) {
  std::map<std::pair<std::string, std::string>, Group> by_key;
  const auto group_of = [&](const v1::Device& device, const v1::Scope& scope) -> Group& {
    const auto [entry, is_new] = by_key.try_emplace({DeviceKey(device), FlagsOf(scope)});
    if (is_new) entry->second = {.device = device, .scope = scope};
    return entry->second;
  };
  for (const Tuned& one : findings.tuned) {
    group_of(one.winner.device(), one.winner.scope()).tuned.push_back(&one);
  }
  for (const Untuned& one : findings.untuned)
    group_of(one.device, one.scope).untuned.push_back(&one);

  std::vector<Group> groups;
  for (auto& [key, group] : by_key) {
    std::ranges::stable_sort(group.tuned, std::greater(), [](const Tuned* one) {
      return static_cast<double>(one->count) * one->winner.time_us();
    });
    std::ranges::stable_sort(group.untuned, std::greater(), &Untuned::count);
    groups.push_back(std::move(group));
  }
  std::ranges::stable_sort(groups, std::greater(), [](const Group& group) {
    return std::pair(group.device.backend() != v1::BACKEND_CPU, group.tuned.size());
  });
  return groups;
}

double BeforeOf(const v1::Winner& winner) {
  if (winner.library_time_us() > 0) return winner.library_time_us();
  return winner.default_time_us() > 0 ? winner.default_time_us() : winner.time_us();
}

void Add(const Tuned& one, report::Total& total) {
  const v1::Winner& winner = one.winner;
  const auto count = static_cast<double>(one.count);
  total.set_problems(total.problems() + 1);
  total.set_calls(total.calls() + count);
  total.set_before_us(total.before_us() + count * BeforeOf(winner));
  total.set_after_us(total.after_us() + count * winner.time_us());
  if (winner.library_time_us() > 0) {
    total.set_from_library(total.from_library() + 1);
  } else if (winner.default_time_us() > 0) {
    total.set_from_default(total.from_default() + 1);
  }
}

// A total for each row count, or where there are many, for each run of neighbouring ones. A single
// total would hide the short problems of decoding behind the long ones of a prompt.
void AddTotalsByRows(const Group& group, report::Section& section) {
  std::map<int64_t, std::vector<const Tuned*>> by_rows;
  for (const Tuned* one : group.tuned) by_rows[RowsOf(one->winner.problem())].push_back(one);
  const size_t bars = std::min(by_rows.size(), kMostBars);
  size_t index = 0;
  int64_t least = 0;
  for (const auto& [rows, alike] : by_rows) {
    const auto bar = static_cast<int>(index++ * bars / by_rows.size());
    if (bar == section.by_rows_size()) {
      section.add_by_rows();
      least = rows;
    }
    report::Total& total = *section.mutable_by_rows(bar);
    total.set_label(rows == least ? std::to_string(rows) : fmt::format("{}–{}", least, rows));
    for (const Tuned* one : alike) Add(*one, total);
  }
}

report::Row RowOf(const Tuned& one) {
  const v1::Winner& winner = one.winner;
  const Work work = WorkOf(winner);
  report::Row row;
  row.set_problem(Describe(winner.problem()));
  row.set_dtype(NameOf(winner.problem().dtype()));
  row.set_count(static_cast<double>(one.count));
  row.set_family(winner.family());
  row.set_tile(TileOf(winner));
  row.set_settings(fmt::to_string(fmt::join(SettingsOf(winner.config()), " ")));
  row.set_time_us(static_cast<float>(winner.time_us()));
  row.set_default_us(static_cast<float>(winner.default_time_us()));
  row.set_library_us(static_cast<float>(winner.library_time_us()));
  row.set_before_us(static_cast<float>(BeforeOf(winner)));
  row.set_spread(static_cast<float>(winner.spread()));
  row.set_flops(static_cast<float>(work.flops));
  row.set_bytes(static_cast<float>(work.bytes));
  for (const std::string& mark : MarksOf(winner)) row.add_marks(mark);
  return row;
}

void RaiseRoofs(const report::Row& row, report::Section& section) {
  for (const double micros : {row.time_us(), row.default_us(), row.library_us()}) {
    if (!(micros > 0)) continue;
    section.set_bytes_per_second(std::max(section.bytes_per_second(), row.bytes() / micros * 1e6));
    double& flops = (*section.mutable_flops_per_second())[row.dtype()];
    flops = std::max(flops, row.flops() / micros * 1e6);
  }
}

void AddFacts(const Group& group, report::Section& section) {
  const v1::Device& device = group.device;
  section.add_facts(
      fmt::format("{}, {} {}", device.arch(), device.multiprocessors(),
                  device.backend() == v1::BACKEND_CPU ? "threads" : "multiprocessors"));
  std::set<std::string> compilers;
  int64_t last_ms = 0;
  for (const Tuned* one : group.tuned) {
    if (!one->winner.compiler().empty()) compilers.insert(one->winner.compiler());
    last_ms = std::max(last_ms, one->winner.tuned_at_ms());
  }
  for (const std::string& compiler : compilers) section.add_facts(compiler);
  if (last_ms > 0) {
    section.add_facts(absl::FormatTime("last tuned %Y-%m-%d %H:%M UTC",
                                       absl::FromUnixMillis(last_ms), absl::UTCTimeZone()));
  }
}

report::Section SectionOf(const Group& group) {
  report::Section section;
  section.set_device(group.device.name());
  section.set_scope(FlagsOf(group.scope));
  AddFacts(group, section);
  for (const Tuned* one : group.tuned) {
    Add(*one, *section.mutable_total());
    RaiseRoofs(*section.add_rows() = RowOf(*one), section);
  }
  AddTotalsByRows(group, section);
  for (const Untuned* one : group.untuned) {
    report::Gap& gap = *section.add_gaps();
    gap.set_problem(Describe(one->problem));
    gap.set_count(static_cast<double>(one->count));
    gap.set_reason(one->reason);
  }
  return section;
}

}  // namespace

StatusOr<report::Page> BuildPage(const Findings& findings, int details, const TrialsOf& trials_of) {
  report::Page page;
  page.set_title(AsUtf8(findings.title));
  page.set_counts(findings.counts);
  page.set_version(GEMMTUNE_VERSION);
  const std::vector<Group> groups = GroupsOf(findings);
  std::multimap<int, std::pair<const v1::Winner*, report::Row*>> by_rank;
  for (const Group& group : groups) {
    report::Section& section = *page.add_sections() = SectionOf(group);
    for (int rank = 0; rank < std::min(section.rows_size(), details); ++rank) {
      by_rank.insert({rank, {&group.tuned[rank]->winner, section.mutable_rows(rank)}});
    }
  }
  for (const auto& [rank, entry] : by_rank) {
    if (details-- == 0) break;
    const auto& [winner, row] = entry;
    GT_ASSIGN_OR_RETURN(const std::vector<v1::Trial> trials, trials_of(*winner));
    *row->mutable_sweep() = SummarizeSweep(*winner, trials);
  }
  return page;
}

}  // namespace gemmtune
