// The calls that need no sweep, through a real server.

#include "client/rpc/connection.h"
#include "tests/db/fixture.h"
#include "tests/support/matchers.h"
#include "tests/support/programs.h"
#include "tests/support/winners.h"

namespace gemmtune {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::Pair;

v1::LookupRequest Asking(std::string_view problem, const v1::Device& device = Card()) {
  v1::LookupRequest request;
  *request.mutable_problem() = ProblemOf(problem);
  *request.mutable_device()->mutable_like() = device;
  return request;
}

v1::Miss MissOf(std::string_view problem, int64_t count) {
  v1::Miss miss;
  *miss.mutable_problem() = ProblemOf(problem);
  *miss.mutable_device() = Card();
  miss.set_count(count);
  return miss;
}

class CatalogTest : public testing::Test {
 protected:
  void Import(const std::vector<v1::Winner>& winners) {
    ASSERT_OK(connection_->Import(SnapshotOf(winners)));
  }

  // How it matched, and the winner's row count.
  std::pair<v1::Match, int64_t> Found(const v1::LookupRequest& request) {
    const v1::LookupResponse response = connection_->Lookup(request).value();
    return {response.match(), RowsOf(response.winner().problem())};
  }

  // Row counts, and how often each was missed.
  std::map<int64_t, int64_t> Misses(bool include_served = false) {
    v1::ListMissesRequest request;
    request.set_include_served(include_served);
    const v1::ListMissesResponse response = connection_->ListMisses(request).value();
    std::map<int64_t, int64_t> counts;
    for (const v1::Miss& miss : response.misses()) counts[RowsOf(miss.problem())] = miss.count();
    return counts;
  }

