# Two nodes that nothing runs, so you play their kubelets; a Service; and its Pod on the first node.
apiVersion: v1
kind: Node
metadata:
  name: node-a
---
apiVersion: v1
kind: Node
metadata:
  name: node-b
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector:
    app: web
  ports:
    - port: 8090
      targetPort: 80
---
apiVersion: v1
kind: Pod
metadata:
  name: web-old
  labels:
    app: web
spec:
  nodeName: node-a
  runtimeClassName: simulated
  containers:
    - name: web
      image: nginx:1.29
