#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <utility>

#include "client/launcher/series.h"
#include "gemmtune/v1/tuner.pb.h"

namespace gemmtune {

// The misses that the server has not heard of. Safe to use from any thread.
class MissLog {
 public:
  // One report's worth of different problems is kept, and further ones are dropped.
  void Add(const Series& series, int64_t rows, int64_t count = 1);

  bool empty() const;

  // Calls `send` unless there is nothing to say, and keeps the misses if the server is unavailable.
  void Report(const v1::Scope& scope,
              const std::function<Status(const v1::ReportMissesRequest&)>& send);

 private:
  using Counts = std::map<std::pair<const Series*, int64_t>, int64_t>;

  mutable std::mutex mutex_;
  Counts counts_;
};

}  // namespace gemmtune
