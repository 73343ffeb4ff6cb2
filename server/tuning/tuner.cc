#include "server/tuning/tuner.h"

#include <absl/cleanup/cleanup.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>
#include <variant>

#include "base/hash.h"
#include "base/text.h"
#include "kernels_src/framework/embedded.h"
#include "ops/key.h"
#include "ops/problem.h"
#include "ops/problem_text.h"
#include "server/compile/triton.h"
#include "server/measure/memory_share.h"
#include "server/telemetry/metrics.h"
#include "server/tuning/alternates.h"
#include "server/tuning/candidate.h"
#include "server/tuning/compile_all.h"
#include "server/tuning/device_state.h"
#include "server/tuning/host.h"
#include "server/tuning/prepared_request.h"
#include "server/tuning/shared_sweeps.h"
#include "server/tuning/similar_winners.h"
#include "server/tuning/stored_winner.h"
#include "server/tuning/sweep.h"
#include "server/tuning/tuning_target.h"

namespace gemmtune {
namespace {

// Enough for the first batches of the sweeps that are likely to come soon.
constexpr size_t kBacklogForACompiler = 32;
// A module that is slow to load then holds up no other.
constexpr int kDescribers = 2;

// Opening a GPU takes longer than most sweeps, so its runner stays a moment for the next one.
Clock::duration LingerAfter(const PreparedRequest& prepared) {
  // No other sweep is timed in a process that a user's code has run in.
  if (prepared.tuning_target.is_user_kernel()) return {};
  return std::chrono::seconds(prepared.request.effort().background() ? 1 : 5);
}

v1::TuneRequest BuiltInRequestFor(const v1::TuneRequest& own) {
  v1::TuneRequest request;
  *request.mutable_problem() = own.problem();
  *request.mutable_device() = own.device();
  request.mutable_effort()->set_memory_limit_bytes(own.effort().memory_limit_bytes());
  return request;
}

std::string DigestOf(const Families& families) {
  std::string text = EmbeddedSourcesDigest();
  for (const Family* family : families) text += " " + family->name();
  return Sha256(text);
}

class LocalTuner final : public Tuner {
 public:
  LocalTuner(Store& store, TunerOptions options, Host host, int compilers)
      : store_(store),
        longest_trial_seconds_(options.longest_trial_seconds),
        families_(std::move(options.families)),
        host_(std::move(host)),
        pool_(store, compilers, options.compile_timeout_seconds, options.compile_memory_bytes),
        describers_(store, kDescribers, options.compile_timeout_seconds,
                    options.compile_memory_bytes) {
    for (const v1::Device& device : host_.listing().devices()) {
      devices_.try_emplace(device.id(), options.lock_directory, device, options.read_load);
    }
  }

  const v1::ListDevicesResponse& devices() const override { return host_.listing(); }
  v1::ListDevicesResponse Survey() const override { return host_.Survey(); }

  StatusOr<v1::Device> Resolve(const v1::DeviceSelector& selector) const override {
    if (selector.has_target())
      return BadInput("a tuner knows no targets, but only its own devices");
    if (!selector.has_like()) return host_.Find(selector.id());
    GT_RETURN_IF_ERROR(CheckDevice(selector.like()));
    return selector.like();
  }

  bool IsStale(const v1::Winner& winner) const override {
    return HasChangedSource(winner) || winner.timing_method() != TimingMethodOf(winner.device()) ||
           HasChangedCompiler(winner);
  }

  Status CheckTools(const v1::Device& device) const override {
    return host_.ToolchainFor(device).status();
  }

  Status CheckTriton() const override { return host_.Triton().status(); }

  Status CheckRequest(const v1::TuneRequest& given, const v1::Device& device) const override {
    GT_ASSIGN_OR_RETURN(PreparedRequest prepared, PreparedRequest::Of(given));
    if (prepared.tuning_target.is_triton()) return prepared.tuning_target.CheckBackend(device);
    return prepared.ListCandidates(families_, device);
  }

