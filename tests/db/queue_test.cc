#include "db/queue.h"

#include <future>
#include <set>

#include "tests/db/fixture.h"

namespace gemmtune {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

bool NobodyDied(const std::string& /*process*/) { return false; }

v1::Job JobOn(const v1::Device& device = Card()) {
  v1::Job job;
  *job.mutable_device() = device;
  return job;
}

// Their row counts are from `first` on.
std::vector<v1::Task> Tasks(int count, int first = 1) {
  std::vector<v1::Task> tasks(count);
  for (v1::Task& task : tasks) {
    *task.mutable_problem() = ProblemOf(fmt::format("shape={}x8x8", first++));
  }
  return tasks;
}

class QueueTest : public AnyStoreTest {
 protected:
  int64_t Submit(int count, int first = 1) {
    return queue_.Submit(JobOn(), Tasks(count, first)).value().job().id();
  }
  Lease Take(Queue::Duration term = 1h) { return queue_.Take(holder_, term).value().value(); }
  static int64_t Rows(const Lease& lease) { return RowsOf(lease.request.problem()); }

  static v1::Winner WinnerFor(const Lease& lease, double time_us = 10) {
    v1::Winner winner = RecordOf(fmt::format("shape={}x8x8", Rows(lease)));
    winner.set_time_us(time_us);
    return winner;
  }
  static StatusOr<bool> Finish(Queue& queue, const Lease& lease, const v1::Winner& winner) {
    const std::vector binaries = {RecordedBinary()};
    return queue.Finish(lease.id, {.winner = winner, .is_new = true, .binaries = binaries}, 2s);
  }
  bool Finish(const Lease& lease, double time_us = 10) {
    return Finish(queue_, lease, WinnerFor(lease, time_us)).value();
  }

  std::string Counts(int64_t id) { return queue_.Get(id).value().tasks().ShortDebugString(); }
  std::vector<v1::Task> TasksOf(int64_t id, v1::TaskState only = v1::TASK_STATE_UNSPECIFIED) {
    return queue_.ListTasks(id, only, 0, 1000).value().items;
  }

