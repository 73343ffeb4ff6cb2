#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/files.h"
#include "base/status.h"

namespace gemmtune {

// The files that a SQLite store had when it was opened. SQLite goes on using one that has been
// deleted or replaced, and what it commits there is gone with the process.
class SqliteFiles {
 public:
  // A session must keep them open, or their numbers could go to other files.
  explicit SqliteFiles(const Path& path);

  // DATA_LOSS if the database's name no longer leads to it. It is one system call.
  Status CheckDatabase() const { return database_.Check(); }
  // The same for the write-ahead log and its index too, if it has them.
  Status CheckAll() const;

  // Whether the write-ahead log had an index in shared memory.
  bool has_index() const { return index_.existed(); }

  // Whether copying the log into the database can harm nothing that has taken the place of either.
  bool MayFoldLog() const;

 private:
  class File {
   public:
    enum class State { kSame, kUnknown, kGone, kReplaced, kEmptied };

    File(std::string path, bool may_be_empty);

    bool existed() const { return identity_.has_value(); }
    State state() const;
    Status Check() const;

   private:
    std::string path_;
    bool may_be_empty_;
    std::optional<std::pair<dev_t, ino_t>> identity_;  // Nothing if there was no such file.
  };

  File database_;
  File log_;
  File index_;
};

}  // namespace gemmtune
