// A real CPU kernel that misbehaves on request.
#pragma once

#include <atomic>
#include <string>
#include <utility>
#include <vector>

#include "kernels_src/framework/family.h"
#include "tests/server/tuning/flaws.cuh"

namespace gemmtune {

// It serves every product of layout nt with the candidates that it is given. Their parameters:
//   flaw       a Flaw
//   sleep_ms   how long a launch takes beyond its work
//   variant    becomes the definition VARIANT, so each value is a binary; 13 does not compile
//   block_n    must divide N
//   scratch_mb the scratch memory that it asks for
//   workspace_mb the workspace that it asks for
//   estimate   what Estimate returns
//   block_m    it sleeps, and is estimated, once for each tile of this many rows
class FlawedFamily final : public Family {
 public:
  explicit FlawedFamily(std::vector<Config> candidates, std::string name = "flawed")
      : candidates_(std::move(candidates)), name_(std::move(name)) {}

  std::string name() const override { return name_; }
  bool is_library() const override { return name_ == "library"; }
  std::vector<Config> Candidates(const Target& /*target*/) const override { return candidates_; }
  std::optional<Skip> Check(const Target& target, const Config& config) const override;
  double Estimate(const Target& target, const Config& config) const override;
  std::vector<Source> Sources(const Target& target, const Config& config) const override;
  v1::Plan MakePlan(const Target& target, const Config& config) const override;

  // From now on a launch holds this directory, and aborts if another launch has it.
  void ClaimWhileRunning(const std::string& directory) { claim_ = directory; }

  // One for each candidate that has been tried.
  int plans_made() const { return plans_made_; }

 private:
  std::vector<Config> candidates_;
  std::string name_;
  std::string claim_;
  mutable std::atomic<int> plans_made_ = 0;
};

}  // namespace gemmtune
