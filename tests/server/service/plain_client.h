// Calls as a gRPC client that is not the project's would make them, without TLS.
#pragma once

#include <memory>
#include <string>

#include "base/status.h"

namespace grpc {
class Channel;
}

namespace gemmtune {

std::shared_ptr<grpc::Channel> ChannelTo(const std::string& address);

// Sends one empty message to a method of the Tuner service, of whatever kind, and reads to the end.
Status CallWithNothing(const std::string& address, const std::string& method,
                       const std::string& authorization = "");

// The answer to a health check: "SERVING", "NOT_SERVING", or the error.
std::string HealthOf(const std::string& address, const std::string& service = "");

}  // namespace gemmtune
