#pragma once

#include <memory>
#include <string>

#include "base/status.h"
#include "db/store.h"
#include "server/tuning/tuner.h"

namespace gemmtune {

// The Tuner service over gRPC, with health checks and reflection.
class Server {
 public:
  // Returns once it is serving. Port 0 picks a free one. `store` and `tuner` must outlive it. A
  // private server works on a job while that is watched.
  static StatusOr<std::unique_ptr<Server>> Start(Store& store, Tuner& tuner,
                                                 const std::string& address, bool is_private);

  // Ends the sweeps' calls with UNAVAILABLE, and waits for every call to return.
  virtual ~Server() = default;

  // Where it listens, with the port that it got.
  virtual const std::string& address() const = 0;
};

}  // namespace gemmtune
