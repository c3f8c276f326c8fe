apiVersion: apps/v1
kind: Deployment
metadata:
  name: prefixwatch-process
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/component: process}
  template:
    metadata:
      labels: {app.kubernetes.io/component: process}
    spec:
      containers:
        - name: prefixwatch
          args: [process]
          resources:
            requests: {cpu: 250m, memory: 1Gi}
            limits: {memory: 2Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: prefixwatch-process
spec:
  selector: {app.kubernetes.io/component: process}
  ports:
    - {name: http, port: 4318, targetPort: http}
