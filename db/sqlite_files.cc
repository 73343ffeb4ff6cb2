#include "db/sqlite_files.h"

#include <sys/stat.h>

#include <cerrno>

#include "base/text.h"

namespace gemmtune {
namespace {

// SQLite keeps the log beside the file that a link leads to.
std::string Beside(const Path& path, const char* suffix) {
  std::error_code ignored;
  return std::filesystem::weakly_canonical(path, ignored).string() + suffix;
}

}  // namespace

SqliteFiles::SqliteFiles(const Path& path)
    : database_(path, /*may_be_empty=*/false),
      log_(Beside(path, "-wal"), /*may_be_empty=*/true),
      index_(Beside(path, "-shm"), /*may_be_empty=*/true) {}

Status SqliteFiles::CheckAll() const {
  for (const File* file : {&database_, &log_, &index_}) GT_RETURN_IF_ERROR(file->Check());
  return OkStatus();
}

bool SqliteFiles::MayFoldLog() const {
  return database_.state() != File::State::kEmptied && log_.state() != File::State::kReplaced &&
         index_.state() != File::State::kReplaced;
}

SqliteFiles::File::File(std::string path, bool may_be_empty)
    : path_(std::move(path)), may_be_empty_(may_be_empty) {
  struct stat file {};
  if (stat(path_.c_str(), &file) == 0) identity_.emplace(file.st_dev, file.st_ino);
}

SqliteFiles::File::State SqliteFiles::File::state() const {
  if (!identity_.has_value()) return State::kSame;
  struct stat file {};
  if (stat(path_.c_str(), &file) != 0) {
    return errno == ENOENT || errno == ENOTDIR || errno == ESTALE ? State::kGone : State::kUnknown;
  }
  if (identity_ != std::pair(file.st_dev, file.st_ino)) return State::kReplaced;
  return file.st_size == 0 && !may_be_empty_ ? State::kEmptied : State::kSame;
}

Status SqliteFiles::File::Check() const {
  const State now = state();
  const int error = errno;
  if (now == State::kSame) return OkStatus();
  if (now == State::kUnknown) return Unmet("cannot find {}: {}", Quoted(path_), ErrnoText(error));
  return Error(StatusCode::kDataLoss,
               "the store's file {} was {} while it was in use; restart the server", Quoted(path_),
               now == State::kGone ? "deleted or moved" : "replaced");
}

}  // namespace gemmtune