  Status CompileAhead(const v1::TuneRequest& request) override {
    GT_ASSIGN_OR_RETURN(StoredOrPrepared admitted, Admit(request, {}));
    if (PreparedRequest* const prepared = std::get_if<PreparedRequest>(&admitted)) {
      PoolBinaryProvider provider(pool_, prepared->target(), prepared->toolchain, Urgency::kAhead);
      const auto limits = SearchLimits::For(prepared->toolchain.device, pool_.size());
      Search(prepared->candidates, limits, /*exhaustive=*/false, provider).Begin();
      backlog_.Add(provider.Outstanding());
    }
    return OkStatus();
  }

  StatusOr<v1::TuneResult> Tune(const v1::TuneRequest& request, const std::stop_token& stop,
                                const ProgressCallback& on_progress) override {
    GT_ASSIGN_OR_RETURN(StoredOrPrepared admitted, Admit(request, stop));
    PreparedRequest* const prepared = std::get_if<PreparedRequest>(&admitted);
    if (prepared == nullptr) return std::get<v1::TuneResult>(std::move(admitted));
    const std::string key = prepared->request.SerializeAsString();
    auto job = [this, own = std::move(*prepared)](const std::stop_token& cancel,
                                                  const ProgressCallback& report) mutable {
      if (own.tuning_target.is_user_kernel()) FindRivals(own, cancel, report);
      const bool background = own.request.effort().background();
      const TaskTerms terms{.urgency = background ? Urgency::kAhead : Urgency::kRequest,
                            .save = std::bind_front(&Store::SaveSweep, &store_)};
      return TuneInTurn(own, terms, cancel, report);
    };
    return sweeps_.Join(key, std::move(job), stop, on_progress);
  }

  StatusOr<v1::TuneResult> TuneTask(const v1::TuneRequest& request, const TaskTerms& terms,
                                    const std::stop_token& stop,
                                    const ProgressCallback& on_progress) override {
    GT_ASSIGN_OR_RETURN(StoredOrPrepared admitted, Admit(request, stop));
    PreparedRequest* const prepared = std::get_if<PreparedRequest>(&admitted);
    if (prepared == nullptr) return std::get<v1::TuneResult>(std::move(admitted));
    if (prepared->tuning_target.is_user_kernel()) AddStoredRivals(*prepared);
    return TuneInTurn(*prepared, terms, stop, [&](const v1::Progress& progress) {
      if (on_progress) on_progress(progress);
    });
  }

  StatusOr<v1::CompileResult> Compile(const v1::CompileRequest& request,
                                      const std::stop_token& stop,
                                      const ProgressCallback& on_progress) override {
    GT_ASSIGN_OR_RETURN(TuningTarget tuning_target, TuningTarget::Of(request));
    Target target{.problem = tuning_target.problem()};
    GT_ASSIGN_OR_RETURN(
        target.device, request.arch() == "cpu" ? host_.Find("cpu") : TypicalDevice(request.arch()));
    Toolchain toolchain{.device = target.device};
    if (tuning_target.is_triton()) {
      GT_RETURN_IF_ERROR(AskTriton(tuning_target, toolchain, stop));
    } else {
      GT_ASSIGN_OR_RETURN(toolchain, host_.ToolchainFor(target.device, target.problem));
    }
    Families families = families_;
    std::erase_if(families, std::mem_fn(&Family::is_library));
    GT_ASSIGN_OR_RETURN(auto candidates, tuning_target.Candidates(families, target.device));
    GT_ASSIGN_OR_RETURN(v1::CompileResult result,
                        CompileAll(candidates, target, toolchain, pool_, stop, on_progress));
    if (!request.with_plans()) result.clear_plans();
    return result;
  }

 private:
  using StoredOrPrepared = std::variant<v1::TuneResult, PreparedRequest>;