  TestServer server_;
  std::unique_ptr<Connection> connection_ = Connection::Open({.server = server_.address()}).value();
};

TEST_F(CatalogTest, TakesTheExactWinnerElseTheNearestInTheRange) {
  Import({RecordOf("shape=34x64x64"), RecordOf("shape=46x64x64"), RecordOf("shape=49x64x64")});
  EXPECT_THAT(Found(Asking("shape=34x64x64")), Pair(v1::MATCH_EXACT, 34));
  EXPECT_THAT(Found(Asking("shape=39x64x64")), Pair(v1::MATCH_ROW_RANGE, 34));
  EXPECT_THAT(Found(Asking("shape=40x64x64")), Pair(v1::MATCH_ROW_RANGE, 46));
  EXPECT_THAT(Found(Asking("shape=48x64x64")), Pair(v1::MATCH_ROW_RANGE, 46));
  EXPECT_THAT(connection_->Lookup(Asking("shape=32x64x64")).status(),
              IsError(StatusCode::kNotFound, "not been tuned"));
}

TEST_F(CatalogTest, ARepeatedLookupSeesAtOnceWhatAnotherServerHasStored) {
  const TestServer other(server_.db());
  const auto elsewhere = Connection::Open({.server = other.address()}).value();
  v1::Winner winner = RecordOf("shape=34x64x64");
  for (const double time_us : {9, 8, 7}) {
    winner.set_time_us(time_us);
    ASSERT_OK(elsewhere->Import(SnapshotOf({winner})));
    for (int repeat = 0; repeat < 2; ++repeat) {
      EXPECT_EQ(connection_->Lookup(Asking("shape=34x64x64")).value().winner().time_us(), time_us);
    }
  }
  EXPECT_THAT(Found(Asking("shape=40x64x64")), Pair(v1::MATCH_ROW_RANGE, 34));
  ASSERT_OK(elsewhere->Import(SnapshotOf({RecordOf("shape=40x64x64")})));
  EXPECT_THAT(Found(Asking("shape=40x64x64")), Pair(v1::MATCH_EXACT, 40));
}

TEST_F(CatalogTest, AnExactAnswerHasTheWholeWinner) {
  v1::Winner winner = RecordOf("shape=34x64x64");
  (*winner.mutable_config())["stages"] = 4;
  winner.set_sources("of another release");
  winner.set_noisy(true);
  winner.mutable_plan()->mutable_workspace_bytes()->set_addend(256);
  winner.mutable_built_in()->set_time_us(3);
  Import({winner});

  winner.set_stale(true);
  for (int repeat = 0; repeat < 2; ++repeat) {
    ASSERT_OK_AND_ASSIGN(const auto found, connection_->Lookup(Asking("shape=34x64x64")));
    EXPECT_TRUE(found.cached());
    EXPECT_EQ(found.winner().DebugString(), winner.DebugString());
  }
}

TEST_F(CatalogTest, ALookupSeesWhatAnotherProgramHasDoneToTheFile) {
  Import({RecordOf("shape=8x64x64")});
  const v1::LookupRequest request = Asking("shape=8x64x64");
  ASSERT_OK(connection_->Lookup(request));
  Outsider(server_.db()).Run("UPDATE winners SET winner = substr(winner, 1, 40)");
  EXPECT_THAT(connection_->Lookup(request).status(), IsError(StatusCode::kDataLoss, "damaged"));
  Outsider(server_.db()).Run("DELETE FROM winners");
  EXPECT_THAT(connection_->Lookup(request).status(), IsError(StatusCode::kNotFound, "no winner"));
}

TEST_F(CatalogTest, ManyNewKeysGetTheSameAnswersAsAFew) {
  constexpr int kKeys = 400;  // Enough for the server to copy its winners.
  const auto shape = [](int rows) { return fmt::format("shape={}x64x64", rows); };
  std::vector<v1::Winner> winners;
  for (int rows = 1; rows <= kKeys; ++rows) winners.push_back(RecordOf(shape(rows)));
  winners.back().mutable_plan()->mutable_needs()->set_driver_version(99000);
  Import(winners);
  for (int rows = 1; rows < kKeys; ++rows) {
    v1::LookupRequest request = Asking(shape(rows));
    if (rows % 2 == 0) request.mutable_problem()->clear_layout();
    ASSERT_THAT(Found(request), Pair(v1::MATCH_EXACT, rows));
  }
  EXPECT_THAT(Found(Asking(shape(kKeys))), Pair(v1::MATCH_ROW_RANGE, kKeys - 1));
}

TEST_F(CatalogTest, PassesOverAWinnerWhoseNeedsAreNotMet) {
  v1::Winner even = RecordOf("shape=40x64x64");
  even.mutable_plan()->mutable_needs()->mutable_rows()->set_multiple(2);
  v1::Winner future = RecordOf("shape=8x64x64");
  future.mutable_plan()->mutable_needs()->set_driver_version(99000);
  Import({even, RecordOf("shape=48x64x64"), future});

  EXPECT_THAT(Found(Asking("shape=38x64x64")), Pair(v1::MATCH_ROW_RANGE, 40));
  EXPECT_THAT(Found(Asking("shape=39x64x64")), Pair(v1::MATCH_ROW_RANGE, 48));
  EXPECT_THAT(connection_->Lookup(Asking("shape=8x64x64")).status(),
              IsError(StatusCode::kNotFound, "driver version 99000"));
}

TEST_F(CatalogTest, AnotherCardOfTheArchitectureIsNoExactMatch) {
  v1::Winner waiting = RecordOf("shape=8x64x64", Card(132));
  waiting.mutable_plan()->mutable_needs()->set_same_device(true);
  Import({RecordOf("shape=16x64x64", Card(132)), waiting});

  EXPECT_THAT(Found(Asking("shape=16x64x64", Card(114))), Pair(v1::MATCH_OTHER_DEVICE, 16));
  EXPECT_THAT(Found(Asking("shape=8x64x64", Card(132))), Pair(v1::MATCH_EXACT, 8));
  EXPECT_THAT(connection_->Lookup(Asking("shape=8x64x64", Card(114))).status(),
              IsError(StatusCode::kNotFound, "132 multiprocessors"));
  v1::Device older = Card(132);
  older.set_arch("sm_80");
  EXPECT_THAT(connection_->Lookup(Asking("shape=16x64x64", older)).status(),
              IsError(StatusCode::kNotFound, "no winner"));

  Import({RecordOf("shape=9x64x64", Card(114))});
  EXPECT_THAT(Found(Asking("shape=16x64x64", Card(114))), Pair(v1::MATCH_ROW_RANGE, 9));
}

TEST_F(CatalogTest, EveryFieldOfTheKeyKeepsWinnersApart) {
  std::vector<v1::LookupRequest> requests;
  for (const std::string fields :
       {"", "shape=16x128x128", "shape=16x64x126", "dtype=f16", "out_dtype=f32", "layout=nn",
        "batch=2", "bias=1", "align=2,16,16", "constant_weights=1", "op=fp8_rowwise",
        "op=fp8_rowwise precise=1", "op=fp8_grouped_stacked groups=2",
        "op=fp8_grouped_stacked groups=3", "op=fp8_grouped_dynamic groups=2",
        "op=fp8_grouped_dynamic groups=2 no_zero_output=1"}) {
    requests.push_back(Asking("shape=16x64x128 " + fields));
  }
  requests.emplace_back(Asking("shape=16x64x128")).mutable_scope()->set_no_library(true);
  for (const int value : {0, 1}) {
    v1::Restriction& only =
        *requests.emplace_back(Asking("shape=16x64x128")).mutable_scope()->add_restrictions();
    only.set_name("persistent");
    only.add_values(value);
  }

  for (const v1::LookupRequest& request : requests) {
    EXPECT_THAT(connection_->Lookup(request).status(), IsError(StatusCode::kNotFound, "no winner"));
    v1::Winner winner = RecordOf("shape=16x64x128");
    *winner.mutable_problem() = request.problem();
    *winner.mutable_scope() = request.scope();
    winner.set_family(request.DebugString());
    Import({winner});
  }
  for (const v1::LookupRequest& request : requests) {
    EXPECT_EQ(connection_->Lookup(request).value().winner().family(), request.DebugString());
  }
}

TEST_F(CatalogTest, ASeriesHasWhatTheDeviceMayRunItsOwnKindFirst) {
  v1::Winner waiting = RecordOf("shape=2x64x64", Card(114));
  waiting.mutable_plan()->mutable_needs()->set_same_device(true);
  v1::Winner future = RecordOf("shape=3x64x64");
  future.mutable_plan()->mutable_needs()->set_feature_level(1000);
  Import({RecordOf("shape=500x64x64"), RecordOf("shape=1x64x64", Card(114)), waiting, future,
          RecordOf("shape=16x64x64"), RecordOf("shape=4x64x32")});

  ASSERT_OK_AND_ASSIGN(const auto series, connection_->LookupSeries(Asking("shape=70x64x64")));
  std::vector<int64_t> rows;
  for (const v1::Winner& winner : series.winners()) rows.push_back(RowsOf(winner.problem()));
  EXPECT_THAT(rows, ElementsAre(16, 500, 1));
  EXPECT_THAT(Misses(), IsEmpty());
}

TEST_F(CatalogTest, CountsMissesUntilTheyAreServed) {
  v1::ReportMissesRequest report;
  *report.add_misses() = MissOf("shape=3x64x64", 5);
  *report.add_misses() = MissOf("shape=20x64x64", 2);
  ASSERT_OK(connection_->ReportMisses(report));
  EXPECT_FALSE(connection_->Lookup(Asking("shape=3x64x64")).ok());
  EXPECT_THAT(Misses(), ElementsAre(Pair(3, 6), Pair(20, 2)));

  EXPECT_FALSE(connection_->Lookup(Asking("shape=20x64x64")).ok());
  server_.Stop();
  server_.Restart();
  Import({RecordOf("shape=8x64x64")});
  EXPECT_THAT(Misses(), ElementsAre(Pair(20, 3)));
  EXPECT_THAT(Misses(/*include_served=*/true), ElementsAre(Pair(3, 6), Pair(20, 3)));

  *report.add_misses() = MissOf("shape=1x64x64", 0);
  EXPECT_THAT(connection_->ReportMisses(report), IsError(StatusCode::kInvalidArgument, "miss 3"));
  EXPECT_THAT(Misses(), ElementsAre(Pair(20, 3)));
}

TEST_F(CatalogTest, ExportsAndImportsMoreThanAPageOrAMessageHolds) {
  std::vector<v1::Winner> winners;
  for (int rows = 1; rows <= 1500; ++rows)
    winners.push_back(RecordOf(fmt::format("shape={}x8x8", rows)));
  v1::Snapshot snapshot = SnapshotOf(winners);
  const v1::Binary large = BinaryOf(std::string(5 * kMiB, 'x'));
  *snapshot.add_binaries() = large;
  snapshot.mutable_winners(1499)->mutable_plan()->add_binaries(large.hash());

  EXPECT_EQ(connection_->Import(snapshot).value().imported(), 1500);
  EXPECT_EQ(connection_->Import(snapshot).value().skipped(), 1500);
  EXPECT_TRUE(connection_->Export().value().SerializeAsString() == snapshot.SerializeAsString());
  EXPECT_TRUE(connection_->GetBinary(large.hash()).value().code() == large.code());

  v1::ListWinnersRequest request;
  request.set_page_token(connection_->ListWinners(request).value().next_page_token());
  ASSERT_OK_AND_ASSIGN(const auto rest, connection_->ListWinners(request));
  EXPECT_EQ(rest.winners_size(), 500);
  EXPECT_EQ(rest.next_page_token(), "");
}

TEST_F(CatalogTest, ImportsNothingIfAnythingIsMalformed) {
  const v1::Snapshot good = SnapshotOf({RecordOf("shape=1x8x8"), RecordOf("shape=2x8x8")});
  v1::Snapshot bad = good;
  bad.mutable_winners(1)->mutable_problem()->set_shape(1, -8);
  EXPECT_THAT(connection_->Import(bad), IsError(StatusCode::kInvalidArgument, "N is -8"));
  bad = good;
  bad.mutable_winners(1)->mutable_problem()->clear_layout();
  EXPECT_THAT(connection_->Import(bad), IsError(StatusCode::kInvalidArgument, "default"));
  bad = good;
  bad.mutable_binaries(0)->set_code("other code");
  EXPECT_THAT(connection_->Import(bad), IsError(StatusCode::kInvalidArgument, "hash"));
  EXPECT_THAT(connection_->ListWinners({}).value().winners(), IsEmpty());
}

TEST_F(CatalogTest, GivesEachBadRequestItsStatus) {
  EXPECT_THAT(connection_->Lookup({}).status(), IsError(StatusCode::kInvalidArgument, "shape"));
  v1::LookupRequest request = Asking("shape=8x8x8");
  request.mutable_device()->set_id("abacus");
  EXPECT_THAT(connection_->Lookup(request).status(),
              IsError(StatusCode::kInvalidArgument, "abacus"));
  request.mutable_device()->set_id("cuda:99");
  EXPECT_THAT(connection_->Lookup(request).status(),
              IsError(StatusCode::kFailedPrecondition, "cuda:99"));
  request = Asking("shape=8x8x8");
  request.mutable_device()->mutable_like()->set_name(std::string(250, '%'));
  EXPECT_THAT(connection_->Lookup(request).status(), IsError(StatusCode::kNotFound, "no winner"));
  EXPECT_THAT(connection_->GetBinary(std::string(10'000, '%')).status(),
              IsError(StatusCode::kNotFound, "no binary"));
  EXPECT_THAT(connection_->GetBinary("../x").status(), IsError(StatusCode::kNotFound, "../x"));

  v1::ListWinnersRequest page;
  page.set_page_token("1 OR 1");
  EXPECT_THAT(connection_->ListWinners(page).status(),
              IsError(StatusCode::kInvalidArgument, "page_token"));
  page.set_page_size(-1);
  EXPECT_THAT(connection_->ListWinners(page).status(),
              IsError(StatusCode::kInvalidArgument, "page_size"));
}

}  // namespace
}  // namespace gemmtune
