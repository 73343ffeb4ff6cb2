// Names for processes, by which one can tell that another has died.
#pragma once

#include <sys/types.h>

#include <string>

namespace gemmtune {

// "BOOT/NAMESPACE PID START". No other process has it, on any host or at any time.
std::string ProcessTag(pid_t pid);

// Whether that process is known to have ended. That is never so for one on another host, in another
// container, or from before a reboot.
bool HasDied(const std::string& tag);

}  // namespace gemmtune
