# poold as a native sidecar (Kubernetes 1.29 or later): it starts before the app, and stops after it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: app
spec:
  serviceName: app
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
    spec:
      # The app's own stop, then poold's stop_timeout of 20 s and 8 s more.
      terminationGracePeriodSeconds: 60
      securityContext:
        fsGroup: 10001
        # Otherwise each start opens the store's files to the group.
        fsGroupChangePolicy: OnRootMismatch
      initContainers:
        - name: poold
          image: poold
          restartPolicy: Always
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          startupProbe:
            exec: {command: [poolctl, status]}
            periodSeconds: 1
            failureThreshold: 120
          livenessProbe:
            exec: {command: [poolctl, status]}
            timeoutSeconds: 5
          volumeMounts:
            - {name: socket, mountPath: /run/poold}
            - {name: state, mountPath: /var/lib/poold}
      containers:
        - name: app
          image: my-app
          env:
            - {name: POOLD_SOCKET, value: /run/poold/poold.sock}
          volumeMounts:
            - {name: socket, mountPath: /run/poold}
      volumes:
        - name: socket
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 4Gi}
