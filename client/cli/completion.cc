// `gemmtune completion`.
#include "base/text.h"
#include "client/cli/commands.h"

namespace gemmtune {
namespace {

// Each script asks the program what may come next, as wire/completion.h describes.

// Bash splits words at ":" and "=", so this splits the line itself, and then offers only what
// follows the last of those. Files and directories are left to readline, which knows how to quote.
constexpr const char* kBash = R"(# Completion of gemmtune for bash, from `gemmtune completion bash`.

_gemmtune() {
  local line=${COMP_LINE:0:COMP_POINT} words word current
  read -a words <<<"$line"
  [[ $line == *[^\\][[:space:]] ]] && words+=("")
  current=${words[${#words[@]} - 1]#--*=}
  COMPREPLY=()
  while IFS=$'\t' read -r word _; do
    case $word in
      :file) compopt -o default ;;
      :directory) compopt -o dirnames ;;
      "$current"*)
        [[ $current == *:* && $COMP_WORDBREAKS == *:* ]] && word=${word#*:}
        COMPREPLY+=("$word")
        ;;
    esac
  done < <("${words[0]/#\~/$HOME}" --complete "${words[@]:1}" 2>/dev/null)
  return 0
}

complete -F _gemmtune gemmtune
)";

constexpr const char* kZsh = R"zsh(#compdef gemmtune
# Completion of gemmtune for zsh, from `gemmtune completion zsh`.

_gemmtune() {
  local program=${${(Q)words[1]}/#\~/$HOME}
  local -a lines=(${(f)"$($program --complete "${(@Q)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
  compset -P 1 '--*='
  case $lines[1] in
    :file) _files ;;
    :directory) _files -/ ;;
    *)
      lines=(${${${lines//:/\\:}%$'\t'}/$'\t'/:})
      _describe argument lines
      ;;
  esac
}

if [[ $zsh_eval_context[-1] == loadautofunc ]]; then
  _gemmtune "$@"
else
  compdef _gemmtune gemmtune
fi
)zsh";

// Fish completes file names for a command that it does not know.
constexpr const char* kFish = R"(# Completion of gemmtune for fish, from `gemmtune completion fish`.

function __gemmtune_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    set -l flag (string match -r -- '^--[^=]*=' "$current")
    set -l value (string replace -r -- '^--[^=]*=' '' "$current")
    set -l program (string replace -r -- '^~' $HOME $words[1])
    type -q $program; or return
    set -l lines ($program --complete $words[2..] "$current" 2>/dev/null)
    switch "$lines[1]"
        case :file
            set lines (complete -C "__gemmtune_no_such_command $value")
        case :directory
            set lines (__fish_complete_directories "$value")
    end
    string join \n -- "$flag"$lines
end

complete -c gemmtune -f -a '(__gemmtune_complete)'
)";

}  // namespace

Status Commands::Completion() {
  const std::string& shell = options_.shell;
  if (shell == "bash") return print_(kBash);
  if (shell == "zsh") return print_(kZsh);
  if (shell == "fish") return print_(kFish);
  return BadInput("the shell is {}, but must be bash, zsh or fish", Quoted(shell));
}

}  // namespace gemmtune
