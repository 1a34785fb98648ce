# A standing Ray cluster and three jobs, for KubeRay 1.6 or later, sized for all of Amazon 2023 (docs/cluster.md).
# They are one list so that they can share their parts. Apply one at a time, by its label:
#   kubectl apply -f infra/kubernetes/ray.yaml -l giant-dist=train
# They are in spark.yaml's namespace, because both files read the secret giant-dist-env.
apiVersion: v1
kind: List
items:
  # For `ray job submit`. It holds its GPUs until it is deleted.
  - apiVersion: ray.io/v1
    kind: RayCluster
    metadata:
      name: giant-dist
      namespace: default
      labels: {giant-dist: cluster}
    spec: &gpu-cluster
      rayVersion: &ray-version "2.61.0"
      authOptions: &token {mode: token}  # KubeRay makes a random one, in a Secret named after the cluster.
      headGroupSpec:
        serviceType: ClusterIP
        rayStartParams: &no-work {num-cpus: "0", object-store-memory: &object-store "8000000000"}
        template:
          spec:
            <<: &pod
              automountServiceAccountToken: false
              securityContext:
                runAsNonRoot: true
                seccompProfile: {type: RuntimeDefault}
            volumes: &volumes
              - {name: scratch, emptyDir: {}}
              - {name: shared-memory, emptyDir: {medium: Memory, sizeLimit: 16Gi}}
            containers:
              - <<: &node
                  name: ray
                  envFrom: [secretRef: {name: giant-dist-env}]  # S3's keys and MLFLOW_TRACKING_URI.
                  securityContext:
                    allowPrivilegeEscalation: false
                    capabilities: {drop: [ALL]}
                  volumeMounts:
                    - {name: scratch, mountPath: /tmp}  # TMPDIR. Each node reserves it as ephemeral-storage.
                    - {name: shared-memory, mountPath: /dev/shm}
                image: &cpu-image giant-dist:cpu
                resources:
                  limits: {cpu: 4, memory: 32Gi, ephemeral-storage: 20Gi}
      workerGroupSpecs:
        - groupName: gpu
          replicas: &gpu-nodes 2
          minReplicas: *gpu-nodes
          maxReplicas: *gpu-nodes
          rayStartParams: &work {object-store-memory: *object-store}
          template:
            spec:
              <<: *pod
              volumes: *volumes
              tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
              containers:
                - <<: *node
                  image: giant-dist:cuda
                  resources:
                    limits: {nvidia.com/gpu: 8, cpu: 64, memory: 440Gi, ephemeral-storage: 600Gi}

  - apiVersion: ray.io/v1
    kind: RayJob
    metadata:
      name: giant-dist-train
      namespace: default
      labels: {giant-dist: train}
    spec:
      entrypoint: >-
        python -m ray_jobs.train s3://giant/dataset --out s3://giant/model
        --device cuda --workers 16 --set checkpoint_seconds=1800
      rayClusterSpec: *gpu-cluster
      <<: &job
        # A job that fails or loses its head gets a new cluster, where the same command resumes from --out.
        # KubeRay retries only on a cluster of the job's own.
        backoffLimit: 3
        submissionMode: SidecarMode  # The one in which KubeRay watches the head's pod itself.
        # The workers go when the job ends. The head's pod holds the log, so it stays for a day.
        # `jobDeploymentStatus` also covers a job that failed without Ray's saying so, as after a lost head.
        deletionStrategy:
          deletionRules:
            - &workers-after-success {policy: DeleteWorkers, condition: {jobStatus: SUCCEEDED}}
            - &workers-after-failure {policy: DeleteWorkers, condition: {jobDeploymentStatus: Failed}}
            - {policy: DeleteCluster, condition: {jobStatus: SUCCEEDED, ttlSeconds: 86400}}
            - &head-after-failure {policy: DeleteCluster, condition: {jobDeploymentStatus: Failed, ttlSeconds: 86400}}

  - apiVersion: ray.io/v1
    kind: RayJob
    metadata:
      name: giant-dist-tune
      namespace: default
      labels: {giant-dist: tune}
    spec:
      <<: *job
      entrypoint: >-
        python -m ray_jobs.tune s3://giant/dataset --out s3://giant/tuned
        --device cuda --trials 48 --sample-users 500000 --final-workers 16 --set checkpoint_seconds=1800
      rayClusterSpec: *gpu-cluster

  - apiVersion: ray.io/v1
    kind: RayJob
    metadata:
      name: giant-dist-recommend
      namespace: default
      labels: {giant-dist: recommend}
    spec:
      <<: *job
      entrypoint: >-
        python -m ray_jobs.recommend s3://giant/model --all --explain-top 3
        --out s3://giant/recommendations/ --overwrite
      # This job runs every night and its head is a large node, so after a success it stays for only an hour.
      deletionStrategy:
        deletionRules:
          - *workers-after-success
          - *workers-after-failure
          - {policy: DeleteCluster, condition: {jobStatus: SUCCEEDED, ttlSeconds: 3600}}
          - *head-after-failure
      rayClusterSpec:
        rayVersion: *ray-version
        authOptions: *token
        headGroupSpec:
          serviceType: ClusterIP
          rayStartParams: *no-work
          # Every node keeps a copy of the model and of the search index in TMPDIR, the head too.
          template: &cpu-node
            spec:
              <<: *pod
              volumes: *volumes
              containers:
                - <<: *node
                  image: *cpu-image
                  resources:
                    limits: {cpu: 30, memory: 220Gi, ephemeral-storage: 500Gi}
        workerGroupSpecs:
          - groupName: cpu
            replicas: &cpu-nodes 4
            minReplicas: *cpu-nodes
            maxReplicas: *cpu-nodes
            rayStartParams: *work
            template: *cpu-node
