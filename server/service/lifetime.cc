#include "server/service/lifetime.h"

#include <unistd.h>

#include <csignal>

#include "base/process.h"

namespace gemmtune {
namespace {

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

void WaitForStopSignal(pid_t parent) {
  const sigset_t signals = StopSignals();
  // A forked copy of a dead parent keeps its channel open, so a hang-up is not enough.
  const timespec interval{.tv_sec = 1, .tv_nsec = 0};
  while (sigtimedwait(&signals, nullptr, &interval) < 0) {
    if (parent != 0 && getppid() != parent) return;
  }
}

Parent::Parent(PrivateSocket socket)
    : pid_(getppid()),
      socket_(std::move(socket)),
      channel_(Child::ChannelToParent()),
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
