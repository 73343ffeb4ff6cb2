#include "db/sqlite.h"

#include <absl/algorithm/container.h>
#include <absl/cleanup/cleanup.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <array>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <vector>

#include "db/schema.h"
#include "db/sqlite_files.h"
#include "db/sqlite_session.h"

namespace gemmtune {
namespace {

// The write-ahead log needs memory that every user of the file shares, so they must share a host.
bool IsOnNetwork(const Path& path) {
  constexpr uint32_t kCifs = 0xff534d42;
  constexpr uint32_t kSmb2 = 0xfe534d42;
  constexpr uint32_t kCeph = 0x00c36400;
  constexpr uint32_t kLustre = 0x0bd00bd0;
  constexpr uint32_t kGpfs = 0x47504653;
  constexpr uint32_t kBeeGfs = 0x19830326;
  constexpr std::array<uint32_t, 9> kNetworked = {NFS_SUPER_MAGIC, SMB_SUPER_MAGIC, AFS_SUPER_MAGIC,
                                                  kCifs,           kSmb2,           kCeph,
                                                  kLustre,         kGpfs,           kBeeGfs};
  struct statfs system {};
  return statfs(path.c_str(), &system) == 0 &&
         absl::c_linear_search(kNetworked, static_cast<uint32_t>(system.f_type));
}

class Sqlite final : public Database {
 public:
  explicit Sqlite(Path path) : path_(std::move(path)) {}

  ~Sqlite() override { Guard(&SqliteFiles::CheckAll).IgnoreError(); }

  // A new file is marked as ours first, so that the mark is in the file itself and not in its log.
  Status Prepare() {
    GT_RETURN_IF_ERROR(UpdateSchema(*this));
    idle_.clear();
    write_ahead_ = !IsOnNetwork(path_);
    GT_ASSIGN_OR_RETURN(keeper_, Borrow());
    GT_RETURN_IF_ERROR(keeper_->SchemaVersion().status());  // A read opens the log.
    files_.emplace(path_);
    return OkStatus();
  }

  std::string_view dialect() const override { return "sqlite"; }

  Status Read(Work work) override {
    GT_RETURN_IF_ERROR(Guard(&SqliteFiles::CheckDatabase));
    WaitForTurn();
    const absl::Cleanup end_turn = [&] { EndTurn(); };
    GT_ASSIGN_OR_RETURN(std::unique_ptr<SqliteSession> session, Borrow());
    Status status = work(*session);
    const std::lock_guard lock(pool_mutex_);
    if (!loss_.ok()) {
      session->KeepLogOnClose();
    } else {
      idle_.push_back(std::move(session));
    }
    return status;
  }

  StatusOr<std::optional<CommitMark>> LatestCommit() override {
    if (write_ahead_ != true || !files_->has_index()) return std::nullopt;
    GT_RETURN_IF_ERROR(Guard(&SqliteFiles::CheckDatabase));
    const std::lock_guard lock(pool_mutex_);
    GT_RETURN_IF_ERROR(loss_);
    return keeper_->LatestCommit();
  }

  Status Transact(Work work) override {
    // This process's writers queue here, rather than poll for SQLite's lock.
    const std::lock_guard lock(writer_mutex_);
    Status written = Read([&](SqlSession& session) {
      GT_RETURN_IF_ERROR(session.Execute("BEGIN IMMEDIATE"));
      Status status = Commit(session, work);
      // It fails only where SQLite has rolled back by itself.
      if (!status.ok()) session.Execute("ROLLBACK").IgnoreError();
      return status;
    });
    GT_RETURN_IF_ERROR(Guard(&SqliteFiles::CheckAll));
    return written;
  }

  Status Compact() override {
    const std::lock_guard lock(writer_mutex_);
    return Read([](SqlSession& session) {
      GT_RETURN_IF_ERROR(session.Execute("VACUUM"));
      return FoldLog(session);
    });
  }

