#include "client/cli/commands.h"

#include <absl/strings/ascii.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <functional>
#include <set>

#include "base/text.h"
#include "client/cli/completion.h"
#include "client/cli/job_commands.h"
#include "client/cli/json.h"
#include "client/cli/progress_bar.h"
#include "client/cli/report_command.h"
#include "client/cli/requests.h"
#include "client/cli/shape_file.h"
#include "client/cli/shapes_command.h"
#include "client/cli/tables.h"
#include "client/report/formats.h"
#include "client/report/gather.h"
#include "client/report/wording.h"
#include "client/rpc/connection.h"
#include "client/rpc/private_server.h"
#include "client/snapshot/snapshot.h"

namespace gemmtune {
namespace {

// The names come from a server, and must not lead out of the directory.
std::string FileNameOf(const v1::Trial& trial) {
  std::string name = trial.family();
  for (const std::string& setting : SettingsOf(trial.config())) name += "-" + setting;
  const auto unsafe = [](unsigned char c) {
    return !absl::ascii_isalnum(c) && c != '-' && c != '=';
  };
  std::ranges::replace_if(name, unsafe, '_');
  return name;
}

Status KeepFiles(Connection& connection, const v1::CompileResult& result, const Options& options) {
  const Path directory = options.output;
  std::set<std::string> hashes;
  for (const auto& [index, plan] : result.plans()) {
    if (index < 0 || index >= result.trials_size()) return Failure("a plan has no candidate");
    GT_ASSIGN_OR_RETURN(const std::string json, ToJson(plan));
    GT_RETURN_IF_ERROR(WriteFile(directory / (FileNameOf(result.trials(index)) + ".json"), json));
    hashes.insert(plan.binaries().begin(), plan.binaries().end());
  }
  std::string extension = options.arch.starts_with("sm_") ? ".cubin" : ".so";
  if (options.arch.starts_with("gfx")) extension = ".hsaco";
  for (const std::string& hash : hashes) {
    GT_ASSIGN_OR_RETURN(const v1::Binary binary, connection.GetBinary(hash));
    GT_RETURN_IF_ERROR(WriteFile(directory / (hash + extension), binary.code()));
  }
  return OkStatus();
}

Status CheckSomeCompiled(const v1::CompileResult& result) {
  const auto first = [&](v1::TrialStatus status) {
    return std::ranges::find(result.trials(), status, &v1::Trial::status);
  };
  const auto none = result.trials().end();
  const auto failed = first(v1::TRIAL_STATUS_COMPILE_FAILED);
  if (failed == none || first(v1::TRIAL_STATUS_COMPILED) != none) return OkStatus();
  return Unmet("no candidate compiled: {}", failed->reason());
}

// `export FILE` and `--db FILE` are easy to mix up.
bool IsDatabase(const Path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  constexpr std::string_view kMagic = "SQLite format 3";
  std::string start(kMagic.size(), '\0');
  return std::ifstream(path).read(start.data(), std::ssize(start)) && start == kMagic;
}

// Each command checks its input before it connects, since that may start a server.
class Commands {
 public:
  Commands(const Options& options, std::string& output) : options_(options), output_(output) {}

  Status Devices() {
    GT_ASSIGN_OR_RETURN(const auto connection, Connect());
    GT_ASSIGN_OR_RETURN(const v1::ListDevicesResponse response, connection->ListDevices());
    return Print(response);
  }

  Status Tune() {
    GT_ASSIGN_OR_RETURN(const v1::TuneRequest request, TuneRequestOf(options_));
    GT_ASSIGN_OR_RETURN(const auto connection, Connect());
    ProgressBar bar;
    GT_ASSIGN_OR_RETURN(v1::TuneResult result,
                        connection->Tune(request, {}, std::bind_front(&ProgressBar::Show, &bar)));
    if (options_.json) result.mutable_winner()->clear_plan();
    return Print(result);
  }

  Status Lookup() {
    GT_ASSIGN_OR_RETURN(const v1::LookupRequest request, LookupRequestOf(options_));
    GT_ASSIGN_OR_RETURN(const auto connection, Connect());
    GT_ASSIGN_OR_RETURN(v1::LookupResponse response, connection->Lookup(request));
    if (options_.json) response.mutable_winner()->clear_plan();
    return Print(response);
  }

  Status Compile() {
    GT_ASSIGN_OR_RETURN(const v1::CompileRequest request, CompileRequestOf(options_));
    std::error_code error;
    if (request.with_plans()) std::filesystem::create_directories(options_.output, error);
    if (error) return BadInput("cannot create {}: {}", Quoted(options_.output), error.message());
    GT_ASSIGN_OR_RETURN(const auto connection, Connect());
    ProgressBar bar;
    GT_ASSIGN_OR_RETURN(
        v1::CompileResult result,
        connection->Compile(request, {}, std::bind_front(&ProgressBar::Show, &bar)));
    if (request.with_plans()) GT_RETURN_IF_ERROR(KeepFiles(*connection, result, options_));
    result.clear_plans();
    GT_RETURN_IF_ERROR(Print(result));
    return CheckSomeCompiled(result);
  }

