// The store's winners and their trials.

#include <absl/container/flat_hash_map.h>

#include "base/text.h"
#include "db/records.h"
#include "db/store.h"
#include "ops/names.h"
#include "ops/problem_text.h"

namespace gemmtune {
namespace {

using BinariesByHash = absl::flat_hash_map<std::string, const v1::Binary*>;

template <typename Binaries>
BinariesByHash ByHash(const Binaries& binaries) {
  BinariesByHash by_hash;
  for (const v1::Binary& binary : binaries) by_hash[binary.hash()] = &binary;
  return by_hash;
}

constexpr Sql kSelectWinner =
    "SELECT winner FROM winners WHERE series = $1 AND row_count = $2 AND device = $3";

StatusOr<std::optional<v1::Winner>> SelectWinner(SqlSession& session, const Key& key) {
  std::optional<v1::Winner> winner;
  GT_RETURN_IF_ERROR(
      session.Query(kSelectWinner, {key.series, key.rows, key.device},
                    [&](const SqlRow& row) { return Parse(row.Bytes(0), winner.emplace()); }));
  return winner;
}

Status EnsureBinary(SqlSession& session, const std::string& hash, const BinariesByHash& at_hand) {
  GT_ASSIGN_OR_RETURN(const std::optional<int64_t> stored,
                      QueryInteger(session, "SELECT 1 FROM binaries WHERE hash = $1", {hash}));
  if (stored.has_value()) return OkStatus();
  const auto found = at_hand.find(hash);
  if (found == at_hand.end()) return BadInput("the plan's binary {} is missing", Quoted(hash));
  return InsertBinary(session, *found->second);
}

// Returns its id, which is that of the winner that it replaces. That one's trials go.
StatusOr<int64_t> PutWinner(SqlSession& session, v1::Winner winner,
                            const BinariesByHash& binaries) {
  winner.clear_stale();  // It depends on who is asked.
  const Key key = Key::Of(winner);
  int64_t id = 0;
  GT_RETURN_IF_ERROR(session.Query(
      R"(INSERT INTO winners
           (series, row_count, device, problem, family, time_us, tuned_at_ms, winner)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
         ON CONFLICT (series, row_count, device) DO UPDATE
         SET family = $5, time_us = $6, tuned_at_ms = $7, winner = $8
         RETURNING id)",
      {key.series, key.rows, key.device, Describe(winner.problem()), winner.family(),
       winner.time_us(), winner.tuned_at_ms(), Blob{winner.SerializeAsString()}},
      [&](const SqlRow& row) {
        id = row.Integer(0);
        return OkStatus();
      }));
  GT_RETURN_IF_ERROR(PutDevice(session, winner.device(), 0));
  GT_RETURN_IF_ERROR(session.Execute("DELETE FROM trials WHERE winner_id = $1", {id}));
  GT_RETURN_IF_ERROR(session.Execute("DELETE FROM winner_binaries WHERE winner_id = $1", {id}));
  for (const std::string& hash : winner.plan().binaries()) {
    GT_RETURN_IF_ERROR(EnsureBinary(session, hash, binaries));
    GT_RETURN_IF_ERROR(
        session.Execute("INSERT INTO winner_binaries (winner_id, binary_hash) VALUES ($1, $2) ON "
                        "CONFLICT DO NOTHING",
                        {id, hash}));
  }
  return id;
}

// Times compare only if they were measured alike. Other software makes it a matter of age.
bool Supersedes(const v1::Winner& incoming, const v1::Winner& stored) {
  if (incoming.sources() != stored.sources() || incoming.compiler() != stored.compiler() ||
      incoming.timing_method() != stored.timing_method() ||
      incoming.device().library_version() != stored.device().library_version()) {
    return incoming.tuned_at_ms() > stored.tuned_at_ms();
  }
  if (incoming.noisy() != stored.noisy()) return stored.noisy();
  return incoming.time_us() < stored.time_us();
}

}  // namespace

StatusOr<int64_t> PutSweep(SqlSession& session, const v1::Winner& winner,
                           std::span<const v1::Trial> trials,
                           std::span<const v1::Binary> binaries) {
  GT_ASSIGN_OR_RETURN(const int64_t id, PutWinner(session, winner, ByHash(binaries)));
  GT_RETURN_IF_ERROR(session.ExecuteEach(
      R"(INSERT INTO trials (winner_id, ordinal, family, status, reason, time_us, trial)
         VALUES ($1, $2, $3, $4, $5, $6, $7))",
      std::ssize(trials), [&](int64_t ordinal, SqlSession::Run run) {
        const v1::Trial& trial = trials[ordinal];
        return run({id, ordinal, trial.family(), NameOf(trial.status()), trial.reason(),
                    trial.time_us(), Blob{trial.SerializeAsString()}});
      }));
  return id;
}

