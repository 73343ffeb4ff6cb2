#include "server/service/catalog.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "base/text.h"
#include "client/snapshot/snapshot.h"
#include "db/read_deadline.h"
#include "ops/problem.h"
#include "server/service/exact_answer.h"
#include "server/service/paging.h"
#include "server/telemetry/metrics.h"
#include "server/tuning/lookup.h"

namespace gemmtune {

// A LookupRequest that has been checked and normalized.
struct Question {
  v1::Problem problem;
  v1::Scope scope;
  v1::Device device;
};

namespace {

constexpr auto kTimeToReadBinary = std::chrono::seconds(8);
constexpr int kMostMissesInReport = 10'000;
// Far from any overflow, as the store stops adding at 2^62.
constexpr int64_t kLargestMissCount = int64_t{1} << 40;
// What is asked is kept, as a miss or with its answer. A real one has a few hundred bytes.
constexpr size_t kLargestQuestion = 16 * kKiB;

Status CheckQuestionSize(size_t bytes) {
  if (bytes <= kLargestQuestion) return OkStatus();
  return BadInput("the problem, device and scope take {} bytes, but may take at most {}", bytes,
                  kLargestQuestion);
}

StatusOr<Question> QuestionOf(const v1::LookupRequest& request, Fleet& fleet) {
  GT_RETURN_IF_ERROR(CheckQuestionSize(request.ByteSizeLong()));
  Question question;
  GT_ASSIGN_OR_RETURN(question.problem, Normalize(request.problem()));
  GT_ASSIGN_OR_RETURN(question.scope, Normalize(request.scope()));
  GT_ASSIGN_OR_RETURN(question.device, fleet.Resolve(request.device()));
  return question;
}

v1::Miss MissOf(const Question& question) {
  v1::Miss miss;
  *miss.mutable_problem() = question.problem;
  *miss.mutable_scope() = question.scope;
  *miss.mutable_device() = question.device;
  miss.set_count(1);
  return miss;
}

StatusOr<v1::Miss> NormalizeMiss(v1::Miss miss) {
  GT_RETURN_IF_ERROR(CheckQuestionSize(miss.ByteSizeLong()));
  GT_ASSIGN_OR_RETURN(*miss.mutable_problem(), Normalize(miss.problem()));
  GT_ASSIGN_OR_RETURN(*miss.mutable_scope(), Normalize(miss.scope()));
  if (miss.device().arch().empty()) return BadInput("it has no device");
  GT_RETURN_IF_ERROR(CheckDevice(miss.device()));
  if (miss.count() < 1 || miss.count() > kLargestMissCount) {
    return BadInput("its count is {}, but must be from 1 to {}", miss.count(), kLargestMissCount);
  }
  miss.DiscardUnknownFields();
  return miss;
}

// A winner in any other form would be filed where no lookup looks.
Status CheckNormal(const v1::Winner& winner) {
  GT_ASSIGN_OR_RETURN(const v1::Problem problem, Normalize(winner.problem()));
  GT_ASSIGN_OR_RETURN(const v1::Scope scope, Normalize(winner.scope()));
  if (Key::Of(winner.device(), problem, scope) == Key::Of(winner)) return OkStatus();
  return BadInput("its problem or scope does not have every default filled in");
}

}  // namespace

StatusOr<std::string> Catalog::Lookup(const std::string& request) {
  const ReadDeadline deadline(kTimeToRead);
  const StatusOr<int64_t> revision = Revision();
  if (revision.ok() || absl::IsAborted(revision.status())) {
    std::optional<std::string> known =
        exact_answers_.Find(request, revision.ok() ? std::optional(*revision) : std::nullopt);
    if (known.has_value()) {
      metrics::CountHit(v1::MATCH_EXACT);
      return *std::move(known);
    }
  }
  GT_RETURN_IF_ERROR(revision.status());

  v1::LookupRequest parsed;
  if (!parsed.ParseFromString(request)) return BadInput("the request is not a LookupRequest");
  GT_ASSIGN_OR_RETURN(const Question question, QuestionOf(parsed, fleet_));
  GT_ASSIGN_OR_RETURN(std::optional<std::string> exact,
                      FindExactAnswer(store_, question.device, question.problem, question.scope,
                                      std::bind_front(&Tuner::IsStale, &tuner_)));
  // Only such an answer is remembered. A winner under a new key changes no revision, and it can
  // better any other match, or be a later version of a user's kernel.
  if (!exact.has_value()) return LookupNearest(question);
  metrics::CountHit(v1::MATCH_EXACT);
  exact_answers_.Add(request, *exact, *revision);
  return *std::move(exact);
}

StatusOr<int64_t> Catalog::Revision() {
  GT_RETURN_IF_ERROR(watch_.CheckAnswers());
  return store_.Revision();
}

StatusOr<std::string> Catalog::LookupNearest(const Question& question) {
  StatusOr<v1::LookupResponse> response =
      LookUp(store_, question.device, question.problem, question.scope);
  if (absl::IsNotFound(response.status())) {
    metrics::CountMiss();
    misses_.Add(MissOf(question));
  }
  GT_RETURN_IF_ERROR(response.status());
  metrics::CountHit(response->match());
  MarkIfStale(*response->mutable_winner());
  return response->SerializeAsString();
}

StatusOr<v1::LookupSeriesResponse> Catalog::LookupSeries(const v1::LookupRequest& request) {
  const ReadDeadline deadline(kTimeToRead);
  GT_ASSIGN_OR_RETURN(const Question question, QuestionOf(request, fleet_));
  GT_ASSIGN_OR_RETURN(std::vector<v1::Winner> winners,
                      LookUpSeries(store_, question.device, question.problem, question.scope));
  v1::LookupSeriesResponse response;
  for (v1::Winner& winner : winners) MarkIfStale(*response.add_winners() = std::move(winner));
  return response;
}

StatusOr<v1::Binary> Catalog::GetBinary(const v1::GetBinaryRequest& request) {
  const ReadDeadline deadline(kTimeToReadBinary);
  return store_.GetBinary(request.hash());
}

StatusOr<v1::ListWinnersResponse> Catalog::ListWinners(const v1::ListWinnersRequest& request) {
  GT_ASSIGN_OR_RETURN(const PageRequest wanted, PageOf(request.page_size(), request.page_token()));
  GT_ASSIGN_OR_RETURN(Page<v1::Winner> page, store_.ListWinners(wanted.after, wanted.limit));
  v1::ListWinnersResponse response;
  for (v1::Winner& winner : page.items) MarkIfStale(*response.add_winners() = std::move(winner));
  response.set_next_page_token(TokenOf(page.next));
  return response;
}

StatusOr<v1::ReportMissesResponse> Catalog::ReportMisses(const v1::ReportMissesRequest& request) {
  if (request.misses_size() > kMostMissesInReport) {
    return BadInput("the report has {} misses; send at most {} at a time", request.misses_size(),
                    kMostMissesInReport);
  }
  std::vector<v1::Miss> misses;
  for (const v1::Miss& miss : request.misses()) {
    StatusOr<v1::Miss> normal = NormalizeMiss(miss);
    GT_RETURN_IF_ERROR(Annotate(normal.status(), fmt::format("miss {}", misses.size() + 1)));
    misses.push_back(*std::move(normal));
  }
  GT_RETURN_IF_ERROR(store_.AddMisses(misses));
  for (const v1::Miss& miss : misses) metrics::CountReportedMisses(miss.count());
  return v1::ReportMissesResponse();
}

StatusOr<v1::ListMissesResponse> Catalog::ListMisses(const v1::ListMissesRequest& request) {
  GT_ASSIGN_OR_RETURN(const PageRequest wanted, PageOf(request.page_size(), request.page_token()));
  GT_RETURN_IF_ERROR(misses_.Flush());
  GT_ASSIGN_OR_RETURN(Page<v1::Miss> page, store_.ListMisses(wanted.after, wanted.limit));
  v1::ListMissesResponse response;
  for (v1::Miss& miss : page.items) {
    if (request.include_served() ||
        !LookUp(store_, miss.device(), miss.problem(), miss.scope()).ok()) {
      *response.add_misses() = std::move(miss);
    }
  }
  response.set_next_page_token(TokenOf(page.next));
  return response;
}

StatusOr<v1::ListDevicesResponse> Catalog::ListDevices() {
  v1::ListDevicesResponse response = tuner_.Survey();
  GT_ASSIGN_OR_RETURN(const std::vector<v1::DeviceKind> kinds, fleet_.Kinds());
  response.mutable_targets()->Add(kinds.begin(), kinds.end());
  return response;
}

StatusOr<v1::ListTrialsResponse> Catalog::ListTrials(const v1::ListTrialsRequest& request) {
  GT_ASSIGN_OR_RETURN(const v1::Problem problem, Normalize(request.problem()));
  GT_ASSIGN_OR_RETURN(const v1::Scope scope, Normalize(request.scope()));
  GT_ASSIGN_OR_RETURN(std::vector<v1::Trial> trials,
                      store_.TrialsOf(Key::Of(request.device(), problem, scope)));
  v1::ListTrialsResponse response;
  for (v1::Trial& trial : trials) *response.add_trials() = std::move(trial);
  return response;
}

StatusOr<v1::PruneResponse> Catalog::Prune() {
  GT_ASSIGN_OR_RETURN(const Pruned pruned, store_.Prune(std::bind_front(&Tuner::IsStale, &tuner_)));
  v1::PruneResponse response;
  response.set_trials(pruned.trials);
  response.set_binaries(pruned.binaries);
  response.set_bytes(pruned.bytes);
  response.set_jobs(pruned.jobs);
  return response;
}

Status Catalog::Export(const v1::ExportRequest& request, const PieceWriter::Send& send) {
  std::optional<std::string> kind;
  if (!request.target().empty()) {
    v1::DeviceSelector selector;
    selector.set_target(request.target());
    GT_ASSIGN_OR_RETURN(const v1::Device device, fleet_.Resolve(selector));
    kind = DeviceKey(device);
  }
  PieceWriter pieces(send);
  absl::flat_hash_set<std::string> sent;
  for (std::optional<int64_t> after = 0; after.has_value();) {
    GT_ASSIGN_OR_RETURN(Page<v1::Winner> page, store_.ListWinners(*after, kLargestPage));
    for (v1::Winner& winner : page.items) {
      if (kind.has_value() && DeviceKey(winner.device()) != *kind) continue;
      for (const std::string& hash : winner.plan().binaries()) {
        if (!sent.insert(hash).second) continue;
        GT_ASSIGN_OR_RETURN(v1::Binary binary, store_.GetBinary(hash));
        GT_RETURN_IF_ERROR(pieces.Add(std::move(binary)));
      }
      GT_RETURN_IF_ERROR(pieces.Add(std::move(winner)));
    }
    after = page.next;
  }
  return pieces.Flush();
}

StatusOr<v1::ImportResponse> Catalog::Import(const v1::Snapshot& snapshot) {
  GT_RETURN_IF_ERROR(CheckSnapshot(snapshot));
  for (int i = 0; i < snapshot.winners_size(); ++i) {
    GT_RETURN_IF_ERROR(Annotate(CheckNormal(snapshot.winners(i)),
                                fmt::format("winner {} of the snapshot", i + 1)));
  }
  GT_ASSIGN_OR_RETURN(const int64_t imported, store_.Merge(snapshot));
  v1::ImportResponse response;
  response.set_imported(imported);
  response.set_skipped(snapshot.winners_size() - imported);
  return response;
}

}  // namespace gemmtune
