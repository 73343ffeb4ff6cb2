// What holds for every format: encodings, damage, memory, and the `shapes` command.

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>
#include <sys/resource.h>
#include <zlib.h>

#include <random>

#include "client/workloads/shape_file.h"
#include "ops/problem.h"
#include "tests/client/workloads/reading.h"
#include "tests/support/problems.h"
#include "tests/support/programs.h"

namespace gemmtune {
namespace {

using testing::HasSubstr;

const ModelOptions kOptions = {.tokens = {4}};

std::string Gzipped(std::string_view text) {
  const TemporaryDirectory directory = Scratch();
  const Path path = directory.path() / "packed";
  gzFile file = gzopen(path.c_str(), "wb1");
  gzwrite(file, text.data(), text.size());
  gzclose(file);
  return ReadFile(path).value();
}

// ASCII as UTF-16 or UTF-32.
std::string Widened(std::string_view text, size_t bytes, bool big_endian) {
  std::string wide(text.size() * bytes, '\0');
  for (size_t i = 0; i < text.size(); ++i) wide[i * bytes + (big_endian ? bytes - 1 : 0)] = text[i];
  return wide;
}

std::string WithCrLf(std::string_view text) {
  return fmt::to_string(fmt::join(Split(text, "\n"), "\r\n"));
}

TEST(Files, ReadTheSameInEveryEncoding) {
  for (const std::string_view text : kEveryFormat) {
    ASSERT_OK(ReadText(text, kOptions));
    const std::string utf16 = "\xFF\xFE" + Widened(WithCrLf(text), 2, false);
    for (const std::string& saved :
         {"\xEF\xBB\xBF" + std::string(text), WithCrLf(text), utf16,
          "\xFE\xFF" + Widened(text, 2, true),
          std::string("\0\0\xFE\xFF", 4) + Widened(text, 4, true),
          std::string("\xFF\xFE\0\0", 4) + Widened(text, 4, false), Gzipped(text), Gzipped(utf16),
          Gzipped(text.substr(0, 9)) + Gzipped(text.substr(9)),
          fmt::format("\n```\n{}\n```\n", text)}) {
      EXPECT_EQ(RowsIn(saved, kOptions), RowsIn(text, kOptions)) << Quoted(saved);
    }
  }
}

TEST(Files, NeedAByteOrderMarkUnlessTheyAreUtf8) {
  for (const std::string_view text : kEveryFormat) {
    for (const std::string& saved :
         {Widened(text, 2, false), Widened(text, 2, true), Widened(text, 4, false)}) {
      EXPECT_THAT(ReadText(saved, kOptions),
                  IsRefused("input: the file is UTF-16 or UTF-32 with no byte-order mark"));
    }
  }
}

TEST(Files, MayHaveLabelsInLatin1) {
  EXPECT_EQ(RowsIn("name,M,N,K\ncaf\xE9,8,16,32\n"), Rows{"1 gemm 8x16x32 bf16"});
}

TEST(Files, KeepACharacterOrALineEndThatSpansTwoBlocks) {
  const std::string emoji("\x3D\xD8\x00\xDE", 4);
  // An odd number of code units, so that rows begin at every even offset within a block.
  const std::string row = emoji + Widened("ab,8,8,8\r\n ", 2, false);
  std::string text = "\xFF\xFE" + Widened("name,M,N,K\r\n", 2, false);
  for (int i = 0; i < 40000; ++i) text += row;
  EXPECT_THAT(ReadText(text + Widened("c,8,8,x", 2, false)), IsRefused("input:40002: K is"));
}

TEST(Files, AreRefusedWithTheirCause) {
  const std::string packed = Gzipped(kTable);
  std::string damaged = packed;
  damaged[packed.size() - 6] ^= 1;
  EXPECT_THAT(ReadWorkload("/no/such/file"), IsRefused("/no/such/file: cannot open it"));
  EXPECT_THAT(ReadWorkload(Scratch().path()), IsRefused("/config.json: cannot open it"));
  EXPECT_THAT(ReadText(""), IsRefused("the file is empty"));
  EXPECT_THAT(ReadText("hello\n"), IsRefused("no problems were found"));
  EXPECT_THAT(ReadText("{\"a\": 1}"), IsRefused("no problems were found"));
  EXPECT_THAT(ReadText("PK\3\4...."), IsRefused("save the sheet as CSV"));
  EXPECT_THAT(ReadText(packed.substr(0, packed.size() - 4)), IsRefused("gzip data is cut short"));
  EXPECT_THAT(ReadText(damaged), IsRefused("gzip data is damaged"));
  EXPECT_THAT(ReadText("\xFF\xFE" + Widened(kTable, 2, false) + "8"), IsRefused("as UTF-16"));
  EXPECT_THAT(ReadText("\xFF\xFE" + Widened("M,N,K\n", 2, false) + "\x01\xDC"),
              IsRefused("as UTF-16"));
  const std::string endless(17 << 20, 'a');
  EXPECT_THAT(ReadText("M,N,K\n" + endless), IsRefused("line 2 has a row or a value of over"));
  EXPECT_THAT(ReadText("{\"a\": \"" + endless + "\"}"), IsRefused("a value of over 16 MiB"));
}

// What follows the limit is damaged, so the error shows that it was not read.
TEST(Files, AreRefusedAtTheFirstProblemPastTheLimit) {
  const TemporaryDirectory directory = Scratch();
  const auto read = [&](const std::string& text) {
    std::ofstream(directory.path() / "input") << text;
    return ReadWorkload(directory.path() / "input", {}, 2);
  };
  const std::string table = "M,N,K\n1,8,8\n2,8,8\n1,8,8\n";
  EXPECT_EQ(read(table).value().problems.size(), 2U);
  EXPECT_THAT(read(table + "3,8,8\n" + std::string(17 << 20, 'x')),
              IsRefused("input:5: the file has more than 2 distinct problems; split it"));

  std::string trace = "[";
  for (int rows = 1; rows <= 4; ++rows) {
    trace +=
        fmt::format(R"({{"ph": "X", "name": "aten::mm", "args": {{"Input Dims": [[{}, 8], [8, 8]],)"
                    R"( "Input type": ["float", "float"]}}}},{})",
                    rows, "\n");
  }
  EXPECT_THAT(read(trace + "\"" + std::string(17 << 20, 'x')),
              IsRefused("input:3: aten::mm: the file has more than 2"));
}

TEST(Files, ReadBackWhatIsWritten) {
  const std::vector<CountedProblem> problems = {
      {ProblemOf("shape=3x5x7 dtype=f16 out_dtype=f32 layout=tt batch=2 bias=1"), 7},
      {ProblemOf("shape=8x8x8 align=2,16,4 constant_weights=1"), int64_t{1} << 40},
      {ProblemOf("op=fp8_rowwise shape=8x16x32 precise=1"), 1},
      {ProblemOf("shape=8x16x256 weights=int4 group_size=64 scale_dtype=f16 act_order=1"), 1},
      {ProblemOf("op=grouped_stacked shape=8x16x32 groups=2 weights=int8 quantize=1"), 1},
      {ProblemOf("op=fp8_grouped_dynamic shape=8x16x32 groups=1 no_zero_output=1"), 2}};
  ASSERT_OK_AND_ASSIGN(const Workload read, ReadText(ToShapeFile(problems)));
  ASSERT_EQ(read.problems.size(), problems.size());
  for (size_t i = 0; i < problems.size(); ++i) {
    EXPECT_EQ(read.problems[i].problem.DebugString(), problems[i].problem.DebugString());
    EXPECT_EQ(read.problems[i].count, problems[i].count);
  }
  EXPECT_EQ(RowsIn(ToShapeFile({})), Rows{});
}

std::string Mutated(std::string text, std::mt19937& random) {
  constexpr std::string_view kPieces[] = {
      ",",      ";",        "\"",      "\n",      "\r",
      " ",      "\t",       "#",       "[",       "]",
      "{",      "}",        ":",       "=",       "_",
      "-",      "0",        ".",       "e99",     "null",
      "\xFF",   "\xEF\xBC", {"\0", 1}, "1048576", "9223372036854775807",
      "M,N,K\n"};
  const auto below = [&](size_t end) { return random() % end; };
  for (size_t edits = 1 + below(4); edits > 0; --edits) {
    const size_t at = below(text.size() + 1);
    const std::string_view other = kEveryFormat[below(std::size(kEveryFormat))];
    switch (below(8)) {
      case 0:
        text.erase(at, below(40));
        break;
      case 1:
        text.insert(at, other.substr(below(other.size()), below(200)));
        break;
      case 2:
        text.replace(at, 1, 1, static_cast<char>(below(256)));
        break;
      default:
        text.replace(at, below(3), kPieces[below(std::size(kPieces))]);
    }
  }
  return text;
}

// --gtest_repeat goes on with new mutations.
TEST(Files, WhenMutatedGiveAnErrorOrSoundProblems) {
  static std::mt19937 random(1);
  for (const std::string_view original : kEveryFormat) {
    int refused = 0;
    constexpr int kMutations = 500;
    for (int i = 0; i < kMutations; ++i) {
      const std::string text = Mutated(std::string(original), random);
      SCOPED_TRACE(text);
      const StatusOr<Workload> workload = ReadText(text, kOptions);
      if (!workload.ok()) {
        ASSERT_THAT(workload, IsRefused("input:"));
        ++refused;
        continue;
      }
      ASSERT_FALSE(workload->problems.empty() && workload->left_out.empty() &&
                   workload->notes.empty());
      const std::string written = ToShapeFile(workload->problems);
      ASSERT_OK_AND_ASSIGN(const Workload again, ReadText(written));
      ASSERT_EQ(ToShapeFile(again.problems), written);
    }
    EXPECT_GT(refused, 0);
    EXPECT_LT(refused, kMutations);
  }
}

// A sanitizer holds on to what is freed.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST(Files, AreStreamed) {
  const auto peak_kib = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  const size_t first = kTrace.find('[') + 1;
  const std::string_view events = kTrace.substr(first, kTrace.rfind(']') - first);
  constexpr int kRepeats = 100000;
  const TemporaryDirectory directory = Scratch();
  std::ofstream file(directory.path() / "trace");
  file << "[";
  for (int i = 0; i < kRepeats; ++i) file << events << ",";
  file << "{}]" << std::flush;

