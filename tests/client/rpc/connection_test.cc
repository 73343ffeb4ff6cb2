// The client, against servers that are down, frozen, restarted or its own.

#include "client/rpc/connection.h"

#include <sys/wait.h>
#include <unistd.h>

#include "tests/support/matchers.h"
#include "tests/support/programs.h"
#include "tests/support/winners.h"

namespace gemmtune {
namespace {

using namespace std::chrono_literals;
using testing::IsEmpty;
using testing::SizeIs;

int SocketsOf(pid_t pid) {
  int sockets = 0;
  std::error_code gone;
  for (const auto& entry : std::filesystem::directory_iterator(fmt::format("/proc/{}/fd", pid))) {
    sockets += entry.is_socket(gone) ? 1 : 0;
  }
  return sockets;
}

TEST(Connection, RejectsAMalformedEndpoint) {
  for (const char* address : {"localhost", ":1", "localhost:", "localhost:65536", "localhost:-1",
                              "http://localhost:1", "::1:1", "unix:"}) {
    EXPECT_THAT(Connection::Open({.server = address}).status(),
                IsError(StatusCode::kInvalidArgument, "HOST:PORT"));
  }
  EXPECT_THAT(Connection::Open({.server = "localhost:1", .db = "x"}).status(),
              IsError(StatusCode::kInvalidArgument, "mutually exclusive"));
}

TEST(Connection, ReportsAServerThatIsDownAndFindsItAgain) {
  TestServer server;
  server.Kill();
  ASSERT_OK_AND_ASSIGN(const auto connection, Connection::Open({.server = server.address()}));
  EXPECT_THAT(connection->ListDevices().status(), IsError(StatusCode::kUnavailable, "refused"));
  server.Restart();
  EXPECT_TRUE(Eventually([&] { return connection->ListDevices().ok(); }));
  server.Restart();
  EXPECT_OK(connection->ListDevices());
}

TEST(Connection, GivesUpOnAFrozenServer) {
  TestServer server;
  ASSERT_OK_AND_ASSIGN(const auto warm, Connection::Open({.server = server.address()}));
  ASSERT_OK_AND_ASSIGN(const auto cold, Connection::Open({.server = server.address()}));
  ASSERT_OK(warm->ListDevices());
  kill(server.program().pid(), SIGSTOP);
  waitpid(server.program().pid(), nullptr, WUNTRACED);

  for (Connection* connection : {warm.get(), cold.get()}) {
    EXPECT_THAT(connection->ListDevices(CallLimits::Within(50ms)).status(),
                IsError(StatusCode::kDeadlineExceeded, ""));
  }
  EXPECT_THAT(cold->ListDevices().status(), IsError(StatusCode::kUnavailable, "does not answer"));
}

TEST(Connection, ClosesTheSocketsOfHandshakesThatItGaveUpOn) {
  TestServer server;
  const int before = SocketsOf(getpid());
  ASSERT_OK_AND_ASSIGN(auto kept, Connection::Open({.server = server.address()}));
  ASSERT_OK_AND_ASSIGN(auto destroyed, Connection::Open({.server = server.address()}));
  kill(server.program().pid(), SIGSTOP);
  waitpid(server.program().pid(), nullptr, WUNTRACED);
  for (Connection* connection : {kept.get(), kept.get(), destroyed.get()}) {
    EXPECT_FALSE(connection->ListDevices(CallLimits::Within(100ms)).ok());
  }
  destroyed = nullptr;

  kill(server.program().pid(), SIGCONT);
  ASSERT_TRUE(Eventually([&] { return kept->ListDevices().ok(); }));
  EXPECT_TRUE(Eventually([&] { return SocketsOf(getpid()) == before + 1; }, 30s))
      << SocketsOf(getpid()) - before << " sockets are open";
}

TEST(Connection, RestartsItsPrivateServerAndEndsIt) {
  const TemporaryDirectory directory = Scratch();
  ASSERT_OK_AND_ASSIGN(auto connection, Connection::Open({.db = directory.path() / "store.db"}));
  ASSERT_OK(connection->Import(SnapshotOf({RecordOf("shape=8x8x8")})));
  const std::vector<pid_t> servers = DescendantsOf(getpid());
  ASSERT_THAT(servers, SizeIs(1));
  kill(servers[0], SIGKILL);
  ASSERT_TRUE(Eventually([&] { return !IsRunning(servers[0]); }));

  ASSERT_OK_AND_ASSIGN(const auto listed, connection->ListWinners({}));
  EXPECT_EQ(listed.winners_size(), 1);
  connection = nullptr;
  EXPECT_THAT(DescendantsOf(getpid()), IsEmpty());
}

TEST(Connection, AForkedChildLeavesThePrivateServerAlone) {
  const TemporaryDirectory directory = Scratch();
  ASSERT_OK_AND_ASSIGN(auto connection, Connection::Open({.db = directory.path() / "store.db"}));
  const std::vector<pid_t> servers = DescendantsOf(getpid());
  const pid_t child = fork();
  if (child == 0) {
    connection = nullptr;
    _exit(0);
  }
  waitpid(child, nullptr, 0);
  EXPECT_OK(connection->ListDevices());
  EXPECT_EQ(DescendantsOf(getpid()), servers);
}

TEST(Connection, ReportsWhyItsPrivateServerDidNotStart) {
  const TemporaryDirectory directory = Scratch();
  const Path notes = directory.path() / "notes.txt";
  ASSERT_OK(WriteFile(notes, "Buy milk."));
  EXPECT_THAT(Connection::Open({.db = notes}).status(),
              IsError(StatusCode::kFailedPrecondition, "not a gemmtune database"));
  EXPECT_THAT(DescendantsOf(getpid()), IsEmpty());
}

}  // namespace
}  // namespace gemmtune
