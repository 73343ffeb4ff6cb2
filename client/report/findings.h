// What a report is about.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "gemmtune/v1/winner.pb.h"

namespace gemmtune {

struct Findings {
  // A problem with its winner, and how often it occurs.
  struct Tuned {
    v1::Winner winner;
    int64_t count = 1;
  };

  // A problem that has no winner on that kind of device in that scope.
  struct Untuned {
    v1::Problem problem;
    v1::Device device;
    v1::Scope scope;
    int64_t count = 1;
    std::string reason;
  };

  // Any bytes, such as a file's name.
  std::string title;
  // A sentence on where the counts come from.
  std::string counts;
  std::vector<Tuned> tuned;
  std::vector<Untuned> untuned;
};

}  // namespace gemmtune
