# Servers without a GPU, which take requests and answer lookups for the workers. They start once
# the secrets gemmtune-db, gemmtune-tls and gemmtune-tokens exist.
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
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: server
          image: gemmtune
          args:
            - serve
            - --listen=0.0.0.0:7466
            - --tls-cert=/etc/gemmtune/tls/tls.crt
            - --tls-key=/etc/gemmtune/tls/tls.key
            - --tokens=/etc/gemmtune/tokens/tokens
            - --compilers=1
            - --health=0.0.0.0:7467
            - --metrics=0.0.0.0:9466
            - --open-monitoring
            - --log-format=json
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
            - name: metrics
              containerPort: 9466
          resources:
            requests:
              cpu: 1
              memory: 1Gi
            limits:
              memory: 4Gi
          readinessProbe:
            grpc:
              port: 7467
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tmp
              mountPath: /tmp
            - name: tls
              mountPath: /etc/gemmtune/tls
            - name: tokens
              mountPath: /etc/gemmtune/tokens
      volumes:
        - name: tmp
          emptyDir: {}
        - name: tls
          secret:
            secretName: gemmtune-tls
            defaultMode: 0440
        - name: tokens
          secret:
            secretName: gemmtune-tokens
            defaultMode: 0440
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
