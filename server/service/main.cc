// gemmtune-server. `gemmtune serve` becomes this program, and clients start private copies of it.

#include <pwd.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <optional>

#include "base/secrets.h"
#include "base/sleep.h"
#include "base/text.h"
#include "db/postgres.h"
#include "server/jobs/worker_pool.h"
#include "server/service/lifetime.h"
#include "server/service/server.h"
#include "server/service/settings.h"
#include "server/telemetry/exporter.h"

namespace gemmtune {
namespace {

// How long a write may wait for another process's lock, once the server is stopping.
constexpr auto kTimeForLastWrites = std::chrono::seconds(1);
constexpr auto kQueueCheckInterval = std::chrono::milliseconds(200);
constexpr auto kDrainCheckInterval = std::chrono::milliseconds(20);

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

TunerOptions TunerOptionsOf(const ServerSettings& settings) {
  TunerOptions options;
  options.compilers = settings.compilers;
  options.compile_timeout_seconds = settings.limits.compile_seconds;
  options.compile_memory_bytes = settings.limits.compile_memory_mib * kMiB;
  options.longest_trial_seconds = settings.limits.trial_seconds;
  return options;
}

// The running server's parts.
class Parts {
 public:
  Status Start(const ServerSettings& settings) {
    // Opening may wait for a lock, and there is nothing yet to clean up.
    HoldStopSignals(false);
    StatusOr<NamedStore> opened =
        OpenStore(settings.db.empty() ? Environment("GEMMTUNE_DB") : settings.db);
    HoldStopSignals(true);
    GT_RETURN_IF_ERROR(opened.status());
    store_ = std::move(opened->store);
    GT_ASSIGN_OR_RETURN(tuner_, Tuner::Start(*store_, TunerOptionsOf(settings)));
    if (!settings.metrics.empty()) {
      GT_ASSIGN_OR_RETURN(exporter_, MetricsExporter::Start(*store_, settings.metrics));
      spdlog::info("serving metrics on http://{}/metrics", exporter_->address());
    }
    GT_ASSIGN_OR_RETURN(server_, Server::Start(*store_, *tuner_, settings));
    spdlog::info("serving the store {} on {}", Quoted(opened->name), server_->address());
    return OkStatus();
  }

  const std::string& address() const { return server_->address(); }

  void TakeTasks(const ServerSettings& settings) {
    crew_ = std::make_unique<WorkerPool>(
        *store_, *tuner_,
        WorkOptions{.allow_kernels = settings.access.allow_kernels,
                    .lease = std::chrono::seconds(settings.lease_seconds)});
    if (!settings.exit_when_empty) return;
    queue_watcher_ = std::jthread([this](const std::stop_token& stop) {
      while (crew_->HasWork().value_or(true)) {
        if (!SleepFor(kQueueCheckInterval, stop)) return;
      }
      spdlog::info("the queue has nothing for this server's devices");
      kill(getpid(), SIGTERM);
    });
  }

  // Lets the sweeps in hand finish, until the time is up or another signal comes.
  void Drain(double seconds) {
    queue_watcher_.request_stop();
    server_->Drain();
    crew_->Drain();
    spdlog::info("draining, for up to {} s", seconds);
    const Clock::time_point start = Clock::now();
    while (!(server_->IsIdle() && crew_->IsDrained()) && SecondsSince(start) < seconds) {
      if (StopSignalWithin(kDrainCheckInterval) != 0) return;
    }
  }

  void Stop() {
    spdlog::info("stopping");
    const std::jthread timer([this](const std::stop_token& stopped) {
      if (SleepFor(kTimeForLastWrites, stopped)) store_->StopWaiting();
    });
    queue_watcher_ = {};
    crew_ = nullptr;
    server_ = nullptr;
    exporter_ = nullptr;
    tuner_ = nullptr;
  }

 private:
  std::unique_ptr<Store> store_;
  std::unique_ptr<Tuner> tuner_;
  std::unique_ptr<MetricsExporter> exporter_;
  std::unique_ptr<Server> server_;
  std::unique_ptr<WorkerPool> crew_;
  std::jthread queue_watcher_;
};

Status ServePublicly(const ServerSettings& settings) {
  Parts parts;
  GT_RETURN_IF_ERROR(parts.Start(settings));
  if (settings.access.insecure) {
    spdlog::warn("with --insecure, the network is trusted with the code that launchers will run");
  }
  parts.TakeTasks(settings);
  std::printf("listening on %s\n", parts.address().c_str());
  std::fflush(stdout);
  if (WaitForStopSignal(0) == SIGTERM) parts.Drain(settings.drain_seconds);
  parts.Stop();
  return OkStatus();
}

Status ServePrivately(ServerSettings settings) {
  GT_ASSIGN_OR_RETURN(PrivateSocket socket, PrivateSocket::In(settings.private_directory));
  const Parent parent(std::move(socket));
  if (!parent.db().ok()) return OkStatus();  // The client has gone.
  settings.db = *parent.db();
  settings.listen = parent.address();
  Parts parts;
  const Status started = parts.Start(settings);
  parent.ReportStartUp(started);
  if (!started.ok()) return OkStatus();  // The client reports it.
  WaitForStopSignal(parent.pid());
  parts.Stop();
  return OkStatus();
}

// Returns the exit status.
int Report(const Status& status, LogFormat format) {
  if (status.ok()) return 0;
  if (format == LogFormat::kJson) {
    spdlog::error("{}", MessageOf(status));
  } else {
    std::fprintf(stderr, "gemmtune-server: %s\n", MessageOf(status).c_str());
  }
  return absl::IsInvalidArgument(status) ? 2 : 1;
}

int Main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  HidePasswords(argc, argv);
  const StatusOr<std::optional<ServerSettings>> parsed = ServerSettings::Parse(arguments);
  if (!parsed.ok() || !parsed->has_value()) return Report(parsed.status(), LogFormat::kText);
  const ServerSettings& settings = **parsed;

  StartLogging(settings.log_format, /*quiet=*/settings.is_private());
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  HoldStopSignals(true);
  return Report(settings.is_private() ? ServePrivately(settings) : ServePublicly(settings),
                settings.log_format);
}

}  // namespace
}  // namespace gemmtune

int main(int argc, char** argv) { return gemmtune::Main(argc, argv); }
