# The replacement, on the other node. Patch it with 2-ready.yaml, and it has the old Pod's address.
apiVersion: v1
kind: Pod
metadata:
  name: web-new
  labels:
    app: web
spec:
  nodeName: node-b
  runtimeClassName: simulated
  containers:
    - name: web
      image: nginx:1.29
