#!/usr/bin/env bash
# Run the simulated workflow through a real one-node Slurm, and compare its metrics with a local run's.
# Needs root, and Debian's slurm-wlm, munge and iproute2. Slurm and its jobs see no network but loopback.
#
#     sudo tests/cluster/slurm.sh [Snakemake's arguments for both runs]
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
export PATH="$root/.venv/bin:$PATH"
dir=$(mktemp -d /tmp/physioflow-slurm.XXXXXX)
namespace=$(basename "$dir")
host=$(hostname -s)
chmod 755 "$dir"
mkdir "$dir"/{etc,state,spool,run,log,munge,local,cluster}

cat >"$dir/etc/slurm.conf" <<CONF
ClusterName=physioflow
SlurmUser=root
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthType=auth/munge
AuthInfo=socket=$dir/munge/socket
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/run/slurmctld.pid
SlurmdPidFile=$dir/run/slurmd.pid
SlurmctldLogFile=$dir/log/slurmctld.log
SlurmdLogFile=$dir/log/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
ReturnToService=2
MinJobAge=43200
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
CONF

# srun ignores SLURM_CONF, so the file is mounted in its usual place. `ip netns exec` would hide the cgroups.
inside() {
    nsenter --net="/run/netns/$namespace" unshare --mount \
        bash -c 'mount --bind "$0/etc" /etc/slurm && exec "$@"' "$dir" "$@"
}

stop() {
    status=$?
    ip netns pids "$namespace" | xargs --no-run-if-empty kill || true
    # slurmctld saves its state as it ends, into the folder that is about to be removed.
    for pid in $(ip netns pids "$namespace"); do
        timeout 30 tail --pid="$pid" --follow /dev/null || kill -KILL "$pid" || true
    done
    ip netns delete "$namespace"
    if [ $status = 0 ]; then rm -rf "$dir"; else echo "Failed. Logs and results are in $dir." >&2; fi
}

# The local run comes first, since it also fetches the face models, as a login node would.
(cd "$dir/local" && physioflow run "$@")

ip netns add "$namespace"
trap stop EXIT
ip -n "$namespace" link set lo up
# With one address alone, the resolver refuses even that one.
ip -n "$namespace" address add 127.0.0.2/8 dev lo
mungekey --create --keyfile "$dir/munge/key"
inside munged --key-file "$dir/munge/key" --socket "$dir/munge/socket" --seed-file "$dir/munge/seed" \
    --pid-file "$dir/run/munged.pid" --log-file "$dir/log/munged.log"
inside slurmctld
inside slurmd
inside timeout 60 bash -c 'until sinfo --noheader --format=%T | grep -qx idle; do sleep 1; done'

cd "$dir/cluster"
# There is no accounting database here, so the executor must ask squeue.
inside timeout --kill-after 30 3600 physioflow run "$@" --profile profiles/slurm --retries 0 \
    --slurm-status-command squeue --slurm-init-seconds-before-status-checks 2 --seconds-between-status-checks 2

submitted=$(inside squeue --noheader --states=COMPLETED | wc -l)
[ "$submitted" -gt 0 ]
for metrics in "$dir"/local/results/*/*/metrics.csv; do
    cmp "$metrics" "${metrics/\/local\//\/cluster\/}"
done
echo "$submitted Slurm jobs gave the same metrics as the local run."
