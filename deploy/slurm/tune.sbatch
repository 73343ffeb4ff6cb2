#!/usr/bin/env bash
# Tunes a workload on every GPU of a Slurm allocation, writes its report, and ends.
#
#   export GEMMTUNE_DB=postgresql://db.example.com/gemmtune
#   sbatch --nodes 4 --gpus-per-node 8 tune.sbatch config.json --tokens 1,16,64
#
# The arguments are those of `gemmtune batch`. With none, the nodes work on the jobs that are queued
# already. See docs/deploy.md.
#
#   GEMMTUNE_DB   the store; a SQLite file will do for one node
#   GEMMTUNE      the command, if it is not on the PATH; every node must have it there
#
#SBATCH --job-name=gemmtune
#SBATCH --output=gemmtune-%j.log
#SBATCH --open-mode=append
#SBATCH --ntasks-per-node=1
#SBATCH --exclusive
#SBATCH --time=1:00:00
#SBATCH --requeue

set -euo pipefail

gemmtune=${GEMMTUNE:-gemmtune}
db=${GEMMTUNE_DB:-}

refuse() {
  echo "tune.sbatch: $*" >&2
  exit 2
}

# The server needs no token, as it listens where only this user can reach it. It does not drain, as
# Slurm signals its compilers and runners too. Like the commands below it reads GEMMTUNE_DB itself,
# which keeps a password out of the list of processes.
# shellcheck disable=SC2317  # srun calls it.
serve() {
  directory=$(mktemp -d /tmp/gemmtune-slurm.XXXXXX) || return
  trap 'rm -rf "$directory"' EXIT
  "$1" serve --listen "unix:$directory/socket" --drain 0 --exit-when-empty
}

[[ -n ${SLURM_JOB_ID:-} ]] || refuse "submit this script with sbatch"
[[ -n $db ]] || refuse "set GEMMTUNE_DB to the store: postgresql://HOST/NAME, or a file"
[[ $db == *://* ]] || ((SLURM_JOB_NUM_NODES == 1)) ||
  refuse "a SQLite file serves one node; for more, set GEMMTUNE_DB to postgresql://..."

# After a requeue, the same arguments name the unfinished job, which then goes on.
job=
if (($# > 0)); then job=$("$gemmtune" batch --detach "$@"); fi

# If a server dies, the others take over its tasks. So the job's state decides the exit status.
status=0
srun --export=ALL --label --cpu-bind=none --kill-on-bad-exit=0 --wait=0 \
  bash -c "$(declare -f serve); serve \"\$@\"" serve "$gemmtune" || status=$?
[[ -n $job ]] || exit "$status"

status=0
"$gemmtune" jobs "$job" --watch || status=$?
"$gemmtune" report --job "$job" --output "gemmtune-$SLURM_JOB_ID.html"
exit "$status"
