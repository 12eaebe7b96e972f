#pragma once

// The rounds of sampling where blocks cannot wait for each other: the leaders pick in one launch,
// and the teams lower the distances in the next. Only the device knows how many rounds a cloud
// needs, so the host queues a fixed number of steps with a rising quota of picks. A leader that is
// behind its quota goes on alone until it has caught up.

#include <cstdint>

#include "backends/gpu/sampling/rounds.h"

namespace nearfield::gpu {

/// A cloud's team has a block for every so many points. Clouds of at most that size have none.
inline constexpr int kMemberPoints = kRoundWarps * kChunkSize;

template <class T>
struct Steps {
  struct Team {
    RoundPicks<T> round;
    typename Rounds<T>::Progress progress;
  };

  SampleProblem<T> problem;
  RoundMemory<T> memory;
  Team* teams;
  Box<T>* member_boxes;
};

/// A block's part. Block b belongs to the cloud with the last of the b-th `kMemberPoints` points.
template <class T>
struct Member {
  int64_t cloud;
  int number, team_size;
  typename Steps<T>::Team* team;  ///< Null if the block has nothing to do.

  NF_DEVICE Member(const BlockPlace& block, const Steps<T>& steps) {
    const Clouds<T>& points = steps.problem.points;
    cloud = points.cloud_of(static_cast<int32_t>(((block.x + 1) * kMemberPoints) - 1));
    const Range range = points.range_of(cloud);
    const int64_t leader = range.begin / kMemberPoints;
    number = static_cast<int>(block.x - leader);
    team_size = static_cast<int>(range.size() / kMemberPoints);
    const bool works =
        cloud < steps.problem.num_jobs && range.size() > kMemberPoints && number < team_size;
    team =
        works ? steps.teams + (steps.problem.num_jobs <= block.grid.x ? cloud : leader) : nullptr;
  }
};

template <class T>
NF_DEVICE void lower_step_kernel(Block<kRoundThreads> block, const Steps<T>& steps, bool first) {
  const Member<T> member(block, steps);
  if (member.team == nullptr || (!first && member.team->round.count == 0)) return;
  Rounds<T> rounds(steps.problem, steps.memory, *dynamic_shared<typename Rounds<T>::Shared>(),
                   member.cloud, member.number, member.team_size);
  if (first) {
    const Box<T> box = rounds.begin();
    if (thread_id() == 0) steps.member_boxes[block.x] = box;
  } else {
    const Box<T> box = steps.member_boxes[block.x];
    rounds.apply(member.team->round, member.team->round.count, box);
  }
}

template <class T>
NF_DEVICE void pick_step_kernel(Block<kRoundThreads> block, const Steps<T>& steps, bool first,
                                int32_t quota) {
  const Member<T> member(block, steps);
  if (member.team == nullptr || member.number != 0) return;
  RoundPicks<T>& round = member.team->round;
  if (!first && round.count == 0) return;
  Rounds<T> rounds(steps.problem, steps.memory, *dynamic_shared<typename Rounds<T>::Shared>(),
                   member.cloud, 0, 1);
  if (!first) rounds.resume(member.team->progress);
  const Box<T> everywhere{.low = {-kInfinity<T>, -kInfinity<T>, -kInfinity<T>},
                          .high = {kInfinity<T>, kInfinity<T>, kInfinity<T>}};
  while (true) {
    sync_block();
    rounds.pick(round);
    sync_block();
    const int32_t count = round.count;
    if (count == 0 || rounds.progress().count >= quota) break;
    rounds.apply(round, count, everywhere);
  }
  if (thread_id() == 0) member.team->progress = rounds.progress();
}

/// After `count` picks, a round makes about an eighth as many, and up to some hundreds. The limit
/// by size keeps a launch short even if its rounds make one pick each.
inline int64_t quota_step(int64_t count, int64_t size) {
  return clamped<int64_t>(count / 24, 1, clamped<int64_t>((1 << 28) / size, 4, 256));
}

/// Leaves out the clouds of up to `kMemberPoints`.
template <class T>
void sample_in_steps(Executor& exec, const SampleProblem<T>& problem, const RoundMemory<T>& memory,
                     int64_t largest) {
  const auto blocks = static_cast<unsigned>(problem.points.size / kMemberPoints);
  const auto teams =
      exec.scratch<typename Steps<T>::Team>(smaller<int64_t>(problem.num_jobs, blocks));
  const auto boxes = exec.scratch<Box<T>>(blocks);
  const Steps<T> steps{problem, memory, teams.get(), boxes.get()};
  const LaunchShape shape{blocks, kRoundThreads, sizeof(typename Rounds<T>::Shared)};
  const int64_t most = smaller(problem.row_size, largest);
  for (int64_t quota = 0; quota < most;) {
    const bool first = quota == 0;
    quota = smaller(quota + quota_step(quota, largest), most);
    exec.launch("lower_step", kernel<lower_step_kernel<T>>(), shape, steps, first);
    exec.launch("pick_step", kernel<pick_step_kernel<T>>(), shape, steps, first,
                static_cast<int32_t>(quota));
  }
}

}  // namespace nearfield::gpu
