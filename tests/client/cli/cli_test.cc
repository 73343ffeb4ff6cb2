// The command line, as a script or a person at a terminal sees it.

#include <absl/strings/str_split.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <array>
#include <map>

#include "client/rpc/json.h"
#include "gemmtune/v1/tuner.pb.h"
#include "tests/db/fixture.h"
#include "tests/support/compilers.h"
#include "tests/support/matchers.h"
#include "tests/support/programs.h"
#include "tests/support/winners.h"
#include "wire/snapshot.h"

namespace gemmtune {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

// Few binaries have micro_m=1, which keeps a sweep short.
const std::string kSmall = " --shape 1x64x64 --set micro_m=1";

template <typename Message>
Message Parsed(const std::string& json) {
  Message message;
  EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(json, &message).ok()) << json;
  return message;
}

class CliTest : public testing::Test {
 protected:
  CliTest() { std::filesystem::create_directory(temporary_); }

  // The words are separated by spaces, and "@" stands for the test's directory.
  CommandLine Words(const std::string& line) const {
    CommandLine words = Split(line, " ");
    for (std::string& word : words) {
      if (word.starts_with('@')) word.replace(0, 1, directory_.path());
    }
    return words;
  }

  Outcome Run(const std::string& line) const { return RunCli(Words(line), environment_); }

  std::string Output(const std::string& line) const {
    const Outcome outcome = Run(line);
    EXPECT_TRUE(outcome.exit.ok()) << line;
    EXPECT_EQ(outcome.err, "") << line;
    return outcome.out;
  }

  void ImportWinners(int count, const std::string& flags) const {
    std::vector<v1::Winner> winners;
    for (int rows = 1; rows <= count; ++rows) {
      winners.push_back(RecordOf(fmt::format("shape={}x8x8", rows)));
    }
    ASSERT_OK(WriteSnapshot(directory_.path() / "winners", SnapshotOf(winners)));
    Output("import @/winners" + flags);
  }

  void ExpectError(const std::string& line, int code, const std::string& text) const {
    const Outcome outcome = Run(line);
    EXPECT_EQ(outcome.exit.code, code) << line;
    EXPECT_THAT(outcome.err, HasSubstr(text)) << line;
    EXPECT_EQ(outcome.out, "") << line;
  }

  const TemporaryDirectory directory_ = Scratch();
  const Path default_store_ = directory_.path() / "cache/gemmtune/gemmtune.db";
  // Too long for a socket's address, and awkward in a URI.
  const Path temporary_ = directory_.path() / (std::string(110, 't') + " %zz?#");
  std::vector<std::string> environment_ = {
      "XDG_CACHE_HOME=" + (directory_.path() / "cache").string(), "TMPDIR=" + temporary_.string()};
};

TEST_F(CliTest, TunesThenAnswersFromTheCache) {
  ExpectError("lookup --device cpu" + kSmall, 3, "not been tuned");
  const std::string json = Output("tune --json --device cpu" + kSmall);
  EXPECT_THAT(json, AllOf(HasSubstr("\"cached\": false"), HasSubstr("\"time_us\""),
                          Not(HasSubstr("\"plan\""))));
  const auto tuned = Parsed<v1::TuneResult>(json);
  EXPECT_GT(tuned.winner().time_us(), 0);
  EXPECT_GT(tuned.trials_size(), 1);

  EXPECT_THAT(Output("tune --device cpu" + kSmall),
              AllOf(ContainsRegex("on cpu .*: cached"), HasSubstr("TFLOP/s"),
                    HasSubstr(tuned.winner().family()), ContainsRegex("[0-9]+ +timed")));
  const auto found = Parsed<v1::LookupResponse>(Output("--json lookup --device cpu" + kSmall));
  EXPECT_TRUE(found.cached());
  EXPECT_EQ(found.winner().time_us(), tuned.winner().time_us());
  EXPECT_THAT(Output("lookup --device cpu --shape 2x64x64 --set micro_m=1"),
              HasSubstr("row range"));
  EXPECT_THAT(Output("list"), HasSubstr("gemm 1x64x64 bf16 --set micro_m=1"));
  EXPECT_FALSE(
      Parsed<v1::TuneResult>(Output("tune --json --force --device cpu" + kSmall)).cached());

  EXPECT_TRUE(std::filesystem::exists(default_store_));
  EXPECT_TRUE(std::filesystem::is_empty(temporary_));
}

