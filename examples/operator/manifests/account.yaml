# The operator's namespace, its directory, and an account that may do only what the code does.
apiVersion: v1
kind: Namespace
metadata: {name: websites}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: directory, namespace: websites}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: operator, namespace: websites}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: website-operator}
rules:
# Reads come from a cache, which lists and watches. Finalizers are set with an update.
- {apiGroups: [example.com], resources: [websites], verbs: [list, watch, update]}
- {apiGroups: [example.com], resources: [websites/status], verbs: [update]}
# An apply is a patch that may create. Deleting is left to the garbage collector.
- {apiGroups: [apps], resources: [deployments], verbs: [list, watch, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: website-operator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: website-operator}
subjects: [{kind: ServiceAccount, name: operator, namespace: websites}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: directory, namespace: websites}
rules:
- {apiGroups: [""], resources: [configmaps], resourceNames: [directory], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: directory, namespace: websites}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: directory}
subjects: [{kind: ServiceAccount, name: operator, namespace: websites}]
