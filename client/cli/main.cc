// The `gemmtune` command. See docs/cli.md.

#include <cerrno>
#include <csignal>
#include <cstdio>

#include "base/secrets.h"
#include "base/text.h"
#include "client/cli/commands.h"
#include "client/cli/json.h"
#include "client/cli/options.h"

namespace gemmtune {
namespace {

enum ExitCode { kDone = 0, kFailed = 1, kBadInput = 2, kNothingFound = 3 };

ExitCode ExitCodeOf(const Status& status, Command command) {
  if (status.ok()) return kDone;
  // Operands that are too large for the device are as much the caller's doing as a malformed shape.
  if (absl::IsInvalidArgument(status) || absl::IsResourceExhausted(status)) return kBadInput;
  return absl::IsNotFound(status) && command == &Commands::Lookup ? kNothingFound : kFailed;
}

Status Print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) {
    return OkStatus();
  }
  return Unmet("cannot write the output: {}", ErrnoText(errno));
}

ExitCode Main(int argc, char** argv) {
  // A write beyond a limit on the size of files then fails as any other does.
  std::signal(SIGXFSZ, SIG_IGN);
  const StatusOr<Options> parsed = ParseOptions(argc, argv);
  HidePasswords(argc, argv);
  const Options options = parsed.value_or(Options());
  bool printed = false;
  const auto print = [&](std::string_view text) {
    printed = printed || !text.empty();
    return Print(text);
  };
  Status status = options.command != nullptr ? Commands(options, print).Run() : parsed.status();
  if (options.json && !printed) status.Update(Print(fmt::format("{{{}}}\n", ErrorMember(status))));
  status.Update(Print(""));  // The parser may have left its help in the buffer.
  if (!status.ok()) {
    std::fprintf(stderr, "gemmtune: %s\n", Printable(MessageOf(status), std::string::npos).c_str());
  }
  return ExitCodeOf(status, options.command);
}

}  // namespace
}  // namespace gemmtune

int main(int argc, char** argv) { return gemmtune::Main(argc, argv); }