  Status Serve() const {
    if (!options_.server.empty()) return BadInput("serve takes --listen, and not --server");
    if (options_.credentials != Credentials()) return BadInput("serve's flags go after `serve`");
    CommandLine command = {ServerProgram()};
    command.insert(command.end(), options_.server_arguments.begin(),
                   options_.server_arguments.end());
    if (!options_.db.empty()) command.insert(command.end(), {"--db", options_.db});
    std::vector<char*> argv;
    for (std::string& argument : command) argv.push_back(argument.data());
    argv.push_back(nullptr);
    execv(argv[0], argv.data());
    return Unmet("cannot run {}: {}", Quoted(command[0]), ErrnoText(errno));
  }

  Status ListWinners() {
    if (options_.csv && options_.json) return BadInput("--csv and --json are mutually exclusive");
    GT_ASSIGN_OR_RETURN(const auto connection, Connect());
    GT_ASSIGN_OR_RETURN(std::vector<v1::Winner> winners, AllWinners(*connection));
    if (options_.csv) {
      output_ = ToCsv(winners);
      return OkStatus();
    }
    v1::ListWinnersResponse all;
    for (v1::Winner& winner : winners) *all.add_winners() = std::move(winner);
    return Print(all);
  }

  Status ListMisses() {
    GT_ASSIGN_OR_RETURN(const auto connection, Connect());
    v1::ListMissesRequest request;
    request.set_include_served(options_.all_misses);
    v1::ListMissesResponse all;
    do {
      GT_ASSIGN_OR_RETURN(const v1::ListMissesResponse page, connection->ListMisses(request));
      all.mutable_misses()->MergeFrom(page.misses());
      request.set_page_token(page.next_page_token());
    } while (!request.page_token().empty());
    GT_ASSIGN_OR_RETURN(output_, options_.json ? ToJson(all) : ToShapeFile(all));
    return OkStatus();
  }

  Status Export() {
    GT_ASSIGN_OR_RETURN(const auto connection, Connect());
    if (IsDatabase(options_.file)) {
      return BadInput("{} is a database, which the snapshot would replace; name another file",
                      Quoted(options_.file));
    }
    v1::ExportRequest request;
    request.set_target(Printable(options_.target, 500));
    GT_ASSIGN_OR_RETURN(const v1::Snapshot snapshot, connection->Export(request));
    GT_RETURN_IF_ERROR(WriteSnapshot(options_.file, snapshot));
    output_ = options_.json ? fmt::format("{{\"winners\": {}, \"binaries\": {}}}\n",
                                          snapshot.winners_size(), snapshot.binaries_size())
                            : fmt::format("exported {} and {}\n",
                                          CountOf(snapshot.winners_size(), "winner", "winners"),
                                          CountOf(snapshot.binaries_size(), "binary", "binaries"));
    return OkStatus();
  }

  Status Import() {
    GT_ASSIGN_OR_RETURN(const v1::Snapshot snapshot, ReadSnapshot(options_.file));
    GT_ASSIGN_OR_RETURN(const auto connection, Connect());
    GT_ASSIGN_OR_RETURN(const v1::ImportResponse response, connection->Import(snapshot));
    return Print(response);
  }

  Status Batch() {
    GT_ASSIGN_OR_RETURN(const v1::SubmitJobRequest request, SubmitRequestOf(options_));
    GT_ASSIGN_OR_RETURN(const auto connection, Connect());
    return RunBatch(*connection, request, options_, output_);
  }

  Status Jobs() {
    GT_ASSIGN_OR_RETURN(const auto connection, Connect());
    return RunJobs(*connection, options_, output_);
  }

  Status Report() {
    GT_ASSIGN_OR_RETURN(const ReportRequest request, ReportRequestOf(options_));
    GT_ASSIGN_OR_RETURN(const auto connection, Connect());
    return RunReport(*connection, request, options_, output_);
  }

  Status Prune() {
    GT_ASSIGN_OR_RETURN(const auto connection, Connect());
    GT_ASSIGN_OR_RETURN(const v1::PruneResponse response, connection->Prune());
    return Print(response);
  }

  Status Completion() {
    GT_ASSIGN_OR_RETURN(output_, CompletionScript(options_.shell));
    return OkStatus();
  }

 private:
  StatusOr<std::unique_ptr<Connection>> Connect() const {
    if (!options_.server.empty() && !options_.db.empty()) {
      return BadInput("--server and --db are mutually exclusive, as a server has its own store");
    }
    return Connection::Open(
        {.server = options_.server, .db = options_.db, .credentials = options_.credentials});
  }

  template <typename Answer>
  Status Print(const Answer& answer) {
    GT_ASSIGN_OR_RETURN(output_, options_.json ? ToJson(answer) : ToText(answer));
    return OkStatus();
  }

  const Options& options_;
  std::string& output_;
};

}  // namespace

Status Run(Command command, const Options& options, std::string& output) {
  Commands commands(options, output);
  switch (command) {
    case Command::kDevices:
      return commands.Devices();
    case Command::kTune:
      return commands.Tune();
    case Command::kLookup:
      return commands.Lookup();
    case Command::kCompile:
      return commands.Compile();
    case Command::kServe:
      return commands.Serve();
    case Command::kList:
      return options.misses ? commands.ListMisses() : commands.ListWinners();
    case Command::kExport:
      return commands.Export();
    case Command::kImport:
      return commands.Import();
    case Command::kShapes:
      return RunShapes(options, output);
    case Command::kBatch:
      return commands.Batch();
    case Command::kJobs:
      return commands.Jobs();
    case Command::kReport:
      return commands.Report();
    case Command::kPrune:
      return commands.Prune();
    case Command::kCompletion:
      return commands.Completion();
  }
  return Failure("no such command");
}

}  // namespace gemmtune
