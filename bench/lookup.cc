// Lookup over loopback TCP with many winners stored: its rate against that of gRPC's health checks,
// and its 99th percentile with and without a sweep on the server's CPU.

#include <grpcpp/grpcpp.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <random>
#include <span>

#include "client/rpc/connection.h"
#include "client/rpc/grpc_status.h"
#include "gemmtune/v1/tuner.grpc.pb.h"
#include "grpc/health/v1/health.grpc.pb.h"
#include "kernels_src/family.h"
#include "tests/support/programs.h"
#include "tests/support/winners.h"

namespace gemmtune {
namespace {

using grpc::health::v1::Health;

constexpr int kRounds = 9;
constexpr int kRowCounts = 20;

// The default Hopper candidate of a decode shape, so that records are of their real size.
StatusOr<v1::Winner> TypicalWinner() {
  GT_ASSIGN_OR_RETURN(const v1::Device device, TypicalDevice("sm_90"));
  v1::Winner winner = RecordOf("shape=16x4096x4096", device);
  const Target target{.device = device, .problem = winner.problem()};
  for (const Family* family : BuiltInFamilies()) {
    for (const Config& config : family->Candidates(target)) {
      if (family->is_library() || family->Check(target, config).has_value()) continue;
      winner.set_family(family->name());
      winner.mutable_config()->insert(config.begin(), config.end());
      winner.set_sources(Sha256("sources"));
      *winner.mutable_plan()->mutable_steps() = family->MakePlan(target, config).steps();
      *winner.mutable_plan()->mutable_needs()->mutable_align() = target.problem.align();
      return winner;
    }
  }
  return Unmet("no family serves sm_90");
}

// Stores that many winners, and returns the request that finds each.
StatusOr<std::vector<v1::LookupRequest>> Fill(Connection& connection, int count) {
  GT_ASSIGN_OR_RETURN(v1::Winner winner, TypicalWinner());
  v1::Snapshot snapshot = SnapshotOf({});
  std::vector<v1::LookupRequest> requests(count);
  for (int i = 0; i < count; ++i) {
    const int rows = 8 * (1 + i % kRowCounts);
    winner.mutable_problem()->set_shape(0, rows);
    winner.mutable_problem()->set_shape(1, 64 * (1 + i / kRowCounts));
    winner.mutable_plan()->mutable_needs()->mutable_rows()->set_least(1);
    winner.mutable_plan()->mutable_needs()->mutable_rows()->set_most(rows);
    *snapshot.add_winners() = winner;
    *requests[i].mutable_problem() = winner.problem();
    *requests[i].mutable_device()->mutable_like() = winner.device();
  }
  GT_RETURN_IF_ERROR(connection.Import(snapshot).status());
  fmt::print("{} winners of {} bytes each\n", count, winner.ByteSizeLong());
  return requests;
}

// One client, with a connection of its own.
class Caller {
 public:
  Caller(const std::string& address, const std::vector<v1::LookupRequest>& requests, int seed)
      : requests_(requests), random_(seed) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    const auto channel =
        grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
    health_ = Health::NewStub(channel);
    tuner_ = v1::Tuner::NewStub(channel);
  }

  Status Check() {
    grpc::ClientContext context;
    grpc::health::v1::HealthCheckResponse response;
    return FromGrpc(health_->Check(&context, {}, &response));
  }

  Status Lookup() { return Ask(requests_[random_() % requests_.size()]); }

  Status Ask(const v1::LookupRequest& request) {
    grpc::ClientContext context;
    google::protobuf::Arena arena(arena_space_.data(), arena_space_.size());
    auto* const response = google::protobuf::Arena::CreateMessage<v1::LookupResponse>(&arena);
    return FromGrpc(tuner_->Lookup(&context, request, response));
  }

