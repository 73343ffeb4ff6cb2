// The command line as it was typed.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/status.h"
#include "wire/credentials.h"

namespace gemmtune {

class Commands;
using Command = Status (Commands::*)();

struct Options {
  // There is no command if --help, --version or --complete has been answered.
  Command command = nullptr;

  std::string server;
  std::string db;
  Credentials credentials;
  bool json = false;

  // The keys are the names of Problem's fields.
  std::map<std::string, std::string> problem;
  std::string device;
  std::string target;
  // This is a manifest's path, or for `lookup` also a kernel's name.
  std::string kernel;

  std::vector<std::string> restrictions;
  bool use_persistent = false;
  bool no_use_persistent = false;
  bool no_use_tma = false;
  bool no_library = false;
  std::string family;

  bool exhaustive = false;
  bool force = false;
  double budget_seconds = 0;
  double trial_timeout_seconds = 0;

  std::string arch;
  std::string output;
  bool misses = false;
  bool all_misses = false;
  bool csv = false;
  std::string file;
  std::string shell;

  // These apply to a workload file that is a model's configuration.
  std::string tokens;
  std::string tensor_parallel;
  bool unfused = false;

  bool stale = false;
  bool detach = false;
  int64_t job = 0;  // It is zero if no job is named.
  bool watch = false;
  bool cancel = false;
  bool retry = false;

  // How many problems get heat maps in a report.
  int details = 500;

  // `serve` passes these on to the server.
  std::vector<std::string> server_arguments;
};

StatusOr<Options> ParseOptions(int argc, char** argv);

}  // namespace gemmtune
