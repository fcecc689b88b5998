#!/usr/bin/env bash
# Usage: slurm_test.sh PARTITION JOB_NAME CONFIG CHECKPOINT [test.py flags]
set -euo pipefail
read -ra extra <<<"${SRUN_ARGS:-}"
exec srun --partition="$1" --job-name="$2" --kill-on-bad-exit=1 \
    --ntasks="${GPUS:-4}" --ntasks-per-node="${GPUS_PER_NODE:-4}" \
    --gres="gpu:${GPUS_PER_NODE:-4}" --cpus-per-task="${CPUS_PER_TASK:-5}" "${extra[@]}" \
    "${PYTHON:-python}" -u "$(dirname "$0")/test.py" "${@:3}" --launcher slurm