  void StopWaiting() override { stop_.request_stop(); }

 private:
  // SQLite keeps a closed session's descriptor while others have the file, so only this bounds
  // them. A writer takes only one of these.
  static constexpr int kMostSessions = 8;

  void WaitForTurn() {
    std::unique_lock lock(pool_mutex_);
    returned_.wait(lock, [&] { return lent_ < kMostSessions; });
    ++lent_;
  }

  void EndTurn() {
    const std::lock_guard lock(pool_mutex_);
    --lent_;
    returned_.notify_one();
  }

  Status Commit(SqlSession& session, Work work) const {
    // A newer release may have migrated the file since it was opened.
    GT_ASSIGN_OR_RETURN(const int64_t version, session.SchemaVersion());
    GT_RETURN_IF_ERROR(CheckSchemaVersion(version));
    GT_RETURN_IF_ERROR(work(session));
    if (files_.has_value()) GT_RETURN_IF_ERROR(files_->CheckAll());
    return session.Execute("COMMIT");
  }

  static Status FoldLog(SqlSession& session) {
    return session.Execute("PRAGMA wal_checkpoint(TRUNCATE)");
  }

  // Gives the store up for good if `check` finds that a file is lost. The log is emptied first: a
  // database that was moved needs what is in it, and one that took its place would be damaged by
  // it.
  Status Guard(Status (SqliteFiles::*check)() const) {
    if (!files_.has_value()) return OkStatus();
    Status status = (*files_.*check)();
    if (!absl::IsDataLoss(status)) return status;
    std::vector<std::unique_ptr<SqliteSession>> sessions;
    {
      const std::lock_guard lock(pool_mutex_);
      if (!loss_.ok()) return loss_;
      loss_ = status;
      sessions.swap(idle_);
    }
    if (files_->MayFoldLog()) FoldLog(*keeper_).IgnoreError();
    sessions.push_back(std::move(keeper_));
    for (const auto& session : sessions) session->KeepLogOnClose();
    return status;
  }

  StatusOr<std::unique_ptr<SqliteSession>> Borrow() {
    {
      const std::lock_guard lock(pool_mutex_);
      GT_RETURN_IF_ERROR(loss_);
      if (!idle_.empty()) {
        std::unique_ptr<SqliteSession> session = std::move(idle_.back());
        idle_.pop_back();
        return session;
      }
    }
    GT_ASSIGN_OR_RETURN(auto session, SqliteSession::Open(path_, /*create=*/!files_.has_value(),
                                                          stop_.get_token()));
    if (write_ahead_.has_value()) GT_RETURN_IF_ERROR(session->SetJournal(*write_ahead_));
    return session;
  }

  const Path path_;
  std::optional<bool> write_ahead_;
  std::optional<SqliteFiles> files_;
  std::unique_ptr<SqliteSession> keeper_;  // It holds the files open, and is never lent.
  std::stop_source stop_;
  std::mutex writer_mutex_;
  std::mutex pool_mutex_;
  std::vector<std::unique_ptr<SqliteSession>> idle_;
  std::condition_variable returned_;
  int lent_ = 0;
  Status loss_;
};

}  // namespace

StatusOr<std::unique_ptr<Database>> OpenSqlite(const Path& path) {
  // SQLite gives names such as ":memory:" and "file:x" a meaning, but not absolute paths.
  std::error_code error;
  const Path absolute = std::filesystem::absolute(path, error);
  if (!error) std::filesystem::create_directories(absolute.parent_path(), error);
  if (error) return Unmet("{}", error.message());
  if (std::filesystem::exists(absolute, error) &&
      !std::filesystem::is_regular_file(absolute, error)) {
    return Unmet("it is not a regular file; name a file, which need not exist yet");
  }
  auto database = std::make_unique<Sqlite>(absolute);
  GT_RETURN_IF_ERROR(database->Prepare());
  return database;
}

}  // namespace gemmtune
