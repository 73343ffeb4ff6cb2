#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

#include "base/numbers.h"
#include "db/store.h"
#include "server/service/answer_cache.h"

namespace gemmtune {

// Reads serialized winners by their keys. A query costs as much as the rest of a call, so once many
// have been needed, it copies the store's winners into memory in the background. The copy serves
// until the revision changes. Safe to call from any thread.
class WinnerReader {
 public:
  struct Policy {
    int queries_before_copy = 200;
    size_t most_bytes = 128 * kMiB;
    // It bounds the work on a store whose winners keep being replaced.
    Clock::duration between_copies = std::chrono::seconds(10);
  };

  // `store` must outlive it.
  WinnerReader(Store& store, const Policy& policy);

  // `revision` is the store's, as just read.
  StatusOr<std::optional<std::string>> Find(const Key& key, int64_t revision);
  // The same, but only if it is in memory.
  std::optional<std::string> FindCopied(const Key& key, int64_t revision) const;

 private:
  // How far the copy of one revision has come.
  struct Progress {
    int64_t revision = -1;
    int64_t last_id = 0;
    size_t bytes = 0;
  };

  void CopyWhenWanted(const std::stop_token& stop);
  Status Copy(Progress& progress, const std::stop_token& stop);

  Store& store_;
  const Policy policy_;
  AnswerCache copy_{policy_.most_bytes};
  std::mutex mutex_;
  std::condition_variable_any wanted_;
  int64_t queries_ = 0;  // Those that found a winner since the last copy.
  std::jthread copier_;  // Last, so that it ends first.
};

}  // namespace gemmtune
