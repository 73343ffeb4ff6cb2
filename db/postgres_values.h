// Values to and from PostgreSQL's binary form.
#pragma once

#include <endian.h>
#include <libpq-fe.h>

#include <bit>
#include <string>
#include <vector>

#include "db/sql.h"

namespace gemmtune {

// The values of a statement, which must outlive it.
class PostgresParameters {
 public:
  explicit PostgresParameters(SqlValues values) {
    words_.reserve(values.size());
    for (const SqlValue& value : values) std::visit([this](auto plain) { Add(plain); }, value);
  }

  int Prepare(PGconn* connection, const std::string& name, Sql sql) const {
    return PQsendPrepare(connection, name.c_str(), sql.text, size(), types_.data());
  }

  int Run(PGconn* connection, const std::string& name) const {
    const std::vector<int> formats(types_.size(), kBinaryFormat);
    return PQsendQueryPrepared(connection, name.c_str(), size(), starts_.data(), lengths_.data(),
                               formats.data(), kBinaryFormat);
  }

 private:
  static constexpr int kBinaryFormat = 1;
  enum Type : Oid { kInferred = 0, kBytea = 17, kInt8 = 20, kText = 25, kFloat8 = 701 };

  int size() const { return static_cast<int>(types_.size()); }

  void Add(std::nullptr_t) { Add(kInferred, nullptr, 0); }
  void Add(int64_t value) { AddWord(kInt8, static_cast<uint64_t>(value)); }
  void Add(double value) { AddWord(kFloat8, std::bit_cast<uint64_t>(value)); }
  void Add(std::string_view text) { AddBytes(kText, text); }
  void Add(Blob blob) { AddBytes(kBytea, blob.bytes); }

  void AddWord(Type type, uint64_t word) {
    Add(type, reinterpret_cast<const char*>(&words_.emplace_back(htobe64(word))), sizeof(word));
  }
  // libpq would take a null pointer for NULL.
  void AddBytes(Type type, std::string_view bytes) {
    Add(type, bytes.empty() ? "" : bytes.data(), bytes.size());
  }
  void Add(Type type, const char* start, size_t length) {
    types_.push_back(type);
    starts_.push_back(start);
    lengths_.push_back(static_cast<int>(length));
  }

  std::vector<uint64_t> words_;
  std::vector<Oid> types_;
  std::vector<const char*> starts_;
  std::vector<int> lengths_;
};

class PostgresRow final : public SqlRow {
 public:
  PostgresRow(const PGresult& result, int row) : result_(result), row_(row) {}

  bool IsNull(int column) const override { return PQgetisnull(&result_, row_, column) != 0; }
  // It is big-endian, and as wide as its column.
  int64_t Integer(int column) const override {
    const std::string_view bytes = Bytes(column);
    uint64_t word = !bytes.empty() && static_cast<int8_t>(bytes.front()) < 0 ? ~uint64_t{0} : 0;
    for (const char byte : bytes) word = word << 8 | static_cast<uint8_t>(byte);
    return static_cast<int64_t>(word);
  }
  std::string_view Bytes(int column) const override {
    return {PQgetvalue(&result_, row_, column),
            static_cast<size_t>(PQgetlength(&result_, row_, column))};
  }

 private:
  const PGresult& result_;
  int row_;
};

}  // namespace gemmtune
