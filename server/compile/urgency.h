#pragma once

namespace gemmtune {

// Who waits for a compiler or a device, the most pressing first.
enum class Urgency {
  kRequest,  // Someone asked for this one problem.
  kJob,      // It is a job's task.
  kAhead,    // A job will come to it.
};

}  // namespace gemmtune
