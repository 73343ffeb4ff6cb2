#include "server/compile/memory_limit.h"

#include <absl/algorithm/container.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <fstream>

namespace gemmtune {
namespace {

// What this process has mapped for data. Under a sanitizer that is terabytes from the start.
rlim_t DataBytes() {
  std::array<rlim_t, 6> pages{};
  std::ifstream numbers("/proc/self/statm");
  for (rlim_t& number : pages) numbers >> number;
  return pages.back() * getpagesize();
}

// A compiler in this process aborts when an allocation fails.
void OnAbort(int /*signal*/) {
  if (errno == ENOMEM) _exit(kOutOfMemoryExit);
}

void LimitMemory(int64_t bytes) {
  static const rlim_t own_bytes = DataBytes();
  rlimit limit{};
  getrlimit(RLIMIT_DATA, &limit);
  limit.rlim_cur = std::min(limit.rlim_cur, own_bytes + bytes);
  setrlimit(RLIMIT_DATA, &limit);
  std::signal(SIGABRT, OnAbort);
}

bool SpeaksOfMemory(const std::string& log) {
  constexpr std::array kPhrases = {"out of memory", "out_of_memory", "memory exhausted",
                                   "cannot allocate memory", "bad_alloc"};
  const std::string lower = absl::AsciiStrToLower(log);
  return absl::c_any_of(kPhrases, [&](const char* text) { return absl::StrContains(lower, text); });
}

}  // namespace

Status OutOfMemory(int64_t limit_bytes) {
  return Error(StatusCode::kResourceExhausted, "the compiler ran out of memory; its limit is {}",
               FormatBytes(static_cast<double>(limit_bytes)));
}

StatusOr<wire::CompileOutput> CompileWithinMemory(const Compiler& compiler,
                                                  const wire::CompileJob& job) {
  if (job.memory_limit_bytes() <= 0) return compiler.Compile(job);
  LimitMemory(job.memory_limit_bytes());
  errno = 0;
  StatusOr<wire::CompileOutput> output = compiler.Compile(job);
  // It is no rejection, which would be stored: a higher limit may do. A rejection quotes the source
  // after its first line.
  const std::string log =
      output.ok() ? Split(output->rejection(), "\n").front() : MessageOf(output.status());
  if (SpeaksOfMemory(log)) return OutOfMemory(job.memory_limit_bytes());
  return output;
}

}  // namespace gemmtune
