#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>
#include <spdlog/spdlog.h>

#include <future>

#include "server/telemetry/logging.h"
#include "tests/support/compilers.h"
#include "tests/support/matchers.h"
#include "tests/support/requests.h"
#include "tests/support/scrape.h"
#include "tests/support/winners.h"

namespace gemmtune {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;
using Values = std::map<std::string, double>;

// A call is counted just after it is answered.
void ExpectSoon(TestServer& server, const Values& wanted) {
  Eventually([&] { return std::ranges::includes(Scrape(server), wanted); });
  const Values values = Scrape(server);
  for (const auto& [name, value] : wanted) {
    EXPECT_EQ(values.contains(name) ? values.at(name) : -1, value) << name;
  }
}

// Fails the test at a line that is no JSON object.
std::vector<std::string> FieldOfEachLine(const std::string& log, const std::string& field) {
  std::vector<std::string> values;
  for (const std::string& line : Split(log, "\n")) {
    if (line.empty()) continue;
    google::protobuf::Struct entry;
    EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(line, &entry).ok()) << line;
    values.push_back((*entry.mutable_fields())[field].string_value());
  }
  return values;
}

TEST(Metrics, CountLookupsCallsSweepsAndTrials) {
  TestServer server({}, {}, WithMetrics());
  const auto connection = ConnectTo(server);
  const v1::TuneRequest tuning = QuickTuning("shape=1x8x16");
  EXPECT_FALSE(connection->Lookup(LookupOf(tuning)).ok());
  EXPECT_FALSE(connection->Lookup({}).ok());
  for (int i = 0; i < 2; ++i) ASSERT_OK(connection->Tune(tuning));
  for (int i = 0; i < 3; ++i) ASSERT_OK(connection->Lookup(LookupOf(tuning)));
  ASSERT_OK(connection->Lookup(LookupOf(QuickTuning("shape=2x8x16"))));
  v1::ReportMissesRequest report;
  v1::Miss& miss = *report.add_misses();
  *miss.mutable_problem() = tuning.problem();
  *miss.mutable_device() = Card();
  miss.set_count(7);
  ASSERT_OK(connection->ReportMisses(report));

  ExpectSoon(server, {{R"(gemmtune_lookup_hits_total{match="exact"})", 3},
                      {R"(gemmtune_lookup_hits_total{match="row_range"})", 1},
                      {R"(gemmtune_lookup_hits_total{match="other_device"})", 0},
                      {"gemmtune_lookup_misses_total", 1},
                      {"gemmtune_launcher_misses_total", 7},
                      {R"(gemmtune_calls_total{code="OK",method="Lookup"})", 4},
                      {R"(gemmtune_calls_total{code="NOT_FOUND",method="Lookup"})", 1},
                      {R"(gemmtune_calls_total{code="INVALID_ARGUMENT",method="Lookup"})", 1},
                      {R"(gemmtune_call_seconds_count{method="Lookup"})", 6},
                      {R"(gemmtune_call_seconds_count{method="Tune"})", 2},
                      {R"(gemmtune_calls_in_flight{method="Tune"})", 0},
                      {R"(gemmtune_sweeps_total{outcome="stored"})", 1},
                      {"gemmtune_sweep_seconds_count", 1},
                      {R"(gemmtune_trials_total{status="timed"})", 1},
                      {R"(gemmtune_trials_total{status="crashed"})", 0}});
  EXPECT_GT(Scrape(server).at("gemmtune_sweep_seconds_sum"), 0);
}

TEST(Metrics, ShowWhatWaitsForTheDevice) {
  const WrappedCompiler compiler = WrappedCompiler::Hanging();
  TestServer server({}, {compiler.path_entry()}, WithMetrics());
  const auto connection = ConnectTo(server);
  const std::stop_source cancel;
  const auto tune = [&](const char* problem) {
    return std::async(std::launch::async, [&, problem] {
      return connection->Tune(QuickTuning(problem), {.stop = cancel.get_token()}).status();
    });
  };
  const std::array calls = {tune("shape=1x8x8"), tune("shape=1x8x9"), tune("shape=1x8x10")};
  v1::SubmitJobRequest job;
  *job.mutable_device()->mutable_like() = Card();
  for (const char* problem : {"shape=8x64x64", "shape=16x64x64"}) {
    *job.add_problems()->mutable_problem() = ProblemOf(problem);
  }
  EXPECT_OK(connection->SubmitJob(job));
  ExpectSoon(server, {{"gemmtune_sweeps_running", 1},
                      {"gemmtune_sweeps_waiting", 2},
                      {R"(gemmtune_calls_in_flight{method="Tune"})", 3},
                      {"gemmtune_tasks_queued", 2},
                      {"gemmtune_tasks_running", 0}});

  cancel.request_stop();
  ExpectSoon(server, {{"gemmtune_sweeps_running", 0},
                      {"gemmtune_sweeps_waiting", 0},
                      {R"(gemmtune_calls_total{code="CANCELLED",method="Tune"})", 3},
                      {R"(gemmtune_sweeps_total{outcome="failed"})", 0}});
  EXPECT_GE(Scrape(server).at(R"(gemmtune_sweeps_total{outcome="cancelled"})"), 1);
}

