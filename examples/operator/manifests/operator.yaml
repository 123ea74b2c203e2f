# `install` fills in each ${NAME}.
apiVersion: v1
kind: Secret
metadata: {name: tls, namespace: websites}
type: kubernetes.io/tls
data: {tls.crt: "${CERTIFICATE}", tls.key: "${KEY}"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator, namespace: websites}
spec:
  strategy: {type: Recreate} # there is no leader election, so one at a time
  selector:
    matchLabels: {app: operator}
  template:
    metadata:
      labels: {app: operator}
      annotations: {example.com/build: "${CHECKSUM}"} # a new build gets a new Pod
    spec:
      runtimeClassName: process
      serviceAccountName: operator
      containers:
      - name: operator
        image: website-operator # a process Pod ignores it
        command: ["${PROGRAM}"]
        ports: [{name: webhooks, containerPort: 9443}]
        readinessProbe:
          httpGet: {path: /readyz, port: 8081}
        volumeMounts: [{name: tls, mountPath: /tls}]
      volumes: [{name: tls, secret: {secretName: tls}}]
---
apiVersion: v1
kind: Service
metadata: {name: operator, namespace: websites}
spec:
  selector: {app: operator}
  ports: [{port: 9443, targetPort: webhooks}]
