#pragma once

#include <sqlite3.h>

#include <memory>
#include <string>
#include <vector>

#include "db/store.h"
#include "tests/support/matchers.h"
#include "tests/support/postgres.h"
#include "tests/support/winners.h"

namespace gemmtune {

// The file as another program sees it.
class Outsider {
 public:
  explicit Outsider(const Path& path) { sqlite3_open(path.c_str(), &handle_); }
  ~Outsider() { sqlite3_close(handle_); }

  // The first cell of the last row.
  std::string Run(const std::string& sql) {
    std::string cell;
    const auto keep = [](void* kept, int, char** cells, char**) {
      *static_cast<std::string*>(kept) = cells[0];
      return 0;
    };
    EXPECT_EQ(sqlite3_exec(handle_, sql.c_str(), keep, &cell, nullptr), SQLITE_OK) << sql;
    return cell;
  }

  // As if it had crashed.
  void LeaveLogBehind() {
    sqlite3_db_config(handle_, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
  }

 private:
  sqlite3* handle_ = nullptr;
};

inline v1::Trial TrialOf(const std::string& reason) {
  v1::Trial trial;
  trial.set_status(v1::TRIAL_STATUS_INDIVISIBLE);
  trial.set_reason(reason);
  return trial;
}

// A new store, in the kind of database that the parameter names.
class AnyStoreTest : public testing::TestWithParam<std::string> {
 protected:
  StatusOr<std::unique_ptr<Store>> Open() const {
    return postgres_ != nullptr ? Store::Connect(postgres_->url()) : Store::Open(path_);
  }

  // As another program. Returns the one cell of the result, if there is one.
  std::string RunOutside(const std::string& sql) const {
    return postgres_ != nullptr ? Split(postgres_->Run(sql), "\n").front()
                                : Outsider(path_).Run(sql);
  }

  Status Save(const v1::Winner& winner, const std::vector<v1::Trial>& trials = {}) {
    return store_->SaveSweep(winner, trials, std::vector{RecordedBinary()});
  }

  double StoredTime(const v1::Winner& like) {
    return store_->FindWinner(Key::Of(like)).value().value().time_us();
  }

  const TemporaryDirectory directory_ = Scratch();
  const Path path_ = directory_.path() / "not yet there?" / "store.db";
  const std::unique_ptr<TestPostgres> postgres_ =
      GetParam() == "Postgres" ? std::make_unique<TestPostgres>() : nullptr;
  std::unique_ptr<Store> store_ = Open().value();
  const v1::Winner winner_ = RecordOf("shape=16x64x64");
};

#define GT_RUN_ON(suite, ...)                                       \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::Values(__VA_ARGS__), \
                           [](const auto& test) { return test.param; })

}  // namespace gemmtune
