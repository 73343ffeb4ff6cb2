// The calls that only read or write the store. tuner.proto describes each.
#pragma once

#include <string>

#include "base/numbers.h"
#include "base/status.h"
#include "client/rpc/protocol.h"
#include "db/store.h"
#include "gemmtune/v1/tuner.pb.h"
#include "server/jobs/fleet.h"
#include "server/service/answer_cache.h"
#include "server/service/miss_counter.h"
#include "server/service/store_watch.h"
#include "server/tuning/tuner.h"

namespace gemmtune {

struct Question;

// Safe to call from any thread. Requests are taken as they came over the wire, and checked here.
class Catalog {
 public:
  // All four must outlive it.
  Catalog(Store& store, const Tuner& tuner, Fleet& fleet, const StoreWatch& watch)
      : store_(store), tuner_(tuner), fleet_(fleet), watch_(watch), misses_(store) {}

  // From a serialized LookupRequest to a serialized LookupResponse, since parsing and serializing
  // are most of the work for a request that has been answered before. While the database is out of
  // reach, such a request gets the answer that it got then.
  StatusOr<std::string> Lookup(const std::string& request);
  StatusOr<v1::LookupSeriesResponse> LookupSeries(const v1::LookupRequest& request);
  StatusOr<v1::Binary> GetBinary(const v1::GetBinaryRequest& request);
  StatusOr<v1::ListWinnersResponse> ListWinners(const v1::ListWinnersRequest& request);
  StatusOr<v1::ListTrialsResponse> ListTrials(const v1::ListTrialsRequest& request);
  StatusOr<v1::ListDevicesResponse> ListDevices();
  StatusOr<v1::PruneResponse> Prune();

  StatusOr<v1::ReportMissesResponse> ReportMisses(const v1::ReportMissesRequest& request);
  StatusOr<v1::ListMissesResponse> ListMisses(const v1::ListMissesRequest& request);

  // A binary is sent ahead of the first winner that names it.
  Status Export(const v1::ExportRequest& request, const PieceWriter::Send& send);
  StatusOr<v1::ImportResponse> Import(const v1::Snapshot& snapshot);

 private:
  static constexpr size_t kRememberedBytes = 128 * kMiB;

  StatusOr<int64_t> Revision();
  StatusOr<std::string> LookupNearest(const Question& question);
  void MarkIfStale(v1::Winner& winner) const { winner.set_stale(tuner_.IsStale(winner)); }

  Store& store_;
  const Tuner& tuner_;
  Fleet& fleet_;
  const StoreWatch& watch_;
  MissCounter misses_;
  AnswerCache exact_answers_{kRememberedBytes};
};

}  // namespace gemmtune
