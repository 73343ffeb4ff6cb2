// `gemmtune completion SHELL`.
#pragma once

#include <string>

#include "base/status.h"

namespace gemmtune {

// The script that teaches bash, zsh or fish the commands, their flags and what those take.
StatusOr<std::string> CompletionScript(const std::string& shell);

}  // namespace gemmtune
