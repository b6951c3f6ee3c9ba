# One group of workers. Set the image and the ConfigMap, and create the Secret: see docs/operating.md#kubernetes.
apiVersion: v1
kind: ConfigMap
metadata:
  name: perceptide
  labels: {app.kubernetes.io/name: perceptide}
data:
  PERCEPTIDE_BROKERS: kafka:9093
  PERCEPTIDE_INPUT: posts
  PERCEPTIDE_OUTPUT: predictions
  PERCEPTIDE_SASL_MECHANISM: SCRAM-SHA-256
  # The container's memory and its volume, below, are sized by these two.
  PERCEPTIDE_MEMORY: 512MB
  PERCEPTIDE_DISK_BUDGET: 6GB
  PERCEPTIDE_LOG_FORMAT: json
---
apiVersion: v1
kind: Service
metadata:
  name: perceptide
  labels: {app.kubernetes.io/name: perceptide}
spec:
  clusterIP: None
  # Metrics matter most while a worker is not ready.
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: perceptide}
  ports:
    - {name: http, port: 8080, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: perceptide
  labels: {app.kubernetes.io/name: perceptide}
spec:
  maxUnavailable: 1
  # While Kafka is down no worker is ready, and that must not hold up the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: perceptide}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: perceptide
  labels: {app.kubernetes.io/name: perceptide}
spec:
  serviceName: perceptide
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app.kubernetes.io/name: perceptide}
  template:
    metadata:
      labels: {app.kubernetes.io/name: perceptide}
    spec:
      # On SIGTERM a worker ends its transaction and saves its model. Being killed loses nothing either.
      terminationGracePeriodSeconds: 60
      # Kubernetes would make PERCEPTIDE_* variables of a Service's name, and workers read those as options.
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: perceptide}
      containers:
        - name: worker
          image: registry.example/perceptide:0.1.0
          args: [run]
          envFrom:
            - configMapRef: {name: perceptide}
          env:
            - name: PERCEPTIDE_SASL_USERNAME
              valueFrom:
                secretKeyRef: {name: perceptide, key: sasl-username}
            - name: PERCEPTIDE_SASL_PASSWORD
              valueFrom:
                secretKeyRef: {name: perceptide, key: sasl-password}
            - name: PERCEPTIDE_HTTP_TOKEN
              valueFrom:
                secretKeyRef: {name: perceptide, key: http-token}
            # The image's own folder for an encoder's files is read-only here.
            - {name: HF_HOME, value: /state/huggingface}
          ports:
            - {name: http, containerPort: 8080}
          # The port opens once the worker has signed in to Kafka.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 3
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          resources:
            # The model's memory, and 400 MB for the rest.
            requests: {cpu: "1", memory: 912Mi}
            # A worker holds two models while it switches to a published one.
            limits: {cpu: "3", memory: 1536Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: state, mountPath: /state}
            - {name: tmp, mountPath: /tmp}
      volumes:
        # For a copy of the image's compiled kernels, and for temporary databases.
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
