#!/usr/bin/env bash
# Runs a command beside a real one-node Slurm. Needs root and Debian's slurm-wlm, munge, iproute2.
#
# Private namespaces keep it apart from the machine: the only network is loopback, /etc/slurm is
# a scratch folder that hides any real one, and every daemon ends with the command.
set -euo pipefail

if [ "${1:-}" != --inside ]; then
    for program in slurmctld slurmd munged ip unshare; do
        command -v "$program" >/dev/null ||
            { echo "$program is missing: apt-get install slurm-wlm munge iproute2" >&2; exit 1; }
    done
    [ "$(id -u)" = 0 ] || { echo "The test cluster needs root." >&2; exit 1; }
    # The cluster has no network, so the face networks must be in the cache before it starts.
    "$1" -c "from ferbench.faces.aligners.mesh.weights import face_models; face_models()"
    state=$(mktemp -d)
    trap 'rm -rf "$state"' EXIT
    unshare --net --mount --pid --fork --kill-child --mount-proc "$0" --inside "$state" "$@"
    exit
fi

state=$2
shift 2
chmod 755 "$state"
mkdir "$state"/{etc,spool,saved}
# The job-step plugin drops SLURM_CONF, so the files must lie in the default folder.
mount --bind "$state/etc" /etc/slurm
ip link set lo up
ip address add 127.0.0.2/8 dev lo # name look-ups stall while 127.0.0.1 is the only address

node=$(hostname -s)
echo "CgroupPlugin=cgroup/v1" >/etc/slurm/cgroup.conf
cat >/etc/slurm/slurm.conf <<CONF
ClusterName=ferbench
SlurmctldHost=$node(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
StateSaveLocation=$state/saved
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
SlurmctldLogFile=$state/slurmctld.log
SlurmdLogFile=$state/slurmd.log
NodeName=$node NodeAddr=127.0.0.1 CPUs=4 RealMemory=16000
PartitionName=test Nodes=$node Default=YES State=UP
CONF

(umask 077 && head -c 128 /dev/urandom >"$state/munge.key")
munged --force --key-file="$state/munge.key" --socket="$state/munge.socket" \
    --pid-file="$state/munge.pid" --log-file="$state/munge.log" --seed-file="$state/munge.seed"
slurmctld
slurmd

for _ in $(seq 60); do
    if [ "$(sinfo --noheader --format=%T 2>/dev/null)" = idle ]; then
        FERBENCH_TEST_SLURM=1 "$@"
        exit
    fi
    sleep 0.5
done
echo "Slurm did not start:" >&2
tail -n 20 "$state"/*.log >&2
exit 1
