// What the server counts, for the whole process as its log is. No label holds a caller's text.
// Safe to call from any thread. docs/monitoring.md lists the metrics.
#pragma once

#include <cstdint>
#include <optional>

#include "base/numbers.h"
#include "base/status.h"
#include "gemmtune/v1/tuner.pb.h"

namespace prometheus {
class Collectable;
}  // namespace prometheus

namespace gemmtune::metrics {

void CountHit(v1::Match match);
void CountMiss();
// Those that a launcher has had.
void CountReportedMisses(int64_t count);

// Follows one request for a device, from the queue to the end of its sweep.
class SweepMeter {
 public:
  // The request is waiting from now.
  SweepMeter();
  SweepMeter(const SweepMeter&) = delete;
  SweepMeter& operator=(const SweepMeter&) = delete;
  ~SweepMeter();

  // It has the device, and no stored winner answers it.
  void Start();
  void Count(const v1::Trial& trial) const;
  // `status` is that of the sweep, and then of storing its winner.
  void Finish(const Status& status) const;

 private:
  Clock::time_point since_ = Clock::now();
  bool started_ = false;
};

// Follows one call of a method of the Tuner service, which is given by its index there.
class CallMeter {
 public:
  explicit CallMeter(int method);
  CallMeter(const CallMeter&) = delete;
  CallMeter& operator=(const CallMeter&) = delete;
  // A call that was never finished counts as CANCELLED.
  ~CallMeter() { Finish(StatusCode::kCancelled); }

  // Only the first time counts.
  void Finish(StatusCode code);

 private:
  int method_;
  std::optional<Clock::time_point> start_ = Clock::now();
};

// All that has been counted.
const prometheus::Collectable& Counted();

}  // namespace gemmtune::metrics
