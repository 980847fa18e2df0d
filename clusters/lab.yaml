# A lab's own machines, over SSH. Save this as cluster.yaml at the top of the checkout, fill in the
# placeholders below, then:
#
#   ray up cluster.yaml
#   engine sweep ablations/table3.yaml
#
# Each machine needs rsync, and the same Python (3.11 to 3.14) as `python3`. `ray up` and
# `ray down` end every Ray process of this user on them. See docs/reference/clusters.md.
provider:
  type: local
  head_ip: FILL-IN-HEAD-IP
  worker_ips: [FILL-IN-WORKER-IP]
auth:
  ssh_user: FILL-IN-USER
  ssh_private_key: FILL-IN-KEY-FILE  # `ray up` copies it to the head, so make one for this alone
metadata:
  engine:
    storage: /FILL-IN-SHARED-FOLDER/runs  # a folder that all these machines mount, or a bucket
    data: /FILL-IN-SHARED-FOLDER/data
    mlflow: http://127.0.0.1:5000

cluster_name: lab
auth_mode: token

# Not the whole checkout: Ray would read every file of .venv and data/ to hash it.
file_mounts:
  ~/engine-node/engine: engine
  ~/engine-node/constraints.txt: constraints.txt
  ~/engine-node/pyproject.toml: pyproject.toml
  ~/engine-node/README.md: README.md
rsync_exclude: [__pycache__]

setup_commands:
  # Only when the versions have changed, since machines that share a home share this environment.
  - >-
    cd ~/engine-node && { test -d .venv || python3 -m venv .venv; } &&
    { cat constraints.txt pyproject.toml | cmp -s - .venv/installed ||
    { .venv/bin/python -m pip install -q -c constraints.txt -e . &&
    cat constraints.txt pyproject.toml >.venv/installed; }; }
  - grep -qs engine-node ~/.bashrc || echo 'PATH=~/engine-node/.venv/bin:$PATH' >> ~/.bashrc

head_start_ray_commands:
  - ray stop
  - >-
    mkdir -p ~/engine-runs && cd ~/engine-runs &&
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false MLFLOW_DISABLE_TELEMETRY=true
    setsid -f flock -n mlflow.lock mlflow server --host 127.0.0.1 --port 5000 --workers 1
    --backend-store-uri sqlite:///mlflow.db </dev/null >>mlflow.log 2>&1 &&
    timeout 300 bash -c 'until : </dev/tcp/127.0.0.1/5000; do sleep 1; done 2>/dev/null'
  # Ray's default autoscaler, the second, never starts the workers of a `local` provider.
  - >-
    RAY_enable_autoscaler_v2=0
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
