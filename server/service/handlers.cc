#include "server/service/handlers.h"

#include <grpcpp/grpcpp.h>
#include <spdlog/spdlog.h>

#include <mutex>
#include <thread>

#include "base/sleep.h"
#include "base/text.h"
#include "gemmtune/v1/tuner.grpc.pb.h"
#include "server/service/catalog.h"
#include "server/service/job_service.h"
#include "server/service/lookup_service.h"
#include "server/service/owner_socket.h"
#include "server/telemetry/metrics.h"
#include "wire/grpc_status.h"
#include "wire/protocol.h"

namespace gemmtune {
namespace {

using Context = grpc::ServerContext;

constexpr size_t kLargestImport = 2 * kGiB;
constexpr auto kCancelCheckInterval = std::chrono::milliseconds(20);

struct Call {
  const char* method;  // Its name in the service.
  grpc::ServerContextBase& context;
  Role needed;
  std::string deed;  // If there is one, the log says who was let in to do it.
};

// A user's kernel is code that the server will run.
template <typename Request>
Call CallThatTunes(const char* method, Context& context, const Request& request) {
  if (!request.has_kernel()) return {method, context, Role::kTune};
  return {method, context, Role::kAdmin, "sends the kernel " + Quoted(request.kernel().name())};
}

std::string BytesOf(const grpc::ByteBuffer& buffer) {
  grpc::Slice slice;
  if (!buffer.DumpToSingleSlice(&slice).ok()) return "";
  return {slice.begin(), slice.end()};
}

std::string_view AuthorizationOf(const grpc::ServerContextBase& context) {
  const auto& metadata = context.client_metadata();
  const auto found = metadata.find("authorization");
  if (found == metadata.end()) return "";
  return {found->second.data(), found->second.size()};
}

Status CallerGone() { return absl::CancelledError("the caller has gone"); }

// Calls that may wait get a thread each. Lookup is short and only reads, so it is answered on the
// thread that received it.
class TunerHandlers final : public Handlers,
                            public v1::Tuner::WithRawCallbackMethod_Lookup<v1::Tuner::Service> {
 public:
  TunerHandlers(Store& store, Tuner& tuner, Admission& admission, const StoreWatch& watch,
                bool is_private)
      : tuner_(tuner),
        admission_(admission),
        watch_(watch),
        fleet_(store, tuner),
        lookups_(store, tuner, fleet_, watch),
        catalog_(store, tuner, fleet_),
        jobs_(store, tuner, fleet_, is_private) {}

  grpc::Service& service() override { return *this; }
  void Interrupt() override { stopping_.request_stop(); }

  void AdvertiseOwnerSocket(std::string id) override {
    const std::lock_guard lock(owner_socket_mutex_);
    owner_socket_id_ = std::move(id);
  }

  grpc::Status Tune(Context* context, const v1::TuneRequest* request,
                    grpc::ServerWriter<v1::TuneResponse>* writer) override {
    return Sweep(__func__, *context, *request, *writer, std::bind_front(&Fleet::Tune, &fleet_));
  }

  grpc::Status Compile(Context* context, const v1::CompileRequest* request,
                       grpc::ServerWriter<v1::CompileResponse>* writer) override {
    return Sweep(__func__, *context, *request, *writer, std::bind_front(&Tuner::Compile, &tuner_));
  }

  grpc::ServerUnaryReactor* Lookup(grpc::CallbackServerContext* context,
                                   const grpc::ByteBuffer* request,
                                   grpc::ByteBuffer* response) override {
    grpc::ServerUnaryReactor* const reactor = context->DefaultReactor();
    reactor->Finish(Run({__func__, *context, Role::kLookup}, [&]() -> Status {
      GT_ASSIGN_OR_RETURN(const std::string answer, lookups_.Lookup(BytesOf(*request)));
      const grpc::Slice slice(answer);
      *response = grpc::ByteBuffer(&slice, 1);
      return OkStatus();
    }));
    return reactor;
  }

  grpc::Status LookupSeries(Context* context, const v1::LookupRequest* request,
                            v1::LookupSeriesResponse* response) override {
    return Reply({__func__, *context, Role::kLookup}, response,
                 [&] { return lookups_.LookupSeries(*request); });
  }

  grpc::Status GetBinary(Context* context, const v1::GetBinaryRequest* request,
                         v1::Binary* response) override {
    return Reply({__func__, *context, Role::kLookup}, response,
                 [&] { return catalog_.GetBinary(*request); });
  }

  grpc::Status ListDevices(Context* context, const v1::ListDevicesRequest*,
                           v1::ListDevicesResponse* response) override {
    return Reply({__func__, *context, Role::kLookup}, response,
                 [&] { return catalog_.ListDevices(); });
  }

  grpc::Status ListWinners(Context* context, const v1::ListWinnersRequest* request,
                           v1::ListWinnersResponse* response) override {
    return Reply({__func__, *context, Role::kLookup}, response,
                 [&] { return catalog_.ListWinners(*request); });
  }

  grpc::Status ReportMisses(Context* context, const v1::ReportMissesRequest* request,
                            v1::ReportMissesResponse* response) override {
    return Reply({__func__, *context, Role::kLookup}, response,
                 [&] { return lookups_.ReportMisses(*request); });
  }

  grpc::Status ListMisses(Context* context, const v1::ListMissesRequest* request,
                          v1::ListMissesResponse* response) override {
    return Reply({__func__, *context, Role::kLookup}, response,
                 [&] { return lookups_.ListMisses(*request); });
  }

  grpc::Status Export(Context* context, const v1::ExportRequest* request,
                      grpc::ServerWriter<v1::Snapshot>* writer) override {
    return Serve({__func__, *context, Role::kLookup}, [&] {
      return catalog_.Export(*request, [&](const v1::Snapshot& piece) {
        return writer->Write(piece) ? OkStatus() : CallerGone();
      });
    });
  }

  grpc::Status Import(Context* context, grpc::ServerReader<v1::ImportRequest>* reader,
                      v1::ImportResponse* response) override {
    return Reply({__func__, *context, Role::kAdmin, "imports winners"}, response,
                 [&] { return ImportFrom(*reader); });
  }

  grpc::Status ListTrials(Context* context, const v1::ListTrialsRequest* request,
                          v1::ListTrialsResponse* response) override {
    return Reply({__func__, *context, Role::kLookup}, response,
                 [&] { return catalog_.ListTrials(*request); });
  }

  grpc::Status Prune(Context* context, const v1::PruneRequest*,
                     v1::PruneResponse* response) override {
    return Reply({__func__, *context, Role::kAdmin, "prunes the store"}, response,
                 [&] { return catalog_.Prune(); });
  }

  grpc::Status SubmitJob(Context* context, const v1::SubmitJobRequest* request,
                         v1::SubmitJobResponse* response) override {
    return Reply(CallThatTunes(__func__, *context, *request), response,
                 [&]() -> StatusOr<v1::SubmitJobResponse> {
                   GT_RETURN_IF_ERROR(admission_.Check(*request));
                   return jobs_.Submit(*request);
                 });
  }

  grpc::Status GetJob(Context* context, const v1::JobRequest* request, v1::Job* response) override {
    return Reply({__func__, *context, Role::kLookup}, response,
                 [&] { return jobs_.Get(*request); });
  }

  grpc::Status WatchJob(Context* context, const v1::JobRequest* request,
                        grpc::ServerWriter<v1::Job>* writer) override {
    return Run({__func__, *context, Role::kLookup}, [&]() -> Status {
      GT_ASSIGN_OR_RETURN(const ConcurrencyLimiter::Place place, admission_.watches().Enter());
      return UntilCancelled(*context, [&](const std::stop_token& stop) {
        return jobs_.Watch(*request, stop, [&](const v1::Job& job) { writer->Write(job); });
      });
    });
  }

  grpc::Status ListJobs(Context* context, const v1::ListJobsRequest* request,
                        v1::ListJobsResponse* response) override {
    return Reply({__func__, *context, Role::kLookup}, response,
                 [&] { return jobs_.List(*request); });
  }

  grpc::Status ListTasks(Context* context, const v1::ListTasksRequest* request,
                         v1::ListTasksResponse* response) override {
    return Reply({__func__, *context, Role::kLookup}, response,
                 [&] { return jobs_.ListTasks(*request); });
  }

  grpc::Status CancelJob(Context* context, const v1::JobRequest* request,
                         v1::Job* response) override {
    return Reply({__func__, *context, Role::kTune}, response,
                 [&] { return jobs_.Cancel(*request); });
  }

  grpc::Status RetryJob(Context* context, const v1::JobRequest* request,
                        v1::Job* response) override {
    const Call call = {__func__, *context, Role::kTune};
    return Reply(call, response, [&]() -> StatusOr<v1::Job> {
      GT_ASSIGN_OR_RETURN(const v1::Job job, jobs_.Get(*request));
      if (!job.kernel().empty()) {
        GT_RETURN_IF_ERROR(Admit(
            {call.method, *context, Role::kAdmin, "retries the kernel " + Quoted(job.kernel())}));
        GT_RETURN_IF_ERROR(admission_.CheckKernelsAllowed());
      }
      // By now another job may be the most recent.
      v1::JobRequest checked;
      checked.set_id(job.id());
      return jobs_.Retry(checked);
    });
  }

 private:
  Status Admit(const Call& call) const {
    // Only these calls can need the proof, which spares a lookup the cost of the peer's name.
    const bool is_owner = call.needed == Role::kAdmin && OwnerSocket::Carried(call.context.peer());
    const StatusOr<Caller> caller =
        admission_.Admit(AuthorizationOf(call.context), is_owner, call.needed);
    if (absl::IsPermissionDenied(caller.status())) {
      const std::lock_guard lock(owner_socket_mutex_);
      if (!owner_socket_id_.empty())
        call.context.AddTrailingMetadata(kOwnerSocketKey, owner_socket_id_);
    }
    if (caller.ok() && !call.deed.empty()) {
      spdlog::info("{} at {} {}", caller->name, call.context.peer(), call.deed);
    }
    return caller.status();
  }

  // Every call comes through here.
  grpc::Status Run(const Call& call, absl::FunctionRef<Status()> work) const {
    metrics::CallMeter meter(descriptor_.FindMethodByName(call.method)->index());
    Status status = Admit(call);
    if (status.ok()) status = work();
    // These are the server's own doing. The loss of the store is logged once, by its watch.
    if (absl::IsInternal(status) || absl::IsDataLoss(status)) {
      spdlog::warn("{} failed: {}", call.method, Printable(MessageOf(status), 1000));
    }
    meter.Finish(status.code());
    return ToGrpc(status);
  }

  // Runs work that cannot do without the store, or wait for it.
  grpc::Status Serve(const Call& call, absl::FunctionRef<Status()> work) const {
    return Run(call, [&] {
      GT_RETURN_IF_ERROR(watch_.CheckAnswers());
      return work();
    });
  }

  template <typename Response, typename Work>
  grpc::Status Reply(const Call& call, Response* response, const Work& work) const {
    return Serve(call, [&]() -> Status {
      GT_ASSIGN_OR_RETURN(*response, work());
      return OkStatus();
    });
  }

  // Runs a tuning or a compilation, passing on its progress and then its result.
  template <typename Request, typename Response, typename Work>
  grpc::Status Sweep(const char* method, Context& context, const Request& request,
                     grpc::ServerWriter<Response>& writer, const Work& work) {
    const auto follow = [&](const std::stop_token& stop) {
      Response event;
      auto result = work(request, stop, [&](const v1::Progress& progress) {
        *event.mutable_progress() = progress;
        writer.Write(event);
      });
      GT_ASSIGN_OR_RETURN(*event.mutable_result(), std::move(result));
      return writer.Write(event) ? OkStatus() : CallerGone();
    };
    return Serve(CallThatTunes(method, context, request), [&]() -> Status {
      GT_RETURN_IF_ERROR(admission_.Check(request));
      GT_ASSIGN_OR_RETURN(const ConcurrencyLimiter::Place place, admission_.sweeps().Enter());
      return UntilCancelled(context, follow);
    });
  }

  StatusOr<v1::ImportResponse> ImportFrom(grpc::ServerReader<v1::ImportRequest>& reader) {
    v1::Snapshot whole;
    size_t bytes = 0;
    for (v1::ImportRequest request; reader.Read(&request);) {
      bytes += request.ByteSizeLong();
      if (bytes > kLargestImport) return BadInput("the snapshot is larger than 2 GiB");
      whole.MergeFrom(request.piece());
      if (request.last()) return catalog_.Import(whole);
    }
    return BadInput("the stream ended with no message that has `last` set");
  }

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

  const google::protobuf::ServiceDescriptor& descriptor_ =
      *v1::TuneRequest::descriptor()->file()->FindServiceByName("Tuner");
  Tuner& tuner_;
  Admission& admission_;
  const StoreWatch& watch_;
  Fleet fleet_;
  LookupService lookups_;
  Catalog catalog_;
  JobService jobs_;
  std::stop_source stopping_;
  mutable std::mutex owner_socket_mutex_;
  std::string owner_socket_id_;
};

}  // namespace

std::unique_ptr<Handlers> Handlers::Make(Store& store, Tuner& tuner, Admission& admission,
                                         const StoreWatch& watch, bool is_private) {
  return std::make_unique<TunerHandlers>(store, tuner, admission, watch, is_private);
}

}  // namespace gemmtune