 private:
  const std::vector<v1::LookupRequest>& requests_;
  std::mt19937 random_;
  std::vector<char> arena_space_ = std::vector<char>(32 * kKiB);
  std::unique_ptr<Health::Stub> health_;
  std::unique_ptr<v1::Tuner::Stub> tuner_;
};

using Samples = std::vector<double>;

double Percentile(Samples samples, double fraction) {
  std::ranges::sort(samples);
  return samples[static_cast<size_t>(fraction * static_cast<double>(samples.size() - 1))];
}

// Every caller makes the call back to back while `go_on` says so. Returns each call's microseconds.
StatusOr<Samples> Load(std::span<Caller> callers, Status (Caller::*call)(),
                       const std::function<bool()>& go_on) {
  const auto run = [&](Caller& caller) -> StatusOr<Samples> {
    Samples micros;
    do {
      const Clock::time_point start = Clock::now();
      GT_RETURN_IF_ERROR((caller.*call)());
      micros.push_back(1e6 * SecondsSince(start));
    } while (go_on());
    return micros;
  };
  std::vector<std::future<StatusOr<Samples>>> threads;
  for (Caller& caller : callers)
    threads.push_back(std::async(std::launch::async, run, std::ref(caller)));
  Samples all;
  for (auto& thread : threads) {
    GT_ASSIGN_OR_RETURN(const Samples micros, thread.get());
    all.insert(all.end(), micros.begin(), micros.end());
  }
  return all;
}

std::function<bool()> For(double seconds) {
  return [seconds, start = Clock::now()] { return SecondsSince(start) < seconds; };
}

Status CompareRates(std::string_view keys, std::span<Caller> callers, double round_seconds) {
  Samples checks;
  Samples lookups;
  Samples ratios;
  for (int round = 0; round < kRounds; ++round) {
    GT_ASSIGN_OR_RETURN(const Samples checked, Load(callers, &Caller::Check, For(round_seconds)));
    GT_ASSIGN_OR_RETURN(const Samples found, Load(callers, &Caller::Lookup, For(round_seconds)));
    checks.push_back(static_cast<double>(checked.size()) / round_seconds);
    lookups.push_back(static_cast<double>(found.size()) / round_seconds);
    ratios.push_back(lookups.back() / checks.back());
  }
  fmt::print("{}, {} at once: {:.0f} health checks/s, {:.0f} lookups/s, ratio {:.2f}\n", keys,
             callers.size(), Percentile(checks, 0.5), Percentile(lookups, 0.5),
             Percentile(ratios, 0.5));
  return OkStatus();
}

// The sweep starts cold, so it compiles, checks, times and writes to the store.
Status CompareTails(std::span<Caller> callers, Connection& connection) {
  GT_ASSIGN_OR_RETURN(Samples idle, Load(callers, &Caller::Lookup, For(2)));
  v1::TuneRequest request;
  *request.mutable_problem() = ProblemOf("shape=512x512x512");
  request.mutable_device()->set_id("cpu");
  std::atomic<bool> sweeping = true;
  auto sweep = std::async(std::launch::async, [&] {
    Status status = connection.Tune(request).status();
    sweeping = false;
    return status;
  });
  const Clock::time_point start = Clock::now();
  GT_ASSIGN_OR_RETURN(const Samples busy,
                      Load(callers, &Caller::Lookup, [&] { return sweeping.load(); }));
  const double seconds = SecondsSince(start);
  GT_RETURN_IF_ERROR(sweep.get());
  GT_ASSIGN_OR_RETURN(const Samples after, Load(callers, &Caller::Lookup, For(2)));
  idle.insert(idle.end(), after.begin(), after.end());

  const double idle_p99 = Percentile(idle, 0.99);
  const double busy_p99 = Percentile(busy, 0.99);
  fmt::print(
      "p99 of {} at once: {:.0f} us idle, {:.0f} us during a sweep of {:.1f} s, ratio {:.2f}\n",
      callers.size(), idle_p99, busy_p99, seconds, busy_p99 / idle_p99);
  return OkStatus();
}

Status Run(int winners, int clients) {
  const TestServer server;
  GT_ASSIGN_OR_RETURN(const auto connection, Connection::Open({.server = server.address()}));
  GT_ASSIGN_OR_RETURN(const std::vector<v1::LookupRequest> requests, Fill(*connection, winners));
  std::vector<Caller> callers;
  callers.reserve(clients);
  for (int i = 0; i < clients; ++i) callers.emplace_back(server.address(), requests, i);
  const std::span<Caller> one = std::span(callers).first(1);

  // These rounds are short, so that few keys come up twice.
  GT_RETURN_IF_ERROR(CompareRates("new keys", one, 0.1));
  for (const v1::LookupRequest& request : requests) GT_RETURN_IF_ERROR(callers[0].Ask(request));
  GT_RETURN_IF_ERROR(CompareRates("keys asked for before", one, 0.5));
  GT_RETURN_IF_ERROR(CompareRates("keys asked for before", callers, 0.5));
  return CompareTails(one, *connection);
}

}  // namespace
}  // namespace gemmtune

int main() {
  const absl::Status status = gemmtune::Run(/*winners=*/100'000, /*clients=*/8);
  if (!status.ok()) fmt::print(stderr, "{}\n", status.ToString());
  return status.ok() ? 0 : 1;
}
