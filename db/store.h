// Everything that outlives a server: winners, trials, binaries and misses. See docs/storage.md.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/status.h"
#include "gemmtune/v1/snapshot.pb.h"
#include "gemmtune/v1/winner.pb.h"
#include "ops/key.h"
#include "ops/row_range.h"

namespace gemmtune {

class Database;
class RevisionReader;

// What a compiler made of one source.
struct Compilation {
  v1::Binary binary;
  v1::Resources resources;
  // How to launch it, where the compiler decides that: a serialized v1::TritonLaunch.
  std::string launch;
  // The compiler's log, if it rejected the source. There is then no binary.
  std::optional<std::string> failure;
};

// Part of a list that is in the order in which its items were first stored.
template <typename Item>
struct Page {
  std::vector<Item> items;
  // The `after` that gives the next page, or nothing if this is the last.
  std::optional<int64_t> next;
};

// A winner as it is stored.
struct SerializedWinner {
  int64_t id = 0;  // The `after` that lists those which follow it.
  Key key;
  std::string bytes;
};

// What Store::Prune dropped.
struct Pruned {
  int64_t trials = 0;
  int64_t binaries = 0;
  int64_t bytes = 0;  // The dropped trials and binaries took this much.
  int64_t jobs = 0;
};

// Safe to call from any thread, and any number of processes may share one database. Each method
// that writes is one transaction, except for Prune. It waits for other writers, and is ABORTED if
// that takes minutes or the database is down. Once its file has been deleted or replaced, every
// call is DATA_LOSS. Problems and scopes must be normalized.
class Store {
 public:
  static constexpr RowRange kAllRows = {.least = 1, .most = std::numeric_limits<int64_t>::max()};
  static constexpr int64_t kMostMisses = 100'000;

  // Creates the file and its directory if need be, and brings an older schema up to date. A newer
  // schema, or a file that is not a store, is FAILED_PRECONDITION and is left untouched.
  static StatusOr<std::unique_ptr<Store>> Open(const Path& path);
  // The same for a PostgreSQL database, which must exist. No error shows the URL's password.
  static StatusOr<std::unique_ptr<Store>> Connect(const std::string& url);
  ~Store();

  // From now on, calls fail where they would wait for another writer. Call it to shut down.
  void StopWaiting();

  // Whether the store can be read: OK, or why it is lost or out of reach. It is quick and waits for
  // no writer. A store that is full passes, as it still answers lookups.
  Status Check();
  // FAILED_PRECONDITION if this process's latest write found the store full or read-only. It is for
  // those who wait on work that others must store, and does not ask the database.
  Status CheckLastWrite() const;

  // The code with this hash, or NOT_FOUND. DATA_LOSS if it no longer has that hash.
  StatusOr<v1::Binary> GetBinary(const std::string& hash);

  // `key` stands for everything that the compiler's output depends on. A damaged binary counts as
  // missing, and saving its compilation again repairs it.
  StatusOr<std::optional<Compilation>> FindCompilation(const std::string& key);
  Status SaveCompilation(const std::string& key, const Compilation& compilation);

  // Replaces the winner and the trials under the winner's key. Each binary that its plan names must
  // be among `binaries`, or stored already, as those of saved compilations are.
  Status SaveSweep(const v1::Winner& winner, std::span<const v1::Trial> trials,
                   std::span<const v1::Binary> binaries = {});

  StatusOr<std::optional<v1::Winner>> FindWinner(const Key& key);

  // The same as it is stored, for a caller that passes it on and would rather not parse it whole.
  StatusOr<std::optional<std::string>> FindSerializedWinner(const Key& key);

  // The trials of the sweep that found that winner, in the order given. An imported one has none.
  StatusOr<std::vector<v1::Trial>> TrialsOf(const Key& key);

  // The winners of a series on every kind of device, by row count.
  StatusOr<std::vector<v1::Winner>> WinnersOf(const std::string& series, RowRange rows = kAllRows);

  // The winners of any series on a kind of device, which is a DeviceKey. It takes the `limit` whose
  // keys were stored last, the last first.
  StatusOr<std::vector<v1::Winner>> RecentWinners(const std::string& device, RowRange rows,
                                                  int limit);

  // It changes whenever any process replaces or removes a winner, but not when one adds a new key.
  // It also changes when a kind of device becomes known or joins the fleet.
  StatusOr<int64_t> Revision();

  // The first page is the one after zero.
  StatusOr<Page<v1::Winner>> ListWinners(int64_t after, int limit);
  StatusOr<Page<SerializedWinner>> ListSerializedWinners(int64_t after, int limit);

  // Adds the winners whose keys are new or that supersede the stored ones, with their binaries.
  // Returns how many those were. It also repairs damaged copies of the snapshot's binaries.
  StatusOr<int64_t> Merge(const v1::Snapshot& snapshot);

  // Adds each count to that of the same key. Beyond kMostMisses keys, those with the lowest counts
  // go, the longest unseen first.
  Status AddMisses(std::span<const v1::Miss> misses);
  StatusOr<Page<v1::Miss>> ListMisses(int64_t after, int limit);

  // Drops the trials of the winners that are stale, the compilations and binaries that no
  // winner uses, and the jobs that ended over 30 days ago.
  StatusOr<Pruned> Prune(const std::function<bool(const v1::Winner&)>& is_stale);

 private:
  friend class Queue;

  explicit Store(std::unique_ptr<Database> database);

  std::unique_ptr<Database> database_;
  std::unique_ptr<RevisionReader> revision_;
};

}  // namespace gemmtune
