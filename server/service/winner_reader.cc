#include "server/service/winner_reader.h"

#include <absl/strings/str_cat.h>

#include "db/read_deadline.h"
#include "server/service/store_watch.h"

namespace gemmtune {
namespace {

constexpr int kWinnersInARead = 500;

// A series holds no zero byte.
std::string TextOf(const Key& key) {
  constexpr absl::string_view kZero("\0", 1);
  return absl::StrCat(key.rows, kZero, key.series, kZero, key.device);
}

}  // namespace

WinnerReader::WinnerReader(Store& store, const Policy& policy)
    : store_(store),
      policy_(policy),
      copier_([this](const std::stop_token& stop) { CopyWhenWanted(stop); }) {}

StatusOr<std::optional<std::string>> WinnerReader::Find(const Key& key, int64_t revision) {
  if (std::optional<std::string> copied = FindCopied(key, revision)) return copied;
  GT_ASSIGN_OR_RETURN(std::optional<std::string> stored, store_.FindSerializedWinner(key));
  const std::lock_guard lock(mutex_);
  if (stored.has_value() && ++queries_ == policy_.queries_before_copy) wanted_.notify_one();
  return stored;
}

std::optional<std::string> WinnerReader::FindCopied(const Key& key, int64_t revision) const {
  return copy_.Find(TextOf(key), revision);
}

void WinnerReader::CopyWhenWanted(const std::stop_token& stop) {
  Progress progress;
  std::unique_lock lock(mutex_);
  while (wanted_.wait(lock, stop, [&] { return queries_ >= policy_.queries_before_copy; })) {
    lock.unlock();
    Copy(progress, stop).IgnoreError();  // Lookups go on asking the store, and report its faults.
    lock.lock();
    queries_ = 0;
    wanted_.wait_for(lock, stop, policy_.between_copies, [] { return false; });
  }
}

Status WinnerReader::Copy(Progress& progress, const std::stop_token& stop) {
  for (bool first = true, more = true; more && !stop.stop_requested(); first = false) {
    const ReadDeadline deadline(kTimeToRead);
    GT_ASSIGN_OR_RETURN(const int64_t revision, store_.Revision());
    if (revision != progress.revision) {
      if (!first) return OkStatus();  // What it has copied is out of date already.
      progress = {.revision = revision};
    }
    GT_ASSIGN_OR_RETURN(const Page<SerializedWinner> page,
                        store_.ListSerializedWinners(progress.last_id, kWinnersInARead));
    for (const SerializedWinner& winner : page.items) {
      const std::string key = TextOf(winner.key);
      progress.bytes += AnswerCache::BytesOf(key, winner.bytes);
      if (progress.bytes > policy_.most_bytes) return OkStatus();
      copy_.Add(key, winner.bytes, revision);
      progress.last_id = winner.id;
    }
    more = page.next.has_value();
  }
  return OkStatus();
}

}  // namespace gemmtune