Status PutDevice(SqlSession& session, const v1::Device& device, int64_t online_until_ms) {
  const std::string key = DeviceKey(device);
  GT_ASSIGN_OR_RETURN(
      const std::optional<int64_t> before,
      QueryInteger(session, "SELECT online_until_ms FROM devices WHERE device = $1", {key}));
  if (before >= online_until_ms) return OkStatus();
  // What a target or the default device means may change with it.
  if (before.value_or(0) == 0) {
    GT_RETURN_IF_ERROR(session.Execute("UPDATE revision SET number = number + 1"));
  }
  return session.Execute(R"(INSERT INTO devices (device, online_until_ms, description)
                            VALUES ($1, $2, $3)
                            ON CONFLICT (device) DO UPDATE SET online_until_ms = $2, description = $3)",
                         {key, online_until_ms, Blob{device.SerializeAsString()}});
}

Status Store::SaveSweep(const v1::Winner& winner, std::span<const v1::Trial> trials,
                        std::span<const v1::Binary> binaries) {
  return database_->Write(
      [&](SqlSession& session) { return PutSweep(session, winner, trials, binaries).status(); });
}

StatusOr<std::optional<v1::Winner>> Store::FindWinner(const Key& key) {
  return Fetch(*database_, [&](SqlSession& session) { return SelectWinner(session, key); });
}

StatusOr<std::optional<std::string>> Store::FindSerializedWinner(const Key& key) {
  std::optional<std::string> bytes;
  GT_RETURN_IF_ERROR(
      Query(*database_, kSelectWinner, {key.series, key.rows, key.device}, [&](const SqlRow& row) {
        bytes = row.Bytes(0);
        return OkStatus();
      }));
  return bytes;
}

StatusOr<std::vector<v1::Trial>> Store::TrialsOf(const Key& key) {
  return QueryMessages<v1::Trial>(*database_,
                                  R"(SELECT trial FROM trials JOIN winners ON id = winner_id
                                     WHERE series = $1 AND row_count = $2 AND device = $3
                                     ORDER BY ordinal)",
                                  {key.series, key.rows, key.device});
}

StatusOr<std::vector<v1::Winner>> Store::WinnersOf(const std::string& series, RowRange rows) {
  return QueryMessages<v1::Winner>(*database_,
                                   R"(SELECT winner FROM winners
                                      WHERE series = $1 AND row_count BETWEEN $2 AND $3
                                      ORDER BY row_count, device)",
                                   {series, rows.least, rows.most});
}

StatusOr<std::vector<v1::Winner>> Store::RecentWinners(const std::string& device, RowRange rows,
                                                       int limit) {
  return QueryMessages<v1::Winner>(*database_,
                                   R"(SELECT winner FROM winners
                                      WHERE device = $1 AND row_count BETWEEN $2 AND $3
                                      ORDER BY id DESC LIMIT $4)",
                                   {device, rows.least, rows.most, int64_t{limit}});
}

StatusOr<Page<v1::Winner>> Store::ListWinners(int64_t after, int limit) {
  return QueryPage<v1::Winner>(
      *database_, "SELECT id, winner FROM winners WHERE id > $1 ORDER BY id LIMIT $2", after, limit,
      [](const SqlRow& row, v1::Winner& winner) { return Parse(row.Bytes(1), winner); });
}

StatusOr<Page<SerializedWinner>> Store::ListSerializedWinners(int64_t after, int limit) {
  const auto read = [](const SqlRow& row, SerializedWinner& winner) {
    winner.id = row.Integer(0);
    winner.key.series = row.Bytes(1);
    winner.key.rows = row.Integer(2);
    winner.key.device = row.Bytes(3);
    winner.bytes = row.Bytes(4);
    return OkStatus();
  };
  return QueryPage<SerializedWinner>(*database_,
                                     R"(SELECT id, series, row_count, device, winner FROM winners
                                        WHERE id > $1 ORDER BY id LIMIT $2)",
                                     after, limit, read);
}

StatusOr<int64_t> Store::Merge(const v1::Snapshot& snapshot) {
  const BinariesByHash binaries = ByHash(snapshot.binaries());
  int64_t merged = 0;
  GT_RETURN_IF_ERROR(database_->Write([&](SqlSession& session) {
    for (const v1::Winner& winner : snapshot.winners()) {
      GT_ASSIGN_OR_RETURN(const auto stored, SelectWinner(session, Key::Of(winner)));
      if (stored.has_value() && !Supersedes(winner, *stored)) continue;
      GT_RETURN_IF_ERROR(PutWinner(session, winner, binaries).status());
      ++merged;
    }
    for (const v1::Binary& binary : snapshot.binaries()) {
      GT_RETURN_IF_ERROR(
          session.Execute("UPDATE binaries SET code = $2 WHERE hash = $1 AND code <> $2",
                          {binary.hash(), Blob{binary.code()}}));
    }
    return OkStatus();
  }));
  return merged;
}

}  // namespace gemmtune
