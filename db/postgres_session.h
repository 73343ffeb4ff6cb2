#pragma once

#include <absl/container/flat_hash_map.h>
#include <libpq-fe.h>

#include <memory>
#include <stop_token>
#include <string>

#include "db/sql.h"

namespace gemmtune {

inline Status NoAnswer() { return absl::AbortedError("the database did not answer in time"); }

// One connection to PostgreSQL, which keeps the statements that it has prepared. A call that loses
// the connection is ABORTED.
class PostgresSession final : public SqlSession {
 public:
  // Waits for the database end when `stop` is requested, or at the thread's ReadDeadline.
  static StatusOr<std::unique_ptr<PostgresSession>> Open(const std::string& url,
                                                         std::stop_token stop);

  Status Query(Sql sql, SqlValues values, OnRow on_row) override;
  Status ExecuteEach(Sql sql, int64_t count, RunOne run_one) override;
  StatusOr<int64_t> NowMillis() override;
  StatusOr<int64_t> SchemaVersion() override;
  Status Migrate(const std::string& script, int64_t version) override;

  Status RunScript(const std::string& script);

  // Whether it is connected, as far as can be told without waiting, and is between transactions.
  bool IsReady();

 private:
  using Handle = std::unique_ptr<PGconn, decltype(&PQfinish)>;
  using Result = std::unique_ptr<PGresult, decltype(&PQclear)>;

  PostgresSession(Handle handle, std::stop_token stop)
      : handle_(std::move(handle)), stop_(std::move(stop)) {}

  // Prepares the statement if need be, for values of these types, and queues a run of it.
  Status Send(Sql sql, SqlValues values);
  // Reads the results of what was sent, and returns the first error among them.
  Status Receive(OnRow on_row);
  StatusOr<Result> NextResult();
  Status Check(const PGresult& result) const;
  Status Lost() const;

  Handle handle_;
  std::stop_token stop_;
  absl::flat_hash_map<const void*, std::string> statements_;
  bool has_schema_ = false;
};

}  // namespace gemmtune