  const int64_t before = peak_kib();
  ASSERT_OK_AND_ASSIGN(const Workload workload, ReadWorkload(directory.path() / "trace"));
  EXPECT_EQ(workload.problems.at(0).count, kRepeats);
  EXPECT_LT((peak_kib() - before) * 1024, std::ssize(events) * kRepeats / 4);
}
#endif

Outcome Shapes(std::string_view text, CommandLine flags = {}) {
  const TemporaryDirectory directory = Scratch();
  const Path path = directory.path() / "file";
  std::ofstream(path) << text;
  flags.insert(flags.begin(), {"shapes", path});
  return RunCli(flags);
}

TEST(ShapesCommand, PrintsProblemsAndNamesTheRestOnStandardError) {
  const Outcome outcome = Shapes("M,N,K,dtype\n8,16,32,f16\n8,8,8,int4\n8,16,32,half\n");
  EXPECT_EQ(outcome.exit.code, 0);
  EXPECT_EQ(outcome.out, "op,shape,dtype,count\ngemm,8x16x32,f16,2\n");
  EXPECT_THAT(outcome.err, HasSubstr("int4 products (count 1)"));
}

TEST(ShapesCommand, TakesAModelsFlags) {
  EXPECT_THAT(Shapes(kDenseModel, {"--tokens", "1,16", "--tp", "2", "--unfused"}).out,
              HasSubstr("gemm,16x352x256,f16,6\n"));
}

TEST(ShapesCommand, PrintsJson) {
  google::protobuf::Struct document;
  const std::string json =
      Shapes("a \"title\"\n" + std::string(kTable) + "gemm,8x8x8,f64,,,,,2\n", {"--json"}).out;
  ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(json, &document).ok()) << json;
  EXPECT_EQ(document.fields().at("problems").list_value().values_size(), 3);
  EXPECT_EQ(document.fields().at("notes").list_value().values_size(), 1);
  EXPECT_THAT(json, HasSubstr(R"({"kind": "f64 products", "count": 2})"));
}

TEST(ShapesCommand, PrintsNoProblemsOfAFileWithABadRow) {
  const Outcome outcome = Shapes("M,N,K\n8,8,8\n8,8,x\n");
  EXPECT_EQ(outcome.exit.code, 2);
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, HasSubstr("file:3: K is \"x\""));
}

}  // namespace
}  // namespace gemmtune
