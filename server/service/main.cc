// gemmtune-server. `gemmtune serve` becomes this program, and clients start private copies of it.

#include <pwd.h>
#include <spdlog/cfg/env.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>
#include <cstdio>
#include <optional>

#include "base/sleep.h"
#include "base/text.h"
#include "db/postgres.h"
#include "server/jobs/crew.h"
#include "server/service/lifetime.h"
#include "server/service/server.h"

namespace gemmtune {
namespace {

// How long a write may wait for another process's lock, once the server is stopping.
constexpr auto kTimeForLastWrites = std::chrono::seconds(1);
constexpr auto kQueueCheckInterval = std::chrono::milliseconds(200);

struct Options {
  std::string listen = "127.0.0.1:7466";
  std::string db;
  int compilers = 0;
  int lease_seconds = 30;
  bool exit_when_empty = false;
  std::string private_directory;
};

StatusOr<Path> StorePath(const std::string& db) {
  if (!db.empty()) return Path(db);
  Path cache = Environment("XDG_CACHE_HOME");
  if (!cache.is_absolute()) {
    std::string home = Environment("HOME");
    if (const passwd* const user = home.empty() ? getpwuid(getuid()) : nullptr) home = user->pw_dir;
    if (home.empty())
      return Unmet("there is no place for the store; set XDG_CACHE_HOME, or use --db");
    cache = Path(home) / ".cache";
  }
  return cache / "gemmtune" / "gemmtune.db";
}

struct NamedStore {
  std::unique_ptr<Store> store;
  std::string name;  // It holds no password.
};

StatusOr<NamedStore> OpenStore(const std::string& db) {
  NamedStore opened;
  if (IsUrl(db)) {
    GT_ASSIGN_OR_RETURN(opened.name, PublicPartOf(db));
    GT_ASSIGN_OR_RETURN(opened.store, Store::Connect(db));
  } else {
    GT_ASSIGN_OR_RETURN(opened.name, StorePath(db));
    GT_ASSIGN_OR_RETURN(opened.store, Store::Open(opened.name));
  }
  return opened;
}

// The running server's parts.
class Parts {
 public:
  Status Start(const Options& options, const std::string& address) {
    GT_RETURN_IF_ERROR(CheckAddress(address));
    // Opening may wait for a lock, and there is nothing yet to clean up.
    HoldStopSignals(false);
    StatusOr<NamedStore> opened = OpenStore(options.db);
    HoldStopSignals(true);
    GT_RETURN_IF_ERROR(opened.status());
    store_ = std::move(opened->store);
    GT_ASSIGN_OR_RETURN(tuner_, Tuner::Start(*store_, {.compilers = options.compilers}));
    const bool is_private = !options.private_directory.empty();
    GT_ASSIGN_OR_RETURN(server_, Server::Start(*store_, *tuner_, address, is_private));
    spdlog::info("serving the store {} on {}", Quoted(opened->name), server_->address());
    return OkStatus();
  }

  const std::string& address() const { return server_->address(); }

  void TakeTasks(const Options& options) {
    crew_ = std::make_unique<Crew>(
        *store_, *tuner_, WorkOptions{.lease = std::chrono::seconds(options.lease_seconds)});
    if (!options.exit_when_empty) return;
    queue_watcher_ = std::jthread([this](const std::stop_token& stop) {
      while (crew_->HasWork().value_or(true)) {
        if (!SleepFor(kQueueCheckInterval, stop)) return;
      }
      spdlog::info("the queue has nothing for this server's devices");
      kill(getpid(), SIGTERM);
    });
  }

  void Stop() {
    spdlog::info("stopping");
    const std::jthread timer([this](const std::stop_token& stopped) {
      if (SleepFor(kTimeForLastWrites, stopped)) store_->StopWaiting();
    });
    queue_watcher_ = {};
    crew_ = nullptr;
    server_ = nullptr;
    tuner_ = nullptr;
  }

 private:
  std::unique_ptr<Store> store_;
  std::unique_ptr<Tuner> tuner_;
  std::unique_ptr<Server> server_;
  std::unique_ptr<Crew> crew_;
  std::jthread queue_watcher_;
};

Status ServePublicly(const Options& options) {
  Parts parts;
  GT_RETURN_IF_ERROR(parts.Start(options, options.listen));
  parts.TakeTasks(options);
  std::printf("listening on %s\n", parts.address().c_str());
  std::fflush(stdout);
  WaitForStopSignal(0);
  parts.Stop();
  return OkStatus();
}

Status ServePrivately(const Options& options) {
  GT_ASSIGN_OR_RETURN(PrivateSocket socket, PrivateSocket::In(options.private_directory));
  const Parent parent(std::move(socket));
  Parts parts;
  const Status started = parts.Start(options, parent.address());
  parent.ReportStartUp(started);
  if (!started.ok()) return OkStatus();  // The client reports it.
  WaitForStopSignal(parent.pid());
  parts.Stop();
  return OkStatus();
}

int Main(int argc, char** argv) {
  Options options;
  CLI::App app("Serves gemmtune's tuner over gRPC.", "gemmtune-server");
  app.add_option("--listen", options.listen, "HOST:PORT or unix:PATH; port 0 picks a free one")
      ->capture_default_str();
  app.add_option("--db", options.db,
                 "A file or postgresql://...; by default under $XDG_CACHE_HOME");
  app.add_option("--compilers", options.compilers, "How many may run at once; 0 is one a processor")
      ->check(CLI::Range(0, 1024));
  app.add_option("--lease", options.lease_seconds, "The seconds that a silent server keeps a task")
      ->check(CLI::Range(1, 86400))
      ->capture_default_str();
  app.add_flag("--exit-when-empty,--exit_when_empty", options.exit_when_empty,
               "Exit once no job has a task left for this server's devices");
  app.add_option("--private", options.private_directory)->group("");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  const bool is_private = !options.private_directory.empty();
  spdlog::set_default_logger(spdlog::stderr_color_mt("gemmtune"));
  spdlog::set_level(is_private ? spdlog::level::err : spdlog::level::info);
  spdlog::cfg::load_env_levels();
  std::signal(SIGPIPE, SIG_IGN);
  HoldStopSignals(true);

  const Status status = is_private ? ServePrivately(options) : ServePublicly(options);
  if (status.ok()) return 0;
  std::fprintf(stderr, "gemmtune-server: %s\n", MessageOf(status).c_str());
  return absl::IsInvalidArgument(status) ? 2 : 1;
}

}  // namespace
}  // namespace gemmtune

int main(int argc, char** argv) { return gemmtune::Main(argc, argv); }
