#include "client/rpc/connection.h"

#include <grpcpp/grpcpp.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <optional>

#include "base/hash.h"
#include "base/text.h"
#include "client/rpc/grpc_status.h"
#include "client/rpc/private_server.h"
#include "client/rpc/protocol.h"
#include "gemmtune/v1/tuner.grpc.pb.h"

namespace gemmtune {
namespace {

using Stub = v1::Tuner::Stub;
using std::chrono::milliseconds;

constexpr milliseconds kTimeToConnect{1500};
constexpr milliseconds kShortestBackOff{50};
constexpr milliseconds kLongestBackOff{1000};
constexpr milliseconds kCheckInterval{20};

// gRPC takes times on the system's clock only.
std::chrono::system_clock::time_point OnSystemClock(Clock::time_point time) {
  return std::chrono::system_clock::now() + (time - Clock::now());
}

Status CheckLimits(const CallLimits& limits) {
  if (limits.stop.stop_requested()) return absl::CancelledError("cancelled");
  if (Clock::now() >= limits.deadline) return absl::DeadlineExceededError("no answer in time");
  return OkStatus();
}

std::shared_ptr<grpc::Channel> NewChannel(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepAliveInterval.count());
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // Without a scheme, a host that is called "dns" or "xds" would be taken for one.
  const std::string target = SocketPathOf(address).empty() ? "dns:///" + address : address;
  return grpc::CreateCustomChannel(target, grpc::InsecureChannelCredentials(), arguments);
}

// A channel, and the private server at its other end if there is one.
struct Link {
  std::unique_ptr<PrivateServer> server;
  std::shared_ptr<grpc::Channel> channel;
  std::unique_ptr<Stub> stub;
};

// Keeps a link to an endpoint. A broken one is replaced, since gRPC's own reconnecting makes
// progress only every few seconds in a process that has no call in flight.
class Dialer {
 public:
  struct Line {
    std::shared_ptr<Link> link;
    bool fresh = false;
  };

  explicit Dialer(Endpoint endpoint) : endpoint_(std::move(endpoint)) {}

  StatusOr<Line> Get(const CallLimits& limits) {
    std::unique_lock lock(mutex_, std::defer_lock);
    do {
      GT_RETURN_IF_ERROR(CheckLimits(limits));
    } while (!lock.try_lock_until(OnSystemClock(Clock::now() + kCheckInterval)));
    if (link_ != nullptr) return Line{.link = link_};
    if (Clock::now() < next_attempt_) return last_failure_;

    StatusOr<std::shared_ptr<Link>> link = Dial(limits);
    if (!link.ok()) {
      GT_RETURN_IF_ERROR(CheckLimits(limits));
      back_off_ = std::clamp(2 * back_off_, kShortestBackOff, kLongestBackOff);
      next_attempt_ = Clock::now() + back_off_;
      return last_failure_ = link.status();
    }
    back_off_ = {};
    link_ = *std::move(link);
    return Line{.link = link_, .fresh = true};
  }

  // Says that a call on `link` was UNAVAILABLE, and returns the error to report.
  Status Drop(const std::shared_ptr<Link>& link, const Status& cause) {
    // Whoever holds the lock for long is dialing, so the link has been dropped already.
    if (const std::unique_lock lock(mutex_, OnSystemClock(Clock::now() + kCheckInterval));
        lock.owns_lock() && link_ == link) {
      link_ = nullptr;
    }
    return Annotate(cause, "lost " + Name());
  }

 private:
  std::string Name() const {
    return endpoint_.server.empty() ? "the private server" : "the server at " + endpoint_.server;
  }

  StatusOr<std::shared_ptr<Link>> Dial(const CallLimits& limits) const {
    auto link = std::make_shared<Link>();
    if (endpoint_.server.empty()) {
      GT_ASSIGN_OR_RETURN(link->server, PrivateServer::Start(endpoint_.db, limits));
    }
    link->channel = NewChannel(link->server ? link->server->address() : endpoint_.server);
    link->stub = v1::Tuner::NewStub(link->channel);
    GT_RETURN_IF_ERROR(AwaitHandshake(*link, limits));
    return link;
  }

  Status AwaitHandshake(const Link& link, const CallLimits& limits) const {
    const Clock::time_point start = Clock::now();
    while (true) {
      const grpc_connectivity_state state = link.channel->GetState(/*try_to_connect=*/true);
      if (state == GRPC_CHANNEL_READY) return OkStatus();
      if (state == GRPC_CHANNEL_TRANSIENT_FAILURE) return Unreachable(ReasonOf(link));
      GT_RETURN_IF_ERROR(CheckLimits(limits));
      // A private server is known to be there, however busy the machine is.
      if (link.server == nullptr && Clock::now() - start > kTimeToConnect) {
        return Unreachable("it does not answer");
      }
      link.channel->WaitForStateChange(state, OnSystemClock(Clock::now() + kCheckInterval));
    }
  }

