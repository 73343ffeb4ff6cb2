// `gemmtune export`.
#include <fstream>

#include "base/files.h"
#include "base/text.h"
#include "client/cli/commands.h"
#include "client/cli/tables.h"
#include "wire/snapshot.h"

namespace gemmtune {
namespace {

// `export FILE` and `--db FILE` are easy to mix up.
bool IsDatabase(const Path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  constexpr std::string_view kMagic = "SQLite format 3";
  std::string start(kMagic.size(), '\0');
  return std::ifstream(path).read(start.data(), std::ssize(start)) && start == kMagic;
}

}  // namespace

Status Commands::Export() {
  if (IsDatabase(options_.file)) {
    return BadInput("{} is a database, which the snapshot would replace; name another file",
                    Quoted(options_.file));
  }
  GT_ASSIGN_OR_RETURN(const auto connection, Connect());
  v1::ExportRequest request;
  request.set_target(Printable(options_.target, 500));
  GT_ASSIGN_OR_RETURN(const v1::Snapshot snapshot, connection->Export(request));
  GT_RETURN_IF_ERROR(WriteSnapshot(options_.file, snapshot));
  const int winners = snapshot.winners_size();
  const int binaries = snapshot.binaries_size();
  output_ = options_.json
                ? fmt::format("{{\"winners\": {}, \"binaries\": {}}}\n", winners, binaries)
                : fmt::format("exported {} and {}\n", CountOf(winners, "winner", "winners"),
                              CountOf(binaries, "binary", "binaries"));
  return OkStatus();
}

}  // namespace gemmtune
