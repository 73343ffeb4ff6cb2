#include "db/store.h"

#include <absl/time/clock.h>

#include "base/hash.h"
#include "base/text.h"
#include "db/postgres.h"
#include "db/records.h"
#include "db/revision.h"
#include "db/sqlite.h"

namespace gemmtune {

Status InsertBinary(SqlSession& session, const v1::Binary& binary) {
  return session.Execute(R"(INSERT INTO binaries (hash, code) VALUES ($1, $2)
                            ON CONFLICT (hash) DO UPDATE SET code = $2 WHERE binaries.code <> $2)",
                         {binary.hash(), Blob{binary.code()}});
}

Store::Store(std::unique_ptr<Database> database)
    : database_(std::move(database)), revision_(std::make_unique<RevisionReader>(*database_)) {}
Store::~Store() = default;

StatusOr<std::unique_ptr<Store>> Store::Open(const Path& path) {
  StatusOr<std::unique_ptr<Database>> database = OpenSqlite(path);
  GT_RETURN_IF_ERROR(Annotate(database.status(), "cannot open the store " + Quoted(path.string())));
  return std::unique_ptr<Store>(new Store(*std::move(database)));
}

StatusOr<std::unique_ptr<Store>> Store::Connect(const std::string& url) {
  GT_ASSIGN_OR_RETURN(const std::string shown, PublicPartOf(url));
  StatusOr<std::unique_ptr<Database>> database = OpenPostgres(url);
  GT_RETURN_IF_ERROR(Annotate(database.status(), "cannot open the store " + Quoted(shown)));
  return std::unique_ptr<Store>(new Store(*std::move(database)));
}

void Store::StopWaiting() { database_->StopWaiting(); }

StatusOr<int64_t> Store::Revision() { return revision_->Current(); }

Status Store::Check() { return revision_->Ask().status(); }

Status Store::CheckLastWrite() const { return database_->WriteRefusal(); }

StatusOr<v1::Binary> Store::GetBinary(const std::string& hash) {
  std::optional<v1::Binary> binary;
  GT_RETURN_IF_ERROR(Query(*database_, "SELECT code FROM binaries WHERE hash = $1", {hash},
                           [&](const SqlRow& row) {
                             binary.emplace().set_hash(hash);
                             binary->set_code(std::string(row.Bytes(0)));
                             return OkStatus();
                           }));
  if (!binary.has_value()) {
    return Error(StatusCode::kNotFound, "the store has no binary {}", Quoted(hash));
  }
  if (Sha256(binary->code()) == hash) return *std::move(binary);
  return Error(StatusCode::kDataLoss,
               "the stored binary {} does not match its hash; tune the problems that use it again, "
               "or import a snapshot that has it",
               Quoted(hash));
}

StatusOr<std::optional<Compilation>> Store::FindCompilation(const std::string& key) {
  std::optional<Compilation> found;
  const auto read = [&](const SqlRow& row) {
    Compilation& compilation = found.emplace();
    compilation.binary.set_hash(std::string(row.Bytes(0)));
    compilation.binary.set_code(std::string(row.Bytes(1)));
    if (!row.IsNull(2)) compilation.failure = row.Bytes(2);
    compilation.launch = row.Bytes(4);
    return Parse(row.Bytes(3), compilation.resources);
  };
  GT_RETURN_IF_ERROR(Query(*database_,
                           R"(SELECT hash, code, failure, resources, launch
                              FROM compilations LEFT JOIN binaries ON hash = binary_hash
                              WHERE cache_key = $1)",
                           {key}, read));
  const bool damaged = found.has_value() && !found->failure.has_value() &&
                       Sha256(found->binary.code()) != found->binary.hash();
  return damaged ? std::nullopt : found;
}

Status Store::SaveCompilation(const std::string& key, const Compilation& compilation) {
  const auto insert = [&](SqlSession& session) {
    SqlValue hash = nullptr;
    SqlValue failure = nullptr;
    if (compilation.failure.has_value()) {
      failure = *compilation.failure;
    } else {
      hash = compilation.binary.hash();
      GT_RETURN_IF_ERROR(InsertBinary(session, compilation.binary));
    }
    return session.Execute(
        R"(INSERT INTO compilations (cache_key, binary_hash, resources, failure, compiled_at_ms,
                                     launch)
           VALUES ($1, $2, $3, $4, $5, $6)
           ON CONFLICT (cache_key) DO UPDATE
           SET binary_hash = $2, resources = $3, failure = $4, compiled_at_ms = $5, launch = $6)",
        {key, hash, Blob{compilation.resources.SerializeAsString()}, failure,
         absl::ToUnixMillis(absl::Now()), Blob{compilation.launch}});
  };
  return database_->Write(insert, Durability::kLazy);
}

}  // namespace gemmtune
