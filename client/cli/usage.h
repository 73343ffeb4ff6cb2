// The commands and their flags as data, for shell completion.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gemmtune {

// What a flag or a command takes.
struct ValueUsage {
  enum Kind { kNone, kText, kFile, kDirectory, kChoice };

  // From what --help says: its name for the value, as "FILE" or "text|json", and the description.
  // `flag` has no dashes.
  static ValueUsage Of(std::string_view flag, const std::string& value, const std::string& help);

  Kind kind = kNone;
  std::vector<std::string> choices;
};

struct FlagUsage {
  std::string name;  // Without its two dashes.
  std::string help;
  ValueUsage value;
};

struct CommandUsage {
  std::string name;  // Empty for the program itself.
  std::string help;
  std::vector<FlagUsage> flags;
  ValueUsage argument;
};

// The flags that a program's --help lists.
std::vector<FlagUsage> FlagsInHelp(const std::string& help);

}  // namespace gemmtune
