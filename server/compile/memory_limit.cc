#include "server/compile/memory_limit.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "base/text.h"

namespace gemmtune {
namespace {

// What this process has mapped for data. Under a sanitizer that is terabytes from the start.
rlim_t DataBytes() {
  std::array<rlim_t, 6> pages{};
  std::ifstream numbers("/proc/self/statm");
  for (rlim_t& number : pages) numbers >> number;
  return pages.back() * getpagesize();
}

}  // namespace

void LimitMemory(int64_t bytes) {
  if (bytes <= 0) return;
  static const rlim_t own_bytes = DataBytes();
  rlimit limit{};
  getrlimit(RLIMIT_DATA, &limit);
  limit.rlim_cur = std::min(limit.rlim_cur, own_bytes + bytes);
  setrlimit(RLIMIT_DATA, &limit);
}

CommandLine WithinMemory(CommandLine command, int64_t bytes) {
  constexpr const char* kProgram = "/usr/bin/prlimit";
  if (bytes <= 0 || access(kProgram, X_OK) != 0) return command;
  rlimit limit{};
  getrlimit(RLIMIT_DATA, &limit);
  const std::string option = fmt::format("--data={}:", std::min<rlim_t>(limit.rlim_cur, bytes));
  command.insert(command.begin(), {kProgram, option, "--"});
  return command;
}

Status CheckMemory(const std::string& complaint, int64_t limit_bytes) {
  constexpr std::array kPhrases = {"out of memory",          "out_of_memory", "memory exhausted",
                                   "cannot allocate memory", "bad_alloc",     "failed to allocate"};
  const std::string lower = absl::AsciiStrToLower(complaint);
  const auto is_said = [&](const char* phrase) { return absl::StrContains(lower, phrase); };
  if (absl::c_none_of(kPhrases, is_said)) return OkStatus();
  return Error(
      StatusCode::kResourceExhausted, "the compiler ran out of memory{}",
      limit_bytes > 0 ? "; its limit is " + FormatBytes(static_cast<double>(limit_bytes)) : "");
}

}  // namespace gemmtune
