# nginx in front of an app that uses Redis and PostgreSQL. Nothing here is particular to kicksled.
apiVersion: v1
kind: Secret
metadata: {name: postgres}
stringData: {password: hunter2}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: shop}
data:
  schema.sql: create table visitors (id serial, name text);
  default.conf: |
    server {
        listen 80;
        location = /healthz { return 200; }
        location / { proxy_pass http://app/cgi-bin/; }
    }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: postgres}
spec:
  serviceName: postgres
  selector: {matchLabels: {app: postgres}}
  template:
    metadata: {labels: {app: postgres}}
    spec:
      containers:
      - name: postgres
        image: 127.0.0.1:5000/library/postgres
        env: [{name: POSTGRES_PASSWORD, valueFrom: {secretKeyRef: {name: postgres, key: password}}}]
        readinessProbe: {exec: {command: [pg_isready, --host, localhost]}}
        volumeMounts:
        - {name: data, mountPath: /var/lib/postgresql/data}
        - {name: shop, mountPath: /docker-entrypoint-initdb.d/schema.sql, subPath: schema.sql}
      volumes: [{name: shop, configMap: {name: shop}}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: redis}
spec:
  selector: {matchLabels: {app: redis}}
  template:
    metadata: {labels: {app: redis}}
    spec:
      containers:
      - name: redis
        image: 127.0.0.1:5000/library/redis
        args: [redis-server, --protected-mode, "no"]
        readinessProbe: {tcpSocket: {port: 6379}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      terminationGracePeriodSeconds: 0
      initContainers:
      - name: wait-for-redis
        image: 127.0.0.1:5000/library/busybox
        command: [sh, -c, "until nc redis 6379 -e true; do sleep 0.1; done"]
      containers:
      - name: app
        image: 127.0.0.1:5000/library/app
        env: [{name: PGPASSWORD, valueFrom: {secretKeyRef: {name: postgres, key: password}}}]
        readinessProbe: {tcpSocket: {port: 8080}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: front}
spec:
  selector: {matchLabels: {app: front}}
  template:
    metadata: {labels: {app: front}}
    spec:
      containers:
      - name: nginx
        image: 127.0.0.1:5000/library/nginx
        readinessProbe: {httpGet: {path: /healthz, port: 80}}
        volumeMounts: [{name: shop, mountPath: /etc/nginx/conf.d}]
      volumes: [{name: shop, configMap: {name: shop}}]
---
apiVersion: v1
kind: Service
metadata: {name: postgres}
spec: {clusterIP: None, selector: {app: postgres}, ports: [{port: 5432}]}
---
apiVersion: v1
kind: Service
metadata: {name: redis}
spec: {selector: {app: redis}, ports: [{port: 6379}]}
---
apiVersion: v1
kind: Service
metadata: {name: app}
spec: {selector: {app: app}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: front}
spec: {selector: {app: front}, ports: [{port: 80}]}