TEST(Metrics, TellOfALostStore) {
  TestServer server({}, {}, WithMetrics());
  ExpectSoon(server, {{"gemmtune_store_up", 1}});
  std::filesystem::remove(server.db());
  ExpectSoon(server, {{"gemmtune_store_up", 0}});
  EXPECT_FALSE(Scrape(server).contains("gemmtune_tasks_queued"));
}

TEST(Metrics, AreAllInTheManual) {
  TestServer server({}, {}, WithMetrics());
  const std::string manual = ReadFile(MANUAL).value();
  const Values values = Scrape(server);
  EXPECT_GT(values.at("process_resident_memory_bytes"), kMiB);
  for (const auto& [series, value] : values) {
    const std::string name = series.substr(0, series.find('{'));
    if (name.starts_with("exposer_") || name.ends_with("_bucket") || name.ends_with("_sum"))
      continue;
    EXPECT_THAT(manual, HasSubstr("`" + name.substr(0, name.rfind("_count")) + "`"));
  }
}

TEST(Metrics, NeedAnAddressThatIsFree) {
  TestServer first({}, {}, WithMetrics());
  const std::string taken = fmt::format("127.0.0.1:{}", MetricsPort(first));
  for (const auto& [address, code, words] : {std::tuple(taken, 1, "already in use"),
                                             {"unix:metrics", 2, "HOST:PORT"},
                                             {"127.0.0.1:0,127.0.0.1:0", 2, "HOST:PORT"}}) {
    const Outcome outcome =
        RunCli({"serve", "--listen", "127.0.0.1:0", "--db", first.db(), "--metrics", address});
    EXPECT_EQ(outcome.exit.code, code) << address;
    EXPECT_THAT(outcome.err, HasSubstr(words));
  }
}

TEST(JsonLog, KeepsAnyTextInItsMessage) {
  const std::string forged =
      "\"}\n{\"level\":\"error\",\"message\":\"\\\x1b[31m \u00e9\u2028\U0001F600";
  const auto before = spdlog::default_logger();
  testing::internal::CaptureStderr();
  StartLogging(LogFormat::kJson, /*quiet=*/false);
  spdlog::info("{}", forged);
  spdlog::warn("{}", std::string_view("a\0\xff\xe2\x82z\xed\xa0\x80\xf0", 10));
  const std::string log = testing::internal::GetCapturedStderr();
  spdlog::set_default_logger(before);

  const std::string mended = std::string("a\0", 2) + "\uFFFD\uFFFD\uFFFDz\uFFFD\uFFFD\uFFFD\uFFFD";
  EXPECT_THAT(FieldOfEachLine(log, "message"), testing::ElementsAre(forged, mended));
  EXPECT_THAT(FieldOfEachLine(log, "level"), testing::ElementsAre("info", "warning"));
  EXPECT_THAT(FieldOfEachLine(log, "time"),
              testing::Each(testing::MatchesRegex(R"([0-9-]{10}T[0-9:]{8}\.[0-9]{3}Z)")));
}

TEST(JsonLog, IsAllThatAServerWritesToStandardError) {
  const WrappedCompiler compiler(R"([ "$1" = --version ] || { printf 'one\n"two"\n'; exit 1; })");
  TestServer server({}, {compiler.path_entry()}, {"--log-format", "json"});
  EXPECT_FALSE(ConnectTo(server)->Tune(QuickTuning("shape=1x8x16")).ok());
  const std::vector<std::string> messages = FieldOfEachLine(server.Stop().err, "message");
  EXPECT_THAT(messages, Contains(HasSubstr("one\n\"two\"")));
  EXPECT_THAT(messages, Not(Contains(HasSubstr("metrics"))));

  const Outcome refused = RunCli({"serve", "--db", "/dev/null", "--log-format", "json"});
  EXPECT_THAT(FieldOfEachLine(refused.err, "message"), Contains(HasSubstr("not a regular file")));
}

}  // namespace
}  // namespace gemmtune
