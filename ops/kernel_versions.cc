#include "ops/kernel_versions.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/text.h"
#include "ops/key.h"
#include "ops/problem.h"
#include "ops/row_range.h"

namespace gemmtune {
namespace {

std::pair<std::string, int64_t> PlaceOf(const v1::Winner& winner) {
  const int64_t rows = std::clamp<int64_t>(RowsOf(winner.problem()), 1, kLargestExtent);
  return {DeviceKey(winner.device()), RowRange::Of(rows).most};
}

}  // namespace

Status CheckKernelName(const std::string& name) {
  const auto allowed = [](unsigned char c) {
    return absl::ascii_isalnum(c) || c == '_' || c == '-';
  };
  if (!name.empty() && name.size() <= 64 && name[0] != '-' && std::ranges::all_of(name, allowed)) {
    return OkStatus();
  }
  return BadInput("{} cannot name a kernel: use up to 64 letters, digits, _ and -", Quoted(name));
}

Status CheckKernelIn(const v1::Scope& scope) {
  const std::string& version = scope.kernel_version();
  if (scope.kernel().empty() && version.empty()) return OkStatus();
  GT_RETURN_IF_ERROR(CheckKernelName(scope.kernel()));
  const bool is_hex = version.find_first_not_of("0123456789abcdef") == std::string::npos;
  if (version.empty() || (is_hex && version.size() == kVersionDigits)) return OkStatus();
  return BadInput("the version of {} is {}, but must be the {} digits that `tune` printed",
                  scope.kernel(), Quoted(version), kVersionDigits);
}

std::string KernelNameIn(const v1::Scope& scope) {
  return scope.kernel() + (scope.kernel_version().empty() ? "" : "@" + scope.kernel_version());
}

Status SetKernelName(v1::Scope& scope, std::string_view text) {
  const size_t at = text.find('@');
  if (at + 1 == text.size() && !text.empty()) {
    return BadInput("{} has no version after its @", Quoted(text));
  }
  scope.set_kernel(std::string(text.substr(0, at)));
  scope.set_kernel_version(at == std::string_view::npos ? "" : std::string(text.substr(at + 1)));
  return CheckKernelIn(scope);
}

void KeepVersion(const v1::Scope& scope, std::vector<v1::Winner>& winners) {
  if (scope.kernel().empty()) return;
  std::map<std::pair<std::string, int64_t>, std::pair<int64_t, std::string>> latest;
  for (const v1::Winner& winner : winners) {
    const std::pair tuned(winner.tuned_at_ms(), winner.scope().kernel_version());
    auto& known = latest.try_emplace(PlaceOf(winner), tuned).first->second;
    known = std::max(known, tuned);
  }
  std::erase_if(winners, [&](const v1::Winner& winner) {
    const bool pinned = !scope.kernel_version().empty();
    return winner.scope().kernel_version() !=
           (pinned ? scope.kernel_version() : latest.at(PlaceOf(winner)).second);
  });
}

}  // namespace gemmtune
