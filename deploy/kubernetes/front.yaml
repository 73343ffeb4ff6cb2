# Servers without a GPU, which take requests and answer lookups for the workers. They have no TLS
# and no authentication: the policy at the end is all that keeps other pods out.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gemmtune-front
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: gemmtune
      app.kubernetes.io/component: front
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gemmtune
        app.kubernetes.io/component: front
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: server
          image: gemmtune
          args: [serve, --listen, "0.0.0.0:7466", --db, $(GEMMTUNE_DB), --compilers, "1"]
          envFrom:
            - secretRef:
                name: gemmtune-db
          # The image would otherwise ask for every GPU of its node.
          env:
            - name: NVIDIA_VISIBLE_DEVICES
              value: void
          ports:
            - name: grpc
              containerPort: 7466
          resources:
            requests:
              cpu: 1
              memory: 1Gi
            limits:
              memory: 4Gi
          readinessProbe:
            grpc:
              port: 7466
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: gemmtune
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: gemmtune
    app.kubernetes.io/component: front
  ports:
    - name: grpc
      port: 7466
      targetPort: grpc
      appProtocol: grpc
---
# Lets in the pods of each namespace that has the label gemmtune-client=true.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gemmtune-allow-clients
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: gemmtune
      app.kubernetes.io/component: front
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              gemmtune-client: "true"
      ports:
        - port: 7466