  // A channel that has failed tells why only to a call.
  static std::string ReasonOf(const Link& link) {
    grpc::ClientContext context;
    context.set_deadline(OnSystemClock(Clock::now() + kShortestBackOff));
    v1::ListDevicesResponse unused;
    const std::string text = link.stub->ListDevices(&context, {}, &unused).error_message();
    if (text.starts_with("DNS resolution failed")) return "its host's name is not known";
    const size_t colon = text.rfind(": ");
    return Printable(colon == std::string::npos ? text : text.substr(colon + 2), 200);
  }

  Status Unreachable(std::string_view reason) const {
    return Error(StatusCode::kUnavailable,
                 "cannot connect to {}: {}; check the address, or start it with `gemmtune serve`",
                 Name(), reason);
  }

  const Endpoint endpoint_;
  std::timed_mutex mutex_;
  std::shared_ptr<Link> link_;
  Status last_failure_;
  milliseconds back_off_{};
  Clock::time_point next_attempt_;
};

class GrpcConnection final : public Connection {
 public:
  explicit GrpcConnection(Endpoint endpoint)
      : dialer_(std::make_unique<Dialer>(std::move(endpoint))) {}

  ~GrpcConnection() override {
    // In a forked child, the server and gRPC's threads are the parent's.
    if (getpid() != owner_) std::ignore = dialer_.release();
  }

  Status Connect(const CallLimits& limits) { return dialer_->Get(limits).status(); }

  StatusOr<v1::TuneResult> Tune(const v1::TuneRequest& request, const CallLimits& limits,
                                const OnProgress& on_progress) override {
    return Follow<v1::TuneResult>(&Stub::Tune, request, limits, on_progress);
  }

  StatusOr<v1::CompileResult> Compile(const v1::CompileRequest& request, const CallLimits& limits,
                                      const OnProgress& on_progress) override {
    return Follow<v1::CompileResult>(&Stub::Compile, request, limits, on_progress);
  }

  StatusOr<v1::LookupResponse> Lookup(const v1::LookupRequest& request,
                                      const CallLimits& limits) override {
    return Ask(&Stub::Lookup, request, limits);
  }

  StatusOr<v1::LookupSeriesResponse> LookupSeries(const v1::LookupRequest& request,
                                                  const CallLimits& limits) override {
    return Ask(&Stub::LookupSeries, request, limits);
  }

  StatusOr<v1::Binary> GetBinary(const std::string& hash, const CallLimits& limits) override {
    v1::GetBinaryRequest request;
    request.set_hash(hash);
    GT_ASSIGN_OR_RETURN(v1::Binary binary, Ask(&Stub::GetBinary, request, limits));
    if (Sha256(binary.code()) == hash) return binary;
    return Error(StatusCode::kDataLoss, "the store's binary {} is damaged", Quoted(hash));
  }

  StatusOr<v1::ListDevicesResponse> ListDevices(const CallLimits& limits) override {
    return Ask(&Stub::ListDevices, v1::ListDevicesRequest(), limits);
  }

  StatusOr<v1::ListWinnersResponse> ListWinners(const v1::ListWinnersRequest& request,
                                                const CallLimits& limits) override {
    return Ask(&Stub::ListWinners, request, limits);
  }

  Status ReportMisses(const v1::ReportMissesRequest& request, const CallLimits& limits) override {
    return Ask(&Stub::ReportMisses, request, limits).status();
  }

  StatusOr<v1::ListMissesResponse> ListMisses(const v1::ListMissesRequest& request,
                                              const CallLimits& limits) override {
    return Ask(&Stub::ListMisses, request, limits);
  }

  StatusOr<v1::Snapshot> Export(const v1::ExportRequest& request,
                                const CallLimits& limits) override {
    v1::Snapshot whole;
    GT_RETURN_IF_ERROR(Call(limits, [&](Stub& stub, grpc::ClientContext& context) {
      whole.Clear();
      const auto reader = stub.Export(&context, request);
      for (v1::Snapshot piece; reader->Read(&piece);) whole.MergeFrom(piece);
      return reader->Finish();
    }));
    return whole;
  }

  StatusOr<v1::ImportResponse> Import(const v1::Snapshot& snapshot,
                                      const CallLimits& limits) override {
    v1::ImportResponse response;
    GT_RETURN_IF_ERROR(Call(limits, [&](Stub& stub, grpc::ClientContext& context) {
      const auto writer = stub.Import(&context, &response);
      v1::ImportRequest request;
      PieceWriter pieces([&](const v1::Snapshot& piece) {
        *request.mutable_piece() = piece;
        return writer->Write(request) ? OkStatus() : absl::AbortedError("Finish has the reason");
      });
      if (pieces.WriteAll(snapshot).ok()) {
        request.clear_piece();
        request.set_last(true);
        writer->WriteLast(request, {});
      }
      return writer->Finish();
    }));
    return response;
  }

  StatusOr<v1::ListTrialsResponse> ListTrials(const v1::ListTrialsRequest& request,
                                              const CallLimits& limits) override {
    return Ask(&Stub::ListTrials, request, limits);
  }