  // The stored answer, or else all that a sweep needs. What is wrong with a request is told here,
  // and not after a wait for the device.
  StatusOr<StoredOrPrepared> Admit(const v1::TuneRequest& given, const std::stop_token& stop) {
    GT_ASSIGN_OR_RETURN(PreparedRequest prepared, PreparedRequest::Of(given));
    GT_ASSIGN_OR_RETURN(const v1::Device named, Resolve(given.device()));
    const StatusOr<v1::Device> device = host_.FindLike(named);
    // Timing a noisy winner again beside the same application would only give another.
    const v1::Effort& effort = prepared.request.effort();
    const bool bad_moment =
        effort.background() && effort.retune_noisy() && !(device.ok() && IsIdle(*device));
    GT_ASSIGN_OR_RETURN(std::optional<v1::TuneResult> stored,
                        Stored(prepared.request, device.value_or(named), bad_moment));
    if (stored.has_value()) return *std::move(stored);
    GT_RETURN_IF_ERROR(device.status());
    prepared.request.mutable_device()->set_id(device->id());
    const Clock::time_point start = Clock::now();
    prepared.toolchain.device = *device;
    if (prepared.tuning_target.is_triton()) {
      GT_RETURN_IF_ERROR(AskTriton(prepared.tuning_target, prepared.toolchain, stop));
    }
    GT_RETURN_IF_ERROR(prepared.ListCandidates(families_, *device));
    spdlog::debug("listed the candidates in {:.3f} s", SecondsSince(start));
    GT_ASSIGN_OR_RETURN(const ipc::Compiler* const compiler,
                        host_.CompilerFor(*device, prepared.request.problem()));
    prepared.toolchain.compiler = *compiler;
    return prepared;
  }

  // Adds Triton to the toolchain, and has it find the kernel's candidates.
  Status AskTriton(TuningTarget& target, Toolchain& toolchain, const std::stop_token& stop) {
    GT_RETURN_IF_ERROR(target.CheckBackend(toolchain.device));
    GT_ASSIGN_OR_RETURN(toolchain.triton, host_.Triton());
    return target.DescribeTriton(toolchain, describers_, stop);
  }

  bool IsIdle(const v1::Device& device) const {
    return devices_.at(device.id()).read_load().activity() == ipc::Load::IDLE;
  }

  // With `any_will_do`, it also takes a winner that is stale, partial or noisy.
  StatusOr<std::optional<v1::TuneResult>> Stored(const v1::TuneRequest& request,
                                                 const v1::Device& device,
                                                 bool any_will_do = false) const {
    return FindStored(store_, request, device, [&](const v1::Winner& winner) {
      return !any_will_do && (IsStale(winner) || winner.partial() ||
                              (request.effort().retune_noisy() && winner.noisy()));
    });
  }

  // It is asked before the runner opens the device, as a context alone may be too much.
  Status CheckRoom(const PreparedRequest& prepared) const {
    if (!prepared.request.effort().background()) return OkStatus();
    const auto [device, problem] = prepared.target();
    const ipc::Load load = devices_.at(device.id()).read_load();
    if (!load.has_free_bytes()) return OkStatus();
    const int64_t rows = RowsOf(problem);
    return CheckFitsInBackground(
        device, WithRows(problem, prepared.request.across_range() ? RowRange::Of(rows).most : rows),
        load.free_bytes());
  }

  bool HasChangedCompiler(const v1::Winner& winner) const {
    if (IsTriton(winner.compiler())) {
      const StatusOr<ipc::Compiler> triton = host_.Triton();
      return triton.ok() && winner.compiler() != triton->version();
    }
    const auto compiler = host_.CompilerFor(winner.device(), winner.problem());
    return compiler.ok() && winner.compiler() != (*compiler)->version();
  }

