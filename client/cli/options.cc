#include "client/cli/options.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <utility>

#include "base/secrets.h"
#include "base/text.h"
#include "client/cli/examples.h"
#include "ops/amd_arch.h"

namespace gemmtune {
namespace {

struct ProblemFlag {
  const char* field;
  const char* value;  // Null for a flag that takes none.
  const char* help;
};

constexpr ProblemFlag kProblemFlags[] = {
    {"op", "NAME", "The operation; gemm by default"},
    {"shape", "MxNxK", "Its extents; TxE for index_shuffle, and one to five for sum"},
    {"dtype", "TYPE", "The inputs' type; bf16 by default for gemm"},
    {"out_dtype", "TYPE", "The result's type"},
    {"layout", "nt|nn|tn|tt", "Whether A and B are transposed; nt by default"},
    {"batch", "B", "The number of independent products"},
    {"bias", nullptr, "Add a bias"},
    {"precise", nullptr, "FP8: add partial sums into fp32"},
    {"groups", "G", "The experts of a grouped product"},
    {"no_zero_output", nullptr, "Leave the rows past a group's count untouched"},
    {"weight_only", nullptr, "mx_gemm: A is plain bf16"},
    {"top_k", "K", "index_shuffle: the experts that each token picks"},
    {"align", "A,B,OUT", "The bytes that divide each operand's address and pitch"},
    {"constant_weights", nullptr, "No work in flight writes the weights"},
};

// "out_dtype" is "--out-dtype", and "--out_dtype" too.
std::string Spellings(const std::string& name) {
  std::string dashed = name;
  std::ranges::replace(dashed, '_', '-');
  return dashed == name ? "--" + name : fmt::format("--{},--{}", dashed, name);
}

std::string CheckNotEmpty(const std::string& text) { return text.empty() ? "it is empty" : ""; }

std::string CheckSeconds(const std::string& text) {
  constexpr double kMostSeconds = 1e7;
  char* end = nullptr;
  const double seconds = std::strtod(text.c_str(), &end);
  if (*end == '\0' && seconds > 0 && seconds <= kMostSeconds) return "";
  return fmt::format("{} is not a number of seconds above 0 and up to {}", Quoted(text),
                     kMostSeconds);
}

// An empty value, as from a shell variable that is not set, must not pass for a flag left out.
CLI::Option* AddText(CLI::App& app, const std::string& name, std::string& text,
                     const std::string& value, const std::string& help) {
  return app.add_option(name, text, help)->type_name(value)->check(CheckNotEmpty);
}

void AddStoreFlag(CLI::App& app, Options& options) {
  AddText(app, "--db", options.db, "PATH|URL",
          "A file or postgresql://...; by default under $XDG_CACHE_HOME/gemmtune");
}

void AddCommonFlags(CLI::App& app, Options& options) {
  AddText(app, "--server", options.server, "HOST:PORT", "Use this server, and not a private one");
  Credentials& credentials = options.credentials;
  AddText(app, "--token-file", credentials.token_file, "FILE", "The token for that server");
  AddText(app, "--tls-ca", credentials.tls_ca, "FILE|system|none", "Its certificate's authority");
  AddText(app, "--tls-cert", credentials.tls_cert, "FILE", "A certificate to show it");
  AddText(app, "--tls-key", credentials.tls_key, "FILE", "The key of that certificate");
  AddStoreFlag(app, options);
  app.add_flag("--json", options.json, "Print one JSON document");
}

void AddProblemFlags(CLI::App& app, Options& options) {
  for (const ProblemFlag& flag : kProblemFlags) {
    const auto keep = [&options, &flag](const CLI::results_t& texts) {
      options.problem[flag.field] = texts.back();
      return true;
    };
    CLI::Option* const option =
        flag.value == nullptr
            ? app.add_flag(Spellings(flag.field))->each([=](const std::string& text) {
                keep({text});
              })
            : app.add_option(Spellings(flag.field), keep)->type_name(flag.value);
    option->description(flag.help)->group("Problem");
  }
  const auto keep_dims = [&options](const CLI::results_t& texts) {
    options.problem["dims"] = fmt::to_string(fmt::join(texts, ","));
    return true;
  };
  // The second name is tritonbench's.
  app.add_option("--dims," + Spellings("reduce_dim"), keep_dims)
      ->description("sum: the dimensions to add up; all by default")
      ->type_name("D1,D2")
      ->expected(1, -1)
      ->allow_extra_args()
      ->group("Problem");
  app.get_option("--shape")->required();
}

void AddScopeFlags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Candidates");
  app.add_option("--set", options.restrictions, "Only candidates with these values; repeatable")
      ->type_name("NAME=V1,V2");
  app.add_flag(Spellings("use_persistent"), options.use_persistent, "--set persistent=1");
  app.add_flag(Spellings("no_use_persistent"), options.no_use_persistent, "--set persistent=0");
  app.add_flag(Spellings("no_use_tma"), options.no_use_tma, "--set tma=0");
  app.add_flag(Spellings("no_library"), options.no_library, "The vendor's library cannot win");
  app.option_defaults()->group("Options");
}

CLI::Option* AddTargetFlag(CLI::App& app, Options& options) {
  return AddText(app, "--target", options.target, "NAME",
                 "A kind of device that the store knows: h100");
}

void AddDeviceFlag(CLI::App& app, Options& options) {
  AddText(app, "--device", options.device, "cpu|cuda:N|hip:N",
          "By default the first GPU, else the CPU")
      ->excludes(AddTargetFlag(app, options));
}

void AddEffortFlags(CLI::App& app, Options& options) {
  app.add_flag("--exhaustive", options.exhaustive, "Time every candidate");
  app.add_flag("--force", options.force, "Tune even if a winner is stored");
  app.add_option("--budget", options.budget_seconds, "Stop after this long, with the best so far")
      ->type_name("SECONDS")
      ->check(CheckSeconds);
  app.add_option(Spellings("trial_timeout"), options.trial_timeout_seconds,
                 "The time that one launch may take")
      ->type_name("SECONDS")
      ->check(CheckSeconds);
}

// Returns the argument that names the file.
CLI::Option* AddWorkloadFile(CLI::App& app, Options& options) {
  CLI::Option* const file =
      AddText(app, "file", options.file, "FILE", "A shape table, log, trace or config.json");
  app.option_defaults()->group("Model configurations");
  AddText(app, "--tokens", options.tokens, "M1,M2", "The token counts to run it at")->needs(file);
  AddText(app, "--tp", options.tensor_parallel, "N", "The GPUs that share each layer")->needs(file);
  app.add_flag("--unfused", options.unfused, "Keep Q, K, V, gate and up apart")->needs(file);
  app.option_defaults()->group("Options");
  return file;
}

void AddBatchFlags(CLI::App& app, Options& options) {
  AddWorkloadFile(app, options);
  AddScopeFlags(app, options);
  AddDeviceFlag(app, options);
  AddEffortFlags(app, options);
  app.add_flag("--stale", options.stale,
               "Also tune noisy winners again; with no FILE, all that are stale or noisy");
  app.add_flag("--detach", options.detach, "Print the job's id, and do not wait for it");
}

std::string CheckJobId(const std::string& text) {
  const bool is_id = !text.starts_with('0') && ParseWholeNumber("it", text).value_or(0) > 0;
  return is_id ? "" : Quoted(text) + " is not a job's id, which is a number from 1";
}

void AddReportFlags(CLI::App& app, Options& options) {
  CLI::Option* const file = AddWorkloadFile(app, options);
  app.add_option("--job", options.job, "Report on this job, and not on every winner")
      ->type_name("ID")
      ->check(CheckJobId)
      ->excludes(file);
  AddText(app, "-o,--output", options.output, "FILE",
          "report.html by default; - is standard output");
  app.add_option("--details", options.details, "How many problems get heat maps")
      ->type_name("N")
      ->capture_default_str()
      ->check(CLI::Range(0, 1'000'000).description(""));
}

void AddJobsFlags(CLI::App& app, Options& options) {
  CLI::Option* const id =
      app.add_option("id", options.job, "Show this job's problems")->check(CheckJobId);
  CLI::Option* const watch =
      app.add_flag("--watch", options.watch, "Wait for the job, or the most recent, as batch does");
  CLI::Option* const retry =
      app.add_flag("--retry", options.retry, "Queue its failed and cancelled problems again")
          ->needs(id);
  app.add_flag("--cancel", options.cancel, "Cancel what is left of it")
      ->needs(id)
      ->excludes(watch, retry);
}

std::string ArchNames() {
  std::string names = "sm_80, sm_89, sm_90";
  for (const AmdArch& arch : kAmdArchs) names += fmt::format(", {}", arch.name);
  return names + " or cpu";
}

void AddCommands(CLI::App& app, Options& options) {
  const auto add = [&](Command command, const char* name, const char* help) -> CLI::App& {
    CLI::App& added = *app.add_subcommand(name, help);
    added.callback([&options, command] { options.command = command; });
    added.footer(ExamplesOf(name));
    if (command == Command::kCompletion) return added;
    command == Command::kServe ? AddStoreFlag(added, options) : AddCommonFlags(added, options);
    return added;
  };

  add(Command::kDevices, "devices", "List the devices and compilers");

  CLI::App& tune = add(Command::kTune, "tune", "Find the fastest kernel, or print the stored one");
  CLI::App& lookup = add(Command::kLookup, "lookup", "Print the stored winner; never tunes");
  CLI::App& compile = add(Command::kCompile, "compile", "Compile the candidates; needs no device");
  for (CLI::App* command : {&tune, &lookup, &compile}) {
    AddProblemFlags(*command, options);
    AddScopeFlags(*command, options);
    AddText(*command, "--kernel", options.kernel, "FILE.toml",
            command == &lookup ? "Your own kernel: its manifest, NAME or NAME@VERSION"
                               : "Your own kernel's manifest, in place of the built-in ones")
        ->group("Candidates");
  }
  AddDeviceFlag(tune, options);
  AddEffortFlags(tune, options);
  AddDeviceFlag(lookup, options);
  AddText(compile, "--arch", options.arch, "ARCH", ArchNames())->required();
  AddText(compile, "--output", options.output, "DIR", "Keep each binary and plan there");

  CLI::App& serve = add(Command::kServe, "serve", "Run the server");
  // The server reads its own flags, and --help among them.
  serve.prefix_command()->set_help_flag();
  serve.parse_complete_callback([&] { options.server_arguments = serve.remaining(); });

  CLI::App& shapes = add(Command::kShapes, "shapes", "Print the problems in a workload file");
  AddWorkloadFile(shapes, options)->required();
  AddBatchFlags(add(Command::kBatch, "batch", "Tune a workload's problems as a job"), options);
  AddJobsFlags(add(Command::kJobs, "jobs", "List, show, watch, cancel or retry jobs"), options);
  AddReportFlags(add(Command::kReport, "report", "Write an HTML page of what tuning gained"),
                 options);
  add(Command::kPrune, "prune", "Drop stale winners' trials and unused binaries");

  CLI::App& list = add(Command::kList, "list", "List the stored winners");
  CLI::Option* const misses =
      list.add_flag("--misses", options.misses, "Print what lacks a winner, as a shape file");
  list.add_flag("--all", options.all_misses, "Include the misses that have a winner by now")
      ->needs(misses);
  list.add_flag("--csv", options.csv, "Print the winners as CSV");

  CLI::App& save = add(Command::kExport, "export", "Write the winners and binaries to a snapshot");
  CLI::App& merge = add(Command::kImport, "import", "Merge a snapshot into the store");
  for (CLI::App* command : {&save, &merge}) {
    AddText(*command, "file", options.file, "FILE", "The snapshot")->required();
  }
  AddTargetFlag(save, options);

  CLI::App& completion =
      add(Command::kCompletion, "completion", "Print a shell's completion script");
  AddText(completion, "shell", options.shell, "bash|zsh|fish", "The shell")->required();
}

void Define(CLI::App& app, Options& options) {
  app.name("gemmtune");
  app.description("Finds, stores and serves the fastest GEMM kernel for a problem.");
  app.set_version_flag("--version", "gemmtune " GEMMTUNE_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(42);
  AddCommonFlags(app, options);
  AddCommands(app, options);
  app.footer(ExamplesOf(""));
}

CommandUsage UsageOf(const CLI::App& app, const std::string& name) {
  CommandUsage usage = {name, app.get_description()};
  for (const CLI::Option* option : app.get_options()) {
    const std::string& help = option->get_description();
    const std::string value = option->get_items_expected_max() == 0 ? "" : option->get_type_name();
    if (option->get_positional()) usage.argument = ValueUsage::Of("", value, help);
    for (const std::string& flag : option->get_lnames()) {
      if (flag.find('_') != std::string::npos) continue;  // It has a twin with dashes.
      usage.flags.push_back({flag, help, ValueUsage::Of(flag, value, help)});
    }
  }
  return usage;
}

}  // namespace

StatusOr<Options> ParseOptions(int argc, char** argv) {
  Options options;
  CLI::App app;
  Define(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& answer) {
    app.exit(answer);
    return Options();
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    return BadInput("{}; see `gemmtune {}--help`", Printable(WithoutPasswords(error.what()), 500),
                    chosen.empty() ? "" : chosen.front()->get_name() + " ");
  }
  if (!options.command.has_value()) return BadInput("a command is required\n\n{}", app.help());
  return options;
}

std::vector<CommandUsage> DescribeCommands() {
  Options unused;
  CLI::App app;
  Define(app, unused);
  std::vector<CommandUsage> commands = {UsageOf(app, "")};
  for (const CLI::App* command : std::as_const(app).get_subcommands(nullptr)) {
    commands.push_back(UsageOf(*command, command->get_name()));
  }
  return commands;
}

}  // namespace gemmtune
