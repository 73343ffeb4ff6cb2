#include "db/schema.h"

#include <iterator>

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
      GT_RETURN_IF_ERROR(Annotate(session.Migrate(migration.script, version + 1), migration.name));
    }
    return OkStatus();
  });
}

}  // namespace gemmtune
