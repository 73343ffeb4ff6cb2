#include "client/cli/options.h"

#include <CLI/CLI.hpp>
#include <iostream>

#include "base/secrets.h"
#include "base/text.h"
#include "client/cli/commands.h"
#include "client/cli/examples.h"
#include "client/cli/flags.h"
#include "client/cli/usage.h"
#include "wire/completion.h"

namespace gemmtune {
namespace {

void AddBatchFlags(CLI::App& app, Options& options) {
  CLI::Option* const file = AddWorkloadFile(app, options);
  AddScopeFlags(app, options);
  AddText(app, "--kernel", options.kernel, "FILE.toml",
          "Your own kernel's manifest, in place of the built-in ones")
      ->needs(file)
      ->group("Candidates");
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

void AddCommands(CLI::App& app, Options& options) {
  const auto add = [&](Command command, const char* name, const char* help) -> CLI::App& {
    CLI::App& added = *app.add_subcommand(name, help);
    added.callback([&options, command] { options.command = command; });
    added.footer(ExamplesOf(name));
    if (command == &Commands::Completion) return added;
    command == &Commands::Serve ? AddStoreFlag(added, options) : AddCommonFlags(added, options);
    return added;
  };

  add(&Commands::Devices, "devices", "List the devices and compilers");

  CLI::App& tune = add(&Commands::Tune, "tune", "Find the fastest kernel, or print the stored one");
  CLI::App& lookup = add(&Commands::Lookup, "lookup", "Print the stored winner; never tunes");
  CLI::App& compile = add(&Commands::Compile, "compile", "Compile the candidates; needs no device");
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
  AddText(compile, "--arch", options.arch, "ARCH",
          fmt::to_string(fmt::join(ValuesOfFlag("arch"), ", ")))
      ->required();
  AddText(compile, "--output", options.output, "DIR", "Keep each binary and plan there");

  CLI::App& serve = add(&Commands::Serve, "serve", "Run the server");
  // The server reads its own flags, and --help among them.
  serve.prefix_command()->set_help_flag();
  serve.parse_complete_callback([&] { options.server_arguments = serve.remaining(); });

  CLI::App& shapes = add(&Commands::Shapes, "shapes", "Print the problems in a workload file");
  AddWorkloadFile(shapes, options)->required();
  AddBatchFlags(add(&Commands::Batch, "batch", "Tune a workload's problems as a job"), options);
  AddJobsFlags(add(&Commands::Jobs, "jobs", "List, show, watch, cancel or retry jobs"), options);
  AddReportFlags(add(&Commands::Report, "report", "Write an HTML page of what tuning gained"),
                 options);
  add(&Commands::Prune, "prune", "Drop stale winners' trials and unused binaries");

  CLI::App& list = add(&Commands::List, "list", "List the stored winners");
  CLI::Option* const misses =
      list.add_flag("--misses", options.misses, "Print what lacks a winner, as a shape file");
  list.add_flag("--all", options.all_misses, "Include the misses that have a winner by now")
      ->needs(misses);
  list.add_flag("--csv", options.csv, "Print the winners as CSV");

  CLI::App& save = add(&Commands::Export, "export", "Write the winners and binaries to a snapshot");
  CLI::App& merge = add(&Commands::Import, "import", "Merge a snapshot into the store");
  for (CLI::App* command : {&save, &merge}) {
    AddText(*command, "file", options.file, "FILE", "The snapshot")->required();
  }
  AddTargetFlag(save, options);

  CLI::App& completion =
      add(&Commands::Completion, "completion", "Print a shell's completion script");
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

// The server defines the flags of `serve`, so it is left to complete them.
Options AnswerCompletion(const CLI::App& app, std::span<const std::string> words) {
  Options options;
  const CLI::App& command = EnterCommand(app, words);
  if (command.get_name() == "serve") {
    options.command = &Commands::Serve;
    options.server_arguments = {kCompleteFlag};
    options.server_arguments.insert(options.server_arguments.end(), words.begin(), words.end());
  } else {
    std::cout << Completions(command, words, ValuesOfFlag);
  }
  return options;
}

}  // namespace

StatusOr<Options> ParseOptions(int argc, char** argv) {
  Options options;
  CLI::App app;
  Define(app, options);
  if (argc > 1 && std::string_view(argv[1]) == kCompleteFlag) {
    return AnswerCompletion(app, std::vector<std::string>(argv + 2, argv + argc));
  }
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
  if (options.command == nullptr) return BadInput("a command is required\n\n{}", app.help());
  return options;
}

}  // namespace gemmtune
