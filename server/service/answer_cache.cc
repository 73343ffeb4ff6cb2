#include "server/service/answer_cache.h"

namespace gemmtune {

std::optional<std::string> AnswerCache::Find(const std::string& request,
                                             std::optional<int64_t> revision) const {
  const std::lock_guard lock(mutex_);
  const auto found = answers_.find(request);
  if (revision.value_or(revision_) != revision_ || found == answers_.end()) return std::nullopt;
  return found->second;
}

void AnswerCache::Add(const std::string& request, const std::string& answer, int64_t revision) {
  const size_t bytes = BytesOf(request, answer);
  if (bytes > most_bytes_) return;
  Answers forgotten;  // They are freed once the lock is.
  const std::lock_guard lock(mutex_);
  if (revision != revision_ || bytes_ + bytes > most_bytes_) {
    forgotten.swap(answers_);
    bytes_ = 0;
    revision_ = revision;
  }
  if (answers_.emplace(request, answer).second) bytes_ += bytes;
}

}  // namespace gemmtune
