#include "client/rpc/private_server.h"

namespace gemmtune {
namespace {

constexpr auto kTimeToStop = std::chrono::seconds(5);

}  // namespace

StatusOr<std::unique_ptr<PrivateServer>> PrivateServer::Start(const std::string& db,
                                                              const CallLimits& limits) {
  GT_ASSIGN_OR_RETURN(TemporaryDirectory directory, TemporaryDirectory::Create());
  GT_ASSIGN_OR_RETURN(PrivateSocket socket, PrivateSocket::In(directory.path()));
  GT_ASSIGN_OR_RETURN(std::unique_ptr<Child> child,
                      Child::Start({ServerProgram(), "--private", directory.path()}));
  child->channel().Send(db).IgnoreError();  // If it has died, that is found out next.

  const StatusOr<std::string> message = child->channel().Receive(limits.stop, limits.deadline);
  if (absl::IsUnavailable(message.status())) {
    return Error(StatusCode::kUnavailable, "the private server {} as it started",
                 child->Kill(kTimeToStop).Describe());
  }
  GT_RETURN_IF_ERROR(Annotate(message.status(), "starting a private server"));
  std::unique_ptr<PrivateServer> server(
      new PrivateServer(std::move(directory), std::move(socket), std::move(child)));
  GT_RETURN_IF_ERROR(DecodeStartUp(*message));
  return server;
}

PrivateServer::~PrivateServer() {
  child_->channel().HangUp();
  child_->Kill(kTimeToStop);
}

}  // namespace gemmtune
