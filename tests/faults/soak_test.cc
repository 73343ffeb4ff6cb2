// A server under many clients for a long time: five minutes, or $GEMMTUNE_SOAK_SECONDS.
#include <unistd.h>

#include <random>
#include <semaphore>
#include <sstream>
#include <thread>

#include "base/sleep.h"
#include "tests/support/matchers.h"
#include "tests/support/requests.h"
#include "tests/support/scrape.h"

namespace gemmtune {
namespace {

using namespace std::chrono_literals;

constexpr int kClients = 64;
constexpr int kSpells = 5;
constexpr int kTunedProblems = 8;

// It says what a server and its children use.
struct Usage {
  int64_t bytes = 0;
  int64_t threads = 0;
  int64_t descriptors = 0;
  int64_t processes = 0;

  static Usage Of(pid_t server) {
    Usage usage;
    std::vector<pid_t> family = DescendantsOf(server);
    family.push_back(server);
    for (const pid_t pid : family) {
      const Path directory = fmt::format("/proc/{}", pid);
      int64_t size = 0;
      int64_t resident = 0;
      int64_t from_files = 0;
      std::istringstream(ReadFile(directory / "statm").value_or("")) >> size >> resident >>
          from_files;
      usage.bytes += (resident - from_files) * getpagesize();
      usage.threads += EntriesOf(directory / "task");
      usage.descriptors += EntriesOf(directory / "fd");
      ++usage.processes;
    }
    return usage;
  }

  static int64_t EntriesOf(const Path& directory) {
    std::error_code gone;
    return std::distance(std::filesystem::directory_iterator(directory, gone), {});
  }

  // The allowances are for pools that fill and empty by chance. Between the first spell and the
  // last come thousands of each kind of call and hundreds of sweeps.
  bool IsLevelWith(const Usage& first) const {
    return bytes <= first.bytes + 12 * kMiB && threads <= first.threads + 16 &&
           descriptors <= first.descriptors + 24 && processes <= first.processes + 2;
  }

  std::string Describe() const {
    return fmt::format("{}, {} threads, {} descriptors, {} processes",
                       FormatBytes(static_cast<double>(bytes)), threads, descriptors, processes);
  }
};

v1::TuneRequest Tuned(uint32_t which) {
  return QuickTuning(fmt::format("shape=1x8x{}", 16 + which % kTunedProblems));
}

class Client {
 public:
  // `patience` is held by those who wait for the device, or soon all would.
  Client(const TestServer& server, std::counting_semaphore<>& patience, uint32_t seed)
      : server_(server), patience_(patience), random_(seed) {}

  void Run(const std::stop_token& stop) {
    while (SleepFor(std::chrono::milliseconds(random_() % 150), stop)) {
      const uint32_t dice = random_() % 100;
      if (dice < 60) {
        EXPECT_OK(connection_->Lookup(LookupOf(Tuned(random_()))));
      } else if (dice < 75) {
        Miss();
      } else if (dice < 85) {
        EXPECT_OK(connection_->Tune(Tuned(random_())));
      } else if (dice < 95) {
        GiveUpAtADeadline();
      } else if (dice < 97) {
        connection_ = ConnectTo(server_);
      } else if (patience_.try_acquire()) {
        SweepOrCancel();
        patience_.release();
      }
    }
  }

 private:
  v1::TuneRequest Forced() {
    v1::TuneRequest request = Tuned(random_());
    request.mutable_effort()->set_force(true);
    request.mutable_effort()->set_budget_seconds(1000 + random_() % 4);  // Only some are shared.
    return request;
  }

  void Miss() {
    const v1::TuneRequest untuned = QuickTuning(fmt::format("shape=1x9x{}", 1 + random_() % 500));
    EXPECT_THAT(connection_->Lookup(LookupOf(untuned)),
                IsError(StatusCode::kNotFound, "no winner"));
  }

  void GiveUpAtADeadline() {
    const CallLimits limits = CallLimits::Within(std::chrono::milliseconds(1 + random_() % 50));
    const Status status = connection_->Tune(Forced(), limits).status();
    EXPECT_TRUE(status.ok() || absl::IsDeadlineExceeded(status)) << status;
  }

  void SweepOrCancel() {
    const bool cancels = random_() % 3 == 0;
    const std::stop_source cancel;
    const auto on_progress = [&](const v1::Progress& progress) {
      if (cancels && progress.phase() != v1::PHASE_WAITING) cancel.request_stop();
    };
    const Status status =
        connection_->Tune(Forced(), {.stop = cancel.get_token()}, on_progress).status();
    EXPECT_TRUE(status.ok() || (cancels && absl::IsCancelled(status))) << status;
  }

  const TestServer& server_;
  std::counting_semaphore<>& patience_;
  std::mt19937 random_;
  std::unique_ptr<Connection> connection_ = ConnectTo(server_);
};

void RunClients(const TestServer& server, Clock::duration time, uint32_t seed) {
  std::counting_semaphore<> patience(4);
  std::vector<std::jthread> clients(kClients);
  for (std::jthread& client : clients) {
    client = std::jthread([&, own = seed++](const std::stop_token& stop) {
      Client(server, patience, own).Run(stop);
    });
  }
  std::this_thread::sleep_for(time);
  for (std::jthread& client : clients) client.request_stop();
}

bool IsIdle(TestServer& server) {
  const std::map<std::string, double> metrics = Scrape(server);
  return metrics.at("gemmtune_sweeps_running") + metrics.at("gemmtune_sweeps_waiting") +
             metrics.at(R"(gemmtune_calls_in_flight{method="Tune"})") ==
         0;
}

TEST(Soak, LeavesMemoryThreadsAndDescriptorsFlat) {
  const std::chrono::milliseconds time =
      ParseWholeNumber("the time", Environment("GEMMTUNE_SOAK_SECONDS")).value_or(300) * 1s;
  TestServer server({}, {}, WithMetrics());
  const pid_t pid = server.program().pid();
  for (int i = 0; i < kTunedProblems; ++i) ASSERT_OK(ConnectTo(server)->Tune(Tuned(i)));

  // The first spell fills the pools and caches.
  Usage first;
  for (int spell = 0; spell < kSpells; ++spell) {
    RunClients(server, time / kSpells, spell * kClients);
    ASSERT_TRUE(Eventually([&] { return IsIdle(server); }));
    std::this_thread::sleep_for(1s);  // The last connections close meanwhile.
    Usage usage = Usage::Of(pid);
    if (spell == 0) first = usage;
    EXPECT_TRUE(Eventually([&] { return (usage = Usage::Of(pid)).IsLevelWith(first); }, 40s));
    fmt::print("after spell {}: {}\n", spell + 1, usage.Describe());
  }

  const std::map<std::string, double> metrics = Scrape(server);
  for (const char* name :
       {R"(gemmtune_lookup_hits_total{match="exact"})", "gemmtune_lookup_misses_total",
        R"(gemmtune_calls_total{code="CANCELLED",method="Tune"})",
        R"(gemmtune_sweeps_total{outcome="stored"})",
        R"(gemmtune_sweeps_total{outcome="cancelled"})"}) {
    EXPECT_GT(metrics.at(name), kTunedProblems) << name;
    fmt::print("{} {}\n", name, metrics.at(name));
  }
  EXPECT_EQ(metrics.at(R"(gemmtune_sweeps_total{outcome="failed"})"), 0);
  EXPECT_TRUE(server.Stop().exit.ok());
}

}  // namespace
}  // namespace gemmtune
