// The unit of extension: a kernel source, and what the tuner must know about it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/status.h"
#include "gemmtune/v1/winner.pb.h"

namespace gemmtune {

// A value for each of a family's parameters.
using Config = std::map<std::string, int>;

// A normalized problem on a device.
struct Target {
  v1::Device device;
  v1::Problem problem;
};

// Why a candidate is not run.
struct Skip {
  v1::TrialStatus status = v1::TRIAL_STATUS_UNSPECIFIED;
  std::string reason;
};

// What one binary is compiled from. It does not depend on the problem's extents, so one binary
// serves many shapes.
struct Source {
  std::string name;  // The compiler's messages show it.
  std::string text;  // It includes no file of the project.
  std::map<std::string, std::string> definitions;
  bool triton = false;  // The text is a serialized v1::TritonJob.

  bool operator==(const Source&) const = default;
};

// A parameterized kernel source, and the host-side knowledge needed to tune it.
// Implementations hold no state and are safe to call from any thread.
class Family {
 public:
  virtual ~Family() = default;

  // It is stored with winners.
  virtual std::string name() const = 0;

  // Whether its candidates are calls of the vendor's library. Its default is then the baseline.
  virtual bool is_library() const { return false; }

  // Every candidate for `target`. The first that can run is the default. Empty if the family does
  // not serve the target.
  virtual std::vector<Config> Candidates(const Target& target) const = 0;

  // Why `config` cannot run, if that is known without compiling it. The methods below are asked
  // only about candidates that pass.
  virtual std::optional<Skip> Check(const Target&, const Config&) const { return std::nullopt; }

  // The time that a launch is expected to take, in microseconds. It only ranks candidates.
  virtual double Estimate(const Target& target, const Config& config) const = 0;

  // The binaries that the plan launches, in the order of Launch.binary.
  virtual std::vector<Source> Sources(const Target& target, const Config& config) const = 0;

  // The steps and the workspace, right for any row count from 1 to the end of the problem's range
  // and for any pitch with the problem's alignment. The tuner fills in `binaries` and `needs`,
  // keeping `needs.rows.multiple` and `needs.same_device`.
  virtual v1::Plan MakePlan(const Target& target, const Config& config) const = 0;

  // MakePlan, once the binaries exist. A family whose compiler decides how a binary is launched
  // overrides it. `launch` is what that compiler said of the first binary.
  virtual std::variant<v1::Plan, Skip> MakeCompiledPlan(const Target& target, const Config& config,
                                                        const std::string& /*launch*/) const {
    return MakePlan(target, config);
  }
};

using Families = std::vector<const Family*>;

// The Skip for an extent that a tile does not divide: "N=129 is not a multiple of block_n=64".
std::optional<Skip> CheckDivides(std::string_view extent_name, int64_t extent, const Config& config,
                                 const std::string& parameter);

// What is assumed of a GPU architecture when compiling with no device at hand. INVALID_ARGUMENT,
// listing those that there are families for, if it is unknown.
StatusOr<v1::Device> TypicalDevice(std::string_view arch);

// What the device lacks for the problem, and which architectures have it. Empty if nothing.
std::string MissingInstructions(const Target& target);

}  // namespace gemmtune
