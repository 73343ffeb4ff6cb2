#include "server/service/server.h"

#include <absl/synchronization/mutex.h>
#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/grpcpp.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <thread>

#include "base/sleep.h"
#include "base/text.h"
#include "client/rpc/grpc_status.h"
#include "client/rpc/protocol.h"
#include "gemmtune/v1/tuner.grpc.pb.h"
#include "grpc/health/v1/health.pb.h"
#include "server/service/catalog.h"
#include "server/service/job_desk.h"

namespace gemmtune {
namespace {

using Context = grpc::ServerContext;

constexpr int kLargestRequest = 64 * kMiB;
constexpr size_t kLargestImport = 2 * kGiB;
constexpr auto kCancelCheckInterval = std::chrono::milliseconds(20);
constexpr auto kTimeToFinishCalls = std::chrono::milliseconds(500);

// Logs the errors that are the server's own, and not the caller's.
grpc::Status Finish(const Status& status) {
  if (absl::IsInternal(status) || absl::IsDataLoss(status) || absl::IsAborted(status)) {
    spdlog::warn("a call failed: {}", Printable(MessageOf(status), 1000));
  }
  return ToGrpc(status);
}

template <typename Response>
grpc::Status Reply(StatusOr<Response> result, Response* response) {
  if (!result.ok()) return Finish(result.status());
  *response = *std::move(result);
  return grpc::Status::OK;
}

std::string BytesOf(const grpc::ByteBuffer& buffer) {
  grpc::Slice slice;
  if (!buffer.DumpToSingleSlice(&slice).ok()) return "";
  return {slice.begin(), slice.end()};
}

Status CallerGone() { return absl::CancelledError("the caller has gone"); }

// Calls that may wait get a thread each. Lookup is short and only reads, so it is answered on the
// thread that received it.
class Handlers final : public v1::Tuner::WithRawCallbackMethod_Lookup<v1::Tuner::Service> {
 public:
  Handlers(Store& store, Tuner& tuner, bool is_private)
      : tuner_(tuner),
        fleet_(store, tuner),
        catalog_(store, tuner, fleet_),
        desk_(store, tuner, fleet_, is_private) {}

  void StopSweeps() { stopping_.request_stop(); }

  grpc::Status Tune(Context* context, const v1::TuneRequest* request,
                    grpc::ServerWriter<v1::TuneResponse>* writer) override {
    return Finish(Stream(std::bind_front(&Fleet::Tune, &fleet_), *context, *request, *writer));
  }

  grpc::Status Compile(Context* context, const v1::CompileRequest* request,
                       grpc::ServerWriter<v1::CompileResponse>* writer) override {
    return Finish(Stream(std::bind_front(&Tuner::Compile, &tuner_), *context, *request, *writer));
  }

  grpc::ServerUnaryReactor* Lookup(grpc::CallbackServerContext* context,
                                   const grpc::ByteBuffer* request,
                                   grpc::ByteBuffer* response) override {
    const StatusOr<std::string> answer = catalog_.Lookup(BytesOf(*request));
    if (answer.ok()) {
      const grpc::Slice slice(*answer);
      *response = grpc::ByteBuffer(&slice, 1);
    }
    grpc::ServerUnaryReactor* const reactor = context->DefaultReactor();
    reactor->Finish(Finish(answer.status()));
    return reactor;
  }

  grpc::Status LookupSeries(Context*, const v1::LookupRequest* request,
                            v1::LookupSeriesResponse* response) override {
    return Reply(catalog_.LookupSeries(*request), response);
  }

  grpc::Status GetBinary(Context*, const v1::GetBinaryRequest* request,
                         v1::Binary* response) override {
    return Reply(catalog_.GetBinary(*request), response);
  }

  grpc::Status ListDevices(Context*, const v1::ListDevicesRequest*,
                           v1::ListDevicesResponse* response) override {
    return Reply(catalog_.ListDevices(), response);
  }

  grpc::Status ListWinners(Context*, const v1::ListWinnersRequest* request,
                           v1::ListWinnersResponse* response) override {
    return Reply(catalog_.ListWinners(*request), response);
  }

  grpc::Status ReportMisses(Context*, const v1::ReportMissesRequest* request,
                            v1::ReportMissesResponse* response) override {
    return Reply(catalog_.ReportMisses(*request), response);
  }

  grpc::Status ListMisses(Context*, const v1::ListMissesRequest* request,
                          v1::ListMissesResponse* response) override {
    return Reply(catalog_.ListMisses(*request), response);
  }

  grpc::Status Export(Context*, const v1::ExportRequest* request,
                      grpc::ServerWriter<v1::Snapshot>* writer) override {
    return Finish(catalog_.Export(*request, [&](const v1::Snapshot& piece) {
      return writer->Write(piece) ? OkStatus() : CallerGone();
    }));
  }

  grpc::Status Import(Context*, grpc::ServerReader<v1::ImportRequest>* reader,
                      v1::ImportResponse* response) override {
    v1::Snapshot whole;
    size_t bytes = 0;
    for (v1::ImportRequest request; reader->Read(&request);) {
      bytes += request.ByteSizeLong();
      if (bytes > kLargestImport) return Finish(BadInput("the snapshot is larger than 2 GiB"));
      whole.MergeFrom(request.piece());
      if (request.last()) return Reply(catalog_.Import(whole), response);
    }
    return Finish(BadInput("the stream ended with no message that has `last` set"));
  }

  grpc::Status ListTrials(Context*, const v1::ListTrialsRequest* request,
                          v1::ListTrialsResponse* response) override {
    return Reply(catalog_.ListTrials(*request), response);
  }

