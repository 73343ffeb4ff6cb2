#include "client/launcher/scripting.h"

#include <absl/strings/numbers.h>

#include <string_view>

#include "base/text.h"
#include "client/rpc/json.h"
#include "ops/problem_text.h"

namespace gemmtune {
namespace {

Status SetRequestField(v1::TuneRequest& request, std::string_view name, const char* text) {
  if (name == "device") {
    request.mutable_device()->set_id(Printable(text, 64));
  } else if (name == "budget") {
    double seconds = 0;
    if (!absl::SimpleAtod(text, &seconds)) {
      return BadInput("budget is {}, which is not a number of seconds", Quoted(text));
    }
    request.mutable_effort()->set_budget_seconds(seconds);
  } else if (name == "force" || name == "exhaustive") {
    bool on = false;
    if (!absl::SimpleAtob(text, &on)) return BadInput("{} is {}, not 0 or 1", name, Quoted(text));
    v1::Effort& effort = *request.mutable_effort();
    name == "force" ? effort.set_force(on) : effort.set_exhaustive(on);
  } else {
    return SetField(*request.mutable_problem(), name, text);
  }
  return OkStatus();
}

StatusOr<v1::TuneRequest> ParseRequest(const Dispatcher& dispatcher, const char* const* fields) {
  v1::TuneRequest request;
  *request.mutable_scope() = dispatcher.scope();
  for (; fields[0] != nullptr; fields += 2) {
    if (fields[1] == nullptr) return BadInput("{} has no value", Quoted(fields[0]));
    GT_RETURN_IF_ERROR(SetRequestField(request, fields[0], fields[1]));
  }
  return request;
}

}  // namespace

StatusOr<std::string> TuneAsJson(Dispatcher& dispatcher, const char* const* fields) {
  GT_ASSIGN_OR_RETURN(const v1::TuneRequest request, ParseRequest(dispatcher, fields));
  GT_ASSIGN_OR_RETURN(Remote* const remote, dispatcher.remote());
  GT_ASSIGN_OR_RETURN(const v1::TuneResult result, remote->Tune(request));
  return ToJson(result, JsonSpacing::kCompact);
}

StatusOr<std::string> LookupAsJson(Dispatcher& dispatcher, const char* const* fields) {
  GT_ASSIGN_OR_RETURN(const v1::TuneRequest parsed, ParseRequest(dispatcher, fields));
  if (parsed.has_effort()) return BadInput("force, exhaustive and budget apply only to tuning");
  v1::LookupRequest request;
  *request.mutable_problem() = parsed.problem();
  *request.mutable_device() = parsed.device();
  *request.mutable_scope() = parsed.scope();
  GT_ASSIGN_OR_RETURN(Remote* const remote, dispatcher.remote());
  GT_ASSIGN_OR_RETURN(const v1::LookupResponse response, remote->Lookup(request));
  return ToJson(response, JsonSpacing::kCompact);
}

}  // namespace gemmtune
