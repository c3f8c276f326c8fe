# What both Deployments have.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      automountServiceAccountToken: false
      # They would add variables that begin with PREFIXWATCH_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: tmp, emptyDir: {}}
      containers:
        - name: prefixwatch
          image: prefixwatch:0.3.0
          envFrom:
            - configMapRef: {name: prefixwatch}
            - secretRef: {name: prefixwatch}
          ports:
            - {name: http, containerPort: 4318}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          # Not /healthz: a restart cannot cure an outage of Kafka or ClickHouse.
          livenessProbe:
            tcpSocket: {port: http}
            initialDelaySeconds: 30