TEST_F(CliTest, SaysWhyAFasterCandidateLost) {
  const Key key =
      Key::Of(Parsed<v1::TuneResult>(Output("tune --json --device cpu" + kSmall)).winner());
  {
    ASSERT_OK_AND_ASSIGN(const std::unique_ptr<Store> store, Store::Open(default_store_));
    const v1::Winner winner = store->WinnersOf(key.series).value().at(0);
    v1::Trial faster;
    faster.set_family("faster");
    faster.set_status(v1::TRIAL_STATUS_TIMED);
    faster.set_time_us(winner.time_us() / 2);
    faster.set_reason("behind the library at full speed");
    ASSERT_OK(store->SaveSweep(winner, std::array{faster}));
  }
  EXPECT_THAT(Output("tune --device cpu" + kSmall),
              ContainsRegex("faster +\\(behind the library at full speed\\)"));
}

TEST_F(CliTest, AMissOfQuantizedWeightsPointsToTheWinnerOfConstantOnes) {
  const std::string problem = " --device cpu --shape 1x32x128 --weights int8";
  EXPECT_THAT(Run("lookup" + problem).err, Not(HasSubstr("constant_weights")));
  Output("tune --budget 0.01 --constant-weights" + problem);
  ExpectError("lookup" + problem, 3, "there is one with constant_weights");
}

TEST_F(CliTest, DrawsAProgressBarOnATerminal) {
  const std::string command = fmt::format("'{}' tune --device cpu{}", Cli({})[0], kSmall);
  environment_.emplace_back("TERM=xterm");
  const Outcome outcome = Program({"script", "-qec", command, "/dev/null"}, environment_).Wait();
  EXPECT_TRUE(outcome.exit.ok()) << outcome.out;
  EXPECT_THAT(outcome.out,
              AllOf(ContainsRegex("\\[[# ]+\\] [0-9]+/[0-9]+"), HasSubstr("\r\033[Kgemm")));
}

TEST_F(CliTest, CompileKeepsEachBinaryAndPlan) {
  const auto result =
      Parsed<v1::CompileResult>(Output("compile --json --arch cpu --output @/a/b" + kSmall));
  int plans = 0;
  for (const auto& entry : std::filesystem::directory_iterator(directory_.path() / "a/b")) {
    if (entry.path().extension() != ".json") continue;
    ++plans;
    const std::string hash = Parsed<v1::Plan>(ReadFile(entry).value()).binaries(0);
    EXPECT_EQ(Sha256(ReadFile(entry.path().parent_path() / (hash + ".so")).value()), hash);
  }
  EXPECT_GT(plans, 0);
  EXPECT_EQ(plans,
            std::ranges::count(result.trials(), v1::TRIAL_STATUS_COMPILED, &v1::Trial::status));
  EXPECT_THAT(Output("compile --arch cpu" + kSmall), HasSubstr("cached"));
}

TEST_F(CliTest, CompileKeepsPlansWithMoreParametersThanAFileNameHolds) {
  const auto result = Parsed<v1::CompileResult>(
      Output("compile --json --arch sm_90 --output @/plans --op experts --shape 64x64x64 --groups 4"
             " --set gate_hopper_few_rows=1 --set down_hopper_few_rows=1 --set fused=1"));
  const auto is_plan = [](const auto& entry) { return entry.path().extension() == ".json"; };
  EXPECT_GT(result.trials_size(), 1);
  EXPECT_EQ(std::ranges::count_if(std::filesystem::directory_iterator(directory_.path() / "plans"),
                                  is_plan),
            result.trials_size());
}

TEST_F(CliTest, CompileFailsIfNothingCompiles) {
  const WrappedCompiler broken("[ \"$1\" = --version ] || exit 7");
  environment_.push_back(broken.path_entry());
  const Outcome outcome = Run("compile --arch cpu" + kSmall);
  EXPECT_EQ(outcome.exit.code, 1);
  EXPECT_THAT(outcome.out, HasSubstr("compile_failed"));
  EXPECT_THAT(outcome.err, HasSubstr("status 7"));
}

TEST_F(CliTest, ListsDevicesThroughAServerAndNoProxy) {
  const TestServer server;
  TestServer proxy;
  proxy.Kill();
  environment_.insert(environment_.end(),
                      {"grpc_proxy=http://" + proxy.address(), "no_proxy=", "no_grpc_proxy="});
  EXPECT_THAT(Output("devices --server " + server.address()), ContainsRegex("cpu +compiler:"));
  EXPECT_FALSE(std::filesystem::exists(default_store_));
}

