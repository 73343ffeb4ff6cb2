# kubectl apply --kustomize deploy/kubernetes. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: gemmtune
resources:
  - namespace.yaml
  - workers.yaml
  # It opens a port with no TLS or authentication. Add it only where network policies are enforced.
  # - front.yaml
images:
  - name: gemmtune
    newName: registry.example.com/gemmtune
    newTag: 0.1.0
