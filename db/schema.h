// The numbered scripts under db/migrations, which are built in. A released one never changes.
//
// They are written for SQLite, and PostgreSQL's session renames the types. Where that is not
// enough, the lines "-- For sqlite:", "-- For postgres:" and "-- For both:" say whom the next lines
// are for.
#pragma once

#include <cstdint>

#include "base/status.h"
#include "db/sql.h"

namespace gemmtune {

// FAILED_PRECONDITION for a schema that is newer than this release's.
Status CheckSchemaVersion(int64_t version);

// Applies the migrations that the database lacks, all or none. If it lacks none, it is only read.
Status UpdateSchema(Database& database);

}  // namespace gemmtune