  Queue queue_{*store_};
  LeaseHolder holder_{.device = Card(), .process = "one", .name = "host:1:cuda:0"};
};

GT_RUN_ON(QueueTest, "Sqlite", "Postgres");

TEST_P(QueueTest, AKernelGoesOnlyToAHolderThatCanRunIt) {
  v1::UserKernel kernel;
  kernel.set_source(std::string("\xFF\0 any bytes", 12));
  kernel.set_triton(true);
  ASSERT_OK(queue_.Submit(JobOn(), Tasks(1, 1), kernel));
  kernel.set_triton(false);
  ASSERT_OK(queue_.Submit(JobOn(), Tasks(1, 2), kernel));
  EXPECT_FALSE(queue_.HasUnfinished(holder_).value());
  Submit(1, 3);
  EXPECT_FALSE(Take().request.has_kernel());

  holder_.kernels = KernelLevel::kUsers;
  EXPECT_EQ(Take().request.kernel().SerializeAsString(), kernel.SerializeAsString());
  EXPECT_THAT(queue_.Peek(holder_, 1).value(), IsEmpty());
  holder_.kernels = KernelLevel::kTriton;
  EXPECT_TRUE(Take().request.kernel().triton());
}

TEST_P(QueueTest, AJobAndABinaryFromBeforeKernelsTravelledAreMigrated) {
  Submit(2);
  ASSERT_OK(store_->SaveCompilation("key", {.binary = RecordedBinary()}));
  RunOutside(
      "ALTER TABLE jobs DROP COLUMN kernel; ALTER TABLE jobs DROP COLUMN kernel_level;"
      "ALTER TABLE compilations DROP COLUMN launch");
  RunOutside(postgres_ == nullptr ? "PRAGMA user_version = 3"
                                  : "UPDATE gemmtune_schema SET version = 3 WHERE version > 3");
  ASSERT_OK_AND_ASSIGN(const auto migrated, Open());
  const Lease lease = Queue(*migrated).Take(holder_, 1h).value().value();
  EXPECT_EQ(Rows(lease), 1);
  EXPECT_FALSE(lease.request.has_kernel());
  EXPECT_EQ(migrated->FindCompilation("key").value()->binary.code(), RecordedBinary().code());

  ASSERT_OK(migrated->SaveCompilation("key", {.binary = RecordedBinary(), .launch = "how"}));
  EXPECT_EQ(migrated->FindCompilation("key").value()->launch, "how");
}

TEST_P(QueueTest, HandsOutUrgentTasksThenOlderJobsToTheRightDevices) {
  EXPECT_THAT(queue_.Get(0), IsError(StatusCode::kNotFound, "no jobs"));
  ASSERT_OK(queue_.Submit(JobOn(Card(114)), Tasks(1, 40)));
  v1::Job pinned = JobOn();
  pinned.set_pinned(true);
  pinned.mutable_device()->set_uuid("another");
  ASSERT_OK(queue_.Submit(pinned, Tasks(1, 50)));
  Submit(2);
  const int64_t last = Submit(2, 10);
  ASSERT_OK(queue_.SubmitUrgent(JobOn(), Tasks(1, 30).front()));
  EXPECT_EQ(queue_.Get(0).value().id(), last);
  EXPECT_THAT(queue_.List(0, 10).value().items, SizeIs(4));
  EXPECT_EQ(queue_.List(last, 1).value().items.at(0).id(), last - 1);

  LeaseHolder choosy = holder_;
  choosy.only_job = last;
  EXPECT_THAT(queue_.Peek(choosy, 5).value(), SizeIs(2));
  EXPECT_EQ(Rows(queue_.Take(choosy, 1h).value().value()), 10);
  std::vector<int64_t> rows;
  while (const auto lease = queue_.Take(holder_, 1h).value()) rows.push_back(Rows(*lease));
  EXPECT_THAT(rows, ElementsAre(30, 1, 2, 11));
  holder_.device.set_uuid("another");
  EXPECT_EQ(Rows(Take()), 50);
}

TEST_P(QueueTest, StoresAResultWithItsTaskOrNeitherAndResumesOnlyWhatIsUnfinished) {
  const int64_t id = Submit(3);
  const Lease first = Take();
  v1::Winner broken = WinnerFor(first);
  broken.mutable_plan()->add_binaries("absent");
  EXPECT_FALSE(Finish(queue_, first, broken).ok());
  EXPECT_EQ(Counts(id), "total: 3 queued: 2 running: 1");
  EXPECT_TRUE(Finish(first));
  EXPECT_FALSE(Finish(first));

  const Lease second = Take();
  EXPECT_EQ(queue_.Get(id).value().seconds_left(), 4);
  EXPECT_TRUE(queue_.Submit(JobOn(), Tasks(3)).value().resumed());
  v1::Job harder = JobOn();
  harder.mutable_effort()->set_exhaustive(true);
  EXPECT_FALSE(queue_.Submit(harder, Tasks(3)).value().resumed());

  ASSERT_OK(Save(WinnerFor(second, 7)));
  EXPECT_TRUE(queue_.Finish(second.id, {.winner = WinnerFor(second)}, {}).value());
  EXPECT_TRUE(Finish(Take()));
  EXPECT_EQ(Counts(id), "total: 3 tuned: 2 cached: 1");
  EXPECT_EQ(queue_.Get(id).value().state(), v1::JOB_STATE_DONE);
  EXPECT_EQ(TasksOf(id, v1::TASK_STATE_CACHED).at(0).winner().time_us(), 7);
  EXPECT_EQ(TasksOf(id).at(0).worker(), holder_.name);
  EXPECT_NE(Submit(3), id);
}

TEST_P(QueueTest, AnExpiredLeaseReturnsItsTaskAndALateResultIsDropped) {
  const int64_t id = Submit(2);
  const Lease late = Take(0ms);
  const Lease renewed = Take(0ms);
  EXPECT_TRUE(queue_.Renew(renewed.id, 1h).value());
  EXPECT_EQ(queue_.Reclaim(NobodyDied, /*expired_too=*/false).value(), 0);
  EXPECT_EQ(queue_.Reclaim(NobodyDied).value(), 1);

  const Lease again = Take();
  EXPECT_EQ(Rows(again), Rows(late));
  EXPECT_FALSE(Finish(late, 1));
  EXPECT_FALSE(store_->FindWinner(Key::Of(WinnerFor(late))).value().has_value());
  EXPECT_TRUE(Finish(again, 20));
  EXPECT_FALSE(Finish(late, 1));
  EXPECT_FALSE(queue_.Renew(late.id, 1h).value());
  EXPECT_FALSE(queue_.Fail(late.id, "too late", true).value());
  EXPECT_EQ(StoredTime(WinnerFor(late)), 20);
  EXPECT_EQ(Counts(id), "total: 2 running: 1 tuned: 1");

  EXPECT_EQ(queue_.Reclaim([](const std::string& process) { return process == "one"; }).value(), 1);
  EXPECT_EQ(TasksOf(id).at(1).reason(), "its server died");
  EXPECT_EQ(Rows(Take()), Rows(renewed));
}

TEST_P(QueueTest, FailsATaskThatKeepsFailingAndRetriesWhatFailedOrWasCancelled) {
  const int64_t id = Submit(4);
  for (int i = 0; i < 5; ++i) EXPECT_TRUE(queue_.Release(Take().id).value());
  const std::string reason("it broke\0\xff'", 11);
  for (int i = 0; i < Queue::kMostFailures; ++i) {
    const Lease lease = Take();
    EXPECT_EQ(Rows(lease), 1);
    EXPECT_TRUE(queue_.Fail(lease.id, reason, false).value());
  }
  EXPECT_EQ(TasksOf(id, v1::TASK_STATE_FAILED).at(0).reason(), "it broke?\?'");
  EXPECT_TRUE(Finish(Take()));

  const Lease running = Take();
  EXPECT_EQ(queue_.Cancel(id).value().state(), v1::JOB_STATE_CANCELLED);
  EXPECT_FALSE(Finish(running));
  EXPECT_FALSE(queue_.HasUnfinished(holder_).value());
  EXPECT_EQ(Counts(id), "total: 4 tuned: 1 failed: 1 cancelled: 2");

  EXPECT_EQ(queue_.Retry(id).value().state(), v1::JOB_STATE_QUEUED);
  EXPECT_TRUE(queue_.HasUnfinished(holder_).value());
  EXPECT_TRUE(queue_.Fail(Take().id, "hopeless", true).value());
  EXPECT_TRUE(Finish(Take()) && Finish(Take()));
  EXPECT_EQ(Counts(id), "total: 4 tuned: 3 failed: 1");
  EXPECT_EQ(queue_.Cancel(id).value().state(), v1::JOB_STATE_DONE);
  ASSERT_OK(queue_.Remove(id));
  EXPECT_THAT(TasksOf(id), IsEmpty());
}

TEST_P(QueueTest, PrunesOnlyTheJobsThatEndedLongAgo) {
  const int64_t old = Submit(1);
  const Lease lease = Take();
  ASSERT_TRUE(Finish(lease));
  const int64_t unfinished = Submit(3, 10);
  Take();
  RunOutside("UPDATE jobs SET changed_at_ms = 0");
  const int64_t recent = Submit(1, 20);
  ASSERT_OK(queue_.Cancel(recent));

  EXPECT_EQ(store_->Prune([](const v1::Winner&) { return false; }).value().jobs, 1);
  EXPECT_THAT(queue_.Get(old), IsError(StatusCode::kNotFound, "no job"));
  EXPECT_THAT(TasksOf(old), IsEmpty());
  EXPECT_EQ(StoredTime(WinnerFor(lease)), 10);
  EXPECT_OK(queue_.Get(recent));
  EXPECT_EQ(Counts(unfinished), "total: 3 queued: 2 running: 1");
  EXPECT_EQ(queue_.Unfinished().value().ShortDebugString(), "queued: 2 running: 1");
}

TEST_P(QueueTest, RacingTakersShareNoTask) {
  const int64_t id = Submit(60);
  const auto work = [&] {
    const std::unique_ptr<Store> own = Open().value();
    Queue queue(*own);
    std::vector<int64_t> rows;
    while (const auto lease = queue.Take(holder_, 1h).value()) {
      rows.push_back(Rows(*lease));
      EXPECT_TRUE(Finish(queue, *lease, WinnerFor(*lease)).value());
    }
    return rows;
  };
  std::array<std::future<std::vector<int64_t>>, 4> racers;
  for (auto& racer : racers) racer = std::async(std::launch::async, work);
  std::multiset<int64_t> taken;
  for (auto& racer : racers) {
    for (const int64_t rows : racer.get()) taken.insert(rows);
  }
  EXPECT_THAT(taken, SizeIs(60));
  EXPECT_THAT(std::set(taken.begin(), taken.end()), SizeIs(60));
  EXPECT_EQ(Counts(id), "total: 60 tuned: 60");
}

TEST_P(QueueTest, KnowsWhichKindsOfDeviceAreOffered) {
  ASSERT_OK(queue_.Offer(std::vector{Card(100)}, 1h));
  ASSERT_OK(queue_.Offer(std::vector{Card(100), Card(114)}, 0ms));
  ASSERT_OK(Save(RecordOf("shape=1x8x8", Card(100))));
  ASSERT_OK(Save(winner_));
  std::vector<std::string> states;
  ASSERT_OK_AND_ASSIGN(const auto kinds, queue_.Kinds());
  states.reserve(kinds.size());
  for (const v1::DeviceKind& kind : kinds) {
    states.push_back(
        fmt::format("{} {} {}", kind.device().multiprocessors(), kind.in_fleet(), kind.online()));
  }
  EXPECT_THAT(states, ElementsAre("100 true true", "114 true false", "132 false false"));
}

}  // namespace
}  // namespace gemmtune
