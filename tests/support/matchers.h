// Assertions on Status and StatusOr.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "base/status.h"

namespace gemmtune {

inline Status StatusOf(const Status& status) { return status; }

template <typename T>
Status StatusOf(const StatusOr<T>& result) {
  return result.status();
}

MATCHER(IsOk, negation ? "is an error" : "is OK") {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).ok();
}

// EXPECT_THAT(Parse("x"), IsError(StatusCode::kInvalidArgument, "not a whole number")).
MATCHER_P2(IsError, code, text,
           fmt::format("{} {} with \"{}\" in its message", negation ? "is not" : "is",
                       absl::StatusCodeToString(code), text)) {
  *result_listener << StatusOf(arg);
  return StatusOf(arg).code() == code && MessageOf(StatusOf(arg)).find(text) != std::string::npos;
}

}  // namespace gemmtune

#define EXPECT_OK(...) EXPECT_THAT(::gemmtune::StatusOf(__VA_ARGS__), ::gemmtune::IsOk())
#define ASSERT_OK(...) ASSERT_THAT(::gemmtune::StatusOf(__VA_ARGS__), ::gemmtune::IsOk())

// ASSERT_OK_AND_ASSIGN(const Plan plan, MakePlan()) declares or assigns `plan`, or fails the test.
#define ASSERT_OK_AND_ASSIGN(target, ...)              \
  auto GT_PASTE(gt_result_, __LINE__) = (__VA_ARGS__); \
  ASSERT_OK(GT_PASTE(gt_result_, __LINE__));           \
  target = *std::move(GT_PASTE(gt_result_, __LINE__))
