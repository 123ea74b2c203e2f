# A Service with two Pods behind it. They ask to be simulated, so a stand-in answers for each, and no image is pulled.
apiVersion: v1
kind: Service
metadata:
  name: hello
spec:
  selector:
    app: hello
  ports:
    - name: http
      port: 8080 # Ports below 1024 need root.
      targetPort: http
---
apiVersion: v1
kind: Pod
metadata:
  name: hello-1
  labels:
    app: hello
spec:
  runtimeClassName: simulated
  containers:
    - name: web
      image: nginx:1.29
      ports:
        - name: http
          containerPort: 80
---
apiVersion: v1
kind: Pod
metadata:
  name: hello-2
  labels:
    app: hello
spec:
  runtimeClassName: simulated
  containers:
    - name: web
      image: nginx:1.29
      ports:
        - name: http
          containerPort: 80