  StatusOr<v1::SubmitJobResponse> SubmitJob(const v1::SubmitJobRequest& request,
                                            const CallLimits& limits) override {
    return Ask(&Stub::SubmitJob, request, limits);
  }

  StatusOr<v1::Job> GetJob(const v1::JobRequest& request, const CallLimits& limits) override {
    return Ask(&Stub::GetJob, request, limits);
  }

  StatusOr<v1::Job> CancelJob(const v1::JobRequest& request, const CallLimits& limits) override {
    return Ask(&Stub::CancelJob, request, limits);
  }

  StatusOr<v1::Job> RetryJob(const v1::JobRequest& request, const CallLimits& limits) override {
    return Ask(&Stub::RetryJob, request, limits);
  }

  StatusOr<v1::ListJobsResponse> ListJobs(const v1::ListJobsRequest& request,
                                          const CallLimits& limits) override {
    return Ask(&Stub::ListJobs, request, limits);
  }

  StatusOr<v1::ListTasksResponse> ListTasks(const v1::ListTasksRequest& request,
                                            const CallLimits& limits) override {
    return Ask(&Stub::ListTasks, request, limits);
  }

  StatusOr<v1::PruneResponse> Prune(const CallLimits& limits) override {
    return Ask(&Stub::Prune, v1::PruneRequest(), limits);
  }

  StatusOr<v1::Job> WatchJob(const v1::JobRequest& request, const CallLimits& limits,
                             const std::function<void(const v1::Job&)>& on_change) override {
    v1::Job job;
    GT_RETURN_IF_ERROR(Call(limits, [&](Stub& stub, grpc::ClientContext& context) {
      const auto reader = stub.WatchJob(&context, request);
      for (v1::Job change; reader->Read(&change);) {
        job = change;
        if (on_change) on_change(job);
      }
      return reader->Finish();
    }));
    return job;
  }

 private:
  using Rpc = std::function<grpc::Status(Stub&, grpc::ClientContext&)>;

  // A link that was made earlier may have broken unnoticed, so the call gets one more try on a new
  // link. Every call can be repeated; at worst, misses are counted twice.
  Status Call(const CallLimits& limits, const Rpc& rpc) {
    for (bool retried = false;; retried = true) {
      GT_ASSIGN_OR_RETURN(const Dialer::Line line, dialer_->Get(limits));
      grpc::ClientContext context;
      if (limits.deadline != Clock::time_point::max()) {
        context.set_deadline(OnSystemClock(limits.deadline));
      }
      const std::stop_callback cancel(limits.stop, [&] { context.TryCancel(); });
      Status status = FromGrpc(rpc(*line.link->stub, context));
      if (!absl::IsUnavailable(status)) return status;
      status = dialer_->Drop(line.link, status);
      if (line.fresh || retried) return status;
    }
  }

  template <typename Request, typename Response>
  StatusOr<Response> Ask(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                      Response*),
                         const Request& request, const CallLimits& limits) {
    Response response;
    GT_RETURN_IF_ERROR(Call(limits, [&](Stub& stub, grpc::ClientContext& context) {
      return (stub.*method)(&context, request, &response);
    }));
    return response;
  }

  // For a stream of progress that ends in a result.
  template <typename Result, typename Request, typename Response>
  StatusOr<Result> Follow(std::unique_ptr<grpc::ClientReader<Response>> (Stub::*method)(
                              grpc::ClientContext*, const Request&),
                          const Request& request, const CallLimits& limits,
                          const OnProgress& on_progress) {
    std::optional<Result> result;
    GT_RETURN_IF_ERROR(Call(limits, [&](Stub& stub, grpc::ClientContext& context) {
      const auto reader = (stub.*method)(&context, request);
      for (Response event; reader->Read(&event);) {
        if (event.has_result()) result = std::move(*event.mutable_result());
        if (event.has_progress() && on_progress) on_progress(event.progress());
      }
      return reader->Finish();
    }));
    if (!result.has_value()) return Failure("the server sent no result");
    return *std::move(result);
  }

  const pid_t owner_ = getpid();
  std::unique_ptr<Dialer> dialer_;
};

}  // namespace

StatusOr<std::unique_ptr<Connection>> Connection::Open(const Endpoint& endpoint,
                                                       const CallLimits& limits) {
  if (!endpoint.server.empty()) {
    if (!endpoint.db.empty()) {
      return BadInput("server and db are mutually exclusive, as a server has its own store");
    }
    GT_RETURN_IF_ERROR(CheckAddress(endpoint.server));
    return std::make_unique<GrpcConnection>(endpoint);
  }
  // A restart must find the same store, wherever the process has moved by then.
  std::error_code ignored;
  const bool is_path = !endpoint.db.empty() && !IsUrl(endpoint.db);
  auto connection = std::make_unique<GrpcConnection>(
      Endpoint{.db = is_path ? (std::filesystem::current_path(ignored) / endpoint.db).string()
                             : endpoint.db});
  GT_RETURN_IF_ERROR(connection->Connect(limits));
  return connection;
}

}  // namespace gemmtune
