// A user's kernel from the command line: the tutorial's, and kernels that misbehave.

#include <absl/strings/str_replace.h>
#include <google/protobuf/util/json_util.h>

#include "base/text.h"
#include "client/rpc/connection.h"
#include "manifest/reader.h"
#include "ops/names.h"
#include "tests/support/matchers.h"
#include "tests/support/programs.h"

namespace gemmtune {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// With a budget, which none of these comes near, the built-in winner is not tuned.
const std::string kAlone = " --budget 600";

constexpr const char* kManifest = R"toml(name = "mine"
dtype = "f32"
backend = "cpu"
source = "mine.cc"
entry = "mine"
args = ["a", "b", "out", "m", "n", "k"]
[params]
)toml";

// BEFORE is the third line.
constexpr const char* kSource = R"(extern "C" void mine(const float* a, const float* b, float* out,
                                     long m, long n, int k) {
  BEFORE
  for (long i = 0; i < m * n; ++i) {
    out[i] = 0;
    for (int d = 0; d < k; ++d) out[i] += a[i / n * k + d] * b[i % n * k + d];
  }
}
)";

class OwnKernelTest : public testing::Test {
 protected:
  OwnKernelTest() { std::filesystem::copy(GEMMTUNE_EXAMPLE, directory_.path()); }

  void Write(const std::string& before, const std::string& params = "") const {
    ASSERT_OK(WriteFile(directory_.path() / "mine.toml", kManifest + params));
    ASSERT_OK(WriteFile(directory_.path() / "mine.cc",
                        absl::StrReplaceAll(kSource, {{"BEFORE", before}})));
  }

  // The words are separated by spaces, and a first "@" stands for the test's directory.
  Outcome Run(const std::string& line) const {
    CommandLine words = Split(line, " ");
    for (std::string& word : words) {
      if (word.starts_with('@')) word.replace(0, 1, directory_.path());
    }
    return RunCli(words, {"XDG_CACHE_HOME=" + directory_.path().string()});
  }

  template <typename Answer = v1::TuneResult>
  Answer Ask(const std::string& line) const {
    const Outcome outcome = Run(line + " --json");
    Answer answer;
    EXPECT_TRUE(google::protobuf::util::JsonStringToMessage(outcome.out, &answer).ok())
        << line << ": " << outcome.out;
    return answer;
  }

  std::string VersionFound(const std::string& kernel) const {
    const auto found =
        Ask<v1::LookupResponse>("lookup --device cpu --dtype f32 --shape 8x8x8 --kernel " + kernel);
    return found.winner().scope().kernel_version();
  }

  void ExpectError(const std::string& line, int code, const std::string& text) const {
    const Outcome outcome = Run(line);
    EXPECT_EQ(outcome.exit.code, code) << line;
    EXPECT_THAT(outcome.err, HasSubstr(text)) << line;
  }

  template <typename Result>
  static std::vector<std::string> Statuses(const Result& result) {
    std::vector<std::string> statuses;
    for (const v1::Trial& trial : result.trials()) statuses.push_back(NameOf(trial.status()));
    return statuses;
  }

  const TemporaryDirectory directory_ = Scratch();
};

TEST_F(OwnKernelTest, TheTutorialRuns) {
  const std::string tune = "tune --kernel @/cpu.toml --shape 24x256x256";
  const v1::TuneResult result = Ask(tune);
  EXPECT_EQ(result.winner().family(), "my_gemm");
  EXPECT_THAT(Statuses(result),
              ElementsAre("timed", "timed", "indivisible", "timed", "timed", "indivisible"));
  const auto built_in =
      Ask<v1::LookupResponse>("lookup --device cpu --dtype f32 --shape 24x256x256");
  EXPECT_THAT(built_in.winner().family(), testing::StartsWith("cpu_"));
  EXPECT_EQ(result.winner().built_in().family(), built_in.winner().family());
  EXPECT_GT(result.winner().built_in().time_us(), 0);
  EXPECT_THAT(Run(tune).out, AllOf(HasSubstr("): cached\n"), ContainsRegex("vs built-in: [0-9.]+x"),
                                   HasSubstr("to 24"), HasSubstr("on contiguous operands"),
                                   HasSubstr("m % ROWS == 0 is false for m=24, ROWS=16")));

  ASSERT_TRUE(Run("export @/snapshot").exit.ok());
  const Outcome launched =
      Program({GEMMTUNE_EXAMPLE_PROGRAM, directory_.path() / "snapshot"}).Wait();
  EXPECT_EQ(launched.out, "0 + 1 + ... + 255 = 32640\n") << launched.err;
  EXPECT_EQ(Ask<v1::ImportResponse>("import @/snapshot --db @/other.db").imported(), 2);
  EXPECT_TRUE(Run("lookup --kernel @/cpu.toml --shape 20x256x256 --db @/other.db").exit.ok());
}

