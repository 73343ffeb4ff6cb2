#include "server/jobs/without_source.h"

#include <absl/strings/match.h>

#include <algorithm>
#include <vector>

#include "base/text.h"

namespace gemmtune {

// A compiler starts each message with the file's name, and puts what it quotes on further lines.
std::string WithoutSource(const std::string& reason, const v1::UserKernel& kernel) {
  if (kernel.source().empty() || !absl::StrContains(reason, '\n')) return reason;
  std::vector<std::string> lines = Split(reason, "\n");
  const auto is_a_quote = [&](const std::string& line) {
    return !line.starts_with(kernel.file_name() + ':') &&
           !line.starts_with(kernel.file_name() + '(');
  };
  lines.erase(std::remove_if(lines.begin() + 1, lines.end(), is_a_quote), lines.end());
  return fmt::to_string(fmt::join(lines, "\n"));
}

}  // namespace gemmtune
