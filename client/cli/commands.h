#pragma once

#include "base/files.h"
#include "base/status.h"
#include "client/cli/answer_text.h"
#include "client/cli/options.h"
#include "client/rpc/connection.h"
#include "client/rpc/json.h"

namespace gemmtune {

// Each command checks its input before it connects, since that may start a server.
class Commands {
 public:
  // What belongs on standard output goes to `print`.
  Commands(const Options& options, Sink print) : options_(options), print_(print) {}

  // Does what the options ask. A command that fails may still have something to show.
  Status Run();

  Status Devices();
  Status Tune();
  Status Lookup();
  Status Compile();  // It fails if every compile did.
  Status Serve();
  Status List();
  Status Export();
  Status Import();
  Status Shapes();
  // These two fail if a job that they waited for ends with tasks that are failed or cancelled.
  Status Batch();
  Status Jobs();
  Status Report();
  Status Prune();
  Status Completion();

 private:
  StatusOr<std::unique_ptr<Connection>> Connect() const;

  template <typename Answer>
  Status Print(const Answer& answer) {
    GT_ASSIGN_OR_RETURN(output_, options_.json ? ToJson(answer) : ToText(answer));
    return OkStatus();
  }

  const Options& options_;
  Sink print_;          // A long listing goes here as it comes,
  std::string output_;  // and any other answer is left here.
};

}  // namespace gemmtune
