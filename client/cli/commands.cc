#include "client/cli/commands.h"

#include <unistd.h>

#include <cerrno>
#include <functional>

#include "base/text.h"
#include "client/cli/progress_bar.h"
#include "client/cli/requests.h"
#include "client/rpc/private_server.h"
#include "wire/snapshot.h"

namespace gemmtune {

Status Commands::Run() {
  Status status = (this->*options_.command)();
  status.Update(print_(output_));
  return status;
}

Status Commands::Devices() {
  GT_ASSIGN_OR_RETURN(const auto connection, Connect());
  GT_ASSIGN_OR_RETURN(const v1::ListDevicesResponse response, connection->ListDevices());
  return Print(response);
}

Status Commands::Tune() {
  GT_ASSIGN_OR_RETURN(const v1::TuneRequest request, TuneRequestOf(options_));
  GT_ASSIGN_OR_RETURN(const auto connection, Connect());
  ProgressBar bar;
  GT_ASSIGN_OR_RETURN(v1::TuneResult result,
                      connection->Tune(request, {}, std::bind_front(&ProgressBar::Show, &bar)));
  if (options_.json) result.mutable_winner()->clear_plan();
  return Print(result);
}

Status Commands::Lookup() {
  GT_ASSIGN_OR_RETURN(const v1::LookupRequest request, LookupRequestOf(options_));
  GT_ASSIGN_OR_RETURN(const auto connection, Connect());
  GT_ASSIGN_OR_RETURN(v1::LookupResponse response, connection->Lookup(request));
  if (options_.json) response.mutable_winner()->clear_plan();
  return Print(response);
}

Status Commands::Serve() {
  if (!options_.server.empty()) return BadInput("serve takes --listen, and not --server");
  if (options_.credentials != Credentials()) return BadInput("serve's flags go after `serve`");
  CommandLine command = {ServerProgram()};
  command.insert(command.end(), options_.server_arguments.begin(), options_.server_arguments.end());
  if (!options_.db.empty()) command.insert(command.end(), {"--db", options_.db});
  std::vector<char*> argv;
  for (std::string& argument : command) argv.push_back(argument.data());
  argv.push_back(nullptr);
  execv(argv[0], argv.data());
  return Unmet("cannot run {}: {}", Quoted(command[0]), ErrnoText(errno));
}

Status Commands::Import() {
  GT_ASSIGN_OR_RETURN(const v1::Snapshot snapshot, ReadSnapshot(options_.file));
  GT_ASSIGN_OR_RETURN(const auto connection, Connect());
  GT_ASSIGN_OR_RETURN(const v1::ImportResponse response, connection->Import(snapshot));
  return Print(response);
}

Status Commands::Prune() {
  GT_ASSIGN_OR_RETURN(const auto connection, Connect());
  GT_ASSIGN_OR_RETURN(const v1::PruneResponse response, connection->Prune());
  return Print(response);
}

StatusOr<std::unique_ptr<Connection>> Commands::Connect() const {
  if (!options_.server.empty() && !options_.db.empty()) {
    return BadInput("--server and --db are mutually exclusive, as a server has its own store");
  }
  return Connection::Open(
      {.server = options_.server, .db = options_.db, .credentials = options_.credentials});
}

}  // namespace gemmtune
