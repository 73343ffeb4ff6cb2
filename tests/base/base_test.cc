#include <fcntl.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <csignal>
#include <thread>

#include "base/channel.h"
#include "base/files.h"
#include "base/hash.h"
#include "base/process.h"
#include "base/shared_library.h"
#include "base/text.h"
#include "tests/support/matchers.h"

namespace gemmtune {
namespace {

using ::testing::ElementsAre;
using namespace std::chrono_literals;

TEST(Hash, MatchesThePublishedVector) {
  EXPECT_EQ(Sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(Text, QuotingEscapesAndCutsShort) {
  EXPECT_EQ(Quoted("a\"b\n\x1B"), R"("a\"b\n\x1b")");
  EXPECT_EQ(Quoted(std::string(500, 'x')), "\"" + std::string(200, 'x') + "...\"");
  EXPECT_EQ(Printable("a\tb\n\xFF\x1B and more", 6), "a\tb\n??");
}

TEST(Text, SizesAndTimesTakeTheFittingUnit) {
  EXPECT_EQ(FormatBytes(1023), "1023 B");
  EXPECT_EQ(FormatBytes(1.5 * kGiB), "1.5 GiB");
  EXPECT_EQ(FormatMicros(12.1), "12.10 us");
  EXPECT_EQ(FormatMicros(3400), "3.40 ms");
  EXPECT_EQ(FormatMicros(2e6), "2.00 s");
}

TEST(Text, SplittingTrimsAndKeepsEmptyParts) {
  EXPECT_THAT(Split(" a ,;b", ",;"), ElementsAre("a", "", "b"));
  EXPECT_THAT(ParseWholeNumbers("dims", "1, -2 3").value(), ElementsAre(1, -2, 3));
}

TEST(Text, OnlyWholeNumbersParse) {
  for (const char* text : {"", "4o96", "1.5", "1e3", "0x10", "--1"}) {
    EXPECT_THAT(ParseWholeNumber("K", text), IsError(StatusCode::kInvalidArgument, "not a whole"));
  }
  EXPECT_THAT(ParseWholeNumber("K", "9223372036854775808"),
              IsError(StatusCode::kInvalidArgument, "too large"));
}

RC_GTEST_PROP(Text, AnyNumberComesBack, (int64_t value)) {
  RC_ASSERT(ParseWholeNumber("x", std::to_string(value)).value() == value);
}

class Files : public testing::Test {
 protected:
  Path In(const char* name) const { return directory_.path() / name; }
  ptrdiff_t Count() const {
    return std::distance(std::filesystem::directory_iterator(directory_.path()), {});
  }

  TemporaryDirectory directory_ = TemporaryDirectory::Create().value();
};

TEST_F(Files, AWriteReplacesTheContentsAndLeavesNothingElse) {
  const std::string bytes(100'000, '\0');
  ASSERT_OK(WriteFile(In("file"), "old"));
  ASSERT_OK(WriteFile(In("file"), bytes));
  EXPECT_TRUE(ReadFile(In("file")).value() == bytes);
  EXPECT_EQ(Count(), 1);
}

TEST_F(Files, AFailedWriteLeavesNoDraft) {
  std::filesystem::create_directory(In("folder"));
  EXPECT_THAT(WriteFile(In("folder"), "x"), IsError(StatusCode::kFailedPrecondition, "folder"));
  EXPECT_EQ(Count(), 1);
}

TEST_F(Files, AWriteGoesThroughALink) {
  ASSERT_OK(WriteFile(In("file"), "old"));
  std::filesystem::create_symlink("file", In("link"));
  ASSERT_OK(WriteFile(In("link"), "new"));
  EXPECT_EQ(ReadFile(In("file")).value(), "new");
}

TEST_F(Files, AWriteGoesIntoAPipeAndDoesNotReplaceIt) {
  ASSERT_EQ(mkfifo(In("pipe").c_str(), 0600), 0);
  const Descriptor reader(open(In("pipe").c_str(), O_RDONLY | O_NONBLOCK));
  ASSERT_OK(WriteFile(In("pipe"), "text"));
  EXPECT_EQ(ReadToEnd(reader).value(), "text");
}

TEST_F(Files, AFailedReadNamesTheFileAndTheCause) {
  EXPECT_THAT(ReadFile(In("gone")), IsError(StatusCode::kInvalidArgument, "gone\": No such file"));
  EXPECT_THAT(ReadFile(directory_.path()), IsError(StatusCode::kInvalidArgument, "Is a directory"));
}

TEST_F(Files, ATemporaryDirectoryIsPrivateAndGoesWithItsContents) {
  const Path path = directory_.path();
  EXPECT_EQ(std::filesystem::status(path).permissions(), std::filesystem::perms::owner_all);
  ASSERT_OK(WriteFile(In("file"), "x"));
  directory_ = TemporaryDirectory::Create().value();
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST(InstallPrefix, HoldsThisProgram) {
  EXPECT_TRUE(std::filesystem::equivalent(InstallPrefix() / "bin/base_test", "/proc/self/exe"));
}

std::array<Channel, 2> ConnectedChannels() {
  std::array<int, 2> ends{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  return {Channel(Descriptor(ends[0])), Channel(Descriptor(ends[1]))};
}

TEST(Channel, KeepsMessagesWholeAndInOrder) {
  const std::array<Channel, 2> ends = ConnectedChannels();
  const std::vector<std::string> messages = {"first", "", std::string(3 * kMiB, 'x'), "last"};
  const std::jthread sender([&] {
    for (const std::string& message : messages) EXPECT_OK(ends[0].Send(message));
  });
  for (const std::string& message : messages) EXPECT_TRUE(ends[1].Receive().value() == message);
}

TEST(Channel, AWaitEndsAtItsDeadlineOrWhenCancelled) {
  const std::array<Channel, 2> ends = ConnectedChannels();
  EXPECT_EQ(ends[0].Receive({}, Clock::now()).status().code(), StatusCode::kDeadlineExceeded);
  std::stop_source stop;
  const std::jthread canceller([&] { stop.request_stop(); });
  EXPECT_EQ(ends[1].Receive(stop.get_token()).status().code(), StatusCode::kCancelled);
}

TEST(Channel, AHangUpFailsBothDirections) {
  const std::array<Channel, 2> ends = ConnectedChannels();
  ends[0].HangUp();
  ends[1].WaitForHangUp();
  EXPECT_EQ(ends[1].Receive().status().code(), StatusCode::kUnavailable);
  EXPECT_EQ(ends[1].Send("x").code(), StatusCode::kUnavailable);
}

TEST(Process, ArgumentsReachAProgramAsTheyAre) {
  ASSERT_OK_AND_ASSIGN(const Finished finished, RunProgram({"printf", "%s", "$HOME; `a` *"}));
  EXPECT_TRUE(finished.exit.ok());
  EXPECT_EQ(finished.output, "$HOME; `a` *");
}

TEST(Process, SaysHowAProgramEnded) {
  const Finished failed = RunProgram({"sh", "-c", "echo out; echo error >&2; exit 3"}).value();
  EXPECT_EQ(failed.exit.Describe(), "exited with status 3");
  EXPECT_EQ(failed.output, "out\nerror\n");
  EXPECT_EQ(RunProgram({"sh", "-c", "kill -TERM $$"})->exit.Describe(), "was killed by SIGTERM");
  EXPECT_THAT(RunProgram({"no-such-program"}),
              IsError(StatusCode::kFailedPrecondition, "cannot run \"no-such-program\""));
}

TEST(Child, TalksOverItsChannelAndEndsWhenThatHangsUp) {
  ASSERT_OK_AND_ASSIGN(const auto child, Child::Start({"sh", "-c", "cat <&3 >&3"}));
  ASSERT_OK(child->channel().Send("echo"));
  EXPECT_EQ(child->channel().Receive().value(), "echo");
  child->channel().HangUp();
  EXPECT_TRUE(child->Kill(60s).ok());
}

// The channel stays open for as long as any process that inherited it lives.
TEST(Child, TakesItsOwnChildrenWithIt) {
  ASSERT_OK_AND_ASSIGN(const auto child,
                       Child::Start({"sh", "-c", R"(sleep 100 & printf '\0\0\0\0' >&3; wait)"}));
  ASSERT_OK(child->channel().Receive());
  EXPECT_EQ(child->Kill().signal, SIGKILL);
  EXPECT_EQ(child->channel().Receive({}, Clock::now() + 60s).status().code(),
            StatusCode::kUnavailable);
}

TEST(Child, AnAbsurdLengthCountsAsItsEnd) {
  ASSERT_OK_AND_ASSIGN(const auto child, Child::Start({"sh", "-c", "printf zzzz >&3; sleep 100"}));
  EXPECT_EQ(child->channel().Receive({}, Clock::now() + 60s).status().code(),
            StatusCode::kUnavailable);
}

TEST(SharedLibrary, BindsSymbolsOfTheFirstNameThatIsFound) {
  ASSERT_OK_AND_ASSIGN(SharedLibrary library, SharedLibrary::Find({"libnone.so", "libm.so.6"}));
  double (*function)(double) = library["cbrt"];
  ASSERT_OK(library.status());
  EXPECT_EQ(function(8), 2);
  function = library["missing"];
  EXPECT_THAT(library.status(), IsError(StatusCode::kFailedPrecondition, "has no missing"));
}

TEST(SharedLibrary, NamesWhatWasNotFound) {
  EXPECT_THAT(SharedLibrary::Find({"liba.so", "libb.so"}),
              IsError(StatusCode::kFailedPrecondition, "liba.so or libb.so was not found"));
}

}  // namespace
}  // namespace gemmtune
