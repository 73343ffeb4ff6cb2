// The boundary: it checks pointers and sizes, and lets no Status or exception through.
#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <exception>
#include <string>

#include "client/launcher/degenerate.h"
#include "client/launcher/dispatcher.h"
#include "client/launcher/scripting.h"
#include "client/launcher/weights.h"
#include "gemmtune/gemmtune.h"

namespace gemmtune {
namespace {

thread_local std::string last_error;

[[gnu::noinline]] gemmtune_status Fail(const Status& status) {
  last_error.assign(status.message().data(), status.message().size());
  switch (status.code()) {
    case kNoPlan:
      return GEMMTUNE_NO_PLAN;
    case kWorkspaceTooSmall:
      return GEMMTUNE_WORKSPACE_TOO_SMALL;
    case kMiss:
      return GEMMTUNE_MISS;
    case StatusCode::kInvalidArgument:
      return GEMMTUNE_INVALID_ARGUMENT;
    case StatusCode::kFailedPrecondition:
    case StatusCode::kResourceExhausted:
    case StatusCode::kUnimplemented:
      return GEMMTUNE_UNSUPPORTED;
    case StatusCode::kUnavailable:
      return GEMMTUNE_UNAVAILABLE;
    case StatusCode::kDeadlineExceeded:
      return GEMMTUNE_TIMED_OUT;
    case StatusCode::kUnauthenticated:
    case StatusCode::kPermissionDenied:
      return GEMMTUNE_DENIED;
    default:
      return GEMMTUNE_FAILED;
  }
}

template <typename Function>
gemmtune_status Guarded(const Function& function) {
  try {
    const Status status = function();
    return status.ok() ? GEMMTUNE_OK : Fail(status);
  } catch (const std::exception& exception) {
    return Fail(Failure("{}", exception.what()));
  }
}

Dispatcher* DispatcherOf(gemmtune_launcher* launcher) {
  return reinterpret_cast<Dispatcher*>(launcher);
}

// Calls `function` with the launcher's dispatcher.
template <typename Function>
gemmtune_status Guarded(gemmtune_launcher* launcher, const Function& function) {
  return Guarded([&] {
    return launcher == nullptr ? BadInput("launcher is null") : function(*DispatcherOf(launcher));
  });
}

// A program that was built for a later release may pass a longer struct, as long as it leaves the
// fields that this one lacks at zero.
[[gnu::noinline]] Status CheckOtherSize(const void* given, size_t size, size_t known_size,
                                        const char* name) {
  constexpr size_t kLongestStruct = 4096;
  if (size < known_size || size > kLongestStruct) {
    return BadInput("the size of {0} is {1}; set it to sizeof(gemmtune_{0})", name, size);
  }
  const auto* const bytes = static_cast<const char*>(given);
  if (std::any_of(bytes + known_size, bytes + size, [](char c) { return c != 0; })) {
    return Unmet("a field of {} is set that gemmtune {} does not have", name, GEMMTUNE_VERSION);
  }
  return OkStatus();
}

template <typename Struct>
inline Status CheckStruct(const Struct* given, const char* name) {
  if (given == nullptr) return BadInput("{} is null", name);
  if (given->size == sizeof(Struct)) return OkStatus();
  return CheckOtherSize(given, given->size, sizeof(Struct), name);
}

// A program that was built for an earlier release passes a struct of only kShortest bytes, whose
// missing fields are zero. `room` then takes a whole copy, and `given` points to it.
template <size_t kShortest, typename Struct>
inline Status CheckGrownStruct(const Struct*& given, Struct& room, const char* name) {
  if (given == nullptr || given->size != kShortest) return CheckStruct(given, name);
  auto* const bytes = reinterpret_cast<char*>(&room);
  std::memcpy(bytes, given, kShortest);
  std::memset(bytes + kShortest, 0, sizeof(room) - kShortest);
  given = &room;
  return OkStatus();
}

// Calls `function` with the launcher's dispatcher and the decoded call. It is compiled as one
// function with its lambdas, whose captures then stay in registers.
template <typename Function>
[[gnu::flatten]] gemmtune_status WithRequest(gemmtune_launcher* launcher,
                                             const gemmtune_problem* problem,
                                             const gemmtune_operands* operands, Purpose purpose,
                                             const Function& function) {
  static constexpr gemmtune_operands kFresh = {.size = sizeof(gemmtune_operands)};
  if (operands == nullptr && purpose == Purpose::kQuery) operands = &kFresh;
  return Guarded(launcher, [&](Dispatcher& dispatcher) -> Status {
    gemmtune_problem whole_problem;
    gemmtune_operands whole_operands;
    GT_RETURN_IF_ERROR(
        CheckGrownStruct<offsetof(gemmtune_problem, weights)>(problem, whole_problem, "problem"));
    GT_RETURN_IF_ERROR(
        CheckGrownStruct<offsetof(gemmtune_operands, b2)>(operands, whole_operands, "operands"));
    Request request(*problem, *operands);
    GT_RETURN_IF_ERROR(Decode(*problem, purpose, request));
    return function(dispatcher, request);
  });
}

gemmtune_status Script(gemmtune_launcher* launcher, decltype(TuneAsJson) function,
                       const char* const* fields, char** json) {
  return Guarded(launcher, [&](Dispatcher& dispatcher) -> Status {
    if (fields == nullptr || json == nullptr) return BadInput("fields or json is null");
    *json = nullptr;
    GT_ASSIGN_OR_RETURN(const std::string text, function(dispatcher, fields));
    *json = strdup(text.c_str());
    return *json == nullptr ? Failure("out of memory") : OkStatus();
  });
}

}  // namespace
}  // namespace gemmtune

