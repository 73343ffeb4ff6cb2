#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <mutex>
#include <optional>
#include <string>

namespace gemmtune {

// Serialized answers by their serialized requests. All are of one revision of the store, and a
// later revision forgets them, as does running out of room. Safe to call from any thread.
class AnswerCache {
 public:
  explicit AnswerCache(size_t most_bytes) : most_bytes_(most_bytes) {}

  // What an entry counts towards `most_bytes`.
  static size_t BytesOf(const std::string& request, const std::string& answer) {
    return sizeof(Answers::value_type) + request.size() + answer.size();
  }

  // With no `revision`, it takes the last that is known.
  std::optional<std::string> Find(const std::string& request,
                                  std::optional<int64_t> revision) const;

  // `revision` must have been read before the answer was.
  void Add(const std::string& request, const std::string& answer, int64_t revision);

 private:
  using Answers = absl::flat_hash_map<std::string, std::string>;

  const size_t most_bytes_;
  mutable std::mutex mutex_;
  Answers answers_;
  size_t bytes_ = 0;
  int64_t revision_ = 0;
};

}  // namespace gemmtune