TEST_F(CliTest, RejectsBadInputBeforeStartingAServer) {
  const std::pair<const char*, const char*> cases[] = {
      {"--db x", "a command is required"},
      {"polish", "polish"},
      {"tune", "--shape"},
      {"tune --shape 8x4o96x8", "\"4o96\", which is not a whole number"},
      {"tune --shape 8x8", "MxNxK"},
      {"tune --shape 0x8x8", "M is 0"},
      {"tune --shape -8x8x8", "M is -8"},
      {"tune --shape 8x8x99999999999999999999", "too large"},
      {"tune --shape 1000000000x1000000000x8", "no device holds"},
      {"tune --shape 8x8x8 --dtype f7", "f7"},
      {"tune --shape 8x8x8 --op conv", "conv"},
      {"tune --shape 8x8x8 --precise", "precise does not apply"},
      {"tune --shape 8x8x8 --device tpu:0", "tpu:0"},
      {"tune --shape 8x8x8 --set stages", "NAME=V1,V2"},
      {"tune --shape 8x8x8 --set stages=two", "two"},
      {"tune --shape 8x8x8 --set stages=4294967297", "too large"},
      {"tune --shape 8x8x8 --set tma=1 --no_use_tma", "tma"},
      {"tune --shape 8x8x8 --budget -1", "--budget"},
      {"tune --shape 8x8x8 --trial-timeout nan", "--trial-timeout"},
      {"tune --shape 8x8x8 --use_persistent --no-use-persistent",
       "--use_persistent and --no_use_persistent are mutually exclusive"},
      {"lookup --shape 8x8x8 --server nowhere", "HOST:PORT"},
      {"lookup --shape 8x8x8 --server localhost:1 --db @/x", "mutually exclusive"},
      {"compile --shape 8x8x8", "--arch"},
      {"serve --listen 7466", "HOST:PORT"},
      {"import @/absent", "absent"},
  };
  for (const auto& [line, text] : cases) ExpectError(line, 2, text);
  EXPECT_FALSE(std::filesystem::exists(default_store_));
}

TEST_F(CliTest, GivesTheServersRefusalsTheirExitCodes) {
  ExpectError("tune --shape 8x8x8 --set colour=1", 2, "colour");
  ExpectError("tune --shape 4000000x4000000x64", 2, "TiB");
  ExpectError("compile --shape 8x8x8 --arch sm_1", 2, "sm_1");
  ExpectError("list --db mysql://localhost/x", 2, "postgresql://");
  ExpectError("tune --shape 8x8x8 --device cuda:99", 1, "cuda:99");
  ASSERT_OK(WriteFile(directory_.path() / "notes", "Buy milk."));
  ExpectError("list --db @/notes", 1, "not a gemmtune database");
  TestServer down;
  down.Kill();
  ExpectError("tune --shape 8x8x8 --server " + down.address(), 1, down.address());

  const Outcome miss = Run("lookup --json --shape 8x8x8");
  EXPECT_EQ(miss.exit.code, 3);
  const auto error = Parsed<google::protobuf::Struct>(miss.out).fields().at("error").struct_value();
  EXPECT_EQ(error.fields().at("code").string_value(), "NOT_FOUND");
}

TEST_F(CliTest, ReadsTritonbenchsFlagsAsRestrictions) {
  const std::string problem = "lookup --shape 8x16x32 --op ";
  for (const char* rest : {"fp8_gemm_rowwise --no_use_tma --use_persistent",
                           "fp8_rowwise --use-persistent --no-use-tma",
                           "fp8_rowwise --set tma=0 --set persistent=1"}) {
    EXPECT_EQ(Run(problem + rest).exit.code, 3);
  }
  const auto listed = Parsed<v1::ListMissesResponse>(Output("list --misses --json"));
  ASSERT_EQ(listed.misses_size(), 1);
  EXPECT_EQ(listed.misses(0).count(), 3);
  EXPECT_EQ(
      listed.misses(0).scope().ShortDebugString(),
      R"(restrictions { name: "persistent" values: 1 } restrictions { name: "tma" values: 0 })");
}

TEST_F(CliTest, AFamilysWinnerIsKeptApart) {
  const std::string problem = " --device cpu --shape 4x32x64";
  EXPECT_THAT(Output("tune --family cpu_packed" + problem), HasSubstr("cpu_packed"));
  EXPECT_EQ(Run("lookup --family cpu_packed" + problem).exit.code, 0);
  EXPECT_EQ(Run("lookup" + problem).exit.code, 3);
  EXPECT_THAT(Output("list"), HasSubstr("--family cpu_packed"));
}

