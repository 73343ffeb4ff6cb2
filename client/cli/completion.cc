#include "client/cli/completion.h"

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <vector>

#include "base/process.h"
#include "base/text.h"
#include "client/cli/options.h"
#include "client/cli/usage.h"
#include "client/rpc/private_server.h"

namespace gemmtune {
namespace {

// The program itself comes first.
using Usages = std::vector<CommandUsage>;

// `serve` takes whatever the server does.
StatusOr<Usages> AllCommands() {
  Usages commands = DescribeCommands();
  GT_ASSIGN_OR_RETURN(const Finished server, RunProgram({ServerProgram(), "--help"}));
  if (!server.exit.ok()) return Failure("`gemmtune-server --help` {}", server.exit.Describe());
  std::ranges::find(commands, "serve", &CommandUsage::name)->flags = FlagsInHelp(server.output);
  return commands;
}

std::string Spaced(const std::vector<std::string>& words) {
  return fmt::to_string(fmt::join(words, " "));
}

std::vector<std::string> NamesOf(const Usages& commands) {
  std::vector<std::string> names;
  for (const CommandUsage& command : commands) {
    if (!command.name.empty()) names.push_back(command.name);
  }
  return names;
}

// Bash splits words at ":" and "=", so this splits the line itself, and then offers only what
// follows the last of those. Files and directories are left to readline, which knows how to quote.
constexpr const char* kBash = R"(# Completion of gemmtune for bash, from `gemmtune completion bash`.

# Sets `takes` for a command and one of its flags, or "" for its argument, or "-" for its flags.
_gemmtune_takes() {{
  case "$1 $2" in
{}    *) takes= ;;
  esac
}}

_gemmtune() {{
  local line=${{COMP_LINE:0:COMP_POINT}} words word current= command= flag= takes=
  read -a words <<<"$line"
  if [[ $line != *[^\\][[:space:]] ]]; then
    current=${{words[${{#words[@]}} - 1]}}
    unset "words[${{#words[@]}} - 1]"
  fi
  for word in "${{words[@]:1}}"; do
    if [[ $flag ]]; then
      flag=
    elif [[ $word == -* ]]; then
      _gemmtune_takes "$command" "${{word//_/-}}"
      [[ $takes ]] && flag=$word
    elif [[ ! $command ]]; then
      command=$word
    fi
  done
  if [[ ! $flag && $current == --*=* ]]; then
    flag=${{current%%=*}} current=${{current#*=}}
  elif [[ ! $flag && $current == -* ]]; then
    flag=-
  fi

  COMPREPLY=()
  _gemmtune_takes "$command" "${{flag//_/-}}"
  case $takes in
    :file) compopt -o default ;;
    :directory) compopt -o dirnames ;;
    :text) ;;
    *)
      for word in $takes; do
        [[ $word == "$current"* ]] || continue
        [[ $current == *:* && $COMP_WORDBREAKS == *:* ]] && word=${{word#*:}}
        COMPREPLY+=("$word")
      done
      ;;
  esac
  return 0
}}

complete -F _gemmtune gemmtune
)";

std::string BashScript(const Usages& commands) {
  std::string cases;
  for (const CommandUsage& command : commands) {
    const auto add = [&](const std::string& flag, const ValueUsage& value) {
      constexpr const char* kKinds[] = {"", ":text", ":file", ":directory", ""};
      if (value.kind == ValueUsage::kNone) return;
      cases += fmt::format("    '{} {}') takes='{}{}' ;;\n", command.name, flag, kKinds[value.kind],
                           Spaced(value.choices));
    };
    ValueUsage flags = {ValueUsage::kChoice};
    for (const FlagUsage& flag : command.flags) {
      flags.choices.push_back("--" + flag.name);
      add(flags.choices.back(), flag.value);
    }
    add("-", flags);
    add("", command.name.empty() ? ValueUsage{ValueUsage::kChoice, NamesOf(commands)}
                                 : command.argument);
  }
  return fmt::format(fmt::runtime(kBash), cases);
}

constexpr const char* kZsh = R"(#compdef gemmtune
# Completion of gemmtune for zsh, from `gemmtune completion zsh`.

_gemmtune() {{
  local curcontext=$curcontext state state_descr line
  local -A opt_args
  local -a names=({}
  )
  _arguments -C{} \
    '1: :->command' '*:: :->arguments' && return
  [[ $state == command ]] && {{ _describe command names; return }}
  case $words[1] in{}
  esac
}}

if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
  _gemmtune "$@"
else
  compdef _gemmtune gemmtune
fi
)";

std::string ZshQuoted(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"'", "'\\''"}}) + "'";
}

std::string ZshAction(const ValueUsage& value) {
  if (value.kind == ValueUsage::kFile) return ":file:_files";
  if (value.kind == ValueUsage::kDirectory) return ":directory:_files -/";
  if (value.kind == ValueUsage::kText) return ":value: ";
  return ":value:(" + absl::StrReplaceAll(Spaced(value.choices), {{":", "\\:"}}) + ")";
}

std::string ZshSpecifications(const CommandUsage& command, const std::string& indent) {
  std::string text;
  for (const FlagUsage& flag : command.flags) {
    const bool has_value = flag.value.kind != ValueUsage::kNone;
    const std::string help = absl::StrReplaceAll(flag.help, {{"[", "\\["}, {"]", "\\]"}});
    text += " \\\n" + indent +
            ZshQuoted(fmt::format("*--{}{}[{}]{}", flag.name, has_value ? "=" : "", help,
                                  has_value ? ZshAction(flag.value) : ""));
  }
  if (command.argument.kind == ValueUsage::kNone) return text;
  return text + " \\\n" + indent + ZshQuoted("1:" + ZshAction(command.argument));
}

std::string ZshScript(const Usages& commands) {
  std::string names;
  std::string cases;
  for (const CommandUsage& command : commands) {
    if (command.name.empty()) continue;
    names += "\n    " + ZshQuoted(command.name + ":" + command.help);
    cases += fmt::format("\n    {}) _arguments{} ;;", command.name,
                         ZshSpecifications(command, "      "));
  }
  return fmt::format(fmt::runtime(kZsh), names, ZshSpecifications(commands.front(), "    "), cases);
}

std::string FishQuoted(const std::string& text) {
  return "'" + absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"'", "\\'"}}) + "'";
}

