#!/bin/bash
# Start or stop a one-node Slurm cluster on loopback, with all its state in DIR. Needs root, and
# Debian's slurm-wlm and munge. Reach it with SLURM_CONF=DIR/slurm.conf.
#   slurm_node.sh start|stop DIR
set -euo pipefail
action=$1
dir=$(realpath -m "$2")
export SLURM_CONF=$dir/slurm.conf

if [ "$action" = stop ]; then
    timeout 10 scancel --user "$(id -un)" 2>/dev/null || true
    for daemon in slurmd slurmctld munged; do
        [ -f "$dir/$daemon.pid" ] && kill "$(cat "$dir/$daemon.pid")" 2>/dev/null || true
    done
    exit 0
fi

mkdir -p "$dir/state" "$dir/spool"
free_port() { python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'; }
cat > "$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=$(free_port)
SlurmdPort=$(free_port)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$dir/munge.socket
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmdPidFile=$dir/slurmd.pid
SlurmctldLogFile=$dir/slurmctld.log
SlurmdLogFile=$dir/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
MaxArraySize=4
ReturnToService=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes=localhost Default=YES State=UP
CONF
(umask 077 && head -c 1024 /dev/urandom > "$dir/munge.key")
munged --force --key-file "$dir/munge.key" --socket "$dir/munge.socket" \
    --pid-file "$dir/munged.pid" --log-file "$dir/munged.log" --seed-file "$dir/munged.seed"
slurmctld
slurmd -N localhost
for _ in $(seq 40); do
    [ "$(timeout 5 sinfo --noheader --format %T 2>/dev/null)" = idle ] && exit 0
    sleep 0.5
done
echo "The node did not come up; see the logs in $dir" >&2
exit 1
