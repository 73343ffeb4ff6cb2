#include "base/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdint>

namespace gemmtune {
namespace {

constexpr int kPollMillis = 20;
// A process whose memory a kernel has trampled may send anything as a length.
constexpr uint32_t kLongestMessage = 256 * kMiB;

Status Closed() { return absl::UnavailableError("the other process has gone"); }

}  // namespace

Status Channel::Send(std::string_view message) const {
  const auto size = static_cast<uint32_t>(message.size());
  std::string frame(reinterpret_cast<const char*>(&size), sizeof(size));
  frame += message;
  for (std::string_view rest = frame; !rest.empty();) {
    const ssize_t count = send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return Closed();
    if (count > 0) rest.remove_prefix(count);
  }
  return OkStatus();
}

StatusOr<std::string> Channel::Receive(const std::stop_token& stop,
                                       Clock::time_point deadline) const {
  uint32_t size = 0;
  GT_RETURN_IF_ERROR(ReceiveBytes(reinterpret_cast<char*>(&size), sizeof(size), stop, deadline));
  if (size > kLongestMessage) return Closed();
  std::string message(size, '\0');
  GT_RETURN_IF_ERROR(ReceiveBytes(message.data(), size, stop, deadline));
  return message;
}

Status Channel::ReceiveBytes(char* bytes, size_t size, const std::stop_token& stop,
                             Clock::time_point deadline) const {
  const bool patient = !stop.stop_possible() && deadline == Clock::time_point::max();
  while (size > 0) {
    if (stop.stop_requested()) return absl::CancelledError("cancelled");
    pollfd readable{.fd = socket_.get(), .events = POLLIN, .revents = 0};
    if (poll(&readable, 1, patient ? -1 : kPollMillis) <= 0) {
      if (Clock::now() > deadline) return absl::DeadlineExceededError("no answer in time");
      continue;
    }
    const ssize_t count = recv(socket_.get(), bytes, size, 0);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return Closed();
    bytes += count;
    size -= count;
  }
  return OkStatus();
}

void Channel::WaitForHangUp() const {
  pollfd closed{.fd = socket_.get(), .events = POLLRDHUP, .revents = 0};
  while (poll(&closed, 1, -1) <= 0) {
  }
}

void Channel::HangUp() const { shutdown(socket_.get(), SHUT_RDWR); }

}  // namespace gemmtune
