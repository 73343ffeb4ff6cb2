// Databases that fill up, vanish or fall silent under a store.
#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <future>

#include "db/read_deadline.h"
#include "tests/db/fixture.h"

namespace gemmtune {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

// While it lives, no file of this process can grow beyond a size.
class FileSizeLimit {
 public:
  explicit FileSizeLimit(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{.rlim_cur = bytes, .rlim_max = before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  sighandler_t handler_;
  rlimit before_{};
};

class LostFile : public AnyStoreTest {
 protected:
  void SetUp() override { ASSERT_OK(Save(winner_)); }

  void ExpectLost(const std::string& how) {
    EXPECT_THAT(Save(RecordOf("shape=1x2x3")), IsError(StatusCode::kDataLoss, how));
    EXPECT_THAT(store_->FindWinner(Key::Of(winner_)), IsError(StatusCode::kDataLoss, how));
    EXPECT_THAT(store_->Check(), IsError(StatusCode::kDataLoss, how));
    EXPECT_THAT(store_->Revision(), IsError(StatusCode::kDataLoss, how));
  }

  // Opens it while the lost store is still there, as after a kill nothing has been closed.
  static void ExpectOnly(const v1::Winner& winner, const Path& path) {
    const std::unique_ptr<Store> store = Store::Open(path).value();
    const Page<v1::Winner> page = store->ListWinners(0, 10).value();
    ASSERT_EQ(page.items.size(), 1);
    EXPECT_EQ(Key::Of(page.items[0]), Key::Of(winner));
    EXPECT_EQ(Outsider(path).Run("PRAGMA integrity_check"), "ok");
  }

  const Path log_ = path_.string() + "-wal";
  const Path elsewhere_ = directory_.path() / "elsewhere.db";
  const v1::Winner other_ = RecordOf("shape=8x8x8");
};
GT_RUN_ON(LostFile, "Sqlite");

TEST_P(LostFile, ADeletedStoreTakesNothingAndSparesItsSuccessor) {
  fs::remove(path_);
  ExpectLost("deleted");
  EXPECT_FALSE(fs::exists(path_));

  const std::unique_ptr<Store> successor = Open().value();
  ASSERT_OK(successor->SaveSweep(other_, {}, std::vector{RecordedBinary()}));
  store_ = nullptr;
  ExpectOnly(other_, path_);
}

TEST_P(LostFile, ARevisionThatWasReadBeforeDoesNotHideIt) {
  ASSERT_OK(store_->Revision());
  fs::remove(path_);
  EXPECT_THAT(store_->Revision(), IsError(StatusCode::kDataLoss, "deleted"));
}

TEST_P(LostFile, ADeletedDirectoryIsNoticed) {
  fs::remove_all(path_.parent_path());
  ExpectLost("deleted");
}

TEST_P(LostFile, AMovedStoreGetsWhatWasInItsLog) {
  fs::rename(path_, elsewhere_);
  ExpectLost("moved");
  ExpectOnly(winner_, elsewhere_);
}

TEST_P(LostFile, AReplacementIsNotDamagedByTheOldLog) {
  ASSERT_OK(Store::Open(elsewhere_).value()->SaveSweep(other_, {}, std::vector{RecordedBinary()}));
  fs::rename(elsewhere_, path_);
  ExpectLost("replaced");
  ExpectOnly(other_, path_);
}

TEST_P(LostFile, ADeletedLogLosesNoWinner) {
  fs::remove(log_);
  ExpectLost("-wal");
  ExpectOnly(winner_, path_);
}

// Its pages are mapped, and reading one would end the process.
TEST_P(LostFile, AnEmptiedStoreIsNotReadOrWritten) {
  std::ofstream(path_, std::ios::trunc).close();
  ExpectLost("replaced");
  store_ = nullptr;
  EXPECT_EQ(fs::file_size(path_), 0);
}

using FullDisk = AnyStoreTest;
GT_RUN_ON(FullDisk, "Sqlite");

TEST_P(FullDisk, ASweepIsWholeOrAbsentWhereverTheRoomEnds) {
  const std::vector<v1::Trial> trials(40, TrialOf(std::string(1000, 'x')));
  ASSERT_OK(Save(winner_, {TrialOf("the first")}));
  v1::Winner faster = winner_;
  faster.set_time_us(1);
  int refusals = 0;
  for (rlim_t bytes = fs::file_size(path_.string() + "-wal");; bytes += 3000, ++refusals) {
    const Status saved = [&] {
      const FileSizeLimit limit(bytes);
      return Save(faster, trials);
    }();
    if (saved.ok()) break;
    ASSERT_THAT(saved, IsError(StatusCode::kFailedPrecondition, "its disk is full"));
    ASSERT_EQ(StoredTime(winner_), winner_.time_us());
    ASSERT_EQ(store_->TrialsOf(Key::Of(winner_)).value().size(), 1);
    ASSERT_OK(store_->Check());
  }
  EXPECT_GT(refusals, 10);
  store_ = Open().value();
  EXPECT_EQ(StoredTime(winner_), 1);
  EXPECT_EQ(store_->TrialsOf(Key::Of(winner_)).value().size(), trials.size());
  EXPECT_EQ(RunOutside("PRAGMA integrity_check"), "ok");
}

using LostPostgres = AnyStoreTest;
GT_RUN_ON(LostPostgres, "Postgres");

TEST_P(LostPostgres, IsAnErrorWhetherFrozenDownOrDropped) {
  ASSERT_OK(Save(winner_));
  postgres_->Freeze();
  std::vector<std::future<Status>> reads(6);  // More than there are sessions.
  for (auto& read : reads) {
    read = std::async(std::launch::async, [&] {
      const ReadDeadline deadline(50ms);
      return store_->Check();
    });
  }
  for (auto& read : reads) EXPECT_THAT(read.get(), IsError(StatusCode::kAborted, "the database"));
  postgres_->Thaw();
  EXPECT_EQ(StoredTime(winner_), winner_.time_us());

  postgres_->Crash();
  EXPECT_THAT(store_->Check(), IsError(StatusCode::kAborted, ""));
  EXPECT_THAT(Save(RecordOf("shape=8x8x8")), IsError(StatusCode::kAborted, ""));
  postgres_->Start();
  EXPECT_EQ(store_->ListWinners(0, 10).value().items.size(), 1);

  RunOutside("DROP SCHEMA public CASCADE; CREATE SCHEMA public");
  EXPECT_THAT(store_->Check(), IsError(StatusCode::kDataLoss, "does not exist"));
  EXPECT_THAT(Save(winner_), IsError(StatusCode::kDataLoss, "does not exist"));
}

}  // namespace
}  // namespace gemmtune
