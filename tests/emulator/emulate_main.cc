// Checks candidates on the emulator, for whoever is writing a GPU kernel.
#include <cstdio>
#include <map>

#include "base/numbers.h"
#include "base/text.h"
#include "tests/emulator/emulate.h"

namespace gemmtune {
namespace {

constexpr const char* kUsage = R"(usage: emulate --arch ARCH[,ARCH...] [OPTION...] PROBLEM...

Runs the first candidate of each family for each problem, such as "op=gemm shape=70x90x200 bias=1".

  --family NAME           only this family
  --set NAME=VALUE[,...]  only candidates with these parameters
  --every N               every Nth of the candidates, and not just the first
  --units N               the device's compute units, which are otherwise few
)";

struct Arguments {
  std::vector<std::string> archs;
  std::vector<std::string> problems;
  std::string family;
  Config wanted;
  int64_t every = 0;
  int64_t units = 0;
};

Status SetOption(Arguments& arguments, const std::string& name, const std::string& value) {
  if (name == "--arch") {
    arguments.archs = Split(value, ",");
  } else if (name == "--family") {
    arguments.family = value;
  } else if (name == "--every" || name == "--units") {
    GT_ASSIGN_OR_RETURN((name == "--every" ? arguments.every : arguments.units),
                        ParseWholeNumber(name, value));
  } else if (name == "--set") {
    for (const std::string& setting : Split(value, ",")) {
      const std::vector<std::string> sides = Split(setting, "=");
      GT_ASSIGN_OR_RETURN(arguments.wanted[sides.front()],
                          ParseWholeNumber(sides.front(), sides.back()));
    }
  } else {
    return BadInput("{}", kUsage);
  }
  return OkStatus();
}

// It returns the number of candidates that fail.
StatusOr<int> Check(const Arguments& arguments, const std::string& arch,
                    const std::string& problem) {
  GT_ASSIGN_OR_RETURN(Target target, EmulatedTarget(arch, problem));
  if (arguments.units > 0) target.device.set_multiprocessors(static_cast<int>(arguments.units));
  std::map<const Family*, int64_t> seen;
  int failures = 0;
  for (const Choice& choice : ListChoices(target, arguments.wanted)) {
    if (!arguments.family.empty() && choice.family->name() != arguments.family) continue;
    const int64_t number = seen[choice.family]++;
    if (arguments.every > 0 ? number % arguments.every != 0 : number > 0) continue;
    const Clock::time_point start = Clock::now();
    const Status status = Emulate(target, choice);
    fmt::print("{} {:.1f} s  {}  {}  {}\n", status.ok() ? "ok  " : "FAIL", SecondsSince(start),
               arch, problem, choice.Describe());
    if (!status.ok()) fmt::print("  {}\n", MessageOf(status));
    std::fflush(stdout);
    failures += status.ok() ? 0 : 1;
  }
  if (seen.empty()) fmt::print("FAIL {}  {}: there is no such candidate\n", arch, problem);
  return seen.empty() ? 1 : failures;
}

Status Run(const std::vector<std::string>& words) {
  Arguments arguments;
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i].starts_with("-")) {
      GT_RETURN_IF_ERROR(SetOption(arguments, words[i], i + 1 < words.size() ? words[i + 1] : ""));
      ++i;
    } else {
      arguments.problems.push_back(words[i]);
    }
  }
  if (arguments.archs.empty() || arguments.problems.empty()) return BadInput("{}", kUsage);
  int failures = 0;
  for (const std::string& problem : arguments.problems) {
    for (const std::string& arch : arguments.archs) {
      GT_ASSIGN_OR_RETURN(const int failed, Check(arguments, arch, problem));
      failures += failed;
    }
  }
  return failures == 0 ? OkStatus() : Failure("{} failed", failures);
}

}  // namespace
}  // namespace gemmtune

int main(int argc, char** argv) {
  const gemmtune::Status status = gemmtune::Run({argv + 1, argv + argc});
  if (!status.ok()) fmt::print(stderr, "{}\n", gemmtune::MessageOf(status));
  return status.ok() ? 0 : 1;
}
