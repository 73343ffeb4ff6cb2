// The C API with ownership, defaults and exceptions. gemmtune.h describes each call. C++17.
#ifndef GEMMTUNE_GEMMTUNE_HPP_
#define GEMMTUNE_GEMMTUNE_HPP_

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <vector>

#include "gemmtune/gemmtune.h"

namespace gemmtune {

class Exception : public std::runtime_error {
 public:
  explicit Exception(gemmtune_status status)
      : std::runtime_error(gemmtune_last_error()), status_(status) {}

  gemmtune_status status() const { return status_; }

 private:
  gemmtune_status status_;
};

// A struct of the C API that starts out with its size and its defaults.
template <typename Struct>
struct Sized : Struct {
  Sized() : Struct() { this->size = sizeof(Struct); }
};

using Options = Sized<gemmtune_options>;
using Problem = Sized<gemmtune_problem>;
using Operands = Sized<gemmtune_operands>;
using CheckpointWeight = Sized<gemmtune_checkpoint_weight>;
using Stats = Sized<gemmtune_stats>;

// Returns the problem's B, in the host's memory.
inline std::vector<uint8_t> PackWeight(const Problem& problem, const CheckpointWeight& weight) {
  int64_t bytes = 0;
  gemmtune_status status = gemmtune_packed_size(&problem, &bytes);
  std::vector<uint8_t> packed(static_cast<size_t>(bytes));
  if (status == GEMMTUNE_OK) status = gemmtune_pack_weight(&problem, &weight, packed.data(), bytes);
  if (status != GEMMTUNE_OK) throw Exception(status);
  return packed;
}

// Safe to use from any thread. Failures are thrown as Exception.
class Launcher {
 public:
  explicit Launcher(const Options& options = {}) {
    gemmtune_launcher* launcher = nullptr;
    Check(gemmtune_create(&options, &launcher));
    launcher_.reset(launcher);
  }

  // False if there is neither a winner nor a fallback, so that the caller must compute the result.
  [[nodiscard]] bool Launch(const Problem& problem, const Operands& operands) const {
    return Check(gemmtune_launch(get(), &problem, &operands), GEMMTUNE_NO_PLAN);
  }

  // Empty where Launch would be false.
  std::optional<int64_t> WorkspaceSize(const Problem& problem,
                                       const Operands& operands = {}) const {
    int64_t bytes = 0;
    const gemmtune_status status = gemmtune_workspace_size(get(), &problem, &operands, &bytes);
    return Check(status, GEMMTUNE_NO_PLAN) ? std::optional(bytes) : std::nullopt;
  }

  void Warmup(const Problem& problem, const Operands& operands = {}) const {
    Check(gemmtune_warmup(get(), &problem, &operands));
  }

  void Wait() const { Check(gemmtune_wait(get(), -1)); }

  // False if background work is still going on.
  [[nodiscard]] bool WaitFor(std::chrono::duration<double> timeout) const {
    return Check(gemmtune_wait(get(), std::max(timeout.count(), 0.0)), GEMMTUNE_TIMED_OUT);
  }

  void Freeze() const { Check(gemmtune_freeze(get())); }

  Stats GetStats() const {
    Stats stats;
    Check(gemmtune_get_stats(get(), &stats));
    return stats;
  }

  gemmtune_launcher* get() const { return launcher_.get(); }

 private:
  struct Destroy {
    void operator()(gemmtune_launcher* launcher) const { gemmtune_destroy(launcher); }
  };

  static bool Check(gemmtune_status status, gemmtune_status tolerated = GEMMTUNE_OK) {
    if (status != GEMMTUNE_OK && status != tolerated) throw Exception(status);
    return status == GEMMTUNE_OK;
  }

  std::unique_ptr<gemmtune_launcher, Destroy> launcher_;
};

}  // namespace gemmtune

#endif  // GEMMTUNE_GEMMTUNE_HPP_
