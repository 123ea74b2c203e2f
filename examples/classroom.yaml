# Three Services to show on the dashboard. `web` works. Ask `kicksled why` about the other two.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels: { app: web }
  template:
    metadata:
      labels: { app: web }
    spec:
      runtimeClassName: simulated
      containers:
        - name: web
          image: nginx:1.29
          ports: [{ name: http, containerPort: 80 }]
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  selector: { app: web }
  ports: [{ port: 8080, targetPort: http }]
---
apiVersion: v1
kind: Pod
metadata:
  name: ingress-1
  labels: { app: nginx-ingress }
spec:
  runtimeClassName: simulated
  containers:
    - name: nginx
      image: nginx:1.29
---
apiVersion: v1
kind: Service
metadata:
  name: ingress
spec:
  selector: { name: nginx-ingress }
  ports: [{ port: 8081, targetPort: 80 }]
---
apiVersion: v1
kind: Pod
metadata:
  name: prices-1
  labels: { app: prices }
spec:
  runtimeClassName: simulated
  containers:
    - name: prices
      image: prices:2
      ports: [{ name: api, containerPort: 3000 }]
---
apiVersion: v1
kind: Service
metadata:
  name: prices
spec:
  selector: { app: prices }
  ports: [{ port: 8082, targetPort: http }]
