#pragma once

#include <memory>

#include "base/files.h"
#include "base/status.h"
#include "db/sql.h"

namespace gemmtune {

// Opens a SQLite file, or creates it and its directory, and brings its schema up to date.
StatusOr<std::unique_ptr<Database>> OpenSqlite(const Path& path);

}  // namespace gemmtune
