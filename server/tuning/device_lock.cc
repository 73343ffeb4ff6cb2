#include "server/tuning/device_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <thread>

#include "base/hash.h"
#include "base/text.h"

namespace gemmtune {
namespace {

// A blocking flock could not be cancelled.
constexpr auto kPollInterval = std::chrono::milliseconds(10);

}  // namespace

// Servers of every release must agree on this name.
DeviceLock::DeviceLock(const Path& directory, const v1::Device& device)
    : path_(directory / fmt::format("gemmtune-{}.lock", Sha256(device.uuid()).substr(0, 16))) {}

StatusOr<DeviceLock::Turn> DeviceLock::Take(const std::stop_token& stop,
                                            const std::function<void()>& on_wait) {
  const std::shared_ptr<Descriptor> file(new Descriptor, [this](const Descriptor* place) {
    const std::lock_guard lock(mutex_);
    std::erase(queue_, place);
    delete place;
    moved_.notify_all();
  });
  {
    std::unique_lock lock(mutex_);
    queue_.push_back(file.get());
    if (queue_.size() > 1) on_wait();
    moved_.wait(lock, stop, [&] { return queue_.front() == file.get(); });
  }
  GT_ASSIGN_OR_RETURN(*file, OpenFile());
  for (bool first = true; !stop.stop_requested(); first = false) {
    if (flock(file->get(), LOCK_EX | LOCK_NB) == 0) return file;
    if (errno != EWOULDBLOCK && errno != EINTR) {
      return Unmet("cannot lock {}: {}", Quoted(path_.string()), ErrnoText(errno));
    }
    if (first) on_wait();
    std::this_thread::sleep_for(kPollInterval);
  }
  return absl::CancelledError("cancelled while waiting for the device");
}

// In a shared directory, Linux refuses O_CREAT on another user's file even though it exists.
StatusOr<Descriptor> DeviceLock::OpenFile() const {
  constexpr int kFlags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  constexpr mode_t kForEveryone = 0444;
  if (Descriptor made(open(path_.c_str(), kFlags | O_CREAT | O_EXCL, kForEveryone)); made.valid()) {
    fchmod(made.get(), kForEveryone);  // Whatever the umask is.
    return made;
  }
  Descriptor file(errno == EEXIST ? open(path_.c_str(), kFlags) : -1);
  if (file.valid()) return file;
  return Unmet("cannot open the device's lock {}: {}", Quoted(path_.string()), ErrnoText(errno));
}

}  // namespace gemmtune
