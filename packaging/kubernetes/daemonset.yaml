# Not run on a cluster. One daemon on each GPU node; pods reach it through /run/stfd on the node.
apiVersion: v1
kind: ConfigMap
metadata:
  name: stfd
data:
  stfd.toml: |
    version = 1
    backend = "cuda"
    state-dir = "/var/lib/stfd"
    socket-mode = "0660"
    metrics-address = "0.0.0.0:9464"
    log-format = "json"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: stfd
spec:
  selector:
    matchLabels: {app: stfd}
  template:
    metadata:
      labels: {app: stfd}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      runtimeClassName: nvidia
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      initContainers:
        # The node makes these folders for root.
        - name: folders
          image: stfd:local
          imagePullPolicy: IfNotPresent
          command: [chown, "9464:9464", /run/stfd, /var/lib/stfd]
          securityContext:
            runAsUser: 0
            capabilities: {drop: [ALL], add: [CHOWN]}
          volumeMounts:
            - {name: socket, mountPath: /run/stfd}
            - {name: state, mountPath: /var/lib/stfd}
      containers:
        - name: stfd
          image: stfd:local
          imagePullPolicy: IfNotPresent
          args: [--config, /etc/stfd/stfd.toml]
          env:
            - {name: CUDA_CACHE_PATH, value: /tmp/cuda}
          ports:
            - {name: metrics, containerPort: 9464}
          resources:
            limits: {nvidia.com/gpu: 1}
          securityContext:
            runAsUser: 9464
            runAsGroup: 9464
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          startupProbe:
            exec: {command: [stfctl, status]}
            timeoutSeconds: 5
            failureThreshold: 12
          livenessProbe:
            exec: {command: [stfctl, status]}
            periodSeconds: 20
            timeoutSeconds: 10
          volumeMounts:
            - {name: socket, mountPath: /run/stfd}
            - {name: state, mountPath: /var/lib/stfd}
            - {name: config, mountPath: /etc/stfd, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: socket, hostPath: {path: /run/stfd, type: DirectoryOrCreate}}
        - {name: state, hostPath: {path: /var/lib/stfd, type: DirectoryOrCreate}}
        - {name: config, configMap: {name: stfd}}
        - {name: tmp, emptyDir: {}}
