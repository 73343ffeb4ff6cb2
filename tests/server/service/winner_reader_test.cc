#include "server/service/winner_reader.h"

#include "tests/db/fixture.h"

namespace gemmtune {
namespace {

class WinnerReaderTest : public AnyStoreTest {
 protected:
  static v1::Winner WithRowCount(int rows) { return RecordOf(fmt::format("shape={}x8x8", rows)); }

  void Fill(int count) {
    std::vector<v1::Winner> winners;
    for (int rows = 1; rows <= count; ++rows) winners.push_back(WithRowCount(rows));
    ASSERT_OK(store_->Merge(SnapshotOf(winners)));
  }

  std::optional<std::string> Find(WinnerReader& reader, int rows) {
    return reader.Find(Key::Of(WithRowCount(rows)), store_->Revision().value()).value();
  }

  bool IsCopied(const WinnerReader& reader, int rows) {
    return reader.FindCopied(Key::Of(WithRowCount(rows)), store_->Revision().value()).has_value();
  }

  WinnerReader::Policy eager_ = {.queries_before_copy = 1, .between_copies = {}};
};
GT_RUN_ON(WinnerReaderTest, "Sqlite", "Postgres");

TEST_P(WinnerReaderTest, ACopyHidesNothingThatAnotherProcessStores) {
  Fill(600);
  WinnerReader reader(*store_, eager_);
  EXPECT_FALSE(IsCopied(reader, 600));
  EXPECT_EQ(Find(reader, 1), WithRowCount(1).SerializeAsString());
  ASSERT_TRUE(Eventually([&] { return IsCopied(reader, 600); }));
  EXPECT_EQ(Find(reader, 600), WithRowCount(600).SerializeAsString());
  EXPECT_EQ(Find(reader, 601), std::nullopt);

  const std::unique_ptr<Store> other = Open().value();
  ASSERT_OK(other->SaveSweep(WithRowCount(601), {}));
  EXPECT_EQ(Find(reader, 601), WithRowCount(601).SerializeAsString());
  EXPECT_TRUE(Eventually([&] { return Find(reader, 601) && IsCopied(reader, 601); }));

  v1::Winner better = WithRowCount(600);
  better.set_time_us(1);
  ASSERT_OK(other->SaveSweep(better, {}));
  EXPECT_EQ(Find(reader, 600), better.SerializeAsString());
  ASSERT_TRUE(Eventually([&] { return Find(reader, 600) && IsCopied(reader, 600); }));
  EXPECT_EQ(Find(reader, 600), better.SerializeAsString());

  RunOutside("DELETE FROM winners WHERE row_count = 1");
  EXPECT_EQ(Find(reader, 1), std::nullopt);
}

TEST_P(WinnerReaderTest, WhatDoesNotFitIsReadFromTheStore) {
  Fill(100);
  eager_.most_bytes = 4 * kKiB;
  WinnerReader reader(*store_, eager_);
  ASSERT_TRUE(Eventually([&] { return Find(reader, 100) && IsCopied(reader, 2); }));
  for (int rows = 1; rows <= 100; ++rows) {
    EXPECT_EQ(Find(reader, rows), WithRowCount(rows).SerializeAsString());
  }
  EXPECT_TRUE(IsCopied(reader, 1));
  EXPECT_FALSE(IsCopied(reader, 100));
}

}  // namespace
}  // namespace gemmtune
