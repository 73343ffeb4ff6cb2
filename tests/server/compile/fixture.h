#pragma once

#include <string>
#include <utility>
#include <vector>

#include "tests/server/tuning/fixture.h"

namespace gemmtune {

// One candidate, which launches a given source.
class OneSource final : public Family {
 public:
  OneSource(Source source, int64_t shared_bytes)
      : source_(std::move(source)), shared_bytes_(shared_bytes) {}

  std::string name() const override { return "one"; }
  std::vector<Config> Candidates(const Target& /*target*/) const override { return {Config()}; }
  std::optional<Skip> Check(const Target& /*target*/, const Config& /*config*/) const override {
    return std::nullopt;
  }
  double Estimate(const Target& /*target*/, const Config& /*config*/) const override { return 1; }
  std::vector<Source> Sources(const Target& /*target*/, const Config& /*config*/) const override {
    return {source_};
  }
  v1::Plan MakePlan(const Target& /*target*/, const Config& /*config*/) const override {
    v1::Plan plan;
    plan.add_steps()->mutable_launch()->set_shared_bytes(shared_bytes_);
    return plan;
  }

 private:
  Source source_;
  int64_t shared_bytes_;
};

class CompileTest : public TunerTest {
 protected:
  // It compiles with a new tuner, and leaves the result in `result_`.
  v1::Trial Compile(const std::string& arch, Source source, int64_t shared_bytes = 0) {
    const OneSource family(std::move(source), shared_bytes);
    v1::CompileRequest request;
    request.set_arch(arch);
    request.set_with_plans(true);
    *request.mutable_problem() = ProblemOf("shape=8x8x8");
    result_ = Start({&family})->Compile(request, {}, nullptr).value();
    return result_.trials(0);
  }

  v1::CompileResult result_;
};

MATCHER_P2(Ended, status, reason, fmt::format("is {}, for the reason \"{}\"", status, reason)) {
  *result_listener << arg.ShortDebugString();
  return NameOf(arg.status()) == status && arg.reason().find(reason) != std::string::npos;
}

}  // namespace gemmtune