  grpc::Status Prune(Context*, const v1::PruneRequest*, v1::PruneResponse* response) override {
    return Reply(catalog_.Prune(), response);
  }

  grpc::Status SubmitJob(Context*, const v1::SubmitJobRequest* request,
                         v1::SubmitJobResponse* response) override {
    return Reply(desk_.Submit(*request), response);
  }

  grpc::Status GetJob(Context*, const v1::JobRequest* request, v1::Job* response) override {
    return Reply(desk_.Get(*request), response);
  }

  grpc::Status WatchJob(Context* context, const v1::JobRequest* request,
                        grpc::ServerWriter<v1::Job>* writer) override {
    return Finish(UntilCancelled(*context, [&](const std::stop_token& stop) {
      return desk_.Watch(*request, stop, [&](const v1::Job& job) { writer->Write(job); });
    }));
  }

  grpc::Status ListJobs(Context*, const v1::ListJobsRequest* request,
                        v1::ListJobsResponse* response) override {
    return Reply(desk_.List(*request), response);
  }

  grpc::Status ListTasks(Context*, const v1::ListTasksRequest* request,
                         v1::ListTasksResponse* response) override {
    return Reply(desk_.ListTasks(*request), response);
  }

  grpc::Status CancelJob(Context*, const v1::JobRequest* request, v1::Job* response) override {
    return Reply(desk_.Cancel(*request), response);
  }

  grpc::Status RetryJob(Context*, const v1::JobRequest* request, v1::Job* response) override {
    return Reply(desk_.Retry(*request), response);
  }

 private:
  // Stops `work` if the caller goes or the server does.
  Status UntilCancelled(const Context& context,
                        const std::function<Status(const std::stop_token&)>& work) {
    std::stop_source cancel;
    const std::stop_callback on_stopping(stopping_.get_token(), [&] { cancel.request_stop(); });
    // gRPC's blocking API has no callback for a call that is cancelled or past its deadline.
    const std::jthread watcher([&](const std::stop_token& done) {
      while (SleepFor(kCancelCheckInterval, done)) {
        if (context.IsCancelled()) cancel.request_stop();
      }
    });
    const Status status = work(cancel.get_token());
    const bool interrupted = absl::IsCancelled(status) && stopping_.stop_requested();
    return interrupted ? absl::UnavailableError("it is shutting down") : status;
  }

  // Runs a tuning or a compilation, passing on its progress and then its result.
  template <typename Method, typename Request, typename Response>
  Status Stream(Method method, const Context& context, const Request& request,
                grpc::ServerWriter<Response>& writer) {
    return UntilCancelled(context, [&](const std::stop_token& stop) {
      Response event;
      auto result = method(request, stop, [&](const v1::Progress& progress) {
        *event.mutable_progress() = progress;
        writer.Write(event);
      });
      GT_ASSIGN_OR_RETURN(*event.mutable_result(), std::move(result));
      return writer.Write(event) ? OkStatus() : CallerGone();
    });
  }

  Tuner& tuner_;
  Fleet fleet_;
  Catalog catalog_;
  JobDesk desk_;
  std::stop_source stopping_;
};

void AddHealthAndReflection() {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  // gRPC serves health checks without their descriptor, which reflection's clients ask for.
  grpc::health::v1::HealthCheckRequest::descriptor();
}

// gRPC would replace the socket's file, and so cut off the server that is listening there.
bool IsListenedOn(std::string_view socket_path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  socket_path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  return connect(probe.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) == 0;
}

class GrpcServer final : public Server {
 public:
  GrpcServer(Store& store, Tuner& tuner, bool is_private) : handlers_(store, tuner, is_private) {}

  ~GrpcServer() override {
    if (server_ == nullptr) return;
    server_->GetHealthCheckService()->Shutdown();
    handlers_.StopSweeps();
    server_->Shutdown(std::chrono::system_clock::now() + kTimeToFinishCalls);
  }

  Status Listen(const std::string& address) {
    grpc::ServerBuilder builder;
    int port = 0;
    builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port);
    builder.RegisterService(&handlers_);
    builder.SetMaxReceiveMessageSize(kLargestRequest);
    // With it, a second server on the port would silently take half of the clients.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                               static_cast<int>(kKeepAliveInterval.count() / 2));
    // Beyond this many idle threads, gRPC ends one after each call and starts one for the next.
    builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 32);
    const std::string_view socket_path = SocketPathOf(address);
    if (socket_path.empty() || !IsListenedOn(socket_path)) server_ = builder.BuildAndStart();
    if (server_ == nullptr) {
      return Unmet("cannot listen on {}: it is already in use, or is not an address of this host",
                   Quoted(address));
    }
    server_->GetHealthCheckService()->SetServingStatus(v1::Tuner::service_full_name(), true);
    address_ = !socket_path.empty()
                   ? address
                   : fmt::format("{}:{}", address.substr(0, address.rfind(':')), port);
    return OkStatus();
  }

  const std::string& address() const override { return address_; }

 private:
  Handlers handlers_;
  std::unique_ptr<grpc::Server> server_;
  std::string address_;
};

}  // namespace

StatusOr<std::unique_ptr<Server>> Server::Start(Store& store, Tuner& tuner,
                                                const std::string& address, bool is_private) {
  GT_RETURN_IF_ERROR(CheckAddress(address));
  gpr_set_log_function([](gpr_log_func_args* entry) { spdlog::debug("gRPC: {}", entry->message); });
  // Debian's Abseil has this debugging aid on, at a cost to every lock that gRPC takes.
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
  AddHealthAndReflection();
  auto server = std::make_unique<GrpcServer>(store, tuner, is_private);
  GT_RETURN_IF_ERROR(server->Listen(address));
  return server;
}

}  // namespace gemmtune
