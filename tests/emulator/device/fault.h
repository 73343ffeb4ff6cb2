#pragma once

#include <string>

namespace wave {

// Ends the process with `message`, the lane that is running, and that lane's stack.
[[noreturn]] void Fault(const std::string& message);

// "file:line" of the kernel's call that returns to `address`, through whatever was inlined.
std::string SourceOf(void* address);

}  // namespace wave