std::string FishAction(const ValueUsage& value) {
  if (value.kind == ValueUsage::kFile) return " -F";
  if (value.kind == ValueUsage::kDirectory) return " -f -a '(__fish_complete_directories)'";
  return value.choices.empty() ? " -f" : " -f -a " + FishQuoted(Spaced(value.choices));
}

std::string FishScript(const Usages& commands) {
  const auto when = [](const std::string& condition) {
    return "complete -c gemmtune -n " + FishQuoted(condition);
  };
  const std::string at_first = when("not __fish_seen_subcommand_from " + Spaced(NamesOf(commands)));
  std::string text =
      "# Completion of gemmtune for fish, from `gemmtune completion fish`.\n"
      "complete -c gemmtune -f\n";
  for (const CommandUsage& command : commands) {
    const bool top = command.name.empty();
    const std::string start = top ? at_first : when("__fish_seen_subcommand_from " + command.name);
    if (!top)
      text += fmt::format("\n{} -a {} -d {}\n", at_first, command.name, FishQuoted(command.help));
    if (command.argument.kind != ValueUsage::kNone)
      text += start + FishAction(command.argument) + "\n";
    for (const FlagUsage& flag : command.flags) {
      const bool has_value = flag.value.kind != ValueUsage::kNone;
      text += fmt::format("{} -l {}{} -d {}\n", start, flag.name,
                          has_value ? " -r" + FishAction(flag.value) : "", FishQuoted(flag.help));
    }
  }
  return text;
}

}  // namespace

StatusOr<std::string> CompletionScript(const std::string& shell) {
  if (shell != "bash" && shell != "zsh" && shell != "fish") {
    return BadInput("the shell is {}, but must be bash, zsh or fish", Quoted(shell));
  }
  GT_ASSIGN_OR_RETURN(const Usages commands, AllCommands());
  if (shell == "bash") return BashScript(commands);
  return shell == "zsh" ? ZshScript(commands) : FishScript(commands);
}

}  // namespace gemmtune
