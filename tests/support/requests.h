// Requests for a real server.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "client/rpc/connection.h"
#include "tests/support/problems.h"
#include "tests/support/programs.h"

namespace gemmtune {

inline std::unique_ptr<Connection> ConnectTo(const TestServer& server) {
  return Connection::Open({.server = server.address()}).value();
}

inline v1::TuneRequest CpuTuning(std::string_view problem) {
  v1::TuneRequest request;
  *request.mutable_problem() = ProblemOf(problem);
  request.mutable_device()->set_id("cpu");
  return request;
}

// It works as --set does.
inline void Restrict(v1::TuneRequest& request, const std::map<std::string, int>& values) {
  for (const auto& [name, value] : values) {
    v1::Restriction& restriction = *request.mutable_scope()->add_restrictions();
    restriction.set_name(name);
    restriction.add_values(value);
  }
}

// It leaves the CPU one candidate for a problem of one row, so its sweep is short.
inline v1::TuneRequest QuickTuning(std::string_view problem) {
  v1::TuneRequest request = CpuTuning(problem);
  Restrict(request,
           {{"micro_m", 1}, {"micro_n", 4}, {"persistent", 0}, {"block_n", 64}, {"block_k", 1024}});
  return request;
}

inline v1::LookupRequest LookupOf(const v1::TuneRequest& tuning) {
  v1::LookupRequest request;
  *request.mutable_problem() = tuning.problem();
  *request.mutable_device() = tuning.device();
  *request.mutable_scope() = tuning.scope();
  return request;
}

inline v1::LookupRequest LookupOf(const v1::Winner& winner) {
  v1::LookupRequest request;
  *request.mutable_problem() = winner.problem();
  *request.mutable_device()->mutable_like() = winner.device();
  *request.mutable_scope() = winner.scope();
  return request;
}

}  // namespace gemmtune