TEST_F(CliTest, PrintsMissesAsAShapeFile) {
  EXPECT_EQ(Output("list --misses"), "op,shape,dtype,count\n");
  Run("lookup --shape 1x8x8 --dtype f16 --out-dtype f32 --align 2,16,16");
  Run("lookup --shape 2x8x8 --bias");
  Run("lookup --shape 2x8x8 --bias --no-library");
  EXPECT_EQ(Output("list --misses"),
            "op,shape,dtype,out_dtype,bias,align,count\n"
            "gemm,2x8x8,bf16,,1,,2\n"
            "gemm,1x8x8,f16,f32,,2 16 16,1\n");
}

TEST_F(CliTest, CarriesWinnersFromOneStoreToAnother) {
  EXPECT_THAT(Output("list --json"), HasSubstr("\"winners\": []"));
  std::vector<v1::Winner> winners;
  for (int rows = 1; rows <= 1001; ++rows)
    winners.push_back(RecordOf(fmt::format("shape={}x8x8", rows)));
  ASSERT_OK(WriteSnapshot(directory_.path() / "first", SnapshotOf(winners)));
  EXPECT_THAT(Output("import @/first"), HasSubstr("imported 1001 winners"));
  EXPECT_EQ(Parsed<v1::ListWinnersResponse>(Output("list --json")).winners_size(), 1001);
  EXPECT_EQ(Output("export @/second"), "exported 1001 winners and 1 binary\n");
  const std::string bytes = ReadFile(directory_.path() / "second").value();
  EXPECT_TRUE(bytes == ReadFile(directory_.path() / "first").value());

  ASSERT_OK(WriteFile(directory_.path() / "cut", bytes.substr(0, bytes.size() / 2)));
  ExpectError("import @/cut --db @/other.db", 2, "truncated");
  EXPECT_EQ(Output("list --db @/other.db"), "the store has no winners\n");
  ExpectError("export @/no/such/directory", 1, "cannot write");
}

TEST_F(CliTest, DoesNotExportOverAStore) {
  Output("list --db @/store.db");
  const std::string before = ReadFile(directory_.path() / "store.db").value();
  ExpectError("export @/store.db --db @/store.db", 2, "database");
  EXPECT_TRUE(ReadFile(directory_.path() / "store.db").value() == before);
}

TEST_F(CliTest, ExportKeepsAFilePrivate) {
  constexpr auto kPrivate =
      std::filesystem::perms::owner_read | std::filesystem::perms::owner_write;
  Output("export @/snapshot");
  std::filesystem::permissions(directory_.path() / "snapshot", kPrivate);
  Output("export @/snapshot");
  EXPECT_EQ(std::filesystem::status(directory_.path() / "snapshot").permissions(), kPrivate);
}

TEST_F(CliTest, AFileSizeLimitIsAnErrorThatLeavesTheOldFileAlone) {
  const TestServer server;
  ImportWinners(100, " --server " + server.address());
  const Path file = directory_.path() / "out" / "old.html";
  std::filesystem::create_directory(file.parent_path());
  ASSERT_OK(WriteFile(file, "old"));
  for (const std::string line :
       {"export @/out/old.html", "report --output @/out/old.html", "list --json"}) {
    CommandLine command = Cli(Words(line + " --server " + server.address()));
    command.insert(command.begin(), {"prlimit", "--fsize=1000"});
    const Outcome outcome = Program(command).Wait();
    EXPECT_EQ(outcome.exit.code, 1) << line;
    EXPECT_THAT(outcome.err, ContainsRegex("cannot write .*File too large")) << line;
  }
  EXPECT_EQ(ReadFile(file).value(), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(file.parent_path()), {}), 1);
}

