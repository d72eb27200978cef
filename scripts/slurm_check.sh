#!/usr/bin/env bash
# Runs one sweep on a private single-node Slurm that logs to a real `mlflow server`, runs it again
# locally, and compares the numbers. It also kills a job. Everything lives in a network namespace of its own.
#
# Needs root, Debian's slurmctld slurmd slurm-client munge iproute2, and viv's `slurm` extra.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-$root/.venv/bin/python}
[ "${1:-}" = inside ] || exec unshare --net "$0" inside

ip link set lo up
ip address add 127.0.0.2/8 dev lo # without a second address, Slurm's name lookup fails
work=$(mktemp -d)
chmod 755 "$work"
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$work"' EXIT
cd "$work"
mkdir state spool

export SLURM_CONF=$work/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=check
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$work/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmdParameters=config_overrides
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MaxArraySize=4
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=16000
PartitionName=main Nodes=ALL Default=YES State=UP
CONF

retry() {
  for _ in $(seq 90); do "$@" >/dev/null 2>&1 && return; sleep 1; done
  tail ./*.log
  echo "Gave up waiting for: $*" >&2
  return 1
}

mungekey --create --keyfile munge.key
munged --foreground --force --key-file munge.key --socket "$work/munge.socket" \
  --pid-file munge.pid --seed-file munge.seed >munge.log 2>&1 &
retry test -S munge.socket
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D >slurmd.log 2>&1 &
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false MLFLOW_MODEL_CATALOG_URI=
"$python" -m mlflow server --host 127.0.0.1 --port 5000 --workers 1 \
  --backend-store-uri sqlite:///server.db --artifacts-destination artifacts >mlflow.log 2>&1 &
retry sh -c 'sinfo --noheader --format %t | grep idle'
retry "$python" -c 'import urllib.request as u; u.urlopen("http://127.0.0.1:5000/health")'

# Six instruments do not fit an array limit of four unless jobs are grouped.
sweep=("$root/run.py" -m generator=trueiv,viv,structural backbone=deepiv,kerneliv seed=0,1)
MLFLOW_TRACKING_URI=http://127.0.0.1:5000 timeout 600 "$python" "${sweep[@]}" \
  output_dir=cluster hydra/launcher=slurm hydra.sweeper.max_jobs=3
"$python" "${sweep[@]}" output_dir=local

# A job that is killed, as for lack of memory, must end the command with one line.
(retry sh -c 'squeue --noheader --states=RUNNING | grep .' && sleep 3 &&
  pkill -KILL -f "submitit.core._submit $work/") &
status=0
MLFLOW_TRACKING_URI=http://127.0.0.1:5000 timeout 120 "$python" "${sweep[@]}" seed=2 \
  output_dir=cluster hydra/launcher=slurm hydra.sweeper.max_jobs=1 2>killed.log || status=$?
test "$status" = 2
grep "cluster jobs did not finish" killed.log

diff <(cut -d, -f1-5 cluster/report/table1.csv) <(cut -d, -f1-5 local/report/table1.csv)
echo "Slurm and the local run agree to the last digit, in $(find cluster/slurm -name '*_result.pkl' | wc -l) Slurm jobs."
