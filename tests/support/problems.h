// Problems written as text: "op=fp8_rowwise shape=16x64x128 bias=1".
#pragma once

#include <string>
#include <string_view>

#include "base/status.h"
#include "base/text.h"
#include "ops/problem.h"
#include "ops/problem_text.h"

namespace gemmtune {

// The result is normalized.
inline StatusOr<v1::Problem> ParseProblem(std::string_view text) {
  v1::Problem problem;
  for (const std::string& field : Split(text, " ")) {
    if (field.empty()) continue;
    const size_t equals = field.find('=');
    GT_RETURN_IF_ERROR(SetField(problem, field.substr(0, equals), field.substr(equals + 1)));
  }
  return Normalize(problem);
}

inline v1::Problem ProblemOf(std::string_view text) { return ParseProblem(text).value(); }

}  // namespace gemmtune
