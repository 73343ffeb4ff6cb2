// Closing a channel without leaking its socket.
#pragma once

#include <grpcpp/channel.h>

#include <memory>

namespace gemmtune {

// gRPC 1.51 never closes the socket of a channel that is destroyed while it waits for the server's
// first frame, if that frame then arrives. So a channel that is still connecting is kept, by a
// background thread, until it has connected or failed, which gRPC allows 20 seconds. This returns
// at once.
void CloseChannel(std::shared_ptr<grpc::Channel> channel);

}  // namespace gemmtune