using namespace gemmtune;

const char* gemmtune_last_error(void) { return last_error.c_str(); }

const char* gemmtune_version(void) { return GEMMTUNE_VERSION; }

gemmtune_status gemmtune_create(const gemmtune_options* options, gemmtune_launcher** launcher) {
  static constexpr gemmtune_options kDefaults = {.size = sizeof(gemmtune_options)};
  return Guarded([&]() -> Status {
    if (launcher == nullptr) return BadInput("launcher is null");
    *launcher = nullptr;
    if (options == nullptr) options = &kDefaults;
    GT_RETURN_IF_ERROR(CheckStruct(options, "options"));
    GT_ASSIGN_OR_RETURN(Settings settings, Settings::From(*options));
    GT_ASSIGN_OR_RETURN(auto dispatcher, Dispatcher::Create(std::move(settings)));
    *launcher = reinterpret_cast<gemmtune_launcher*>(dispatcher.release());
    return OkStatus();
  });
}

void gemmtune_destroy(gemmtune_launcher* launcher) {
  if (launcher != nullptr && !DispatcherOf(launcher)->stranded()) delete DispatcherOf(launcher);
}

gemmtune_status gemmtune_launch(gemmtune_launcher* launcher, const gemmtune_problem* problem,
                                const gemmtune_operands* operands) {
  const auto launch = [](Dispatcher& dispatcher, const Request& request) {
    return IsDegenerate(request) ? LaunchDegenerate(dispatcher, request)
                                 : dispatcher.Launch(request);
  };
  return WithRequest(launcher, problem, operands, Purpose::kLaunch, launch);
}

gemmtune_status gemmtune_workspace_size(gemmtune_launcher* launcher,
                                        const gemmtune_problem* problem,
                                        const gemmtune_operands* operands, int64_t* bytes) {
  if (bytes != nullptr) *bytes = 0;
  const auto ask = [bytes](Dispatcher& dispatcher, const Request& request) -> Status {
    if (bytes == nullptr) return BadInput("bytes is null");
    GT_ASSIGN_OR_RETURN(*bytes, IsDegenerate(request)
                                    ? DegenerateWorkspaceBytes(dispatcher, request)
                                    : dispatcher.WorkspaceBytes(request));
    return OkStatus();
  };
  return WithRequest(launcher, problem, operands, Purpose::kQuery, ask);
}

gemmtune_status gemmtune_warmup(gemmtune_launcher* launcher, const gemmtune_problem* problem,
                                const gemmtune_operands* operands) {
  const auto warm_up = [](Dispatcher& dispatcher, const Request& request) {
    return IsDegenerate(request) ? WarmupDegenerate(dispatcher, request)
                                 : dispatcher.Warmup(request);
  };
  return WithRequest(launcher, problem, operands, Purpose::kQuery, warm_up);
}

gemmtune_status gemmtune_wait(gemmtune_launcher* launcher, double timeout_seconds) {
  return Guarded(launcher, [&](Dispatcher& dispatcher) {
    return dispatcher.Wait(DurationOf(timeout_seconds))
               ? OkStatus()
               : absl::DeadlineExceededError("background work is still going on");
  });
}

gemmtune_status gemmtune_freeze(gemmtune_launcher* launcher) {
  return Guarded(launcher, [](Dispatcher& dispatcher) {
    dispatcher.Freeze();
    return OkStatus();
  });
}

gemmtune_status gemmtune_get_stats(gemmtune_launcher* launcher, gemmtune_stats* stats) {
  return Guarded(launcher, [&](Dispatcher& dispatcher) -> Status {
    GT_RETURN_IF_ERROR(CheckStruct(stats, "stats"));
    stats->jit = dispatcher.counters().Total(Route::kJit);
    stats->library = dispatcher.counters().Total(Route::kLibrary);
    stats->fallback = dispatcher.counters().Total(Route::kFallback);
    return OkStatus();
  });
}

gemmtune_status gemmtune_packed_size(const gemmtune_problem* problem, int64_t* bytes) {
  return Guarded([&]() -> Status {
    if (bytes == nullptr) return BadInput("bytes is null");
    *bytes = 0;
    GT_RETURN_IF_ERROR(CheckStruct(problem, "problem"));
    GT_ASSIGN_OR_RETURN(*bytes, PackedSize(*problem));
    return OkStatus();
  });
}

gemmtune_status gemmtune_pack_weight(const gemmtune_problem* problem,
                                     const gemmtune_checkpoint_weight* weight, void* packed,
                                     int64_t bytes) {
  return Guarded([&]() -> Status {
    GT_RETURN_IF_ERROR(CheckStruct(problem, "problem"));
    GT_RETURN_IF_ERROR(CheckStruct(weight, "checkpoint_weight"));
    return PackInto(*problem, *weight, packed, bytes);
  });
}

const char* gemmtune_packing(void) { return "fragments_v1"; }

gemmtune_status gemmtune_tune(gemmtune_launcher* launcher, const char* const* fields, char** json) {
  return Script(launcher, TuneAsJson, fields, json);
}

gemmtune_status gemmtune_lookup(gemmtune_launcher* launcher, const char* const* fields,
                                char** json) {
  return Script(launcher, LookupAsJson, fields, json);
}

void gemmtune_free(char* json) { std::free(json); }
