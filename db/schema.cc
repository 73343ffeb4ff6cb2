#include "db/schema.h"

#include <iterator>

#include "base/text.h"

namespace gemmtune {
namespace {

struct Migration {
  const char* name;
  const char* script;
};

constexpr Migration kMigrations[] = {
#include "migrations.inc"
};
constexpr int64_t kLatestVersion = std::ssize(kMigrations);

std::string ScriptFor(std::string_view dialect, const Migration& migration) {
  constexpr std::string_view kMark = "-- For ";
  std::string script;
  bool applies = true;
  for (const std::string& line : Split(migration.script, "\n")) {
    if (line.starts_with(kMark) && line.ends_with(':')) {
      applies = line == fmt::format("{}{}:", kMark, dialect) || line == "-- For both:";
    }
    if (applies) script += line + "\n";
  }
  return script;
}

StatusOr<int64_t> KnownVersion(SqlSession& session) {
  GT_ASSIGN_OR_RETURN(const int64_t version, session.SchemaVersion());
  GT_RETURN_IF_ERROR(CheckSchemaVersion(version));
  return version;
}

}  // namespace

Status CheckSchemaVersion(int64_t version) {
  if (version >= 0 && version <= kLatestVersion) return OkStatus();
  return Unmet(
      "its schema is version {}, which is newer than this release's {}; upgrade gemmtune, or use "
      "another store",
      static_cast<uint32_t>(version), kLatestVersion);
}

Status UpdateSchema(Database& database) {
  int64_t version = 0;
  GT_RETURN_IF_ERROR(database.Read([&](SqlSession& session) {
    GT_ASSIGN_OR_RETURN(version, KnownVersion(session));
    return OkStatus();
  }));
  if (version == kLatestVersion) return OkStatus();
  return database.Write([&](SqlSession& session) {
    // Another process may have got there first.
    GT_ASSIGN_OR_RETURN(version, KnownVersion(session));
    for (; version < kLatestVersion; ++version) {
      const Migration& migration = kMigrations[version];
      const std::string script = ScriptFor(database.dialect(), migration);
      GT_RETURN_IF_ERROR(Annotate(session.Migrate(script, version + 1), migration.name));
    }
    return OkStatus();
  });
}

}  // namespace gemmtune
