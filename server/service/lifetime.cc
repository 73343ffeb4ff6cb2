#include "server/service/lifetime.h"

#include <absl/time/time.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/process.h"

namespace gemmtune {
namespace {

constexpr auto kTimeToHearFromParent = std::chrono::minutes(1);

sigset_t StopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  return signals;
}

}  // namespace

void HoldStopSignals(bool hold) {
  const sigset_t signals = StopSignals();
  pthread_sigmask(hold ? SIG_BLOCK : SIG_UNBLOCK, &signals, nullptr);
}

int StopSignalWithin(Clock::duration time) {
  const sigset_t signals = StopSignals();
  const timespec interval = absl::ToTimespec(absl::FromChrono(time));
  return std::max(sigtimedwait(&signals, nullptr, &interval), 0);
}

int WaitForStopSignal(pid_t parent) {
  while (true) {
    const int signal = StopSignalWithin(std::chrono::seconds(1));
    // A forked copy of a dead parent keeps its channel open, so a hang-up is not enough.
    if (signal != 0 || (parent != 0 && getppid() != parent)) return signal;
  }
}

Parent::Parent(PrivateSocket socket)
    : pid_(getppid()),
      socket_(std::move(socket)),
      channel_(Child::ChannelToParent()),
      db_(channel_.Receive({}, Clock::now() + kTimeToHearFromParent)),
      watcher_([this](const std::stop_token& ending) {
        channel_.WaitForHangUp();
        socket_.Remove();
        if (!ending.stop_requested()) kill(getpid(), SIGTERM);
      }) {}

Parent::~Parent() {
  watcher_.request_stop();
  channel_.HangUp();
  watcher_.join();
  socket_.Remove();  // The server may have made it after the watcher was done.
}

void Parent::ReportStartUp(const Status& status) const {
  // If the client has gone, the watcher ends this process.
  channel_.Send(EncodeStartUp(status)).IgnoreError();
}

}  // namespace gemmtune
