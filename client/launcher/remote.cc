#include "client/launcher/remote.h"

#include <utility>

#include "client/launcher/lifetime.h"

namespace gemmtune {
namespace {

using std::chrono::milliseconds;
using std::chrono::minutes;
using std::chrono::seconds;

constexpr Clock::duration kStartTime = seconds(60);
constexpr Clock::duration kAnswerTime = seconds(3);
constexpr Clock::duration kDownloadTime = seconds(10);
// A sweep may be queued behind those of other clients.
constexpr Clock::duration kTuningTime = minutes(30);
constexpr Clock::duration kFarewellTime = milliseconds(500);

}  // namespace

Remote::Remote(Endpoint endpoint, std::stop_token stop)
    : endpoint_(std::move(endpoint)), stop_(std::move(stop)) {}

StatusOr<Connection*> Remote::Connect() {
  NoteBackgroundWork();
  const std::lock_guard lock(mutex_);
  if (connection_ == nullptr) {
    GT_ASSIGN_OR_RETURN(connection_,
                        Connection::Open(endpoint_, CallLimits::Within(kStartTime, stop_)));
  }
  return connection_.get();
}

StatusOr<std::vector<v1::Winner>> Remote::Winners(const v1::Device& device,
                                                  const v1::Problem& problem,
                                                  const v1::Scope& scope) {
  GT_ASSIGN_OR_RETURN(Connection* const connection, Connect());
  v1::LookupRequest request;
  *request.mutable_problem() = problem;
  *request.mutable_device()->mutable_like() = device;
  *request.mutable_scope() = scope;
  GT_ASSIGN_OR_RETURN(const v1::LookupSeriesResponse response,
                      connection->LookupSeries(request, CallLimits::Within(kAnswerTime, stop_)));
  return std::vector(response.winners().begin(), response.winners().end());
}

StatusOr<v1::Binary> Remote::Binary(const std::string& hash) {
  GT_ASSIGN_OR_RETURN(Connection* const connection, Connect());
  return connection->GetBinary(hash, CallLimits::Within(kDownloadTime, stop_));
}

StatusOr<v1::TuneResult> Remote::Tune(const v1::TuneRequest& request) {
  GT_ASSIGN_OR_RETURN(Connection* const connection, Connect());
  return connection->Tune(request, CallLimits::Within(kTuningTime, stop_));
}

StatusOr<v1::LookupResponse> Remote::Lookup(const v1::LookupRequest& request) {
  GT_ASSIGN_OR_RETURN(Connection* const connection, Connect());
  return connection->Lookup(request, CallLimits::Within(kAnswerTime, stop_));
}

Status Remote::Report(const v1::ReportMissesRequest& request) {
  GT_ASSIGN_OR_RETURN(Connection* const connection, Connect());
  return connection->ReportMisses(request, CallLimits::Within(kAnswerTime, stop_));
}

Status Remote::ReportAtEnd(const v1::ReportMissesRequest& request) {
  const std::lock_guard lock(mutex_);
  if (connection_ == nullptr) return Unmet("no server was ever reached");
  return connection_->ReportMisses(request, CallLimits::Within(kFarewellTime));
}

}  // namespace gemmtune
