# A Service on port 9999, and a Pod to answer for it.
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector:
    app: web
  ports:
    - port: 9999
      targetPort: 80
---
apiVersion: v1
kind: Pod
metadata:
  name: web-1
  labels:
    app: web
spec:
  runtimeClassName: simulated
  containers:
    - name: web
      image: nginx:1.29
