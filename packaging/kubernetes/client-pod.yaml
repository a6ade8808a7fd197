# Not run on a cluster. A client with the daemon's own arrays needs no GPU of its own.
apiVersion: v1
kind: Pod
metadata:
  name: stfd-client
spec:
  restartPolicy: Never
  nodeSelector: {nvidia.com/gpu.present: "true"}
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
  securityContext:
    # Pods of one user share an engine and can reach each other's memory, so give each tenant a
    # number of its own.
    runAsUser: 10001
    supplementalGroups: [9464]
  containers:
    - name: client
      image: stfd:local
      imagePullPolicy: IfNotPresent
      command: [stfctl, doctor]
      volumeMounts:
        # The folder, since a daemon that restarts makes a new socket.
        - {name: socket, mountPath: /run/stfd}
  volumes:
    - {name: socket, hostPath: {path: /run/stfd, type: Directory}}