TEST_F(OwnKernelTest, TheTutorialCompilesForCudaAndHip) {
  for (const std::string flags :
       {"@/cuda.toml --arch sm_90", "@/hip.toml --arch gfx942", "@/hip.toml --arch gfx950"}) {
    const auto result =
        Ask<v1::CompileResult>("compile --shape 192x512x512 --set BLOCK_N=64 --kernel " + flags);
    ASSERT_THAT(Statuses(result), ElementsAre("compiled", "indivisible")) << flags;
    EXPECT_GT(result.trials(0).resources().registers(), 0);
  }
  ExpectError("compile --shape 64x64x64 --kernel @/cuda.toml --arch gfx942", 2,
              "my_gemm is a cuda kernel");
}

TEST_F(OwnKernelTest, EveryCompilerNamesTheUsersFileAndLine) {
  ASSERT_OK(WriteFile(directory_.path() / "my_gemm.cu", "\n\nint x = oops;\n"));
  ExpectError("compile --shape 64x64x64 --set BLOCK_N=64 --kernel @/cuda.toml --arch sm_90", 1,
              "my_gemm.cu(3): error");
  ExpectError("compile --shape 64x64x64 --set BLOCK_N=64 --kernel @/hip.toml --arch gfx942", 1,
              "my_gemm.cu:3:9: error");
  Write("oops();");
  ExpectError("tune --shape 8x8x8 --kernel @/mine.toml" + kAlone, 1, "mine.cc:3:3: error");
}

TEST_F(OwnKernelTest, AnEntryThatDoesNotFitItsArgsIsNeverLaunched) {
  const auto refused = [&](const std::string& parameters, const std::string& words) {
    ASSERT_OK(WriteFile(directory_.path() / "my_gemm.cu",
                        fmt::format("extern \"C\" __global__ void my_gemm({}) {{}}", parameters)));
    ExpectError("compile --shape 64x64x64 --set BLOCK_N=64 --kernel @/cuda.toml --arch sm_90", 1,
                words);
  };
  refused("float*, float*, float*, long, long, long, long", "args has 6 entries");
  refused("float* __restrict__, const void*, long, int, long, long",
          "parameter 3 of my_gemm is given out");
  refused("float*, float*, float*, long, double, long", "parameter 5 of my_gemm is given n");
}

TEST_F(OwnKernelTest, EachFaultCostsOneCandidate) {
  Write(R"(static_assert(FAULT != 1, "no room");
           if (FAULT == 2) *(volatile int*)0 = 1;
           while (FAULT == 3) asm volatile("");
           if (FAULT == 4) --k;
           if (FAULT == 5) out[m * n] = 0;
           if (FAULT == 6) __builtin_exit(0);
           if (FAULT == 7) __builtin_puts("chatter");)",
        "FAULT = [1, 2, 3, 4, 5, 6, 7]");
  const std::string tune = "tune --shape 8x8x8 --kernel @/mine.toml --trial-timeout 2" + kAlone;
  const v1::TuneResult result = Ask(tune);
  EXPECT_THAT(Statuses(result), ElementsAre("compile_failed", "crashed", "timed_out",
                                            "wrong_result", "wrong_result", "crashed", "timed"));
  EXPECT_EQ(result.winner().config().at("FAULT"), 7);
  EXPECT_THAT(Run(tune).out,
              ContainsRegex("log for mine FAULT=1:\nmine.cc:3:[0-9]+: error.*no room"));
}

TEST_F(OwnKernelTest, AnEditTunesAgainAndTheNameFollowsTheLastVersionTuned) {
  const std::string tune = "tune --shape 8x8x8 --kernel @/mine.toml" + kAlone;
  Write("");
  const std::string first = Ask(tune).winner().scope().kernel_version();
  EXPECT_TRUE(Ask(tune).cached());
  Write("// Edited.");
  ExpectError("lookup --shape 8x8x8 --kernel @/mine.toml", 3, "only other versions");
  const v1::TuneResult edited = Ask(tune);
  EXPECT_FALSE(edited.cached());
  EXPECT_NE(edited.winner().scope().kernel_version(), first);
  EXPECT_EQ(VersionFound("mine"), edited.winner().scope().kernel_version());
  EXPECT_EQ(VersionFound("mine@" + first), first);
  Write("");
  EXPECT_TRUE(Ask(tune).cached());
  EXPECT_EQ(VersionFound("mine"), first);
  EXPECT_THAT(Run("list").out, Not(HasSubstr("stale")));
}

