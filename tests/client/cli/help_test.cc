// --help, and completion as each real shell does it.

#include <algorithm>

#include "base/text.h"
#include "client/cli/options.h"
#include "kernels_src/families.h"
#include "kernels_src/framework/nvidia_arch.h"
#include "ops/names.h"
#include "tests/support/matchers.h"
#include "tests/support/programs.h"

namespace gemmtune {
namespace {

using testing::ContainsRegex;

// Returns the words that the program offers in place of the last of `words`.
std::vector<std::string> Offered(CommandLine words) {
  words.insert(words.begin(), "--complete");
  std::vector<std::string> offered;
  for (const std::string& line : Split(RunCli(words).out, "\n")) {
    if (!line.empty()) offered.push_back(line.substr(0, line.find('\t')));
  }
  return offered;
}

TEST(Help, EachCommandShowsExamplesThatItTakes) {
  std::vector<std::string> commands = Offered({""});
  ASSERT_THAT(commands, testing::IsSupersetOf({"tune", "serve", "completion"}));
  commands.emplace_back();  // The empty name stands for the program itself.
  for (const std::string& command : commands) {
    const Outcome help =
        RunCli(command.empty() ? CommandLine{"--help"} : CommandLine{command, "--help"});
    int examples = 0;
    for (const std::string& line : Split(help.out.substr(help.out.find("\nExamples:\n")), "\n")) {
      if (!line.starts_with("gemmtune " + command)) continue;
      ++examples;
      if (line.ends_with("--help")) continue;
      std::vector<std::string> words = Split(Split(line, ">").front(), " ");
      std::vector<char*> argv(words.size());
      std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
      EXPECT_OK(ParseOptions(static_cast<int>(argv.size()), argv.data())) << line;
    }
    EXPECT_GT(examples, 0) << command;
  }
  EXPECT_THAT(RunCli({"--version"}).out, ContainsRegex("^gemmtune [0-9]+\\.[0-9]+\\.[0-9]+\n$"));
}

TEST(Completion, OffersEachVisibleFlagOnce) {
  using testing::Contains;
  using testing::Not;
  EXPECT_THAT(Offered({"tune", "-"}), AllOf(Contains("--out-dtype"), Not(Contains("--out_dtype"))));
  EXPECT_THAT(Offered({"serve", "-"}), AllOf(Contains("--listen"), Not(Contains("--private"))));
}

TEST(Completion, DoesNotTakeAValueForTheCommand) {
  EXPECT_THAT(Offered({"--db", "serve", "tune", "--layout", ""}),
              testing::ElementsAre("nt", "nn", "tn", "tt"));
}

TEST(Completion, OffersEveryOperation) {
  std::vector<std::string> names;
  for (int op = v1::OPERATION_GEMM; op <= v1::Operation_MAX; ++op)
    names.push_back(NameOf(static_cast<v1::Operation>(op)));
  EXPECT_THAT(Offered({"tune", "--op", ""}), testing::UnorderedElementsAreArray(names));
}

TEST(Completion, OffersOnlyTheTypesThatAFlagTakes) {
  EXPECT_THAT(Offered({"tune", "--scale-dtype", ""}), testing::ElementsAre("bf16", "f16"));
}

TEST(Completion, OffersEveryBuiltInFamily) {
  std::vector<std::string> names;
  for (const Family* family : BuiltInFamilies()) names.push_back(family->name());
  EXPECT_THAT(Offered({"tune", "--family", ""}), testing::UnorderedElementsAreArray(names));
}

TEST(Completion, OffersEveryNvidiaArchitecture) {
  std::vector<std::string> names;
  names.reserve(kNvidiaArchs.size());
  for (const NvidiaArch& arch : kNvidiaArchs)
    names.push_back(fmt::format("sm_{}", arch.capability));
  EXPECT_THAT(Offered({"compile", "--arch", "sm_"}), testing::IsSupersetOf(names));
}

// Each shell is run on a terminal and loads the script. A line is typed, then Tab and Enter, and a
// stand-in for the program says what it was given. The stand-in passes --complete on.
constexpr const char* kTypist = R"(
zmodload zsh/zpty
cd $1; export HOME=$1 XDG_CONFIG_HOME=$1 XDG_DATA_HOME=$1 TERM=dumb PATH=$1/bin:$PATH
zpty shell $2
zpty -w shell $3
for line in ${@:4}; do
  zpty -w shell $line$'\t'
  zpty -r shell answer '*<<*>>*' || exit 1
  print -r -- ${${answer##*<<}%%>>*}
done
zpty -d shell
)";

struct Shell {
  const char* name;
  const char* start;
  const char* load;
};

class CompletionTest : public testing::TestWithParam<Shell> {};

TEST_P(CompletionTest, CompletesCommandsFlagsValuesAndFiles) {
  const TemporaryDirectory home = Scratch();
  const Outcome script = RunCli({"completion", GetParam().name});
  ASSERT_TRUE(script.exit.ok()) << script.err;
  std::filesystem::create_directories(home.path() / "bin");
  std::filesystem::create_directories(home.path() / "my_folder");
  // Without it, fish starts reading every manual page.
  std::filesystem::create_directories(home.path() / "fish/generated_completions");
  ASSERT_OK(WriteFile(home.path() / "_gemmtune", script.out));
  ASSERT_OK(WriteFile(home.path() / "my_gemm.toml", ""));
  ASSERT_OK(WriteFile(home.path() / "bin/gemmtune", "#!/bin/sh\n[ \"$1\" = --complete ] && exec '" +
                                                        Cli({}).front() +
                                                        "' \"$@\"\necho \"<<${*%/}>>\"\n"));
  std::filesystem::permissions(home.path() / "bin/gemmtune", std::filesystem::perms::owner_all);

  const std::vector<std::pair<std::string, std::string>> cases = {
      {"tu", "tune"},
      {"--db store --json loo", "--db store --json lookup"},
      {"tune --bias --tri", "tune --bias --trial-timeout"},
      {"lookup --exh", "lookup --exh"},
      {"tune --op fp8_r", "tune --op fp8_rowwise"},
      {"tune --dtype=b", "tune --dtype=bf16"},
      {"tune --device cuda:", "tune --device cuda:0"},
      {"tune --kernel my_g", "tune --kernel my_gemm.toml"},
      {"tune --shape my_g", "tune --shape my_g"},
      {"compile --arch gfx95", "compile --arch gfx950"},
      {"compile --output my_", "compile --output my_folder"},
      {"batch --force my_g", "batch --force my_gemm.toml"},
      {"tune --kernel=my_g", "tune --kernel=my_gemm.toml"},
      {"tune --out_dtype in", "tune --out_dtype int32"},
      {"report -o my_g", "report -o my_gemm.toml"},
      {"serve --tls-cl", "serve --tls-client-ca"},
      {"serve --log-format j", "serve --log-format json"},
      {"completion z", "completion zsh"}};
  CommandLine command = {
      "/usr/bin/env", "timeout",        "120",          "zsh", "-fc", kTypist, "zsh",
      home.path(),    GetParam().start, GetParam().load};
  for (const auto& each : cases) command.push_back("gemmtune " + each.first);
  const Outcome typed = Program(command).Wait();
  ASSERT_TRUE(typed.exit.ok()) << typed.out << typed.err;
  std::vector<std::string> lines = Split(typed.out, "\n");
  ASSERT_EQ(lines.size(), cases.size() + 1) << typed.out;
  for (size_t i = 0; i < cases.size(); ++i) {
    // Some shells end a flag that takes a value with "=".
    if (lines[i].ends_with('=')) lines[i].pop_back();
    EXPECT_EQ(lines[i], cases[i].second);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Shells, CompletionTest,
    testing::Values(Shell{"bash", "bash --norc -i", "source ./_gemmtune"},
                    Shell{"zsh", "zsh -f -i", "fpath+=$PWD; autoload compinit; compinit -u -D"},
                    Shell{"fish", "fish -i", "source ./_gemmtune"}),
    [](const testing::TestParamInfo<Shell>& shell) { return shell.param.name; });

}  // namespace
}  // namespace gemmtune
