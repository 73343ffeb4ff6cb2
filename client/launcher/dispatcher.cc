#include "client/launcher/dispatcher.h"

#include "ops/kernel_versions.h"
#include "runtime/devices.h"

namespace gemmtune {
namespace {

constexpr const char* kForked =
    "this process was forked from one that had reached a server, so it cannot; start processes "
    "with spawn, or before gemmtune is used, or give each a snapshot";

bool Fits(const Choice& choice, const Call& call) {
  return choice.workspace_bytes.For(call) <= call.workspace_bytes;
}

// Explains a miss to a launcher of a user's kernel. `asked` is the outcome of looking for a stored
// winner.
Status KernelMiss(const v1::Scope& scope, const std::string& call, const Status& asked) {
  constexpr const char* kUntuned =
      "tune it for this very shape with `gemmtune tune --kernel`, as a winner holds only for the "
      "row counts that its manifest allows";
  return Error(kMiss, "no winner of {} for {}: {}{}{}", KernelNameIn(scope), call, MessageOf(asked),
               asked.ok() ? "" : "; ", kUntuned);
}

}  // namespace

Status WorkspaceTooSmall(int64_t given, int64_t needed) {
  return Error(kWorkspaceTooSmall, "the workspace has {} bytes, but the plan needs {}", given,
               needed);
}

StatusOr<std::unique_ptr<Dispatcher>> Dispatcher::Create(Settings settings) {
  if (settings.endpoint.has_value() && LostThreadsToFork()) {
    settings.warn(kForked);
    settings.endpoint.reset();
  }
  std::unique_ptr<Dispatcher> self(new Dispatcher(std::move(settings)));
  if (!self->settings_.snapshot.empty()) {
    GT_ASSIGN_OR_RETURN(self->snapshot_, SnapshotSource::Open(self->settings_.snapshot));
  }
  if (const std::optional<Endpoint>& endpoint = self->settings_.endpoint) {
    self->fetcher_ = std::make_unique<PlanFetcher>(self->settings_);
    // A mistake in either is reported now. The default store is opened when it is first needed.
    if (!endpoint->db.empty() || !endpoint->server.empty()) {
      GT_RETURN_IF_ERROR(self->fetcher_->remote().Connect().status());
    }
  }
  return self;
}

// The way of a hit is compiled as one function, here and in WorkspaceBytes.
[[gnu::flatten]] Status Dispatcher::Launch(const Request& request) {
  const Call& call = request.call;
  Found found;
  const Status status = Find(request, found);
  if (status.ok() && !Fits(*found.choice, call)) [[unlikely]] {
    const int64_t needed = found.choice->workspace_bytes.For(call);
    if (request.Has(GEMMTUNE_LATEST_PLAN_ONLY) || !FindReplacedThatFits(request, found))
      return WorkspaceTooSmall(call.workspace_bytes, needed);
    found.hit = false;
  } else if (!found.hit && found.series != nullptr && fetcher_ != nullptr && !stranded()) {
    fetcher_->CountMiss(*found.series, call.rows);
  }
  GT_RETURN_IF_ERROR(status);
  const Executable& executable = *found.executable;
  if (Status ran = executable.Run(call); !ran.ok()) [[unlikely]] {
    // The library may refuse a call within its plan's needs. The fallback then writes all results.
    const bool refused = executable.uses_library() && absl::IsFailedPrecondition(ran);
    return refused ? Status(kNoPlan, ran.message()) : ran;
  }
  const Route winner = executable.uses_library() ? Route::kLibrary : Route::kJit;
  counters_.Add(found.hit ? winner : Route::kFallback);
  return OkStatus();
}

[[gnu::flatten]] StatusOr<int64_t> Dispatcher::WorkspaceBytes(const Request& request) {
  Found found;
  GT_RETURN_IF_ERROR(Find(request, found));
  return found.choice->workspace_bytes.For(request.call);
}

Status Dispatcher::Warmup(const Request& request) {
  const int64_t rows = request.call.rows;
  GT_ASSIGN_OR_RETURN(Series* const series, SeriesOf(request));
  const bool built_in = scope().kernel().empty();
  const FetchOptions options = {.tune = built_in, .retune = built_in, .wait = true, .insist = true};
  Status status = Ask(*series, rows, options);
  // That may have been an attempt that was under way for other rows of the range.
  if (status.ok() && series->plans().Hit(rows) == nullptr) status = Ask(*series, rows, options);
  if (series->plans().Hit(rows) != nullptr) return OkStatus();
  if (!built_in) return KernelMiss(scope(), series->Name(rows), status);
  if (status.ok()) status = Unmet("its winner cannot run in this process");
  return Annotate(status, "cannot warm up " + series->Name(rows));
}

bool Dispatcher::Wait(Clock::duration timeout) {
  return fetcher_ == nullptr || stranded() || fetcher_->Wait(timeout);
}

void Dispatcher::Freeze() {
  if (stranded()) return;
  const std::lock_guard lock(mutex_);
  if (frozen_.exchange(true)) return;
  std::vector<Series*> all;
  for (const std::unique_ptr<Series>& series : table_.all()) all.push_back(series.get());
  if (fetcher_ != nullptr) fetcher_->Freeze();
  Pin(all);
}

void Dispatcher::Pin(const std::vector<Series*>& series) {
  if (fetcher_ != nullptr) fetcher_->CatchUp(series);
  for (Series* const each : series) each->Freeze();
}

StatusOr<Remote*> Dispatcher::remote() {
  if (LostThreadsToFork()) return Unmet("{}", kForked);
  if (fetcher_ == nullptr) return Unmet("the launcher has only a snapshot; add a db or a server");
  return &fetcher_->remote();
}

const Executable& Dispatcher::ExecutableFor(const Series& series, const Choice& choice,
                                            const Request& request) const {
  const Call& call = request.call;
  const Executable& fastest = choice.executable->For(call.rows);
  if (!fastest.uses_library() || !request.Has(GEMMTUNE_HOST_BOUND)) return fastest;
  // A graph's replays cost the host nothing, and a frozen launcher gives every caller the same
  // bits.
  const Executable* const stand_in = choice.executable->StandInFor(call.rows);
  return stand_in == nullptr || frozen_ || series.driver().IsCapturing(call.stream) ? fastest
                                                                                    : *stand_in;
}

Status Dispatcher::Resolve(const Request& request, Found& found) const {
  found.executable = &ExecutableFor(*found.series, *found.choice, request);
  if (request.Has(GEMMTUNE_COMPARED_ONLY) && !found.choice->compared) [[unlikely]]
    return {kNoPlan, "the winner was not timed against the vendor's library"};
  if (request.Has(GEMMTUNE_JIT_ONLY) && found.executable->uses_library()) [[unlikely]]
    return {kNoPlan, "the plan calls the vendor's library"};
  return OkStatus();
}

bool Dispatcher::FindReplacedThatFits(const Request& request, Found& found) const {
  for (const Plans* plans = &found.series->plans(); plans != nullptr; plans = plans->previous()) {
    found.choice = plans->Hit(request.call.rows);
    if (found.choice == nullptr) found.choice = plans->Fallback(request.call.rows);
    if (found.choice != nullptr && Resolve(request, found).ok() &&
        Fits(*found.choice, request.call))
      return true;
  }
  return false;
}

Status Dispatcher::Find(const Request& request, Found& found) {
  found.series = table_.Find(request.id);
  if (found.series != nullptr) found.choice = found.series->plans().Hit(request.call.rows);
  found.hit = found.choice != nullptr;
  if (!found.hit) [[unlikely]] {
    GT_RETURN_IF_ERROR(HandleMiss(request, found));
  }
  return Resolve(request, found);
}

[[gnu::cold, gnu::noinline]] Status Dispatcher::HandleMiss(const Request& request, Found& found) {
  GT_ASSIGN_OR_RETURN(found.series, SeriesOf(request));
  Series& series = *found.series;
  const int64_t rows = request.call.rows;
  const auto look = [&] {
    found.choice = series.plans().Hit(rows);
    return found.hit = found.choice != nullptr;
  };
  if (look()) return OkStatus();

  const bool capturing = series.driver().IsCapturing(request.call.stream);
  const bool strict = settings_.on_miss == GEMMTUNE_ON_MISS_ERROR;
  // With no fallback, the only alternative to waiting for a stored winner is to fail.
  const FetchOptions options = {
      .tune = settings_.tunes_on_miss(),
      .wait = strict || (settings_.on_miss == GEMMTUNE_ON_MISS_WAIT && !capturing),
      .await_lookup = request.Has(GEMMTUNE_AWAIT_LOOKUP)};
  Status asked = Ask(series, rows, options);
  if (look()) return OkStatus();
  // That may have been an attempt that was under way for other rows of the range.
  if (options.wait && asked.ok()) asked = Ask(series, rows, options);
  if (look()) return OkStatus();
  if (!scope().kernel().empty()) return KernelMiss(scope(), series.Name(rows), asked);
  if (strict) {
    return Error(kMiss, "no winner for {}: {}", series.Name(rows),
                 asked.ok() ? "tune it first, or choose another on_miss" : MessageOf(asked));
  }

  if (capturing && series.ClaimCaptureWarning()) {
    settings_.warn(fmt::format(
        "{} has no winner yet, so the graph being captured keeps a fallback; call warmup first",
        series.Name(rows)));
  }
  found.choice = series.plans().Fallback(rows);
  if (found.choice == nullptr && settings_.library_fallback && !stranded()) {
    series.AdoptLibrary(rows);
    found.choice = series.plans().Fallback(rows);
  }
  if (found.choice != nullptr) return OkStatus();
  return {kNoPlan, "the call has no winner yet, and no fallback; compute it another way"};
}

StatusOr<Series*> Dispatcher::SeriesOf(const Request& request) {
  if (Series* const known = table_.Find(request.id)) return known;
  GT_ASSIGN_OR_RETURN(v1::Problem problem, ProblemOf(request.id, request.call.rows));
  if (stranded()) {
    return Error(settings_.on_miss == GEMMTUNE_ON_MISS_ERROR ? kMiss : kNoPlan, "{}", kForked);
  }
  GT_ASSIGN_OR_RETURN(Driver* const driver, OpenDriver(request.device()));

  const std::lock_guard lock(mutex_);
  if (Series* const known = table_.Find(request.id)) return known;
  auto series = std::make_unique<Series>(request.id, std::move(problem), *driver);
  if (snapshot_ != nullptr) GT_RETURN_IF_ERROR(FetchAll(*snapshot_, settings_, *series));
  if (fetcher_ != nullptr) fetcher_->Watch(*series);
  if (frozen_) Pin({series.get()});
  return &table_.Insert(std::move(series));
}

Status Dispatcher::Ask(Series& series, int64_t rows, FetchOptions options) {
  if (fetcher_ != nullptr && !stranded()) return fetcher_->Ask(series, rows, options);
  return absl::FailedPreconditionError("none is loaded, and the launcher has no server to ask");
}

}  // namespace gemmtune
