# Two Services. The bystander is not written to again, so its last revision stays older than all that follows.
apiVersion: v1
kind: Service
metadata:
  name: bystander
spec:
  selector:
    app: bystander
  ports:
    - port: 8090
      targetPort: 80
---
apiVersion: v1
kind: Service
metadata:
  name: mongo
spec:
  selector:
    app: mongo
  ports:
    - port: 27017
      targetPort: 27017
---
apiVersion: v1
kind: Pod
metadata:
  name: mongo-1
  labels:
    app: mongo
spec:
  runtimeClassName: simulated
  containers:
    - name: mongo
      image: mongo:8