  // A winner that does not list its own sources may have been built from any.
  bool HasChangedSource(const v1::Winner& winner) const {
    if (winner.sources() == SourcesOf(winner.scope())) return false;
    const auto family = std::ranges::find(families_, winner.family(), &Family::name);
    if (family == families_.end()) return true;
    if (winner.own_sources().empty()) return !(*family)->is_library();
    return !std::ranges::all_of(winner.own_sources(), IsEmbeddedSource);
  }

  const std::string& SourcesOf(const v1::Scope& scope) const {
    return scope.kernel().empty() ? sources_ : scope.kernel_version();
  }

  // The built-in winner is tuned if need be, unless that would eat into a budget. A user's kernel
  // does without it where there is none.
  void FindRivals(PreparedRequest& prepared, const std::stop_token& stop,
                  const ProgressCallback& report) {
    if (prepared.request.effort().budget_seconds() > 0) return AddStoredRivals(prepared);
    const v1::TuneResult built_in =
        Tune(BuiltInRequestFor(prepared.request), stop, report).value_or(v1::TuneResult());
    AddRivals(families_, built_in.winner(), prepared.target(), prepared.candidates);
  }

  void AddStoredRivals(PreparedRequest& prepared) const {
    const auto stored = Stored(BuiltInRequestFor(prepared.request), prepared.toolchain.device);
    const v1::TuneResult built_in = stored.value_or(std::nullopt).value_or(v1::TuneResult());
    AddRivals(families_, built_in.winner(), prepared.target(), prepared.candidates);
  }

  StatusOr<v1::TuneResult> TuneInTurn(PreparedRequest& prepared, const TaskTerms& terms,
                                      const std::stop_token& stop, const ProgressCallback& report) {
    metrics::SweepMeter meter;
    const v1::Device& device = prepared.toolchain.device;
    const auto on_wait = [&] {
      v1::Progress progress;
      progress.set_phase(v1::PHASE_WAITING);
      report(progress);
    };
    GT_ASSIGN_OR_RETURN(const DeviceLock::Turn turn,
                        devices_.at(device.id()).lock.Take(stop, on_wait, terms.urgency));
    // Whoever had the device may have been tuning the same problem.
    GT_ASSIGN_OR_RETURN(std::optional<v1::TuneResult> stored, Stored(prepared.request, device));
    if (stored.has_value()) return *std::move(stored);
    GT_RETURN_IF_ERROR(CheckRoom(prepared));

    meter.Start();
    StatusOr<v1::TuneResult> result = SweepAndStore(prepared, terms, turn, stop, report);
    for (const Candidate& candidate : prepared.candidates) meter.Count(candidate.trial);
    meter.Finish(result.status());
    return result;
  }

  StatusOr<v1::TuneResult> SweepAndStore(PreparedRequest& prepared, const TaskTerms& terms,
                                         const DeviceLock::Turn& turn, const std::stop_token& stop,
                                         const ProgressCallback& report) {
    const v1::TuneRequest& request = prepared.request;
    const Toolchain& toolchain = prepared.toolchain;
    std::vector<Candidate>& candidates = prepared.candidates;
    const v1::Device& device = toolchain.device;
    MarkSimilarWinners(store_, prepared.target(), request.scope(), candidates);
    const std::string name = fmt::format("{} on {}", Describe(request.problem()), device.id());
    spdlog::info("tuning {}: {} candidates", name, candidates.size());
    const double budget = request.effort().budget_seconds();
    const Clock::time_point deadline = budget > 0 ? DeadlineIn(budget) : Clock::time_point::max();
    const Sweep::Setting setting{.target = prepared.target(),
                                 .effort = EffortFor(request, device),
                                 .across_range = request.across_range(),
                                 .toolchain = toolchain,
                                 .pool = pool_,
                                 .backlog = backlog_,
                                 .runner = devices_.at(device.id()).runner,
                                 .stop = stop,
                                 .report = report,
                                 .urgency = std::min(terms.urgency, Urgency::kJob),
                                 .is_awaited = [&] { return DeviceLock::IsAwaited(turn); },
                                 .deadline = deadline};
    std::vector<SharedBuild> builds;
    StatusOr<v1::Winner> winner = FindWinner(prepared, setting, builds);
    if (!winner.ok()) {
      spdlog::info("no winner for {}: {}", name, MessageOf(winner.status()));
      return winner.status();
    }
    spdlog::info("tuned {} in {:.2f} s: {} takes {}", name, winner->tuning_seconds(),
                 winner->family(), FormatMicros(winner->time_us()));
    winner->set_sources(SourcesOf(request.scope()));
    winner->set_compiler(
        (prepared.tuning_target.is_triton() ? toolchain.triton : toolchain.compiler).version());
    StatusOr<v1::TuneResult> result = StoreWinner(*std::move(winner), builds, candidates, terms);
    if (!result.ok()) spdlog::warn("cannot store {}: {}", name, MessageOf(result.status()));
    return result;
  }

