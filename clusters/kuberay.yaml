# An autoscaling GPU cluster on Kubernetes, for KubeRay 1.6 or later. Build the image of
# clusters/Dockerfile, fill in the placeholders, then:
#
#   kubectl apply -f clusters/kuberay.yaml
#   kubectl port-forward service/engine-head-svc 8265 &
#   export RAY_AUTH_TOKEN=$(kubectl get secret engine -o jsonpath='{.data.auth_token}' | base64 -d)
#   engine sweep ablations/table3.yaml --address http://127.0.0.1:8265 --storage s3://BUCKET/runs
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: engine
spec:
  rayVersion: "2.61.0"  # KubeRay must be told what constraints.txt installs
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions: {idleTimeoutSeconds: 300}
  headGroupSpec:
    rayStartParams: {num-cpus: "0", disable-usage-stats: "true"}
    template:
      spec:
        volumes: &volumes
          - name: data
            persistentVolumeClaim: {claimName: FILL-IN-DATA-CLAIM, readOnly: true}
        containers:
          - name: head
            image: &image FILL-IN-IMAGE
            envFrom: &bucket  # AWS_ACCESS_KEY_ID and the like, and MLFLOW_TRACKING_URI if you have one
              - secretRef: {name: FILL-IN-SECRET}
            env:
              - {name: ENGINE_DATA, value: /data}
              # The worker groups below, since Ray does not tell a job what it can scale up to.
              - name: ENGINE_NODE_TYPES
                value: '{"gpu": {"resources": {"CPU": 8, "GPU": 1}, "max_workers": 16}}'
            volumeMounts: &mounts
              - {name: data, mountPath: /data, readOnly: true}
            resources:
              requests: {cpu: "4", memory: 16Gi}
              limits: {cpu: "4", memory: 16Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 16
      rayStartParams: {}
      template:
        spec:
          volumes: *volumes
          containers:
            - name: worker
              image: *image
              envFrom: *bucket
              volumeMounts: *mounts
              resources:
                requests: {cpu: "8", memory: 28Gi, nvidia.com/gpu: "1"}
                limits: {cpu: "8", memory: 28Gi, nvidia.com/gpu: "1"}
