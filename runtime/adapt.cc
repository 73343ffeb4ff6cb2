#include "runtime/adapt.h"

namespace gemmtune {

void UseOwnLibrary(const v1::Device& device, v1::Plan& plan) {
  for (v1::Plan& alternate : *plan.mutable_alternates()) UseOwnLibrary(device, alternate);
  const int64_t tuned_with = plan.needs().library_version();
  const int64_t own = device.library_version();
  if (tuned_with == 0 || own == 0 || tuned_with == own) return;
  plan.mutable_needs()->set_library_version(own);
  for (v1::Step& step : *plan.mutable_steps()) {
    if (step.has_library()) step.mutable_library()->clear_choice();
  }
}

void DropDependentLaunches(v1::Plan& plan) {
  for (v1::Plan& alternate : *plan.mutable_alternates()) DropDependentLaunches(alternate);
  for (v1::Step& step : *plan.mutable_steps()) {
    if (step.has_launch()) step.mutable_launch()->clear_dependent();
  }
}

}  // namespace gemmtune
