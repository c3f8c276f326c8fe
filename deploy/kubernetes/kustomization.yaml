# A base. Your overlay names the image and the brokers, and makes the Secret with the tokens and
# the contacts to alert: see docs/fleet.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - collect.yaml
  - process.yaml
labels:
  - pairs:
      app.kubernetes.io/name: prefixwatch
    includeSelectors: true
configMapGenerator:
  - name: prefixwatch
    literals:
      - PREFIXWATCH_KAFKA=kafka:9092
patches:
  - path: pod.yaml
    target:
      kind: Deployment
