#include "runtime/needs.h"

#include <absl/algorithm/container.h>

#include "ops/names.h"
#include "ops/problem.h"

namespace gemmtune {

bool Holds(const v1::Rows& rows, int64_t count) {
  return count >= rows.least() && count <= rows.most() &&
         (rows.multiple() <= 1 || count % rows.multiple() == 0);
}

bool NeedsContiguous(const v1::Needs& needs) {
  return absl::c_any_of(needs.spacings(), [](const v1::Spacing& spacing) {
    return spacing.pitch().cap() == 0 && spacing.batch_stride().cap() == 0;
  });
}

Status CheckNeeds(const v1::Needs& needs, const v1::Device& device) {
  if (needs.feature_level() > device.feature_level()) {
    return Unmet("the plan needs a runtime of feature level {}, and this one has {}; upgrade it",
                 needs.feature_level(), device.feature_level());
  }
  if (needs.driver_version() > device.driver_version()) {
    return Unmet("the plan needs driver version {}, and the device has {}", needs.driver_version(),
                 device.driver_version());
  }
  if (needs.library_version() != 0 && needs.library_version() != device.library_version()) {
    return Unmet("the plan needs version {} of the vendor's library, and the device has {}",
                 needs.library_version(), device.library_version());
  }
  for (const std::string& feature : needs.cpu_features()) {
    if (!absl::c_linear_search(device.cpu_features(), feature)) {
      return Unmet("the plan needs {}, which the processor lacks", feature);
    }
  }
  return OkStatus();
}

Status CheckNeeds(const v1::Needs& needs, const v1::Device& device, const v1::Problem& problem) {
  GT_RETURN_IF_ERROR(CheckNeeds(needs, device));
  if (!Holds(needs.rows(), RowsOf(problem))) {
    return Unmet("the plan holds for {} to {} rows in steps of {}, not for {}",
                 needs.rows().least(), needs.rows().most(),
                 std::max<int64_t>(needs.rows().multiple(), 1), RowsOf(problem));
  }
  for (const v1::Slot slot : {v1::SLOT_A, v1::SLOT_B, v1::SLOT_OUT}) {
    const int needed = AlignmentOf(needs.align(), slot);
    if (const int given = AlignmentOf(problem.align(), slot); given < needed) {
      return Unmet("the plan needs {} aligned to {} bytes, not {}", NameOf(slot), needed, given);
    }
  }
  return OkStatus();
}

}  // namespace gemmtune
