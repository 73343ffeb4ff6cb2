#include "tests/support/postgres.h"

#include <netinet/in.h>
#include <pwd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <stdexcept>

namespace gemmtune {
namespace {

// Debian keeps the server's programs off the PATH, in a directory for each version.
std::string Tool(const std::string& name) {
  std::string newest = name;
  std::error_code ignored;
  for (const auto& version : std::filesystem::directory_iterator("/usr/lib/postgresql", ignored)) {
    const Path bin = version.path() / "bin";
    if (exists(bin / "postgres") && (newest == name || bin / name > newest)) newest = bin / name;
  }
  return newest;
}

// PostgreSQL refuses to run as root.
CommandLine Unprivileged(const CommandLine& command) {
  CommandLine whole = {"setpriv", "--pdeathsig=QUIT"};
  if (geteuid() == 0)
    whole.insert(whole.end(), {"--reuid=postgres", "--regid=postgres", "--clear-groups"});
  whole.insert(whole.end(), command.begin(), command.end());
  return whole;
}

void HandOver(const Path& path) {
  if (geteuid() != 0) return;
  const passwd* const user = getpwnam("postgres");
  if (user == nullptr || chown(path.c_str(), user->pw_uid, user->pw_gid) != 0) {
    throw std::runtime_error("there is no user postgres; install the package postgresql");
  }
}

int FreePort() {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* const generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof(address);
  if (bind(probe.get(), generic, size) != 0 || getsockname(probe.get(), generic, &size) != 0) {
    throw std::runtime_error("there is no free port");
  }
  return ntohs(address.sin_port);
}

std::string OutputOf(const CommandLine& command) {
  const Outcome outcome = Program(command).Wait();
  if (!outcome.exit.ok()) throw std::runtime_error(command[0] + " failed: " + outcome.err);
  return outcome.out;
}

}  // namespace

TestPostgres::TestPostgres() {
  const Path password = directory_.path() / "password";
  if (!WriteFile(password, kPassword).ok()) throw std::runtime_error("cannot write the password");
  HandOver(directory_.path());
  HandOver(password);
  OutputOf(Unprivileged({Tool("initdb"), "--no-sync", "--no-locale", "--encoding=UTF8",
                         "--wal-segsize=1", "--username=tester", "--auth=scram-sha-256", "--pwfile",
                         password, directory_.path() / "data"}));
  port_ = FreePort();
  Start();
}

std::string TestPostgres::url() const {
  return fmt::format("postgresql://tester:{}@127.0.0.1:{}/postgres", kPassword, port_);
}

std::string TestPostgres::Run(const std::string& sql) const {
  return OutputOf({Tool("psql"), "--no-psqlrc", "--quiet", "--tuples-only", "--no-align",
                   "--command", sql, url()});
}

void TestPostgres::Crash() {
  Thaw();
  program_->Stop(SIGQUIT);
}

void TestPostgres::Freeze() {
  kill(program_->pid(), SIGSTOP);  // First, so that it starts no more.
  frozen_ = DescendantsOf(program_->pid());
  for (const pid_t pid : frozen_) kill(pid, SIGSTOP);
  frozen_.push_back(program_->pid());
}

void TestPostgres::Thaw() {
  for (const pid_t pid : std::exchange(frozen_, {})) kill(pid, SIGCONT);
}

void TestPostgres::Start() {
  program_ = std::make_unique<Program>(
      Unprivileged({Tool("postgres"), "-D", directory_.path() / "data", "-p", std::to_string(port_),
                    "--listen_addresses=127.0.0.1", "--unix_socket_directories=", "--fsync=off",
                    "--shared_buffers=32MB"}));
  const auto ready = [&] { return program_->err().find("ready to accept") != std::string::npos; };
  Eventually([&] { return ready() || !IsRunning(program_->pid()); });
  if (!ready()) throw std::runtime_error("PostgreSQL did not start: " + program_->err());
}

}  // namespace gemmtune
