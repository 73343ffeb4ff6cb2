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
    int64_t number = 0;
    GT_RETURN_IF_ERROR(Query(database_, "SELECT number FROM revision", {}, [&](const SqlRow& row) {
      number = row.Integer(0);
      return OkStatus();
    }));
    return number;
  }

 private:
  Database& database_;
  std::mutex mutex_;
  std::optional<CommitMark> commit_;  // It was read before `number_` was.
  int64_t number_ = 0;
};

}  // namespace gemmtune
