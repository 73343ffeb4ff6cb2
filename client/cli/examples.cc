#include "client/cli/examples.h"

#include <fmt/format.h>

namespace gemmtune {
namespace {

struct Example {
  std::string_view command;
  std::string_view purpose;
  std::string_view arguments;
};

// The server has its own examples for `serve`.
constexpr Example kExamples[] = {
    {"", "Find the fastest kernel for a shape", "tune --shape 16x4096x4096"},
    {"", "Tune all of a model's layers", "batch config.json --tokens 1,16,2048"},
    {"", "Hand the winners to production", "export winners.snapshot"},
    {"", "Show a command's flags and examples", "tune --help"},

    {"devices", "What this machine can tune on", "devices"},
    {"devices", "What a server can tune on", "devices --server tuner:7466 --json"},

    {"tune", "A linear layer in bf16", "tune --shape 16x4096x4096"},
    {"tune", "An FP8 GEMM, within two seconds",
     "tune --op fp8_rowwise --shape 64x8192x1024 --budget 2"},
    {"tune", "A gated MLP of int4 weights, behind a norm",
     "tune --op gated --shape 16x512x1024 --weights int4 --norm"},
    {"tune", "Every candidate with these tiles",
     "tune --shape 4096x4096x4096 --set block_m=128,256 --exhaustive"},
    {"tune", "Your own kernel", "tune --kernel my_gemm.toml --shape 512x512x512"},

    {"lookup", "The winner, or exit status 3", "lookup --shape 16x4096x4096 --json"},
    {"lookup", "For a GPU of a server's fleet",
     "lookup --shape 16x4096x4096 --server tuner:7466 --target h100"},
    {"lookup", "Your own kernel's winner, by its name",
     "lookup --kernel my_gemm --shape 512x512x512 --dtype f32"},

    {"compile", "Keep the binaries and their plans",
     "compile --arch sm_90 --shape 4096x4096x4096 --output out"},
    {"compile", "See whether your own kernel builds",
     "compile --arch gfx942 --kernel my_gemm.toml --shape 512x512x512"},

    {"shapes", "The GEMMs in a profile", "shapes trace.json"},
    {"shapes", "A model's GEMMs on eight GPUs", "shapes config.json --tokens 1,16 --tp 8"},

    {"batch", "Tune a table of shapes, and wait", "batch shapes.csv"},
    {"batch", "Leave a model to a server",
     "batch config.json --tokens 1,16 --server tuner:7466 --detach"},
    {"batch", "Tune your own kernel for each shape", "batch shapes.csv --kernel my_gemm.toml"},
    {"batch", "Tune again after an upgrade", "batch --stale"},

    {"jobs", "List the jobs", "jobs"},
    {"jobs", "Wait for job 3", "jobs 3 --watch"},
    {"jobs", "Queue its failures again", "jobs 3 --retry"},

    {"report", "Every winner, to report.html", "report"},
    {"report", "One job", "report --job 3 --output llama.html"},

    {"prune", "Shrink a store", "prune --db winners.db"},

    {"list", "The winners, for a spreadsheet", "list --csv"},
    {"list", "What production asked for in vain", "list --misses --server tuner:7466"},

    {"export", "Everything", "export winners.snapshot"},
    {"export", "One kind of GPU", "export h100.snapshot --target h100"},

    {"import", "Into another store", "import winners.snapshot --db team.db"},

    {"completion", "For bash",
     "completion bash > ~/.local/share/bash-completion/completions/gemmtune"},
    {"completion", "For zsh, with ~/.zfunc in $fpath", "completion zsh > ~/.zfunc/_gemmtune"},
    {"completion", "For fish", "completion fish > ~/.config/fish/completions/gemmtune.fish"},
};

}  // namespace

std::string ExamplesOf(std::string_view command) {
  std::string text;
  for (const Example& example : kExamples) {
    if (example.command != command) continue;
    text += fmt::format("\n  # {}\n  gemmtune {}", example.purpose, example.arguments);
  }
  return text.empty() ? "" : "Examples:" + text;
}

}  // namespace gemmtune