TEST_F(CliTest, PrintsAListingPageByPageAndEndsItsDocumentIfOneFails) {
  const std::string db = " --db @/store.db";
  ImportWinners(2001, db);
  ASSERT_OK(WriteFile(directory_.path() / "shapes.csv", Output("list --csv" + db)));
  Run("batch @/shapes.csv --detach --target sm_90" + db);
  const auto lines = [](const std::string& text) { return std::ranges::count(text, '\n'); };
  const auto items = [](const google::protobuf::Struct& document, const std::string& list) {
    return document.fields().at(list).list_value().values_size();
  };
  EXPECT_EQ(lines(Output("list" + db)), 2002);
  EXPECT_EQ(lines(Output("jobs 1" + db)), 2003);
  EXPECT_EQ(items(Parsed<google::protobuf::Struct>(Output("jobs 1 --json" + db)), "tasks"), 2001);
  const std::string json = Output("list --json" + db);
  EXPECT_TRUE(json == ToJson(Parsed<v1::ListWinnersResponse>(json)).value());
  EXPECT_THAT(json, Not(HasSubstr("\"plan\"")));

  Outsider(directory_.path() / "store.db")
      .Run(
          "UPDATE winners SET winner = x'ff' WHERE id = 1001;"
          "UPDATE tasks SET task = x'ff' WHERE ordinal = 1001");
  for (const auto& [line, list] :
       {std::pair("list --json", "winners"), {"jobs 1 --json", "tasks"}}) {
    const Outcome outcome = Run(line + db);
    EXPECT_EQ(outcome.exit.code, 1) << line;
    const auto document = Parsed<google::protobuf::Struct>(outcome.out);
    EXPECT_EQ(items(document, list), 1000);
    EXPECT_EQ(document.fields().at("error").struct_value().fields().at("code").string_value(),
              "DATA_LOSS");
  }
  EXPECT_EQ(lines(Run("list" + db).out), 1001);
  EXPECT_EQ(lines(Run("list --csv" + db).out), 1001);
  EXPECT_EQ(lines(Run("jobs 1" + db).out), 1002);
}

TEST_F(CliTest, RefusesTomlThatIsNestedTooDeeply) {
  const auto repeated = [](const std::string& text, int times) {
    return fmt::to_string(fmt::join(std::vector(times, text), ""));
  };
  const std::string key = repeated("a.", 40'000) + "a";
  const std::string nest =
      repeated("[{" + repeated("a.", 900) + "a = ", 120) + "1" + repeated("}]", 120);
  const std::map<std::string, std::string> errors = {
      {key + " = 1", "too deeply"},
      {repeated("\"a\" . '#' . ", 20'000) + "a = 1", "too deeply"},
      {"[" + key + "]", "too deeply"},
      {"[[" + key + "]]", "too deeply"},
      {"x = {" + key + " = 1}", "too deeply"},
      {"x = " + nest, "too deeply"},
      {R"(x = {a = """b"""", c = '\', d = "\"", e = '''f''''', g = "", )" + key + " = 1}",
       "too deeply"},
      {"x = " + repeated("[", 40'000), "nested"},
      {"x = " + repeated("{a = ", 40'000), "nested"},
      // Dots in strings and comments do not count.
      {fmt::format("x = ['{0}', \"\\\"{0}\", '''\n'{0}''']  # {0}", key), "\"x\""}};
  for (const auto& [text, error] : errors) {
    SCOPED_TRACE(text.substr(0, 70));
    ASSERT_OK(WriteFile(directory_.path() / "deep.toml", "# It's deep.\n" + text));
    for (const char* line :
         {"tune --shape 1x8x8 --kernel", "serve --listen 127.0.0.1:0 --config"}) {
      const Outcome outcome = Run(line + std::string(" @/deep.toml"));
      EXPECT_EQ(outcome.exit.code, 2) << line;
      EXPECT_THAT(outcome.err, AllOf(HasSubstr("deep.toml:2: "), HasSubstr(error))) << line;
    }
  }
}

// That shutdown stalls only now and then, so this looks at whether it begins.
TEST_F(CliTest, NeitherSideRunsGrpcsGlobalShutdown) {
  const std::vector<std::string> traced = {"GRPC_VERBOSITY=debug", "GRPC_TRACE=api",
                                           "SPDLOG_LEVEL=debug"};
  TestServer server({}, traced);
  const Outcome listed = RunCli({"list", "--server", server.address()}, traced);
  for (const std::string& log : {listed.err, server.Stop().err}) {
    const auto calls = [&](const char* call) {
      return std::vector<std::string>(absl::StrSplit(log, call)).size() - 1;
    };
    EXPECT_GT(calls("grpc_init(void)"), calls("grpc_shutdown(void)"));
  }
}

TEST_F(CliTest, LeavesNothingBehindWhenKilled) {
  const WrappedCompiler compiler = WrappedCompiler::Hanging();
  environment_.push_back(compiler.path_entry());
  Program cli(Cli(Words("compile --arch cpu" + kSmall)), environment_);
  ASSERT_TRUE(Eventually([&] { return compiler.is_hanging(); }));
  const std::vector<pid_t> children = DescendantsOf(cli.pid());
  EXPECT_GE(children.size(), 3U);
  cli.Stop(SIGKILL);
  EXPECT_TRUE(Eventually([&] { return std::ranges::none_of(children, IsRunning); }));
  EXPECT_TRUE(std::filesystem::is_empty(temporary_));
}

}  // namespace
}  // namespace gemmtune
