// Building and passing on absl::Status.
#pragma once

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <fmt/format.h>

#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace gemmtune {

using absl::OkStatus;
using absl::Status;
using absl::StatusCode;
using absl::StatusOr;

template <typename... Args>
Status Error(StatusCode code, fmt::format_string<Args...> format, Args&&... args) {
  return {code, fmt::format(format, std::forward<Args>(args)...)};
}

// The caller asked for something that makes no sense.
template <typename... Args>
Status BadInput(fmt::format_string<Args...> format, Args&&... args) {
  return Error(StatusCode::kInvalidArgument, format, std::forward<Args>(args)...);
}

// The request makes sense, but this machine or this store cannot meet it.
template <typename... Args>
Status Unmet(fmt::format_string<Args...> format, Args&&... args) {
  return Error(StatusCode::kFailedPrecondition, format, std::forward<Args>(args)...);
}

// Something that should have worked did not.
template <typename... Args>
Status Failure(fmt::format_string<Args...> format, Args&&... args) {
  return Error(StatusCode::kInternal, format, std::forward<Args>(args)...);
}

inline std::string MessageOf(const Status& status) { return std::string(status.message()); }

// The same error, as "context: message".
inline Status Annotate(const Status& status, std::string_view context) {
  return status.ok() ? status : Error(status.code(), "{}: {}", context, MessageOf(status));
}

inline std::string ErrnoText(int number) { return std::generic_category().message(number); }

}  // namespace gemmtune

#define GT_RETURN_IF_ERROR(...)                                      \
  do {                                                               \
    if (::absl::Status gt_status = (__VA_ARGS__); !gt_status.ok()) { \
      return gt_status;                                              \
    }                                                                \
  } while (false)

#define GT_PASTE_TOKENS(a, b) a##b
#define GT_PASTE(a, b) GT_PASTE_TOKENS(a, b)

// GT_ASSIGN_OR_RETURN(const Plan plan, MakePlan()) declares or assigns `plan`, or returns the
// error.
#define GT_ASSIGN_OR_RETURN(target, ...)               \
  auto GT_PASTE(gt_result_, __LINE__) = (__VA_ARGS__); \
  if (!GT_PASTE(gt_result_, __LINE__).ok()) {          \
    return GT_PASTE(gt_result_, __LINE__).status();    \
  }                                                    \
  target = *std::move(GT_PASTE(gt_result_, __LINE__))
