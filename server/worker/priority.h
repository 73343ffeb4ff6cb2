#pragma once

namespace gemmtune {

// Puts the calling thread, and those and the processes that it starts, behind lookups and whatever
// else the host is doing. They still get about a tenth of a processor that another task wants, so
// tuning ends on a host that is never idle. Where the system refuses, nothing changes.
void LowerPriority();

}  // namespace gemmtune
