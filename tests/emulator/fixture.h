#pragma once

#include <string>

#include "tests/emulator/emulate.h"
#include "tests/support/matchers.h"

namespace gemmtune {

// The first candidate that has the `wanted` values.
inline Status EmulateFirst(const std::string& arch, const std::string& problem,
                           const Config& wanted = {}, const Mutation& mutate = nullptr) {
  GT_ASSIGN_OR_RETURN(const Target target, EmulatedTarget(arch, problem));
  const std::vector<Choice> choices = ListChoices(target, wanted);
  if (choices.empty()) return Unmet("{} has no such candidate for {}", arch, problem);
  return Annotate(Emulate(target, choices.front(), mutate),
                  fmt::format("{} by {}", problem, choices.front().Describe()));
}

// The same, among the candidates of one family.
inline Status EmulateFamily(const std::string& arch, const std::string& family,
                            const std::string& problem, const Config& wanted = {}) {
  GT_ASSIGN_OR_RETURN(const Target target, EmulatedTarget(arch, problem));
  for (const Choice& choice : ListChoices(target, wanted)) {
    if (choice.family->name() == family)
      return Annotate(Emulate(target, choice), problem + " by " + choice.Describe());
  }
  return Unmet("{} has no such candidate for {}", family, problem);
}

inline bool HasFp8(const std::string& arch) { return arch != "gfx90a" && arch != "gfx1100"; }

// A test for each architecture.
class OnEachArch : public testing::TestWithParam<std::string> {
 protected:
  static const std::string& arch() { return GetParam(); }
  static bool has_fp8() { return HasFp8(arch()); }
};

#define FOR_EACH_ARCH(Suite)                                                                    \
  INSTANTIATE_TEST_SUITE_P(Amd, Suite,                                                          \
                           testing::Values("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"), \
                           [](const auto& test) { return test.param; })

}  // namespace gemmtune