TEST_F(OwnKernelTest, AnswersNoOtherLookupAndNoRowsThatItGetsWrong) {
  Write("m -= m % 2;");
  ASSERT_TRUE(Run("tune --shape 8x8x8 --kernel @/mine.toml" + kAlone).exit.ok());
  const std::string lookup = "lookup --device cpu --dtype f32 --shape ";
  EXPECT_TRUE(Run(lookup + "8x8x8 --kernel mine").exit.ok());
  ExpectError(lookup + "7x8x8 --kernel mine", 3, "holds for 8 to 8 rows");
  for (const std::string other :
       {"8x8x8", "7x8x8", "8x8x8 --no-library", "8x8x8 --kernel theirs"}) {
    ExpectError(lookup + other, 3, "it has not been tuned");
  }
  EXPECT_THAT(Run("list --misses").out, ContainsRegex("7x8x8,f32,1\n"));
}

TEST_F(OwnKernelTest, AMistakeIsBadInputAndStartsNoServer) {
  Write("", "BLOCK = [\"x\"]");
  ExpectError("tune --shape 8x8x8 --kernel @/mine.toml", 2, "mine.toml:8: ");
  ExpectError("tune --shape 8x8x8 --kernel @/absent.toml", 2, "absent.toml");
  ExpectError("tune --shape 8x8x8 --dtype bf16 --kernel @/cpu.toml", 2, "my_gemm computes");
  ExpectError("lookup --shape 8x8x8 --kernel mine@12", 2, "16 digits");
  EXPECT_FALSE(std::filesystem::exists(directory_.path() / "gemmtune"));
}

TEST_F(OwnKernelTest, TheServerChecksWhatItIsSentAndNamesTheKernelItself) {
  const TestServer server({}, {}, {"--allow-kernels"});
  ASSERT_OK_AND_ASSIGN(const auto connection, Connection::Open({.server = server.address()}));
  Write("", "X = 1");
  v1::TuneRequest good;
  ASSERT_OK_AND_ASSIGN(*good.mutable_kernel(), ReadManifest(directory_.path() / "mine.toml"));
  good.mutable_problem()->mutable_shape()->Resize(3, 8);
  good.mutable_problem()->set_dtype(v1::DATA_TYPE_F32);
  good.mutable_device()->set_id("cpu");
  good.mutable_effort()->set_budget_seconds(600);
  const auto refuses = [&](StatusCode code, const std::string& words, const auto& spoil) {
    v1::TuneRequest request = good;
    spoil(request, *request.mutable_kernel());
    EXPECT_THAT(connection->Tune(request), IsError(code, words));
  };
  constexpr StatusCode kBad = StatusCode::kInvalidArgument;
  refuses(kBad, "cannot name a macro",
          [](auto&, auto& kernel) { kernel.mutable_params(0)->set_name("X -o y"); });
  refuses(kBad, "not an expression", [](auto&, auto& kernel) { kernel.add_require("m +"); });
  refuses(kBad, "the limit is 10000", [](auto&, auto& kernel) {
    for (int value = 2; value <= 10'001; ++value) kernel.mutable_params(0)->add_values(value);
  });
  refuses(kBad, "mine computes",
          [](auto& request, auto&) { request.mutable_problem()->set_bias(true); });
  refuses(StatusCode::kFailedPrecondition, "keeps no source", [](auto& request, auto&) {
    request.clear_kernel();
    request.mutable_scope()->set_kernel("mine");
  });

  const std::string on_server = " --server " + server.address();
  for (const char* text : {"// One.\n", "// Two.\n"}) {
    good.mutable_kernel()->mutable_source()->append(text);
    ASSERT_OK_AND_ASSIGN(const v1::TuneResult result, connection->Tune(good));
    EXPECT_EQ(result.winner().scope().kernel(), "mine");
    EXPECT_EQ(VersionFound("mine" + on_server), result.winner().scope().kernel_version());
  }
  ExpectError("lookup --device cpu --dtype f32 --shape 8x8x8" + on_server, 3, "not been tuned");
}

}  // namespace
}  // namespace gemmtune
