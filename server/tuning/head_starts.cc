#include "server/tuning/head_starts.h"

#include <algorithm>
#include <map>

#include "server/tuning/search.h"

namespace gemmtune {
namespace {

// Another server may take the task, and then nobody here claims its head start.
constexpr size_t kMostUnclaimed = 32;

}  // namespace

void HeadStarts::Give(const Key& sweep, const Target& target, const Toolchain& toolchain,
                      std::span<Candidate> candidates) {
  const std::lock_guard lock(mutex_);
  if (std::ranges::count(given_, sweep, &HeadStart::sweep) > 0) return;

  std::map<std::string, bool> lacking;
  const auto missing = [&](const Candidate& candidate) {
    std::vector<std::string> keys;
    for (const Source& source : candidate.family->Sources(target, candidate.config)) {
      const auto [entry, is_new] = lacking.try_emplace(pool_.KeyOf(toolchain, source));
      if (is_new) entry->second = pool_.Find(entry->first) == nullptr;
      if (entry->second) keys.push_back(entry->first);
    }
    return keys;
  };
  Search search(candidates, SearchLimits::For(target.device, pool_.size()), /*exhaustive=*/false,
                missing);
  HeadStart start{.sweep = sweep};
  for (Candidate* candidate : search.Next()) {
    const std::vector<std::string> keys = missing(*candidate);
    if (keys.empty()) continue;
    start.keys.insert(keys.begin(), keys.end());
    RequestBuilds(*candidate, target, toolchain, pool_, Urgency::kAhead);
    start.builds.insert(start.builds.end(), candidate->builds.begin(), candidate->builds.end());
  }
  given_.push_back(std::move(start));
  if (given_.size() > kMostUnclaimed) given_.pop_front();
}

HeadStart HeadStarts::Claim(const Key& sweep) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(given_, sweep, &HeadStart::sweep);
  if (found == given_.end()) return {};
  HeadStart start = std::move(*found);
  given_.erase(found);
  return start;
}

}  // namespace gemmtune
