apiVersion: apps/v1
kind: Deployment
metadata:
  name: prefixwatch-collect
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: collect}
  template:
    metadata:
      labels: {app.kubernetes.io/component: collect}
    spec:
      containers:
        - name: prefixwatch
          args: [collect]
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: prefixwatch-collect
spec:
  selector: {app.kubernetes.io/component: collect}
  ports:
    - {name: http, port: 4318, targetPort: http}
