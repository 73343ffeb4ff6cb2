#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>

#include "base/files.h"
#include "base/status.h"
#include "gemmtune/v1/device.pb.h"

namespace gemmtune {

// Gives a device to one sweep at a time: in order of arrival within this process, and by a locked
// file among the processes of a host, whichever users run them.
class DeviceLock {
 public:
  // The device is held until this goes, or the process does.
  using Turn = std::shared_ptr<void>;

  DeviceLock(const Path& directory, const v1::Device& device);

  // Calls `on_wait` if the device is not free.
  StatusOr<Turn> Take(const std::stop_token& stop, const std::function<void()>& on_wait);

 private:
  StatusOr<Descriptor> OpenFile() const;

  Path path_;
  std::mutex mutex_;
  std::condition_variable_any moved_;
  std::deque<const void*> queue_;
};

}  // namespace gemmtune
