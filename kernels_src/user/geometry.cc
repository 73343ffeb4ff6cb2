#include "kernels_src/user/geometry.h"

#include <array>
#include <cmath>
#include <optional>

#include "manifest/vocabulary.h"

namespace gemmtune {
namespace {

// What one of a launch's numbers may be.
struct Bounds {
  const char* what;
  int64_t least;
  int64_t most;
};

constexpr int64_t kMostThreads = 1024;
constexpr std::array<Bounds, 3> kGridBounds = {{{"the grid's x", 1, (int64_t{1} << 31) - 1},
                                                {"the grid's y", 1, 65'535},
                                                {"the grid's z", 1, 65'535}}};
constexpr std::array<Bounds, 3> kBlockBounds = {{{"the block's x", 1, kMostThreads},
                                                 {"the block's y", 1, kMostThreads},
                                                 {"the block's z", 1, 64}}};

template <typename Texts>
std::vector<Expression> ParseAll(const Texts& texts, const std::vector<std::string>& names) {
  std::vector<Expression> expressions;
  expressions.reserve(texts.size());
  for (const std::string& text : texts)
    expressions.push_back(Expression::Parse(text, names).value());
  return expressions;
}

// " for m=100, BLOCK_M=64".
std::string Circumstances(const Expression& expression, std::span<const double> values) {
  const std::string settings = expression.Show(values);
  return settings.empty() ? "" : " for " + settings;
}

std::optional<Skip> Count(std::vector<Expression>& expressions, std::span<const double> values,
                          std::span<const Bounds> bounds, std::vector<int64_t>& counts) {
  for (Expression& expression : expressions) {
    const auto& [what, least, most] = bounds[counts.size()];
    const double count = expression.Evaluate(values);
    const bool whole = std::floor(count) == count;
    if (whole && count >= static_cast<double>(least) && count <= static_cast<double>(most)) {
      counts.push_back(static_cast<int64_t>(count));
      continue;
    }
    const std::string found = fmt::format("{}, {}, is {}{}", what, expression.text(), count,
                                          Circumstances(expression, values));
    if (!whole) return Skip{v1::TRIAL_STATUS_INDIVISIBLE, found + ", and so not a whole number"};
    return Skip{v1::TRIAL_STATUS_OVER_LIMIT,
                fmt::format("{}, but must be from {} to {}", found, least, most)};
  }
  return std::nullopt;
}

}  // namespace

GeometryRules::GeometryRules(const v1::UserKernel& kernel, const v1::Problem& problem)
    : names_(NamesIn(kernel, problem)),
      requirements_(ParseAll(kernel.require(), names_)),
      grid_(ParseAll(kernel.grid(), names_)),
      block_(ParseAll(kernel.block(), names_)) {
  if (kernel.shared_bytes().empty()) return;
  shared_bytes_ = ParseAll(std::array{kernel.shared_bytes()}, names_);
}

std::vector<double> GeometryRules::ValuesFor(const Target& target, const Config& config) const {
  std::vector<double> values;
  for (const Variable& variable : VariablesOf(target.problem, target.device)) {
    values.push_back(static_cast<double>(variable.value));
  }
  while (values.size() < names_.size()) values.push_back(config.at(names_[values.size()]));
  return values;
}

std::variant<Geometry, Skip> GeometryRules::Apply(std::span<const double> values,
                                                  const v1::Device& device) {
  for (Expression& requirement : requirements_) {
    const double truth = requirement.Evaluate(values);
    if (truth != 0 && std::isfinite(truth)) continue;
    return Skip{v1::TRIAL_STATUS_INDIVISIBLE, fmt::format("{} is false{}", requirement.text(),
                                                          Circumstances(requirement, values))};
  }
  Geometry geometry;
  std::vector<int64_t> shared_bytes;
  const std::array shared_bounds = {Bounds{"shared_bytes", 0, device.shared_bytes()}};
  if (auto skip = Count(grid_, values, kGridBounds, geometry.grid)) return *skip;
  if (auto skip = Count(block_, values, kBlockBounds, geometry.block)) return *skip;
  if (auto skip = Count(shared_bytes_, values, shared_bounds, shared_bytes)) return *skip;
  if (!shared_bytes.empty()) geometry.shared_bytes = shared_bytes.front();

  int64_t threads = 1;
  for (const int64_t extent : geometry.block) threads *= extent;
  if (threads <= kMostThreads) return geometry;
  return Skip{v1::TRIAL_STATUS_OVER_LIMIT,
              fmt::format("a block of {} has {} threads, and may have {}",
                          fmt::join(geometry.block, "x"), threads, kMostThreads)};
}

}  // namespace gemmtune
