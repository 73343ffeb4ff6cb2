// The page sizes and tokens of the calls that list things.
#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "base/status.h"
#include "base/text.h"

namespace gemmtune {

constexpr int kLargestPage = 1000;

struct PageRequest {
  int64_t after = 0;
  int limit = kLargestPage;
};

inline StatusOr<PageRequest> PageOf(int size, const std::string& token) {
  if (size < 0) return BadInput("page_size is {}, but must not be negative", size);
  PageRequest page;
  if (size > 0) page.limit = std::min(size, kLargestPage);
  if (!token.empty()) page.after = ParseWholeNumber("page_token", token).value_or(-1);
  if (page.after < 0) return BadInput("page_token is {}, which no page gave", Quoted(token));
  return page;
}

inline std::string TokenOf(std::optional<int64_t> next) {
  return next.has_value() ? std::to_string(*next) : "";
}

}  // namespace gemmtune
