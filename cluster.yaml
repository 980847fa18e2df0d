# An autoscaling GPU cluster on AWS. Fill in the placeholders below, then from this checkout:
#
#   engine data upload data/Market-1501-v15.09.15
#   ray up cluster.yaml
#   engine sweep ablations/table3.yaml
#   ray down cluster.yaml
#
# The whole of Table 3 is estimated at 470 hours of these GPUs: see docs/results.md.
# While any placeholder is left, engine ignores this file. docs/guides/aws.md has the steps.
metadata:
  aws:
    region: &region FILL-IN-REGION
    # "Deep Learning Base OSS Nvidia Driver GPU AMI (Ubuntu 24.04)" in that region, or another
    # Ubuntu image with NVIDIA's driver and Python 3.11 to 3.14.
    image: &image FILL-IN-AMI
    # Instance profiles. clusters/aws-iam.yaml makes them, as engine-head and engine-worker.
    head_profile: &head_profile FILL-IN-HEAD-PROFILE
    worker_profile: &worker_profile FILL-IN-WORKER-PROFILE
  engine:
    storage: s3://FILL-IN-BUCKET/runs
    data: s3://FILL-IN-BUCKET/data
    mlflow: http://127.0.0.1:5000

# Ray knows a cluster by this name alone: a colleague's `ray up` with the same one replaces your head.
cluster_name: engine-FILL-IN-YOUR-NAME
# 16 workers need a quota of 128 vCPUs for "All G and VT Spot Instance Requests". It starts at 0.
max_workers: 16
upscaling_speed: 16
idle_timeout_minutes: 5

# The security group that Ray makes admits SSH from outside, and nothing else.
provider:
  type: aws
  region: *region
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu
auth_mode: token

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # it plans and drives, and trains nothing
    max_workers: 0
    node_config:
      InstanceType: m6i.2xlarge
      ImageId: *image
      IamInstanceProfile: {Name: *head_profile}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
  gpu:
    resources: {CPU: 8, GPU: 1}
    min_workers: 0
    max_workers: 16
    node_config:
      InstanceType: g5.2xlarge
      ImageId: *image
      IamInstanceProfile: {Name: *worker_profile}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings: *disk
      InstanceMarketOptions: {MarketType: spot}  # remove this line for on-demand instances

# Not the whole checkout: Ray would read every file of .venv and data/ to hash it.
file_mounts:
  ~/engine/engine: engine
  ~/engine/constraints.txt: constraints.txt
  ~/engine/pyproject.toml: pyproject.toml
  ~/engine/README.md: README.md
rsync_exclude: [__pycache__]

setup_commands:
  # A new instance may still be running its own apt, whose lock `update` does not wait for.
  - for try in $(seq 60); do sudo apt-get -qq update && break; sleep 5; done
  - sudo apt-get -qq -o DPkg::Lock::Timeout=600 install python3-venv
  - test -d ~/engine/.venv || python3 -m venv ~/engine/.venv
  - cd ~/engine && .venv/bin/python -m pip install -q -c constraints.txt -e '.[aws]'
  - grep -qs engine/.venv ~/.bashrc || echo 'PATH=~/engine/.venv/bin:$PATH' >> ~/.bashrc
  - hf download timm/resnet50.tv_in1k model.safetensors
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    mkdir -p ~/engine-runs && cd ~/engine-runs &&
    MLFLOW_SERVER_ENABLE_JOB_EXECUTION=false MLFLOW_DISABLE_TELEMETRY=true
    setsid -f flock -n mlflow.lock mlflow server --host 127.0.0.1 --port 5000 --workers 1
    --backend-store-uri sqlite:///mlflow.db </dev/null >>mlflow.log 2>&1 &&
    timeout 300 bash -c 'until : </dev/tcp/127.0.0.1/5000; do sleep 1; done 2>/dev/null'
  - >-
    ulimit -n 65536;
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
