#pragma once

#include <mutex>
#include <optional>

#include "db/records.h"

namespace gemmtune {

// Reads the store's revision, which every lookup does. Safe to call from any thread.
class RevisionReader {
 public:
  explicit RevisionReader(Database& database) : database_(database) {}

  // It makes no query if the database can tell that nothing has been committed since the last.
  StatusOr<int64_t> Current() {
    GT_ASSIGN_OR_RETURN(const std::optional<CommitMark> commit, database_.LatestCommit());
    if (const std::lock_guard lock(mutex_); commit.has_value() && commit == commit_) return number_;
    GT_ASSIGN_OR_RETURN(const int64_t number, Ask());
    const std::lock_guard lock(mutex_);
    commit_ = commit;
    return number_ = number;
  }

  StatusOr<int64_t> Ask() {
    return Fetch(database_, [](SqlSession& session) -> StatusOr<int64_t> {
      GT_ASSIGN_OR_RETURN(const auto number, QueryInteger(session, "SELECT number FROM revision"));
      return number.value_or(0);
    });
  }

 private:
  Database& database_;
  std::mutex mutex_;
  std::optional<CommitMark> commit_;  // It was read before `number_` was.
  int64_t number_ = 0;
};

}  // namespace gemmtune
