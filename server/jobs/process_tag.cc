#include "server/jobs/process_tag.h"

#include <cerrno>
#include <csignal>
#include <vector>

#include "base/files.h"
#include "base/text.h"

namespace gemmtune {
namespace {

constexpr const char* kUnknown = "?";

// Equal for the processes that mean the same by a process id.
std::string IdSpace() {
  std::error_code error;
  const Path space = std::filesystem::read_symlink("/proc/self/ns/pid", error);
  const std::string boot = ReadFile("/proc/sys/kernel/random/boot_id").value_or("");
  if (error || boot.empty()) return kUnknown;
  return fmt::format("{}/{}", Split(boot, "\n").front(), space.string());
}

struct ProcessState {
  bool zombie = false;
  std::string start = kUnknown;
};

// See proc(5). The fields are counted from the end of the program's name, which may hold anything.
ProcessState StateOf(pid_t pid) {
  constexpr size_t kStateField = 1;
  constexpr size_t kStartField = 20;
  const std::string stat = ReadFile(fmt::format("/proc/{}/stat", pid)).value_or("");
  const std::vector<std::string> fields = Split(stat.substr(stat.rfind(')') + 1), " ");
  if (fields.size() <= kStartField) return {};
  return {.zombie = fields[kStateField] == "Z", .start = fields[kStartField]};
}

}  // namespace

std::string ProcessTag(pid_t pid) {
  return fmt::format("{} {} {}", IdSpace(), pid, StateOf(pid).start);
}

bool HasDied(const std::string& tag) {
  static const std::string here = IdSpace();
  const std::vector<std::string> parts = Split(tag, " ");
  if (parts.size() != 3 || parts[0] != here || here == kUnknown) return false;
  const auto pid = static_cast<pid_t>(ParseWholeNumber("pid", parts[1]).value_or(0));
  if (pid <= 0) return false;
  // Another user's process may be hidden from /proc, but not from this.
  if (kill(pid, 0) != 0 && errno == ESRCH) return true;
  const ProcessState state = StateOf(pid);
  return state.zombie || (state.start != kUnknown && state.start != parts[2]);
}

}  // namespace gemmtune
