#pragma once

#include <memory>
#include <string>

#include "base/status.h"
#include "db/sql.h"

namespace gemmtune {

// The URL as it may be shown: its user, hosts and database, and none of its secrets.
// INVALID_ARGUMENT, which quotes no part of it, if it is not a PostgreSQL URL.
StatusOr<std::string> PublicPartOf(const std::string& url);

// Connects to a database, which must exist, and brings its schema up to date. Later calls are
// ABORTED while it is down, and connect again once it is up.
StatusOr<std::unique_ptr<Database>> OpenPostgres(const std::string& url);

}  // namespace gemmtune
