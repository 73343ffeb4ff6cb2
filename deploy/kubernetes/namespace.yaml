apiVersion: v1
kind: Namespace
metadata:
  name: gemmtune
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Nothing reaches gemmtune's pods unless another policy lets it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gemmtune-deny-ingress
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: gemmtune
  policyTypes: [Ingress]
---
# Lets each namespace that has the label gemmtune-monitor=true read the metrics.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gemmtune-allow-monitors
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: gemmtune
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              gemmtune-monitor: "true"
      ports:
        - port: 9466