  // Fills `builds` with those of the winner and of its alternates.
  StatusOr<v1::Winner> FindWinner(PreparedRequest& prepared, const Sweep::Setting& setting,
                                  std::vector<SharedBuild>& builds) const {
    const absl::Cleanup release = [&] { setting.runner.Release(LingerAfter(prepared)); };
    const bool has_alternates = !prepared.tuning_target.is_user_kernel();
    RangeSurvey survey(families_, setting.target, prepared.request.scope(),
                       setting.effort.background(), setting.stop);
    const auto order_ahead = [&] {
      if (has_alternates) survey.OrderAhead(setting.pool, setting.toolchain);
    };
    // A further sweep finds no candidate open, and so cannot tell what the first one left out.
    for (bool exhaustive = true;;) {
      GT_ASSIGN_OR_RETURN(v1::Winner winner, Sweep(setting, prepared.candidates).Run(order_ahead));
      exhaustive &= winner.exhaustive();
      winner.set_exhaustive(exhaustive);
      *winner.mutable_scope() = prepared.request.scope();
      if (has_alternates) {
        GT_ASSIGN_OR_RETURN(builds, AddAlternates(survey, setting, prepared.candidates, winner));
      }
      const Candidate& best = *CandidateOf(winner, prepared.candidates);
      if (!best.in_the_race()) continue;  // The next best takes over.
      builds.insert(builds.end(), best.builds.begin(), best.builds.end());
      return winner;
    }
  }

  v1::Effort EffortFor(const v1::TuneRequest& request, const v1::Device& device) const {
    v1::Effort effort = request.effort();
    const double given = effort.trial_timeout_seconds();
    effort.set_trial_timeout_seconds(
        std::min(given > 0 ? given : DefaultLaunchTimeout(device, request.problem()),
                 longest_trial_seconds_));
    return effort;
  }

  Store& store_;
  const double longest_trial_seconds_;
  const Families families_;
  const std::string sources_ = DigestOf(families_);
  const Host host_;
  CompilePool pool_;
  // Listing a Triton kernel's candidates takes milliseconds, and must not wait for a free compiler.
  CompilePool describers_;
  Backlog backlog_{kBacklogForACompiler * pool_.size()};
  std::map<std::string, DeviceState> devices_;  // The key is Device.id.
  SharedSweeps sweeps_;                         // Last, so that they end first.
};

}  // namespace

StatusOr<std::unique_ptr<Tuner>> Tuner::Start(Store& store, TunerOptions options) {
  if (options.compilers < 0) return BadInput("there cannot be {} compilers", options.compilers);
  GT_ASSIGN_OR_RETURN(Host host, Host::Probe());
  GT_ASSIGN_OR_RETURN(const v1::Device cpu, host.Find("cpu"));
  const int compilers = options.compilers > 0 ? options.compilers : cpu.multiprocessors();
  return std::make_unique<LocalTuner>(store, std::move(options), std::move(host), compilers);
}

}  // namespace gemmtune
